"""run --watch."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.labs import write_lab, write_scenario
from tests.support.shop import ONE_CASE
from wirelab.program.watching import Watcher

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_a_change_to_the_server_or_a_scenario_is_played():
    server = Path(shutil.copy(ROOT / "tests/servers/puppet.py", "server.py"))
    write_lab(mine={"stdio": {"command": "${python} -S server.py"}})
    write_scenario("- {call: show, with: {id: 1}, expect: {$.text: ticket 1 is open}}")
    command = [sys.executable, "-m", "wirelab", "run", "scenarios", "--watch", *ONE_CASE, "--json", "report.json"]

    def next_run():
        lines = []
        while (line := run.stdout.readline()) and not line.startswith("Watching"):
            lines.append(line)
        return "".join(lines)

    def replace(path, old, new):
        Path("draft").write_text(path.read_text().replace(old, new))
        Path("draft").replace(path)

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            assert "PASSED" in next_run()
            replace(server, "'open'", "'closed'")
            assert "server.py changed" in (shown := next_run()) and "FAILED" in shown
            replace(Path("scenarios/flow.mcp.yaml"), "expect", "expcet")
            assert "unknown key" in next_run()
            replace(Path("scenarios/flow.mcp.yaml"), "expcet: {$.text: ticket 1 is open}", "name: mended")
            assert "PASSED" in next_run()
        finally:
            run.send_signal(signal.SIGINT)
            run.communicate()
    assert run.returncode == 130


def test_what_a_run_writes_does_not_start_another():
    watcher = Watcher()
    watcher.add([Path()])
    for name in ("state.json", "server.log", "dist/main.js", "node_modules/a.js", ".venv/a.py", "src/main.ts"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("written during the run")
    assert [path.name for path in watcher.wait()] == ["main.ts"]
