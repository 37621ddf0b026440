"""Wirelab as the client of the conformance suite's auth scenarios: it logs in, then lists and calls the tools.

The suite gives the server's URL as the last argument, and its authorization server consents at once.
"""

import json
import os
import sys
import tempfile
import webbrowser
from pathlib import Path

import httpx2

from wirelab.cli.main import invoke
from wirelab.lab.oauth import browser

url, context = sys.argv[-1], json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
webbrowser.open = lambda address: httpx2.get(address, follow_redirects=True)
browser.someone_is_there = lambda: True

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["XDG_CONFIG_HOME"] = folder
    names = {"private_key_pem": "private_key", "signing_algorithm": "algorithm"}
    client = {names.get(key, key): value for key, value in context.items() if key != "name"}
    if "client-credentials" in os.environ["MCP_CONFORMANCE_SCENARIO"]:
        lab = {"identities": {"me": client}, "servers": {"s": {"streamable-http": {"url": url}, "identity": "me"}}}
        Path("lab.yaml").write_text(json.dumps(lab))
        url = "s"
    else:
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in client.items() if key != "issuer"]
        document = "--client-metadata-url=https://conformance-test.local/client-metadata.json"
        if status := invoke(["login", url, "--trace", document, *flags]):
            sys.exit(status)
    sys.exit(invoke(["call", url, "test-tool"]))
