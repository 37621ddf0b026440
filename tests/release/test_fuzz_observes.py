"""`wirelab fuzz` finds by observation what no tool's name or error gives away, and nothing in the healthy twin."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.fuzzing import assert_finds, found, fuzz

EDITS = "schreiben,ersetzen,lesen"
# The tools of each search, and the bugs that are on together in it.
SEARCHES = {
    "edits": (
        EDITS,
        {
            "dollars": ("read-back", "ersetzen", "fail"),
            "unix-endings": ("side-effect", "ersetzen", "warn"),
            "blank-is-given": ("valid-refused", "ersetzen", "warn"),
            "quiet-miss": ("report-untrue", "ersetzen", "warn"),
            "says-denied": ("misleading-error", "lesen", "warn"),
        },
    ),
    "writes": (
        EDITS,
        {
            "refusal-empties": ("side-effect", "ersetzen", "fail"),
            "uses-cwd": ("answers-differ", "lesen", "warn"),
        },
    ),
    "hints": ("schreiben,lesen", {"read-writes": ("annotation-untrue", "lesen", "fail")}),
    "files": (
        "kopf,anheften",
        {
            "unix-only": ("answers-differ", "kopf", "warn"),
            "needs-a-line": ("unhandled-exception", "kopf", "fail"),
            "retypes-dates": ("side-effect", "anheften", "warn"),
        },
    ),
    "sql": (
        "abfrage,anlegen,spalten",
        {
            "splits": ("valid-refused", "abfrage", "fail"),
            "appends-limit": ("answers-differ", "abfrage", "fail"),
            "keywords-anywhere": ("valid-refused", "abfrage", "warn"),
            "doubles": ("read-back", "abfrage", "warn"),
            "unquoted-table": ("read-back", "spalten", "warn"),
        },
    ),
    "options": (
        "zweige,verlauf,aufgaben,post,kehren",
        {
            "any-flag": ("argument-ignored", "zweige", "fail"),
            "shifts-fields": ("answers-differ", "verlauf", "warn"),
            "ignores-owner": ("argument-ignored", "aufgaben", "warn"),
            "no-null": ("valid-refused", "aufgaben", "warn"),
            "both-filters": ("valid-refused", "post", "warn"),
            "stale-flag": ("valid-refused", "post", "warn"),
            "preview-needs-force": ("valid-refused", "kehren", "warn"),
        },
    ),
    "answers": (
        "merken,knoten,vormerken,zustand,abonnieren",
        {
            "inner-links": ("answers-differ", "knoten", "warn"),
            "echoes-files": ("report-untrue", "vormerken", "warn"),
            "unflagged": ("error-not-flagged", "abonnieren", "warn"),
        },
    ),
    "errors": (
        "zustand,abonnieren,post,puls",
        {
            "raw-lines": ("garbled-text", "zustand", "warn"),
            "says-invalid": ("error-not-flagged", "abonnieren", "warn"),
            "stale-choice": ("valid-refused", "post", "warn"),
            "wrong-address": ("valid-refused", "puls", "warn"),
        },
    ),
    "searches": (
        "search_code,find_files",
        {
            "always-regex": ("answers-differ", "search_code", "warn"),
            "never-regex": ("answers-differ", "search_code", "warn"),
            "keeps-case": ("answers-differ", "search_code", "warn"),
            "top-only": ("answers-differ", "find_files", "warn"),
        },
    ),
    "sense": (
        "get_outline,flush,label",
        {
            "bad-grammar": ("valid-refused", "get_outline", "warn"),
            "cache-forgets": ("answers-differ", "get_outline", "warn"),
            "counts-less": ("garbled-text", "flush", "warn"),
            "no-weeks": ("valid-refused", "label", "warn"),
            "shows-sql": ("raw-error", "label", "warn"),
        },
    ),
    "others": (
        "abonnieren,zustand,zeigen,puls",
        {
            "keeps-connections": ("call-breaks-others", "abonnieren", "fail"),
            "no-handler": ("valid-refused", "puls", "warn"),
            "nought-is-absent": ("valid-refused", "zeigen", "warn"),
            "stale-default": ("valid-refused", "zeigen", "warn"),
        },
    ),
}


@pytest.fixture
def cabinet(empty_folder, tmp_path_factory):
    """Writes an everyday scenario, and gives the server's command for some bugs."""
    folder = tmp_path_factory.mktemp("served")
    note = {"path": str(folder / "note.txt")}
    (folder / "plan.md").write_text("---\ntitle: Plan\n---\n")
    (folder / "code").mkdir()
    for name, text in {"cart.py": "def total(prices):", "app.ts": "let cart;", "till.rb": "till = 1"}.items():
        (folder / "code" / name).write_text(text)
    calls = {
        "schreiben": note | {"text": "hello world\n"},
        "ersetzen": note | {"alt": "world", "neu": "there"},
        "lesen": note,
        "kopf": {"path": str(folder / "plan.md")},
        "anheften": {"path": str(folder / "plan.md"), "wort": "x"},
        "anlegen": {"sql": "CREATE TABLE shelves (width)"},
        "abfrage": {"sql": "SELECT name FROM items"},
        "merken": {"names": ["Ada", "Bo"]},
        "vormerken": {"files": ["a.txt"]},
        "search_code": {"pattern": "total"},
        "get_outline": {"file": "code/cart.py"},
    }
    steps = [{"call": name, "with": arguments} for name, arguments in calls.items()]
    Path("everyday.mcp.yaml").write_text(json.dumps({"scenario": "everyday", "steps": steps}))
    return lambda *bugs: shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/cabinet.py"), str(folder), *bugs])


@pytest.mark.parametrize("name", SEARCHES)
def test_each_bug_is_one_finding_with_a_scenario(name, cabinet):
    tools, bugs = SEARCHES[name]
    assert_finds(bugs, cabinet, tools, "--from", "everyday.mcp.yaml")


def test_a_search_with_no_example_gets_a_file_of_its_own(cabinet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("code-only")
    (folder / "code").mkdir()
    (folder / "code" / "empty.py").touch()
    steps = [{"call": "get_outline", "with": {"file": str(folder / "code" / "empty.py")}}]
    Path("outline.mcp.yaml").write_text(json.dumps({"scenario": "outline", "steps": steps}))
    server = shlex.join([*shlex.split(cabinet())[:-1], str(folder), "always-regex"])
    report = fuzz(server, "search_code,get_outline", "--from", "outline.mcp.yaml")
    assert found(report) == [("answers-differ", "search_code", "warn")]


def test_the_healthy_twin_draws_nothing(cabinet):
    assert found(fuzz(cabinet(), "all", "--from", "everyday.mcp.yaml")) == []


def test_a_result_that_repeats_its_sql_has_not_doubled_an_apostrophe(cabinet):
    findings = fuzz(cabinet("explains"), "abfrage", "--from", "everyday.mcp.yaml")["findings"]
    assert [finding["message"] for finding in findings if finding["rule"] == "read-back"] == []


def test_a_limit_on_all_calls_is_not_blamed_on_one_tool(cabinet):
    assert found(fuzz(cabinet("has-quota"), "abonnieren,zustand")) == []
