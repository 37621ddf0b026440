"""The official conformance suite judges the showcase."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.demo_process import demo_url
from tests.support.node_tools import node_tool


def judge(name, revision, folder):
    """The suite's exit status, the required scenarios, and the checks of each scenario that it ran."""
    conformance = node_tool("conformance")
    with demo_url(name, "streamable-http") as url:
        command = [*conformance, "server", "--url", url, "--requirements", revision, "--output-dir", folder]
        status = subprocess.run(command, cwd=folder, timeout=240).returncode
    required = YAML(typ="safe").load(Path(conformance[-1]).parents[1] / "requirements" / f"{revision}.yaml")["server"]
    checks = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1]: json.loads(path.read_bytes())
        for path in folder.glob("*/checks.json")
    }
    return status, required, checks


def complaints(checks):
    return [
        f"{scenario}: {check['id']}: {check.get('errorMessage')}"
        for scenario in checks
        for check in checks[scenario]
        # Tasks are an optional extension, which the showcase does not declare.
        if check["status"] in ("FAILURE", "WARNING") and not scenario.startswith("tasks-")
    ]


@pytest.mark.parametrize(("revision", "count"), [("2025-11-25", 30), ("2026-07-28", 37)])
def test_the_showcase_passes_every_required_scenario(revision, count, tmp_path):
    status, required, checks = judge("showcase", revision, tmp_path)
    assert complaints(checks) == []
    assert len([name for name in required if any(check["status"] == "SUCCESS" for check in checks[name])]) == count
    assert status == 0


def test_the_suite_fails_a_server_that_lacks_the_features(tmp_path):
    status, _, checks = judge("toolbox", "2025-11-25", tmp_path)
    assert status != 0
    assert any(complaint.startswith("tools-call-image") for complaint in complaints(checks))
