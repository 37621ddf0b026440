"""The examples on the pages about the command line, the proxy and one's own server."""

import json
import re
from pathlib import Path

import click
import pytest

from tests.support import ROOT
from tests.support.demo_process import demo_url
from tests.support.docs import blocks, commands
from tests.support.shell_examples import assert_as_shown, shell
from wirelab.cli.main import wirelab
from wirelab.cli.talk.shell import COMMANDS

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_the_command_line():
    with demo_url("toolbox", "streamable-http") as url:
        assert_as_shown(commands("docs/cli.md"), swap=("http://127.0.0.1:8000/mcp", url))


def test_completion_in_bash():
    keys = "COMP_WORDS=(wirelab call --tim); COMP_CWORD=2; _wirelab_completion wirelab; echo $COMPREPLY"
    setup = re.search(r"\| bash \| `(.*)`", (ROOT / "docs/cli.md").read_text(encoding="utf-8"))[1]
    assert shell(f"{setup}; {keys}").stdout == "--timeout\n"


@pytest.mark.parametrize("name", ["list", "call", "read", "prompt", "repl", "proxy"])
def test_every_flag_is_documented(name):
    text = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("cli.md", "proxy.md"))
    options = [one for one in wirelab.get_command(None, name).params if isinstance(one, click.Option)]
    spellings = [*(option.opts for option in options), *([command] for command in COMMANDS)]
    assert [words for words in spellings if not any(f"`{word}" in text for word in words)] == []


def test_the_proxy():
    Path("requests.jsonl").write_text(blocks("docs/proxy.md", "jsonl")[0])
    assert_as_shown(commands("docs/proxy.md"))


def test_the_proxy_in_an_editors_config():
    config = blocks("docs/proxy.md", "json")[0].replace("/path/to/.venv/bin/", "")
    config = config.replace('"/path/to/server.py"', json.dumps(str(ROOT / "tests/servers/puppet.py")))
    Path("mcp.json").write_text(config.replace("/path/to/", ""))
    assert shell("wirelab call notes show id=1 --config mcp.json").stdout == "ticket 1 is open\n"
    assert "call: show" in Path("session.mcp.yaml").read_text()
