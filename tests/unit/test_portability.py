"""What Windows needs, as far as it can be seen from here."""

import subprocess

from tests.support import ROOT
from wirelab.protocol.transports import processes


def test_a_relative_program_is_found_from_the_servers_folder(empty_folder, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: command)
    assert processes.launch(["./run", "./a"], {}, "server") == [str(empty_folder / "server/run"), "./a"]


def test_the_makefile_finds_a_windows_venv():
    plan = subprocess.run(["make", "--dry-run", "lint", "OS=Windows_NT"], cwd=ROOT, capture_output=True, text=True)
    assert ".venv/Scripts/mypy" in plan.stdout and ".venv/bin" not in plan.stdout
