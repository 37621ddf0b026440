"""The official conformance suite judges Wirelab's OAuth client."""

import json
import re
import shlex
import subprocess
import sys

from tests.support import ROOT
from tests.support.node_tools import node_tool
from wirelab._util.parallel import side_by_side

CLIENT = shlex.join([sys.executable, str(ROOT / "tests/interop/conformance_client.py")])
# Extensions that Wirelab does not have.
LEFT_OUT = {"auth/dpop", "auth/dpop-nonce", "auth/enterprise-managed-authorization", "auth/wif-jwt-bearer"}


def test_every_auth_scenario_passes(tmp_path):
    conformance = node_tool("conformance")
    listed = subprocess.run([*conformance, "list", "--client"], capture_output=True, text=True).stdout
    scenarios = sorted(set(re.findall(r"auth/\S+", listed)) - LEFT_OUT)

    def complaint(scenario):
        command = [*conformance, "client", "--command", CLIENT, "--scenario", scenario, "--timeout", "120000"]
        ran = subprocess.run([*command, "--output-dir", tmp_path / scenario], capture_output=True, text=True)
        checks = [
            check for path in (tmp_path / scenario).rglob("checks.json") for check in json.loads(path.read_text())
        ]
        wrong = [
            f"{check['id']}: {check['description']}" for check in checks if check["status"] in ("FAILURE", "WARNING")
        ]
        passed = ran.returncode == 0 and not wrong and any(check["status"] == "SUCCESS" for check in checks)
        return "" if passed else f"{scenario}: {wrong}\n{ran.stderr[-1500:]}"

    assert len(scenarios) == 29
    assert "\n\n".join(filter(None, side_by_side(complaint, scenarios, jobs=2))) == ""
