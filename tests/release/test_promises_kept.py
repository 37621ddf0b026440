"""The parts of the two promises that start servers. The rest is in tests/promises."""

import json
import shlex
import shutil
import sys

import pytest

from tests.promises import facts, stored
from tests.promises.checkout import Checkout
from tests.promises.freeze import TICKETS
from tests.support import ROOT
from tests.support.cli import wirelab
from wirelab.lab.oauth.store import LoginFile

each_release = pytest.mark.parametrize("release", facts.RELEASES, ids=lambda path: path.name)
each_with_stored_files = pytest.mark.parametrize(
    "release", [path for path in facts.RELEASES if (path / "stored").exists()], ids=lambda path: path.name
)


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


@pytest.fixture
def stored_files(release, empty_folder, monkeypatch):
    """The release's stored files, in the project that they were made in."""
    for folder in (facts.HERE / "project", release / "stored"):
        shutil.copytree(folder, empty_folder, dirs_exist_ok=True)
    for name, value in Checkout().environment().items():
        monkeypatch.setenv(name, value)


@each_with_stored_files
@pytest.mark.parametrize("name", stored.BASELINES)
def test_its_baselines_accept_what_they_did(stored_files, name):
    command = shlex.split(stored.BASELINES[name])
    assert wirelab(*command).status == 1
    ran = wirelab(*command, "--baseline", name)
    assert ran.status == 0, ran.out + ran.err


@each_with_stored_files
def test_its_accepted_changes_are_still_accepted(stored_files):
    assert wirelab("compare", "snapshot.json", "renamed").status == 1
    ran = wirelab("compare", "snapshot.json", "renamed", "--accept", "accepted-changes.json")
    assert ran.status == 0, ran.out + ran.err


@each_with_stored_files
def test_its_login_opens_whole(stored_files, empty_folder, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(empty_folder / "config"))
    [path] = (empty_folder / "config/wirelab/logins").glob("*.json")
    login = LoginFile((empty_folder / "login-url.txt").read_text().strip()).read()
    assert login.tokens == json.loads(path.read_text())["tokens"]


@each_with_stored_files
def test_its_golden_files_still_match(project):
    ran = wirelab("run", "scenarios/billing/payment.mcp.yaml")
    assert ran.status == 0, ran.out + ran.err


@each_with_stored_files
def test_billing_opens_its_database(stored_files, empty_folder):
    database = empty_folder / "billing.db"
    [(key, customer, cents, currency)] = stored.invoices(database)
    expected = {"$.json.customer": customer, "$.json.cents": cents, "$.json.currency": currency}
    steps = [{"call": "get_invoice", "with": {"id": key}, "expect": expected}]
    (empty_folder / "read.mcp.yaml").write_text(json.dumps({"scenario": "Read", "server": "billing", "steps": steps}))
    ran = wirelab("run", "read.mcp.yaml", *stored.lab_flags(ROOT, database))
    assert ran.status == 0, ran.out + ran.err
