"""The lab with no Docker engine."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests.servers.canned import canned, response
from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.deployed import replica, write_deployed
from tests.support.labs import PUPPET, assert_passed, broken, play, write_lab, write_scenario
from wirelab._util import secrets
from wirelab.lab.flags import ConnectionFlags
from wirelab.lab.oauth.store import Login, LoginFile, LoginOptions
from wirelab.lab.opening import open_target
from wirelab.protocol.transports.processes import is_alive

pytestmark = pytest.mark.usefixtures("empty_folder")


def marked(server):
    """So that `running` can tell this test's processes from any other's."""
    for endpoint in server.values():
        endpoint["env"]["LAB_OF_TEST"] = str(Path.cwd())
    return server


def running():
    candidates = psutil.process_iter(["environ"])
    mark = str(Path.cwd())
    return [one for one in candidates if (one.info["environ"] or {}).get("LAB_OF_TEST") == mark and is_alive(one)]


def states():
    return {row["name"]: row["state"] for row in wirelab("status", "--json", "-").json["servers"]}


def test_up_is_used_by_runs_and_down_leaves_nothing(empty_folder):
    write_lab(mine=marked(broken()))
    try:
        assert wirelab("up").status == wirelab("up").status == 0
        assert states() == {"mine-stdio": "one per connection", "mine-sse": "healthy", "mine-http": "healthy"}
        assert len(running()) == 2
        assert_passed(play("- {call: remember, with: {note: kept}}", "--transport", "sse"))
        assert_passed(play("- {call: recall, expect: {$.json: [kept]}}", "--transport", "sse"))
        Path(".wirelab/processes/mine-sse.log").write_text("a \x1b[2J line\n")
        assert wirelab("logs", "mine-sse").out == "mine-sse | a \\x1b[2J line\n"
    finally:
        assert wirelab("down").out == "Stopped and removed 2 servers.\n"
    assert (running(), states()["mine-sse"]) == ([], "down")
    assert sorted(path.name for path in empty_folder.iterdir()) == ["lab.yaml", "scenarios"]


def test_status_and_logs_find_a_server_whose_name_is_no_plain_file_name():
    write_lab(**{"my.server": marked(broken("sse"))})
    try:
        assert wirelab("up").status == 0
        assert states() == {"my.server-sse": "healthy"}
        Path(".wirelab/processes/my_server-sse.log").write_text("a line\n")
        assert "| a line\n" in wirelab("logs", "my.server").out
    finally:
        wirelab("down")


def test_with_no_engine_a_run_says_so_in_one_line_and_stops_what_it_started(empty_folder, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{empty_folder}/no-engine")
    monkeypatch.delenv("WIRELAB_BACKEND", raising=False)
    server = marked(broken("sse"))
    server["sse"]["service"] = "mine-sse"
    write_lab(mine=server)
    Path("compose.yaml").write_text("services: {mine-sse: {image: mine}}")
    ran = wirelab("run", write_scenario("- list: tools"))
    assert (ran.status, ran.err, running()) == (
        0,
        "No Docker engine answers, so the lab runs on local processes.\n",
        [],
    )
    assert wirelab("run", "scenarios", "--backend", "compose").status == 3


def test_a_server_that_dies_at_launch_shows_its_log():
    write_lab(mine=broken("sse", sse="dies-at-launch"))
    [case] = play("- list: tools")["cases"]
    assert re.fullmatch(r"mine-sse exited with status \d+ before it answered", case["reason"])
    assert case["log"]


def test_a_stranger_on_the_servers_port_is_not_tested_in_its_place():
    with canned(lambda _: response()) as (origin, requests):
        write_lab(mine={"sse": {"url": f"{origin}/sse", "command": "my-server"}})
        [finding] = play("- list: tools")["findings"]
    assert "something else already listens" in finding["message"]
    assert requests == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_run_unpauses_the_lab_and_ends_its_own_processes(name):
    write_lab(mine=marked(broken("sse")), other=marked(broken("stdio")))
    scenario = write_scenario("- list: tools\n- service: pause\n- sleep: 600")
    command = [sys.executable, "-m", "wirelab", "run", scenario, "--target", "mine" if name == "SIGINT" else "other"]
    wirelab("up", "mine")
    try:
        [standing] = running()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            while not any(one.status() == psutil.STATUS_STOPPED for one in running()):
                assert run.poll() is None
                time.sleep(0.1)
            run.send_signal(getattr(signal, name))
            assert (run.communicate(timeout=60)[1].strip(), run.returncode) == ("error: interrupted", 130)
        assert running() == [standing]
        assert standing.status() != psutil.STATUS_STOPPED
    finally:
        wirelab("down")


def test_the_demo_lab_passes_on_processes():
    scenarios = [ROOT / "scenarios" / name for name in ("sentiment/golden", "auth/scopes")]
    report = json.loads(wirelab("run", *scenarios, "--backend", "process", "--json", "-").out)
    assert [case["verdict"] for case in report["cases"]].count("passed") == 8
    assert (report["exit_status"], report["findings"]) == (0, [])


def test_a_variable_is_refused_by_a_server_that_is_up_without_it():
    write_deployed(servers={"mine": replica()})
    scenario = write_scenario("- {call: setting, expect: {$.json: one}}")
    try:
        assert wirelab("up", "-e", "SETTING=one").status == wirelab("run", scenario, "-e", "SETTING=one").status == 0
        ran = wirelab("run", scenario, "-e", "SETTING=two")
        assert ran.status == 2 and "mine-http is up already, without this value of SETTING" in ran.err
    finally:
        wirelab("down")


@pytest.mark.skipif(sys.platform == "win32", reason="needs file locks")
def test_down_clears_what_a_killed_run_left_and_spares_a_live_one(empty_folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(empty_folder))
    write_lab(mine=marked(broken("sse")))
    command = [sys.executable, "-m", "wirelab", "run", write_scenario("- service: pause\n- sleep: 600")]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(empty_folder)}) as run:
        try:
            while not any(one.status() == psutil.STATUS_STOPPED for one in running()):
                assert run.poll() is None
                time.sleep(0.1)
            assert (wirelab("down").out, len(running())) == ("The lab was not up.\n", 1)
        finally:
            run.kill()
    assert wirelab("down").out.startswith("Removed what was left by 1 killed command.")
    assert (running(), list(empty_folder.glob("wirelab-*"))) == ([], [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs file locks")
def test_a_run_waits_while_another_has_killed_the_server_of_a_lab_that_is_up(empty_folder):
    write_deployed(servers={"mine": replica()})
    command = [sys.executable, "-m", "wirelab", "run", write_scenario("- list: tools")]
    try:
        wirelab("up")
        with open_target("mine", ConnectionFlags()) as other, other.lab.in_use(exclusive=True):
            other.lab.act(other.endpoint, "kill")
            run = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            assert run.stderr.readline() == "Waiting for another command to finish with the lab.\n"
            other.lab.undo()
        assert (run.communicate(timeout=120)[1], run.returncode, states()) == ("", 0, {"mine-http": "healthy"})
    finally:
        wirelab("down")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_named():
    with open("/dev/full", "w") as full:
        ran = subprocess.run([sys.executable, "-m", "wirelab", "snapshot", PUPPET], stdout=full, stderr=subprocess.PIPE)
    assert (ran.returncode, ran.stderr) == (2, b"error: standard output cannot be written: No space left on device\n")


def test_a_server_that_is_up_is_restarted_when_its_code_has_changed():
    write_deployed(servers={"mine": replica()})
    scenario, source = write_scenario("- {call: setting, expect: {$.json: one}}"), Path("replica.py")
    try:
        assert wirelab("up", "-e", "SETTING=one").status == 0
        Path("test_mine.py").touch()
        assert wirelab("run", scenario).err == ""
        source.write_text(source.read_text() + "\n")
        ran = wirelab("run", scenario)  # with the variable that `up` gave it
        assert (ran.status, ran.err) == (0, "Restarting mine-http, as replica.py has changed.\n")
        assert wirelab("run", scenario).err == ""
        source.write_text(source.read_text().replace("SETTING", "ANOTHER"))
        assert wirelab("run", scenario).status == 1
    finally:
        assert wirelab("down").out == "Stopped and removed 1 server.\n"


def test_a_server_that_is_up_as_lab_yaml_was_is_refused_until_the_next_up():
    write_deployed(servers={"mine": replica(env={"SETTING": "one"})})
    scenario = write_scenario("- {call: setting, expect: {$.json: two}}")
    try:
        wirelab("up")
        Path("lab.yaml").write_text(Path("lab.yaml").read_text().replace('"one"', '"two"'))
        ran = wirelab("run", scenario)
        assert ran.status == 2 and "run `wirelab up` again" in ran.err
        assert wirelab("up").status == wirelab("run", scenario).status == 0
    finally:
        wirelab("down")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
@pytest.mark.parametrize(
    ("mount", "said"),
    [
        ("mount -t tmpfs -o size=4k none .wirelab && head -c 4096 /dev/zero >.wirelab/full", "No space left on device"),
        ("rmdir .wirelab && mount --bind -o ro . . && cd $PWD", ".wirelab cannot be made: Read-only file system"),
    ],
)
def test_up_names_a_disk_that_it_cannot_write_and_leaves_nothing_running(mount, said):
    write_lab(mine=marked(broken("sse")))
    Path(".wirelab").mkdir()
    command = ["unshare", "-Urm", "sh", "-c", f'{mount} && exec "$0" -m wirelab up', sys.executable]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, said in ran.stderr, running()) == (2, True, []), ran.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("signals", ["SIGINT", "SIGTERM", "SIGINT SIGINT", "SIGKILL"])
def test_a_hook_does_not_outlive_an_interrupted_run(signals):
    hooks = {"slow": {"command": "sleep 600", "env": {"LAB_OF_TEST": str(Path.cwd())}}, "tidy": "touch tidied"}
    Path("lab.yaml").write_text(json.dumps({"hooks": hooks, "servers": {"mine": {"stdio": {"command": PUPPET}}}}))
    scenario = write_scenario("- {hook: slow, timeout: 600}", "teardown: [{hook: tidy}]")
    command = [sys.executable, "-m", "wirelab", "run", scenario, "--protocol", "2025-11-25"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        notes = Path(tempfile.gettempdir()).glob
        while not any(
            f'"pid": {hook.pid},' in text_of(path) for hook in running() for path in notes("*/started.jsonl")
        ):
            assert run.poll() is None
            time.sleep(0.1)
        for name in signals.split():
            run.send_signal(getattr(signal, name))
            run.stderr.readline()
        run.wait(60)
    if signals == "SIGKILL":
        assert wirelab("down").out.startswith("Removed what was left by 1 killed command.")
    assert (running(), Path("tidied").exists() or signals not in ("SIGINT", "SIGTERM")) == ([], True)


def text_of(path):
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""


def test_logs_hide_the_tokens_that_earlier_commands_sent(empty_folder, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(empty_folder))
    write_deployed(servers={"mine": replica()}, identities={"ann": {"token": "the-token-of-ann"}})
    LoginFile("http://127.0.0.1:1/mcp").write(Login(LoginOptions(), {"access_token": "the-stored-token"}))
    hidden = ["the-token-of-ann", "the-stored-token", "the-key-of-up", "Bearer replaced4since", "eyJhbGci.eyJzdWI.c2ln"]
    try:
        wirelab("up", "-e", "API_KEY=the-key-of-up")
        Path(".wirelab/processes/mine-http.log").write_text("\n".join([*hidden, "no Bearer credentials"]))
        secrets.forget_all()
        shown = wirelab("logs").out
    finally:
        wirelab("down")
    assert (shown.count("[redacted]"), [text for text in hidden if text in shown]) == (5, [])
    assert shown.endswith("no Bearer credentials\n")


def test_a_variable_that_is_empty_by_default_gives_no_argument(monkeypatch):
    monkeypatch.setenv("SET", "--loud")
    write_lab(mine={"stdio": {"command": "server ${env.UNSET:-} ${env.SET:-} --name=${env.UNSET:-} ''"}})
    with open_target("mine", ConnectionFlags()) as opened:
        assert opened.lab.address(opened.endpoint).command == ("server", "--loud", "--name=", "")


def test_a_file_that_does_not_run_by_itself_is_named():
    Path("server.ts").touch()
    ran = wirelab("list", "server.ts")
    assert (ran.status, "give the command that runs it, like 'npx tsx server.ts'" in ran.err) == (2, True)
