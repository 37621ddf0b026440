"""The examples and the tables on the page about reports."""

import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

from tests.support import ROOT
from tests.support.docs import blocks, commands
from wirelab.reports import record

PAGE = "docs/reports.md"


def timeless(text):
    return re.sub(r" *[\d.]+ m?s\b", " _", text)


def test_each_command_prints_what_is_shown(empty_folder, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("add.mcp.yaml").write_text(blocks(PAGE, "yaml")[0])
    assert commands(PAGE)
    for line, shown in commands(PAGE):
        printed = subprocess.run(line, shell=True, capture_output=True, encoding="utf-8", timeout=120).stdout
        assert timeless(printed) == timeless(shown)


def test_every_json_key_is_documented():
    parts = [record.RunRecord, record.CaseRecord, record.StepRecord, record.Finding, record.FrameRecord]
    keys = {field.name for part in [*parts, record.Comparison, record.Difference] for field in fields(part)}
    assert keys - set(re.findall(r"`(\w+)`", (ROOT / PAGE).read_text(encoding="utf-8"))) == set()
