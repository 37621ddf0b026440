"""Helpers, hooks and replicas on the process backend."""

import pytest

from tests.support.cli import wirelab
from tests.support.deployed import HANDSHAKE, STATELESS, BackendContract, replica, write_deployed
from tests.support.docs import example
from tests.support.labs import assert_passed, play, rules, verdicts, write_scenario
from wirelab._util.errors import InputError, Unreachable
from wirelab.lab.config import load_lab
from wirelab.lab.lab import Lab


class TestOnProcesses(BackendContract):
    backend = "process"


def lab_of(folder, **top):
    write_deployed(folder, **top)
    return Lab(load_lab(folder / "lab.yaml"))


def test_a_hook_that_hangs_is_stopped_and_one_that_is_missing_is_named(tmp_path):
    hooks = {"hang": ["${python}", "-S", "-c", "import time; time.sleep(600)"], "absent": "no-such-program"}
    with lab_of(tmp_path, hooks=hooks) as lab:
        assert lab.run_hook("hang", b"", 0.1).status is None
        with pytest.raises(Unreachable, match=r"the hook 'absent'.*no-such-program"):
            lab.run_hook("absent", b"", 30)


def test_a_helper_that_dies_keeps_its_server_from_starting(empty_folder):
    helper = {"url": "redis://127.0.0.1:${port}", "command": ["${python}", "-S", "-c", "raise SystemExit('no disk')"]}
    write_deployed(helpers={"cache": helper}, servers={"mine": replica()})
    ran = wirelab("list", "mine")
    assert ran.status == 3
    assert "cache exited with status 1" in ran.err and "no disk" in ran.err


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ({"helpers": {"pay": {"stub": True, "url": "x"}}}, "a stub takes only `openapi`"),
        ({"helpers": {"pay": {}}}, "a helper needs"),
        ({"helpers": {"a": {"command": "x ${helpers.b.url}"}, "b": {"stub": True}}}, "only those above it"),
        ({"helpers": {"a": {"command": "x"}}, "hooks": {"h": "x ${helpers.a.url}"}}, "has no `url`"),
        ({"helpers": {"pay": {"stub": True}}, "hooks": {"h": "x ${helpers.pai.url}"}}, "mean 'helpers.pay.url'"),
        ({"helpers": {"mine-http": {"stub": True}}, "servers": {"mine": replica()}}, "is taken"),
        ({"hooks": {"h": "x ${port}"}}, "a hook has no"),
        ({"servers": {"mine": {"stdio": {"command": "x", "replicas": 2}}}}, "`replicas` needs"),
        ({"servers": {"mine": replica(replicas=2, url="http://127.0.0.1:80/mcp")}}, "`replicas` needs"),
        ({"servers": {"mine": replica(replicas=1000)}}, "32"),
    ],
)
def test_a_mistake_in_lab_yaml_is_named_with_its_line(tmp_path, top, cause):
    with pytest.raises(InputError, match=r"lab.yaml:1") as error:
        lab_of(tmp_path, **top)
    assert cause in str(error.value)


REMEMBER = "- {call: remember, with: {note: kept}}\n- {call: recall, expect: {'$.json[-1]': kept}}"


def test_a_case_that_fails_only_with_several_replicas_says_so_and_names_the_cause(empty_folder):
    write_deployed(servers={"mine": replica(replicas=2)})
    for revision, cause in ((HANDSHAKE, "balance: sticky"), (STATELESS, "one replica's memory")):
        report = play(REMEMBER, "--protocol", revision)
        [finding] = (finding for finding in report["findings"] if finding["rule"] == "replicas")
        assert (report["exit_status"], set(verdicts(report).values())) == (1, {"failed"})
        assert cause in finding["details"][-1]
    assert "balance: sticky" in wirelab("list", "mine").err


def test_check_and_load_name_a_session_that_lives_in_one_replica(empty_folder):
    write_deployed(servers={"mine": replica(replicas=2)})
    for command in (["check", "mine"], ["load", write_scenario(REMEMBER), "--users", 1, "--duration", 0.2]):
        ran = wirelab(*command, "--protocol", HANDSHAKE)
        assert (ran.status, "several replicas" in ran.out, "balance: sticky" in ran.out) == (1, True, True), ran.out


def test_a_case_that_fails_on_one_replica_too_does_not_blame_them(empty_folder):
    write_deployed(servers={"mine": replica(replicas=2, balance="sticky")})
    assert_passed(play(REMEMBER, "--protocol", HANDSHAKE))
    report = play("- {call: recall, expect: {$.json: [never]}}")
    assert report["exit_status"] == 1 and "replicas" not in rules(report)


def test_the_manuals_lab_loads(tmp_path):
    (tmp_path / "lab.yaml").write_text(example("lab-shop"))
    config = load_lab(tmp_path / "lab.yaml")
    [shop] = config.servers["shop"].endpoints
    assert ([helper.name for helper in config.helpers_of(shop)], shop.replicas) == (["pay", "db"], 2)
