"""wirelab snapshot and wirelab compare, and docs/contracts.md."""

import copy
import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, free_port
from tests.support.checking import broken
from tests.support.cli import wirelab
from tests.support.docs import commands, example


@pytest.fixture(scope="module")
def saved():
    with broken("stdio") as target:
        ran = wirelab("snapshot", target)
    assert ran.status == 0, ran.err
    return ran.out


@pytest.fixture
def old(saved, empty_folder):
    Path("old.json").write_text(saved, encoding="utf-8")
    return json.loads(saved)


def compare_with(new, *flags):
    Path("new.json").write_text(json.dumps(new), encoding="utf-8")
    return wirelab("compare", "old.json", "new.json", *flags)


def tool(contract, name):
    return next(each for each in contract["tools"] if each["name"] == name)


def test_a_snapshot_is_sorted_and_holds_every_page_and_era(saved):
    contract = json.loads(saved)
    assert saved == json.dumps(contract, indent=2, sort_keys=True) + "\n"
    assert (contract["format"], contract["revisions"]) == (1, ["2025-11-25", "2026-07-28"])
    names = [each["name"] for each in contract["tools"]]
    assert names == ["add", "confirm", "echo", "fail", "picture", "recall", "remember", "route", "slow"]
    assert [len(contract[key]) for key in ("resources", "resourceTemplates", "prompts")] == [2, 1, 1]


def test_neither_the_transport_nor_the_servers_order_shows_in_it(saved, empty_folder):
    with broken("streamable-http", "order-varies") as target:
        for name in ("first.json", "second.json"):
            assert "Saved 9 tools, 2 resources" in wirelab("snapshot", target, "--json", name).err
            assert Path(name).read_text(encoding="utf-8") == saved


def test_a_list_that_fails_leaves_the_old_snapshot_alone(old, saved):
    with broken("stdio", "cursor-loop") as target:
        ran = wirelab("snapshot", target, "--json", "old.json")
    assert (ran.status, Path("old.json").read_text(encoding="utf-8")) == (1, saved)
    assert "the pages never end" in ran.err


@pytest.mark.parametrize(
    ("change", "status", "kind"),
    [
        (lambda new: new["tools"].pop(), 1, "breaking"),
        (lambda new: tool(new, "slow")["inputSchema"].update(required=["label"]), 1, "breaking"),
        (lambda new: tool(new, "add")["outputSchema"]["properties"]["sum"].update(type="string"), 1, "breaking"),
        (lambda new: new["capabilities"].pop("logging"), 1, "breaking"),
        (lambda new: tool(new, "echo")["inputSchema"]["properties"].update(loud={"type": "boolean"}), 0, "compatible"),
        (lambda new: tool(new, "echo").update(description="Repeats."), 0, "description"),
    ],
)
def test_only_a_breaking_change_fails(old, change, status, kind):
    new = copy.deepcopy(old)
    change(new)
    ran = compare_with(new, "--json", "-")
    assert (ran.status, [each["kind"] for each in ran.json["changes"]]) == (status, [kind])
    assert [each["rule"] for each in ran.json["findings"]] == ["breaking-change"] * status


