"""Every kind of TARGET that needs neither Docker nor Node, and mcp.json as each editor writes it."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.broken_server import broken_server
from tests.support.cli import wirelab
from tests.support.labs import puppet, write_lab

PYTHON = json.dumps(sys.executable)

CLAUDE_DESKTOP = """{
  "globalShortcut": "",
  "mcpServers": {
    "other": {"command": "npx", "env": {"KEY": "${env:NOT_SET_ANYWHERE}"}},
    "mine": {"command": PYTHON, "args": ["-S", "my server.py"], "env": {"ANSWER": "olá"}}
  }
}"""
CURSOR = """{"mcpServers": {"mine": {
  "command": PYTHON, "args": ["-S", "${workspaceFolder}${/}my server.py"], "envFile": ".env"
}}}"""
VS_CODE = """{
  // The editor asks for this; "quotes" and /* these */ are no trouble.
  "inputs": [{"type": "promptString", "id": "my-word", "description": "http://a,]"},],
  "servers": {
    "mine": {
      "type": "stdio", /* over a pipe */
      "command": PYTHON,
      "args": ["-S", "${workspaceFolder}/my server.py",],
      "env": {"ANSWER": "${input:my-word}"},
    },
  },
}"""


@pytest.fixture(autouse=True)
def project(empty_folder):
    shutil.copy(ROOT / "tests/servers/puppet.py", "my server.py")


def save(name, text, encoding="utf-8", newline="\n"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text.replace("PYTHON", PYTHON), encoding=encoding, newline=newline)
    return name


@pytest.mark.parametrize(
    "target", ["my server.py", "'my server.py' --flag", f"{sys.executable} -S 'my server.py'", "mine"]
)
def test_a_file_a_command_and_a_name(target):
    write_lab(mine=puppet())
    assert wirelab("call", target, "setting", "--env", "ANSWER=a=b").out == "a=b\n"


def test_env_adds_to_the_environment(monkeypatch):
    monkeypatch.setenv("KEPT", "yes")
    assert wirelab("call", "my server.py", "setting", "name=KEPT", "-e", "OTHER=1").out == "yes\n"


@pytest.mark.parametrize(
    ("target", "status", "said"),
    [
        ("none.py", 2, "does not exist"),
        ("no-such-program", 3, "could not be started"),
        ("mime", 2, "Did you mean 'mine'?"),
        ("localhost:8000/mcp", 2, "write http://localhost:8000/mcp"),
        ("ws://localhost/mcp", 2, "not an MCP transport"),
        ("python 'open", 2, "cannot be split"),
    ],
)
def test_a_wrong_target(target, status, said):
    write_lab(mine=puppet())
    ran = wirelab("list", target)
    assert (ran.status, said in ran.err) == (status, True), ran.err


@pytest.mark.parametrize(
    ("name", "text", "form"),
    [
        ("claude_desktop_config.json", CLAUDE_DESKTOP, ("utf-8", "\n")),
        ("claude_desktop_config.json", CLAUDE_DESKTOP, ("utf-16", "\r\n")),
        (".cursor/mcp.json", CURSOR, ("utf-8", "\n")),
        (".vscode/mcp.json", VS_CODE, ("utf-8-sig", "\r\n")),
        (".vscode/settings.json", f'{{"mcp": {VS_CODE}}}', ("utf-8", "\n")),
    ],
)
def test_an_editors_stdio_server(name, text, form, monkeypatch):
    monkeypatch.setenv("WIRELAB_INPUT_MY_WORD", "olá")
    save(".env", "ANSWER=olá\n", *form)
    ran = wirelab("call", "mine", "setting", "--config", save(name, text, *form))
    assert (ran.out, ran.err) == ("olá\n", "")


@pytest.mark.parametrize("line", ['ANSWER="hunter22', "ANSWER: hunter22"])
def test_a_line_of_the_env_file_is_never_dropped(line):
    save(".env", f"PORT=1\n\n{line}\n")
    ran = wirelab("call", "mine", "setting", "--config", save(".cursor/mcp.json", CURSOR))
    assert (ran.status, ".env:3" in ran.err, "hunter22" in ran.err) == (2, True, False), ran.err


@pytest.mark.parametrize(("transport", "kind"), [("streamable-http", "http"), ("sse", None)])
def test_an_editors_remote_server(transport, kind, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "right-token")
    with broken_server(transport, "--token", "right-token") as url:
        entry = {"type": kind, "url": url, "headers": {"Authorization": "Bearer ${env:MY_TOKEN}"}}
        save("mcp.json", json.dumps({"servers": {"mine": entry}}))
        ran = wirelab("call", "mine", "echo", "text=hi", "--config", "mcp.json", "--trace")
    assert (ran.out, "right-token" in ran.err) == ("hi\n", False)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "the file is empty"),
        ("{}", 'neither "mcpServers" nor "servers"'),
        ('{"servers": {"mime": {}}}', "Did you mean 'mime'?"),
        ('{"servers": {\n"mine": {"args": []}}}', "mcp.json:2"),
        ('{"servers": {"mine": {"command": "C:\\my"}}}', "a backslash in a path"),
        ('{"servers": {"mine": {"command": "a", "args": "b"}}}', '"args" must be a list'),
        ('{"servers": {"mine": {"command": "a", "disabled": true}}}', "is disabled"),
        ('{"servers": {"mine": {"command": "${env:NOT_SET_ANYWHERE}"}}}', "NOT_SET_ANYWHERE is not set"),
        (VS_CODE, "set the environment variable WIRELAB_INPUT_MY_WORD"),
    ],
)
def test_a_wrong_config_names_the_cause(text, said):
    ran = wirelab("list", "mine", "--config", save("mcp.json", text))
    assert (ran.status, said in ran.err) == (2, True), ran.err
