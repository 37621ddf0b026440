"""The config file of each MCP client, read as that client reads it."""

import json
from pathlib import Path

import pytest

from wirelab._util.errors import InputError
from wirelab._util.secrets import REDACTED, redact
from wirelab.lab.mcp_json import McpJson

CODEX = """\
model = "o"
[mcp_servers."my.local"]  # a comment
command = "my server"
env = { KEY = "${TOKEN}" }

[mcp_servers.remote]
url = "https://example.com/sse"
bearer_token_env_var = "TOKEN"
http_headers = { X-Region = "eu" }
env_http_headers = { X-Set = "TOKEN", X-Unset = "UNSET" }

[mcp_servers.off]
command = "a"
enabled = false
"""
ZED = """// Zed settings
{"context_servers": {
  "new": {"source": "custom", "command": "run", "args": ["${TOKEN}"], "env": {"A": "1"}},
  "old": {"command": {"path": "run", "args": ["${TOKEN}"], "env": {"A": "1"}}, "settings": {}},
  "remote": {"url": "https://example.com/mcp", "headers": {"X-Region": "eu"}},
  "extension": {"settings": {"database_url": "x"}},
},}"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "home/project").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(Path, "home", lambda: folder.parent)
    monkeypatch.setenv("TOKEN", "s3cret-value")
    monkeypatch.delenv("UNSET", raising=False)
    return folder


def endpoint(file, content, name="mine"):
    """`content` is the file's text, or the entry of the server `mine`."""
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(content if isinstance(content, str) else json.dumps({"mcpServers": {"mine": content}}))
    return McpJson(Path(file)).server(name).endpoints[0]


@pytest.mark.parametrize("file", ["claude_desktop_config.json", ".cursor/mcp.json", ".mcp.json", "mcp.json"])
def test_mcp_remote_fills_in_its_own_header(file):
    arguments = ["mcp-remote", "https://example.com/mcp", "--header", "Authorization:${AUTH_HEADER}"]
    found = endpoint(file, {"command": "npx", "args": arguments, "env": {"AUTH_HEADER": "Bearer abc-123"}})
    assert (found.command, redact("abc-123")) == (("npx", *arguments), REDACTED)


@pytest.mark.parametrize(
    ("file", "written", "passed"),
    [
        ("claude_desktop_config.json", "${UNSET} $TOKEN ${1%.*} ${env:TOKEN}", "${UNSET} $TOKEN ${1%.*} s3cret-value"),
        (".mcp.json", "${TOKEN} $TOKEN ${UNSET} ${UNSET:-else}", "s3cret-value $TOKEN ${UNSET} else"),
        (".gemini/settings.json", "$TOKEN ${TOKEN} $5 $SAVED", "s3cret-value s3cret-value $5 in-dotenv"),
        (".cursor/mcp.json", "${env:TOKEN} $TOKEN ${workspaceFolderBasename}", "s3cret-value $TOKEN project"),
    ],
)
def test_each_clients_variables(project, file, written, passed):
    Path(".env").write_text("SAVED=in-dotenv\nTOKEN=loses")
    found = endpoint(file, {"command": "run", "args": [written], "env": {"A": written}})
    assert (found.command[1], found.env["A"], found.cwd) == (passed, passed, str(project))


def test_claude_desktop_leaves_the_entrys_own_variable_to_the_program():
    entry = {"command": "run", "args": ["${TOKEN}"], "env": {"TOKEN": "its own"}}
    assert endpoint("claude_desktop_config.json", entry).command == ("run", "${TOKEN}")


def test_geminis_own_settings_start_a_server_in_the_current_folder(project):
    assert endpoint("../.gemini/settings.json", {"command": "run", "cwd": "sub"}).cwd == str(project / "sub")
    found = endpoint("../.gemini/settings.json", {"httpUrl": "http://h/sse", "headers": {"X-Key": "$TOKEN"}})
    assert (found.transport, found.headers) == ("streamable-http", {"x-key": "s3cret-value"})


def test_gemini_empties_an_unset_variable_in_env_alone():
    found = endpoint(".gemini/settings.json", {"command": "run", "args": ["$UNSET"], "env": {"A": "<$UNSET${UNSET}>"}})
    assert (found.command[1], found.env["A"]) == ("$UNSET", "<>")


def test_a_plugin_of_claude_code_has_no_wrapper_and_knows_its_root(project):
    servers = {"mine": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/server.js"]}}
    assert endpoint("plugin/.mcp.json", json.dumps(servers)).command == ("node", f"{project / 'plugin'}/server.js")


def test_claude_codes_projects(project, monkeypatch):
    def servers(command, *names):
        return {"mcpServers": {name: {"command": command} for name in names}}

    projects = {
        str(project): servers("here", "mine"),
        "/a": servers("a", "one", "two", "all"),
        "/b": servers("b", "two"),
    }
    text, file = json.dumps({**servers("user", "mine", "all"), "projects": projects}), project.parent / ".claude.json"
    (project / "src").mkdir()
    monkeypatch.chdir("src")
    found = [endpoint(file, text, name) for name in ("mine", "all", "one")]
    assert [(*one.command, one.cwd) for one in found] == [
        ("here", str(project)),
        ("user", str(Path.cwd())),
        ("a", "/a"),
    ]
    with pytest.raises(InputError, match="several projects have a server 'two'; run this in one of /a, /b"):
        endpoint(file, text, "two")


def test_codex(project):
    local, remote = (endpoint("../.codex/config.toml", CODEX, name) for name in ("my.local", "remote"))
    assert (local.command, local.env, local.cwd) == (("my server",), {"KEY": "${TOKEN}"}, str(project))
    assert remote.transport == "streamable-http"
    assert remote.headers == {"authorization": "Bearer s3cret-value", "x-region": "eu", "x-set": "s3cret-value"}


@pytest.mark.parametrize("file", [".zed/settings.json", "../.config/zed/settings.json"])
def test_zed(project, file):
    for found in (endpoint(file, ZED, name) for name in ("new", "old")):
        assert (found.command, found.env, found.cwd) == (("run", "${TOKEN}"), {"A": "1"}, str(project))
    assert endpoint(file, ZED, "remote").headers == {"x-region": "eu"}


@pytest.mark.parametrize(
    ("file", "content", "name", "said"),
    [
        ("config.toml", CODEX, "off", r"is disabled\n  config.toml:14"),
        ("config.toml", CODEX.replace('var = "TOKEN', 'var = "UNSET'), "remote", r"UNSET is not set\n  config.toml:8"),
        (
            "config.toml",
            '\n[mcp_servers.a]\ncommand = "C:\\my"',
            "a",
            r"not valid TOML.*single quotes\n  config.toml:3",
        ),
        ("config.toml", "[mcp_servers.a]\ncommand = 2020-01-01", "a", '"command" must be text'),
        ("settings.json", ZED, "extension", r"started by a Zed extension.*\n  settings.json:6"),
        (".mcp.json", {"url": "http://h", "headers": {"A": "${UNSET}"}}, "mine", "UNSET is not set"),
        (".cursor/mcp.json", {"command": "a", "args": ["${UNSET}"]}, "mine", "UNSET is not set"),
        ("mcp.json", '{/*\n*/"a": "s3cret"\n "b": 1}', "a", r"expected comma or '}' at column 2\n  mcp.json:3$"),
        ("mcp.json", '{\n"a": "C:\\Program Files"}', "a", r"backslash in a path.*\n  mcp.json:2"),
        ("mcp.json", "[" * 5000, "a", "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named_at_its_line(file, content, name, said):
    with pytest.raises(InputError, match=said):
        endpoint(file, content, name)
