"""What a check of a stdio server costs, in starts and in lists, and what it says that it saw."""

import pytest

from tests.support.checking import HANDSHAKE, SIZED, STATELESS, broken, examine, named


def starts_of(tmp_path, *env, tools="all"):
    record = examine(SIZED, tools, env=[f"STARTS={tmp_path / 'starts'}", *env])
    assert (named(record), [case.revision for case in record.cases]) == ([], [HANDSHAKE, STATELESS])
    return record, len((tmp_path / "starts").read_text().splitlines())


def test_a_server_of_both_eras_is_started_three_times(tmp_path):
    record, starts = starts_of(tmp_path)
    assert (starts, record.exit_status, record.uncalled) == (3, 0, [])
    assert record.seen == ["5 of 5 tools"]


def test_a_server_that_negotiates_only_once_gets_a_new_process_for_each_older_client(tmp_path):
    record, starts = starts_of(tmp_path, "AGAIN=no")
    titles = [step.title for step in record.cases[0].steps]
    assert (starts, titles[-2:]) == (5, ["a batch in 2025-03-26", "initialize with the revision 2020-01-01"])


@pytest.mark.parametrize("switch", ["needs-discover", "list-varies"])
def test_a_stateless_server_that_keeps_state_is_still_found_out(switch):
    with broken("stdio", switch) as target:
        assert named(examine(target)) == ["keeps-state"]


def test_a_second_copy_that_starts_slowly_loses_no_era(tmp_path):
    starts_of(tmp_path, "LATER_DELAY=6.5", tools="none")


def test_a_tool_that_is_slow_only_at_first_gets_the_probes_of_a_quick_one():
    (case,) = examine(SIZED, "count_balka", [STATELESS], env=["COLD=0.4"]).cases
    assert "a call of 'count_balka' with no arguments key" in [step.title for step in case.steps]


def test_the_tools_are_not_listed_more_often_when_there_are_more():
    def lists(tools):
        (case,) = examine(SIZED, "all", [HANDSHAKE], env=[f"TOOLS={tools}"]).cases
        assert case.verdict == "passed"
        return sum(frame.summary.startswith("tools/list") for frame in case.frames)

    assert lists(150) <= lists(50)


def test_a_check_in_which_no_allowed_tool_worked_is_incomplete():
    with broken("stdio") as target:
        record = examine(target, "fail", [STATELESS])
    assert (record.exit_status, "'fail' got" in record.gaps[0].cause) == (4, True)
