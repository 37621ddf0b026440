"""Finds the npm programs that `.ci/node-tools` installs."""

import shutil

from tests.support import ROOT, missing

TOOLS = ROOT / ".tools"


def node_tool(name):
    """The command that starts `name`: conformance, mcp-inspector or mcp-server-everything, -filesystem or -memory."""
    script = TOOLS / "npm" / "node_modules" / ".bin" / name
    node = shutil.which("node", path=TOOLS / "node" / "bin") or shutil.which("node")
    if not (node and script.exists()):
        missing(f"{name} is not installed: run .ci/node-tools")
    return [node, str(script.resolve())]