def test_a_servers_words_stay_text(old):
    tool(old, "echo")["name"] = "echo\x1b[2J"
    assert "tool echo\\x1b[2J: was added" in compare_with(old).out


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n")])
def test_a_snapshot_reads_the_same_however_it_was_saved(old, encoding, newline):
    tool(old, "echo")["description"] = "Répète 漢"
    Path("old.json").write_text(json.dumps(old))
    Path("my copy.JSON").write_text(json.dumps(old, indent="\t", ensure_ascii=False), encoding, newline=newline)
    ran = wirelab("compare", "old.json", "my copy.JSON")
    assert ran.status == 0 and ran.out.startswith("PASSED: no changes (")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot be read"),
        ("", "is not JSON"),
        ('{"format": 1, "instructions": "café"}', "save it as UTF-8"),
        ('{"format": 1,\n<<<<<<< HEAD', "line 2"),
        ('{"mcpServers": {}}', "it is not a snapshot"),
        ('{"format": 2, "tools": []}', "reads format 1"),
        ('{"format": 1, "tools": [{}]}', "that each have name"),
        ("[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_its_cause(old, text, cause):
    if text is not None:
        Path("bad.json").write_text(text, encoding="cp1252")
    ran = wirelab("compare", "old.json", "bad.json")
    assert (ran.status, "bad.json" in ran.err, cause in ran.err) == (2, True, True), ran.err


@pytest.mark.parametrize(
    ("changed", "shown"),
    [("café\u00a0price", r"\u00a0"), ("cafe\u0301 price", r"\u0301"), ("café price\u200b", r"\u200b"), ("thé", "thé")],
)
def test_a_change_that_cannot_be_seen_is_spelt_out(empty_folder, changed, shown):
    for name, description in (("old.json", "café price"), ("new.json", changed)):
        Path(name).write_text(json.dumps({"format": 1, "tools": [{"name": "a", "description": description}]}))
    assert shown in wirelab("compare", "old.json", "new.json").out


def test_the_report_does_not_replace_a_snapshot(old, saved):
    assert compare_with(old, "--json", "old.json").status == 2
    assert Path("old.json").read_text(encoding="utf-8") == saved


def test_a_server_that_is_down_is_not_a_removal(old):
    ran = wirelab("compare", "old.json", f"http://127.0.0.1:{free_port()}/mcp", "--json", "-")
    assert (ran.status, ran.json["changes"], ran.json["findings"][0]["rule"]) == (3, [], "unreachable")


def test_an_empty_contract_holds_nothing(empty_folder):
    Path("none.json").write_text('{"format": 1, "tools": []}')
    Path("one.json").write_text('{"format": 1, "tools": [{"name": "add"}]}')
    ran = wirelab("compare", "none.json", "one.json", "--json", "-")
    assert (ran.status, ran.json["verdict"], "INCOMPLETE: 0 breaking" in ran.err) == (4, "incomplete", True)
    assert wirelab("compare", "one.json", "one.json").out == "PASSED: no changes (1 tool)\n"


def test_the_manuals_examples(empty_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    examples = commands("contract-commands")
    assert examples
    for command, shown in examples:
        ran = wirelab(*shlex.split(command.replace('"python ', f'"{sys.executable} -S '))[1:])
        assert ran.err + ran.out == shown


def test_fail_on_gates_only_the_kinds_that_it_names(old):
    tool(old, "echo")["inputSchema"]["properties"]["text"]["default"] = "a"
    Path("old.json").write_text(json.dumps(old), encoding="utf-8")
    changes = {
        "annotations": lambda echo: echo.update(annotations={"destructiveHint": True}),
        "defaults": lambda echo: echo["inputSchema"]["properties"]["text"].update(default="b"),
        "descriptions": lambda echo: echo["inputSchema"]["properties"]["text"].update(description="New."),
    }
    for topic, change in changes.items():
        change(tool(new := copy.deepcopy(old), "echo"))
        assert [name for name in changes if compare_with(new, "--fail-on", name).status] == [topic]


def test_an_accepted_change_passes_and_hides_no_other(old):
    new = copy.deepcopy(old)
    new["tools"].remove(tool(new, "picture"))
    Path("accept.yaml").write_text(example("accepted-changes"), encoding="utf-8")
    assert compare_with(new, "--json", "report.json").status == 1
    assert [compare_with(new, "--accept", name).status for name in ("accept.yaml", "report.json")] == [0, 0]
    assert compare_with(new, "--accept", "report.json", "--json", "report.json").status == 2
    assert "accept.yaml:2 accepts a change that is not there" in compare_with(old, "--accept", "accept.yaml").out
    new["tools"].pop()
    ran = compare_with(new, "--accept", "accept.yaml")
    assert (ran.status, ran.out.splitlines()[-1].split(", ")[:2]) == (1, ["FAILED: 1 breaking change", "1 accepted"])


def test_each_report_shows_a_servers_text_as_text(old):
    new = copy.deepcopy(old)
    tool(new, "echo")["name"] = "<script>@all"
    assert compare_with(new, "--html", "a.html", "--markdown", "a.md", "--junit", "a.xml").status == 1
    page, comment, tests = (Path(f"a.{ending}").read_text(encoding="utf-8") for ending in ("html", "md", "xml"))
    assert "tool &lt;script&gt;@all" in page and "<script" not in page
    assert "```text\ntool <script>@all: was added\n```" in comment
    assert 'failures="1"' in tests and "tool echo: was removed" in tests
