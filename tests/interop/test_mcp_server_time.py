"""A scenario on a server that we did not write."""

import shlex

import pytest

from tests.support.labs import assert_passed, play, rules, verdicts
from tests.support.releases import CURRENT, python_with

STEPS = """
    - list: tools
      expect:
        $.result.tools[*].name: [get_current_time, convert_time]
    - call: convert_time
      with: {source_timezone: UTC, time: 12:30, target_timezone: Asia/Tokyo}
      expect:
        $.json.time_difference: %s
    - call: get_current_time
      with: {timezone: Nowhere/Land}
      outcome: error
"""


@pytest.fixture
def target(empty_folder):
    return "--target", shlex.join([python_with(*CURRENT), "-m", "mcp_server_time"])


def test_it_passes_in_both_eras(target):
    report = play(STEPS % "+9.0h", *target)
    assert_passed(report)
    assert verdicts(report) == {"stdio,2025-11-25": "passed", "stdio,2026-07-28": "passed"}


def test_a_wrong_expectation_fails(target):
    report = play(STEPS % "+8.0h", *target, "--protocol", "2026-07-28")
    assert (report["exit_status"], rules(report)) == (1, ["expect"])
