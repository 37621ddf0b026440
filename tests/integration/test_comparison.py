"""Cases are compared with no expected value written."""

import json

import pytest

from tests.support.cli import golden
from tests.support.labs import assert_passed, broken, play, puppet, rules, write_lab
from tests.support.shop import ONE_CASE, journal, shop

pytestmark = pytest.mark.usefixtures("empty_folder")


def compare(old, new, steps="- call: setting", *flags):
    write_lab(old=puppet(ANSWER=old), new=puppet(ANSWER=new))
    return play(steps, "--target", "old", "--target", "new", "--protocol", "2025-11-25", *flags)


def paths(report, kind="differences"):
    return [difference["path"] for difference in report["comparisons"][0][kind]]


def test_a_difference_shows_the_path_and_each_value():
    report = compare('{"priority": 2, "title": "a"}', '{"title": "a", "priority": "2"}')
    assert (report["exit_status"], rules(report), report["comparisons"][0]["rerun"]) == (1, ["difference"], True)
    golden("runs/difference", report["console"])


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ({"a": 1}, {"a": True}, "$.json.a"),
        ({"a": None}, {}, "$.json.a"),
        ({"a": [1, 2]}, {"a": [1, 2, 3]}, "$.json.a"),
        ({"_meta": 1}, {"_meta": 2}, "$.json._meta"),
        ({"ttlMs": 1}, {"ttlMs": 2}, "$.json.ttlMs"),
        ("one", "two", "$.result.content[0].text"),
    ],
)
def test_what_differs(old, new, path):
    assert paths(compare(json.dumps(old), json.dumps(new), "- call: setting", "--no-rerun")) == [path]


def test_the_spelling_of_json_is_no_difference():
    assert_passed(compare('{"a": 1, "b": "é"}', '{"b":"\\u00e9","a":1.0}'))


def test_a_difference_between_transports_that_no_assertion_covers():
    write_lab(mine=broken(sse="no-description"))
    report = play("- list: tools", "--no-rerun")
    assert report["exit_status"] == 1
    assert paths(report) == ["$.result.tools[2].description"]


def test_a_path_that_changes_between_two_runs_of_a_case_fails_nothing():
    report = compare("a", "a", "- {call: create, with: {title: t}}")
    assert_passed(report)
    assert paths(report, "volatile") == ["$.json.id", "$.json.summary"]
    assert "each ran a second time" in report["console"]


def test_no_rerun_forbids_the_second_run():
    report = compare("a", "a", "- {call: create, with: {title: t}}", "--no-rerun")
    assert (report["exit_status"], report["comparisons"][0]["rerun"]) == (1, False)


def test_a_volatile_path_does_not_hide_its_neighbour():
    assert paths(compare("a", "b", "- call: clock")) == ["$.json.setting"]
    assert paths(compare("a", "b", "- {call: clock, volatile: $.json.now}", "--no-rerun")) == ["$.json.setting"]
    assert_passed(compare("a", "b", "- {call: clock, volatile: [$.json.now, $.json.setting]}", "--no-rerun"))


def test_captured_values_and_the_run_id_are_left_out_wherever_they_come_back():
    steps = """
        - {call: create, with: {title: "${run.id}"}, capture: {id: $.json.id}}
        - {call: show, with: {id: "${id}"}}
    """
    assert_passed(compare("open", "open", steps, "--no-rerun"))
    assert paths(compare("open", "closed", steps, "--no-rerun")) == ["$.result.content[0].text"]


def test_another_outcome_is_a_difference():
    write_lab(mine=broken("stdio", "sse", sse="unknown-tool-is-error"))
    report = play("- {call: nothing, outcome: error}", "--no-rerun")
    assert (report["exit_status"], paths(report)) == (1, ["outcome"])


def shops(bug, steps, *flags):
    write_lab(old=shop(), new=shop(BUG=bug))
    return play(steps, "--target", "old", "--target", "new", *ONE_CASE, *flags)


def test_ids_and_times_take_one_line_and_no_second_run():
    report = shops("", "- call: invoice\n- call: invoice")
    assert_passed(report)
    assert (len(journal()), report["comparisons"][0]["rerun"]) == (4, False)
    assert report["console"].lower().count("volatile") == 1


@pytest.mark.parametrize(
    ("bug", "path", "volatile"),
    [("no-id", "$.json.id", "[]"), ("null-time", "$.json.at", "[$.json.at]"), ("epoch-time", "$.json.at", "[]")],
)
def test_a_volatile_value_keeps_its_presence_and_type(bug, path, volatile):
    assert paths(shops(bug, f"- {{call: invoice, volatile: {volatile}}}")) == [path]


def test_parallel_replies_are_compared_without_order():
    assert_passed(shops("", "- {call: ticket, parallel: 10}", "--no-rerun"))
    [difference] = shops("twice", "- {call: ticket, parallel: 10}", "--no-rerun")["comparisons"][0]["differences"]
    assert [json.loads(value)[-2:] for value in difference["values"].values()] == [[9, 10], [9, 9]]
