"""Small labs of quick servers, and scenarios to play in them."""

import json
import shlex
import sys
import textwrap
from pathlib import Path

from tests.support import ROOT
from tests.support.cli import wirelab

PUPPET = shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/puppet.py")])


def puppet(**env):
    return {"stdio": {"command": PUPPET, "env": env}}


def broken(*transports, **faults):
    """services.broken on those transports, or on all. `sse="a,b"` switches faults on for that one."""
    server = {}
    for transport in transports or ("stdio", "sse", "streamable-http"):
        server[transport] = endpoint = {
            "command": "${python} -S -m services.broken --transport " + transport,
            "cwd": str(ROOT),
            "env": {"BROKEN_FAULTS": faults.get(transport.replace("streamable-", ""), "")},
        }
        if transport != "stdio":
            endpoint["command"] += " --port ${port}"
            endpoint["url"] = "http://127.0.0.1:${port}" + ("/sse" if transport == "sse" else "/mcp")
    return server


def write_lab(identities=None, **servers):
    Path("lab.yaml").write_text(json.dumps({"servers": servers, "identities": identities or {}}))


def write_scenario(steps, head="", name="flow"):
    """Of the server `mine`. The first step is on line 4."""
    path = Path("scenarios", f"{name}.mcp.yaml")
    path.parent.mkdir(exist_ok=True)
    body = textwrap.indent(textwrap.dedent(steps).strip("\n"), "  ")
    path.write_text(f"scenario: A flow\nserver: mine\nsteps:\n{body}\n{head}\n", encoding="utf-8")
    return path


def play(steps, *flags, head=""):
    """The report, with what the console showed under "console"."""
    ran = wirelab("run", write_scenario(steps, head), "--json", "-", *flags)
    assert ran.out, ran.err
    assert ran.status == ran.json["exit_status"]
    return ran.json | {"console": ran.err}


def verdicts(report):
    return {case["id"].partition("[")[2].rstrip("]"): case["verdict"] for case in report["cases"]}


def rules(report):
    return sorted({finding["rule"] for finding in report["findings"]})


def assert_passed(report):
    assert (report["exit_status"], report["findings"]) == (0, []), report["console"]
