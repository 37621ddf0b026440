"""A Streamable HTTP server that puts markup, control characters and its caller's secrets wherever it can."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.servers.canned import canned, response
from tests.support.cli import wirelab
from tests.support.labs import write_lab, write_scenario
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in

MARKUP = '"\'></pre></title><img id=planted src=x onerror="document.title=1">]]>&amp;{{7*7}}'
FORGED = "PASSED: forged"
CONTROLS = f"\x1b[2J\x1b]0;x\x07\x00\x9b\u202e\ud800\r\n{FORGED}\r{FORGED}\u2028"
SECRETS = {"identity": "s3cret-identity", "header": 's3cret/"héader"', "query": "s3cret-query", "env": "s3cret-env"}

STEPS = """
    - call: vary
    - call: fail
      with:
        key: ${env.API_TOKEN}
      expect:
        $.error.data.missing: 1
"""


def _answer(request):
    sent = json_in(request.body)
    echoed = [request.headers.get("x-team", "").encode("latin-1").decode(), request.headers["authorization"]]
    text = f"{CONTROLS}{MARKUP} {echoed} {request.target} {dig(sent, 'params', 'arguments')}"
    headers = {"content_type": "application/json", "x_echo": f"{MARKUP} {echoed[1]}"}
    if request.method != "POST":
        return response(405, text.encode(errors="replace"), **headers | {"content_type": MARKUP})
    if dig(sent, "id") is None:
        return response(202)
    info = {"capabilities": {"tools": {}}, "serverInfo": {"name": text, "version": text}}
    tools = [
        {"name": text, "description": text, "inputSchema": {"type": "object", "properties": {text: {"type": text}}}}
    ]
    results = {"initialize": {"protocolVersion": dig(sent, "params", "protocolVersion"), **info}, "ping": {}}
    results["tools/list"] = {"tools": tools}
    if dig(sent, "params", "name") == "vary":
        where = request.headers["mcp-protocol-version"]
        results["tools/call"] = {"content": [], "structuredContent": {text: where + text}}
    reply = {"error": {"code": -32601, "message": text, "data": {text: 1}}}
    if sent.get("method") in results:
        reply = {"result": results[sent["method"]]}
    return response(200, json.dumps({"jsonrpc": "2.0", "id": sent["id"], **reply}).encode(), **headers)


@contextmanager
def _lab():
    """Writes lab.yaml, with the server `mine`, into the current folder."""
    with canned(_answer) as (origin, _), patch.dict(os.environ, API_TOKEN=SECRETS["env"]):
        endpoint = {"url": f"{origin}/mcp?api_key={SECRETS['query']}"}
        write_lab({"ci": {"token": SECRETS["identity"]}}, mine={"streamable-http": endpoint, "identity": "ci"})
        yield


def reports_of(command):
    """The text of each report of `run` or `check`, by format. The files are written to the current folder."""
    own = {"run": [write_scenario(STEPS), "--no-rerun", "--protocol=2025-06-18"], "check": ["mine", "--probes=safe"]}
    files = {name: Path(f"report.{name}") for name in ("json", "junit", "html", "markdown")}
    flags = ["--protocol=2025-11-25", "--trace", "--header", f"X-Team: {SECRETS['header']}"]
    with _lab():
        ran = wirelab(command, *own[command], *flags, *(f"--{name}={path}" for name, path in files.items()))
    assert ran.status == 1, ran.err
    written = {name: path.read_bytes().decode() for name, path in files.items()}
    return {"console": ran.out, "trace": ran.err, **written}
