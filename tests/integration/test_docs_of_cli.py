"""The examples on the pages about the command line, the proxy and one's own server."""

import json
import re
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.demo_process import demo_url
from tests.support.docs import commands, example, page
from tests.support.shell_examples import assert_as_shown, shell

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_the_command_line():
    with demo_url("toolbox", "streamable-http") as url:
        assert_as_shown(commands("client-calls", "client-repl"), swap=("http://127.0.0.1:8000/mcp", url))


def test_completion_in_bash():
    keys = "COMP_WORDS=(wirelab call --tim); COMP_CWORD=2; _wirelab_completion wirelab; echo $COMPREPLY"
    setup = re.search(r"`(eval .*?)`", page("cli"))[1]
    assert shell(f"{setup}; {keys}").stdout == "--timeout\n"


def test_the_proxy():
    Path("requests.jsonl").write_text(example("proxy-requests"))
    assert_as_shown(commands("proxy-traffic", "proxy-recording"))


def test_the_proxy_in_an_editors_config():
    config = example("proxy-config").replace("/path/to/.venv/bin/", "")
    config = config.replace('"/path/to/server.py"', json.dumps(str(ROOT / "tests/servers/puppet.py")))
    Path("mcp.json").write_text(config.replace("/path/to/", ""))
    assert shell("wirelab call notes show id=1 --config mcp.json").stdout == "ticket 1 is open\n"
    assert "call: show" in Path("session.mcp.yaml").read_text()
