"""What keeps a short command fast: the modules that it leaves out, and the servers that it does not start twice."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.broken_server import broken_server
from tests.support.cli import wirelab

pytestmark = pytest.mark.usefixtures("empty_folder")

BARE = ROOT / "benchmarks/programs/bare_server.py"
STEPS = "scenario: One\nsteps:\n  - {call: tool_0, with: {text: a}, expect: {$.text: a}}\n"
HEAVY = {
    *("asyncio", "docker", "httpx2", "hypothesis", "jinja2", "jsonpath", "mcp", "mcp_types", "prompt_toolkit"),
    *("pydantic", "rich", "ruamel.yaml", "ssl", "wirelab.check", "wirelab.lab.compose_backend"),
}


def imported_by(*arguments):
    code = "import sys; from wirelab.cli.main import invoke; assert not invoke(sys.argv[1:]); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split())
    assert "wirelab.protocol.session" in modules
    return modules


def test_a_run_imports_nothing_heavy():
    Path("one.mcp.yaml").write_text(STEPS)
    Path("lab.yaml").write_text(f"servers: {{bare: {{stdio: {{command: ['${{python}}', '{BARE}', 1]}}}}}}")
    assert not imported_by("run", "one.mcp.yaml", "--target", "bare") & set(HEAVY)


def test_a_call_imports_neither_that_nor_what_reads_files_and_starts_servers():
    with broken_server("streamable-http") as url:
        modules = imported_by("call", url, "echo", "text=hi")
    ours = {"wirelab.lab.process_backend", "wirelab.reports.record", "wirelab.program.runner.engine"}
    assert not modules & {*HEAVY, *ours, "jsonschema_rs", "psutil", "pydantic_core", "yaml"}


def run_behind(prelude, files=1, *flags):
    """Runs scenarios on the bare server, after `prelude`. Gives the methods that each of its processes was sent."""
    Path("server.py").write_text(f"""import os, runpy, sys
{prelude}
log = open(f"{{os.getpid()}}.log", "w", buffering=1)
sys.stdin = (line for line in sys.stdin if log.write(line))
runpy.run_path({str(BARE)!r})
""")
    for number in range(files):
        Path(f"{number}.mcp.yaml").write_text(STEPS)
    ran = wirelab("run", ".", "--target", shlex.join([sys.executable, "server.py", "1"]), "--strict", *flags)
    assert ran.status == 0, ran.out + ran.err
    logs = [log.read_text() for log in Path().glob("*.log")]
    return sorted(
        (log.count('"initialize"'), log.count('"tools/call"')) for log in logs if "server/discover" not in log
    )


def test_one_case_goes_on_with_discoverys_server_and_each_has_a_process_of_its_own(monkeypatch):
    monkeypatch.setattr("wirelab.lab.spares.KEPT_SECONDS", 600)
    assert run_behind("", 3) == [(1, 1)] * 3


def test_a_server_that_is_slow_to_start_is_asked_only_once_for_its_era(monkeypatch):
    monkeypatch.setattr("wirelab.protocol.session.opening.STARTING_SECONDS", 600)
    run_behind("import time; time.sleep(1.5)")
    assert not any('"era"' in log.read_text() for log in Path().glob("*.log"))


def test_with_one_job_no_server_is_kept():
    assert run_behind("", 1, "--jobs=1") == [(1, 0), (1, 1)]


def test_what_a_launcher_prints_at_its_first_start_reaches_no_case():
    prelude = "if len([name for name in os.listdir() if name.endswith('.log')]) < 2: print('added 5 packages')"
    assert run_behind(prelude)[-1] == (1, 1)


@pytest.mark.skipif(os.name == "nt", reason="it needs flock")
@pytest.mark.parametrize("mode", ["fcntl.LOCK_EX", "fcntl.LOCK_EX | fcntl.LOCK_NB"], ids=["waits", "exits"])
def test_a_kept_server_does_not_shut_out_a_copy_that_wants_its_lock(mode, monkeypatch):
    monkeypatch.setattr("wirelab.lab.spares.KEPT_SECONDS", 0.3)
    assert run_behind(f"import fcntl; fcntl.flock(lock := open('lock', 'w'), {mode})", 2)[-2:] == [(1, 1)] * 2
