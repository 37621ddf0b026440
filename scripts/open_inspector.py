"""Opens MCP Inspector on a lab server: python open_inspector.py NAME [FLAGS] [-- INSPECTOR'S FLAGS]

Inspector gets an entry for each transport, with the credentials of the server's identity. `.ci/node-tools` installs it.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from wirelab._util.errors import InputError, WirelabError
from wirelab.cli.options import ConnectionFlags, connection_options
from wirelab.cli.output import complain
from wirelab.lab.connector import Connector
from wirelab.lab.opening import open_target
from wirelab.protocol.revisions import SSE, STATELESS_REVISIONS, STDIO
from wirelab.protocol.transports.base import CONTAINER_NAME

TOOLS = Path(__file__).resolve().parent.parent / ".tools"


def entry(connector: Connector, stateless: bool) -> dict[str, Any]:
    address = connector.address
    era = {"protocolEra": "modern" if stateless and address.transport != SSE else "legacy"}
    if address.transport != STDIO:
        login = connector.credentials()
        headers = {name: value for name, value in {**address.headers, **(login() if login else {})}.items() if value}
        return {"type": address.transport, "url": address.url, "headers": headers, **era}
    words = list(address.command)
    if CONTAINER_NAME in words:  # Inspector may run the command twice, and two containers cannot share a name
        place = words.index(CONTAINER_NAME)
        del words[place - 1 : place + 1]
    # Inspector passes on little of its own environment.
    engine = {name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "COMPOSE_"))}
    process = {"command": words[0], "args": words[1:], "env": {**engine, **address.env}, "cwd": address.cwd or "."}
    return {"type": STDIO, **process, **era}


@click.command(help=__doc__)
@click.argument("name")
@click.argument("passed_on", nargs=-1)
@connection_options
def command(name: str, passed_on: tuple[str, ...], flags: ConnectionFlags) -> None:
    node = shutil.which("node", path=TOOLS / "node" / "bin") or shutil.which("node")
    inspector = TOOLS / "npm" / "node_modules" / ".bin" / "mcp-inspector"
    if not (node and inspector.exists()):
        raise InputError("Inspector is not installed: run .ci/node-tools")
    stateless = flags.one_revision in STATELESS_REVISIONS
    with open_target(name, flags, every_transport=True) as opened, tempfile.TemporaryDirectory() as folder:
        connectors = {endpoint.name: opened.connector(endpoint) for endpoint in opened.target.endpoints}
        # In a private file, since `ps` would show a token on the command line.
        config = Path(folder, "mcp.json")
        entries = {name: entry(connector, stateless) for name, connector in connectors.items()}
        config.write_text(json.dumps({"mcpServers": entries}))
        env = {"MCP_INSPECTOR_SECRET_STORE": "memory", **os.environ}  # a lab's tokens do not belong in the keychain
        with subprocess.Popen([node, inspector, *passed_on, "--config", config], env=env) as process:
            try:
                sys.exit(process.wait())
            except KeyboardInterrupt:
                process.terminate()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command()
    except WirelabError as error:
        complain(str(error), error.log)
        sys.exit(error.exit_status)
