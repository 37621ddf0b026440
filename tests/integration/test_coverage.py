"""run --coverage and --min-coverage."""

import json
from pathlib import Path

import pytest

from tests.support.cli import golden
from tests.support.labs import broken, play, puppet, rules, write_lab
from tests.support.shop import ONE_CASE
from wirelab.program.runner.coverage import declared_arguments

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_what_was_never_exercised_is_in_every_report():
    identities = {name: {"headers": {"x-user": f"user-{name}"}} for name in ("ada", "bo")}
    write_lab(identities, mine=broken("streamable-http"))
    steps = """
        - {call: echo, with: {text: a}, as: ada}
        - {call: slow, with: {seconds: 0}}
        - {call: fail, outcome: error}
        - {call: no_such_tool, outcome: error}
    """
    report = play(steps, "--coverage", "--html", "page.html")
    golden("runs/coverage", report["console"])
    [coverage] = report["coverage"]
    assert (report["exit_status"], coverage["tools"]["covered"], coverage["identities"]["missing"]) == (0, 2, ["bo"])
    assert all(f"<code>{name}</code>" in Path("page.html").read_text() for name in coverage["tools"]["missing"])


def test_min_coverage_gates_on_the_share_of_tools():
    write_lab(mine=puppet())
    [coverage] = play("- call: setting", *ONE_CASE, "--min-coverage", "1")["coverage"]
    assert rules(play("- call: setting", *ONE_CASE, "--min-coverage", coverage["percent"])) == []
    assert rules(play("- call: setting", *ONE_CASE, "--min-coverage", coverage["percent"] + 0.1)) == ["min-coverage"]


def test_a_tool_that_was_only_refused_is_not_covered():
    write_lab(mine=puppet())
    report = play(
        "- {call: say, with: {error: {code: -32602, message: nope}}, outcome: error}", *ONE_CASE, "--coverage"
    )
    assert report["coverage"][0]["tools"]["covered"] == 0


def test_a_server_with_no_scenario_fails_the_gate_unless_it_is_the_same_server():
    write_lab(mine=puppet(), twin=puppet(), other=broken("stdio"))
    report = play("- call: setting", *ONE_CASE, "--min-coverage", "1")
    assert [finding["message"] for finding in report["findings"]] == ["other has no scenario, and --min-coverage is 1%"]
    Path("other.mcp.yaml").write_text("{scenario: Elsewhere, server: other, steps: [{list: tools}]}")
    assert play("- call: setting", *ONE_CASE, "--min-coverage", "1")["exit_status"] == 0


def test_a_server_with_no_tools_leaves_the_gate_incomplete():
    write_lab(mine=puppet(LISTS="nothing"))
    report = play("- request: ping", *ONE_CASE, "--min-coverage", "100")
    assert report["exit_status"] == 4 and "lists no tools" in report["gaps"][0]["cause"]


def test_a_server_that_cannot_be_listed_does_not_pass_the_gate():
    write_lab(mine=broken("stdio", stdio="cursor-loop"))
    report = play("- request: ping", *ONE_CASE, "--min-coverage", "0")
    assert (report["exit_status"], rules(report), report["coverage"]) == (1, ["coverage-unknown"], [])


def test_arguments_are_found_behind_references_and_alternatives():
    schema = json.loads("""{
        "properties": {"items": {"items": {"$ref": "#/$defs/Item"}}},
        "$defs": {"Item": {"properties": {
            "size": {"anyOf": [{"enum": ["s", "m"]}, {"type": "null"}]}, "inner": {"$ref": "#/$defs/Item"}
        }}}
    }""")
    declared = list(declared_arguments(schema))
    assert {path for path, _ in declared} == {"items", "items[]", "items[].size", "items[].inner"}
    assert [one for one in declared if one[1]] == [("items[].size", ["s", "m"])]
