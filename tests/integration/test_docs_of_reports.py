"""The examples on the page about reports."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT
from tests.support.docs import commands, example


def timeless(text):
    return re.sub(r" *[\d.]+ m?s\b", " _", text)


def test_each_command_prints_what_is_shown(empty_folder, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("add.mcp.yaml").write_text(example("wrong-sum"))
    for line, shown in commands("report-console", "report-trace", "report-json"):
        printed = subprocess.run(line, shell=True, capture_output=True, encoding="utf-8", timeout=120).stdout
        assert timeless(printed) == timeless(shown)
