"""`wirelab fuzz` finds by observation what no tool's name or error gives away, and nothing in the healthy twin."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.fuzzing import found, fuzz, replay

EDITS = "schreiben,ersetzen,lesen"
BUGS = {
    "dollars": (EDITS, "read-back", "ersetzen", "fail"),
    "unix-endings": (EDITS, "side-effect", "ersetzen", "warn"),
    "refusal-empties": (EDITS, "side-effect", "ersetzen", "fail"),
    "read-writes": ("schreiben,lesen", "annotation-untrue", "lesen", "fail"),
    "uses-cwd": ("schreiben,lesen", "answers-differ", "lesen", "warn"),
    "splits": ("abfrage", "valid-refused", "abfrage", "fail"),
    "appends-limit": ("abfrage", "answers-differ", "abfrage", "fail"),
    "any-flag": ("zweige", "argument-ignored", "zweige", "fail"),
    "inner-links": ("merken,knoten", "answers-differ", "knoten", "warn"),
    "echoes-files": ("vormerken,zustand", "report-untrue", "vormerken", "warn"),
    "raw-lines": ("zustand", "garbled-text", "zustand", "warn"),
    "keeps-connections": ("abonnieren,zustand", "call-breaks-others", "abonnieren", "fail"),
    "unflagged": ("abonnieren", "error-not-flagged", "abonnieren", "warn"),
}


@pytest.fixture
def cabinet(empty_folder, tmp_path_factory):
    """Writes an everyday scenario, and gives the server's command for some bugs."""
    folder = tmp_path_factory.mktemp("served")
    note = {"path": str(folder / "note.txt")}
    calls = {
        "schreiben": note | {"text": "hello world\n"},
        "ersetzen": note | {"alt": "world", "neu": "there"},
        "lesen": note,
        "abfrage": {"sql": "SELECT name FROM items"},
        "merken": {"names": ["Ada", "Bo"]},
        "vormerken": {"files": ["a.txt"]},
    }
    steps = [{"call": name, "with": arguments} for name, arguments in calls.items()]
    Path("everyday.mcp.yaml").write_text(json.dumps({"scenario": "everyday", "steps": steps}))
    return lambda *bugs: shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/cabinet.py"), str(folder), *bugs])


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_one_finding_with_a_scenario(bug, cabinet):
    tools, *wanted = BUGS[bug]
    report = fuzz(cabinet(bug), tools, "--from", "everyday.mcp.yaml", "--save", "found")
    assert found(report) == [tuple(wanted)]
    assert [replay(report["findings"][0], server) for server in (cabinet(bug), cabinet())] == [1, 0]


def test_the_healthy_twin_draws_nothing(cabinet):
    assert found(fuzz(cabinet(), "all", "--from", "everyday.mcp.yaml")) == []


def test_a_limit_on_all_calls_is_not_blamed_on_one_tool(cabinet):
    assert found(fuzz(cabinet("has-quota"), "abonnieren,zustand")) == []
