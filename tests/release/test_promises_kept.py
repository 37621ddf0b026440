"""The parts of the two promises that start servers. The rest is in tests/promises."""

import json
import shlex
import shutil
import sys

import pytest

from tests.promises import facts
from tests.promises.checkout import Checkout
from tests.promises.freeze import TICKETS
from tests.support.cli import wirelab

each_release = pytest.mark.parametrize("release", facts.RELEASES, ids=lambda path: path.name)


@pytest.fixture
def project(release, empty_folder, monkeypatch):
    """The release's files, beside today's demo servers."""
    shutil.copytree(release, empty_folder, dirs_exist_ok=True)
    for name, value in Checkout().environment().items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("part", facts.SLOW)
def test_the_demo_servers_keep_their_flags_and_routes(part):
    now = facts.SLOW[part](Checkout())
    for release in facts.RELEASES:
        assert facts.broken_promises(facts.frozen(release, part), now) == [], release.name


def test_commands_keep_their_exit_statuses_and_json_keys(tmp_path):
    now = facts.command_lines(Checkout(), tmp_path)
    for release in facts.RELEASES:
        assert facts.broken_promises(facts.frozen(release, "command-lines"), now) == [], release.name


@each_release
@pytest.mark.parametrize("demo", facts.DEMOS)
def test_no_demo_server_has_a_breaking_change(project, demo):
    ran = wirelab("compare", f"snapshots/{demo}.json", demo, "--transport", "stdio")
    assert ran.status == 0, ran.out + ran.err


@each_release
def test_its_scenarios_pass_in_its_lab(project):
    """Those of faults/ pause and restart servers, which takes long; they are only validated."""
    folders = [f"scenarios/{name}" for name in ("auth", "helpdesk", "sentiment", "showcase", "toolbox")]
    ran = wirelab("run", *folders, "--transport", "streamable-http")
    assert ran.status == 0, ran.out + ran.err


@each_release
def test_the_helpdesk_opens_its_database(project, empty_folder):
    def call(tool, arguments):
        server, database = shlex.join([sys.executable, "-m", "services.helpdesk"]), empty_folder / "helpdesk.db"
        ran = wirelab("call", server, tool, "--args", json.dumps(arguments), "-e", f"HELPDESK_DB={database}")
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    stored = [{"id": n, "title": t["title"], "priority": t["priority"]} for n, t in enumerate(TICKETS, 1)]
    assert call("create_ticket", TICKETS[0]) == stored[0], "a retry with the same key gives the same ticket"
    assert call("find_tickets", {"query": ""})["tickets"] == stored[::-1]
