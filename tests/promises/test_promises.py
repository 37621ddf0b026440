"""What was written against an earlier release still works, and what it stored still opens.

These are the quick parts. tests/release/test_promises_kept.py has those that start servers.
"""

import json
import shutil

import pytest

from tests.promises import facts
from tests.promises.checkout import Checkout
from tests.support.cli import wirelab
from tests.support.labs import PUPPET

each_release = pytest.mark.parametrize("release", facts.RELEASES, ids=lambda path: path.name)


def test_a_release_is_frozen():
    assert facts.RELEASES


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        ({"f": ["keyword a", "requires a"]}, []),
        ({"f": ["keyword a", "keyword b"], "g": ["requires c"]}, []),
        ({}, ["f: gone"]),
        ({"f": ["keyword b"]}, ["f: no longer keyword a"]),
        ({"f": ["keyword a", "requires b"]}, ["f: now requires b"]),
    ],
)
def test_a_loss_or_a_new_demand_breaks_a_promise_and_an_addition_does_not(now, broken):
    assert facts.broken_promises({"f": ["keyword a", "requires a"]}, now) == broken


@pytest.mark.parametrize("part", facts.QUICK)
def test_the_interface_is_kept(part):
    now = facts.QUICK[part](Checkout())
    for release in facts.RELEASES:
        assert facts.broken_promises(facts.frozen(release, part), now) == [], release.name


@each_release
def test_every_rule_can_still_be_ignored(release, empty_folder):
    (empty_folder / "a.mcp.yaml").write_text("scenario: A\nsteps:\n  - list: tools\n")
    run = ("run", "a.mcp.yaml", "--target", PUPPET, "--ignore")
    ran = wirelab(*run, ",".join(facts.frozen(release, "rules")["rules"]))
    assert ran.status == 0, ran.out + ran.err
    assert wirelab(*run, "never-a-rule").status == 2


@each_release
def test_its_scenarios_evals_and_lab_file_are_valid(release, empty_folder):
    shutil.copytree(release, empty_folder, dirs_exist_ok=True)
    ran = wirelab("validate", "lab.yaml", "scenarios")
    assert ran.status == 0, ran.err
    for kind, pattern in {"scenarios": "*.mcp.yaml", "evals": "*.eval.yaml"}.items():
        assert f"{len(list(release.rglob(pattern)))} {kind} with" in ran.out


@each_release
def test_its_snapshots_open_whole(release, tmp_path):
    for path in (release / "snapshots").iterdir():
        snapshot = json.loads(path.read_text(encoding="utf-8"))
        (tmp_path / "none.json").write_text(json.dumps(snapshot | {"tools": []}))
        assert wirelab("compare", path, path).status == 0
        ran = wirelab("compare", path, tmp_path / "none.json", "--json", "-")
        assert (ran.status, len(ran.json["changes"])) == (1, len(snapshot["tools"]))


@each_release
def test_the_playground_opens_its_load_report(release):
    from wirelab.playground.load_reports import find_reports, read_report

    [path] = find_reports(release / "reports")
    [stored], [case] = json.loads(path.read_text(encoding="utf-8"))["cases"], read_report(path).cases
    assert (case.calls, len(case.timeline)) == (stored["calls"], len(stored["timeline"]))
