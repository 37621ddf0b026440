"""Which eras a server speaks: only a definite answer means that it does not."""

import json
import sys

import pytest

from tests.support.cli import wirelab
from tests.support.deployed import HANDSHAKE, STATELESS, replica, write_deployed
from tests.support.labs import assert_passed, broken, play, puppet, rules, verdicts, write_lab, write_scenario
from wirelab import MCPClient

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_a_dead_server_is_an_error_for_a_scenario_that_needs_the_stateless_era():
    write_lab(good=puppet(), dead={"stdio": {"command": "false"}})
    report = play("- list: tools", "--target=good", "--target=dead", head="needs: [stateless]")
    assert (report["exit_status"], verdicts(report)[f"dead,stdio,{STATELESS}"]) == (3, "error")
    assert "exited with status 1" in report["console"]


def test_a_busy_server_is_asked_again_and_one_that_stays_busy_is_an_error():
    write_deployed(servers={"mine": replica()})
    report = play("- list: tools", "-e", "BUSY=2", "--strict")
    assert_passed(report)
    assert [case["revision"] for case in report["cases"]] == [HANDSHAKE, STATELESS]
    report = play("- list: tools", "-e", "BUSY=100")
    assert (report["exit_status"], list(verdicts(report).values())) == (3, ["passed", "error"])
    assert wirelab("snapshot", "mine", "-e", "BUSY=100").status == 3


def test_a_server_that_dies_of_discovery_draws_a_warning_unless_that_era_is_needed():
    write_lab(mine=puppet(DIE_OF="server/discover"))
    report = play("- list: tools")
    assert (report["exit_status"], rules(report), len(report["cases"])) == (0, ["era-unknown"], 1)
    assert play("- list: tools", "--strict")["exit_status"] == 1
    assert play("- list: tools", head="needs: [stateless]")["exit_status"] == 3
    assert "could not tell" in wirelab("snapshot", "mine").err


def test_a_stateless_server_may_be_slow_to_answer_discovery():
    write_lab(mine=puppet(ERA="stateless", DELAY="server/discover"))
    assert wirelab("list", "mine").status == 0


def test_a_server_that_holds_a_lock_passes_in_both_eras():
    write_lab(mine=broken("stdio", stdio="locks"))
    report = play("- list: tools\n- sleep: 0.3")
    assert_passed(report)
    assert list(verdicts(report).values()) == ["passed"] * 2


def test_a_server_that_refuses_newer_revisions_with_an_error_is_spoken_to_at_its_own():
    write_lab(mine=broken("stdio", stdio="old-revision"))
    assert [case["revision"] for case in play("- list: tools")["cases"]] == ["2025-06-18"]
    assert (wirelab("list", "mine").status, wirelab("snapshot", "mine").status) == (0, 0)
    assert wirelab("run", write_scenario("- list: tools"), "--protocol", HANDSHAKE).status != 0


def test_a_transport_that_the_server_lacks_is_named():
    write_lab(mine=puppet())
    with pytest.raises(ValueError, match="does not have the chosen transport; it has stdio"):
        MCPClient("mine", transport="sse")


@pytest.mark.parametrize(("fault", "status"), [("aborts", 1), ("invents-revision", 1), ("dies-at-launch", 3)])
def test_a_server_that_breaks_while_connecting_was_reached_and_one_that_never_starts_was_not(fault, status):
    write_lab(mine=broken("stdio", stdio=fault))
    report = play("- list: tools")
    assert (report["exit_status"], rules(report)) == (status, ["bad-opening" if status == 1 else "unreachable"])
    assert wirelab("list", "mine").status == status
    assert wirelab("check", "mine", "--protocol", HANDSHAKE).status == status  # as a finding's rerun line has it


@pytest.mark.parametrize(
    "last_words",
    [
        {"method": "notifications/message", "params": {"level": "error", "data": "No key is set"}},
        {"id": None, "error": {"code": -32603, "message": "No key is set"}},
    ],
)
def test_a_server_that_says_in_json_why_it_cannot_start_was_not_reached(last_words):
    program = f"print({json.dumps({'jsonrpc': '2.0', **last_words})!r}); raise SystemExit(1)"
    write_lab(mine={"stdio": {"command": [sys.executable, "-S", "-c", program]}})
    assert (wirelab("check", "mine").status, wirelab("list", "mine").status) == (3, 3)
