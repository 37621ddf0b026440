"""The toolbox's resource and prompt folders, and how a module becomes a tool."""

import asyncio
import subprocess
import sys

import pytest
from mcp import Client, MCPError

from services.toolbox import tools
from services.toolbox.documents import load_documents
from services.toolbox.folder import MAX_FILE_BYTES, FolderError
from services.toolbox.server import create_server
from services.toolbox.templates import ArgumentError, load_templates
from tests.support import ROOT
from tests.support.demo_process import demo_command, demo_environment

PROMPT = """+++
description = "Café"
[arguments.who]
[arguments.tone]
choices = ["warm", "dry"]
default = "warm"
+++
Greet {{who}}.
Be {{ tone }} to {{who}}.
"""


def write(folder, name, text, encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def template(folder, text=PROMPT):
    write(folder, "greet.md", text)
    return load_templates(folder)[0]


def test_mime_types_and_what_is_left_out(tmp_path):
    for name in ("a.md", "b.TXT", "c.json", "d.html", "e.yaml", "f/g.yml", "h.py", ".i.md", ".git/j.txt", "a.md~"):
        write(tmp_path, name, "x")
    assert {document.name: document.mime_type for document in load_documents(tmp_path)} == {
        "a.md": "text/markdown",
        "b.TXT": "text/plain",
        "c.json": "application/json",
        "d.html": "text/html",
        "e.yaml": "application/yaml",
        "f/g.yml": "application/yaml",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    write(tmp_path / "my docs", "cafe\u0301 menu#1.md", "# Café\n雨\n".replace("\n", newline), encoding)
    write(tmp_path / "my prompts", "greet.md", PROMPT.replace("\n", newline), encoding)
    assert vars(load_documents(tmp_path / "my docs")[0]) == {
        "uri": "toolbox://resources/caf%C3%A9%20menu%231.md",
        "name": "café menu#1.md",
        "title": "Café",
        "mime_type": "text/markdown",
        "text": "# Café\n雨\n",
    }
    assert load_templates(tmp_path / "my prompts") == [template(tmp_path / "clean")]


def test_nothing_outside_the_folder_is_reachable(tmp_path):
    secret = write(tmp_path, "outside/secret.txt", "secret")
    inside = write(tmp_path, "docs/a b.txt", "public")
    (tmp_path / "docs/link.txt").symlink_to(secret)
    (tmp_path / "docs/folder").symlink_to(secret.parent)
    (tmp_path / "docs/alias.txt").symlink_to(inside)
    (tmp_path / "prompts").mkdir()

    async def use():
        async with Client(create_server(inside.parent, tmp_path / "prompts")) as client:
            assert [found.name for found in (await client.list_resources()).resources] == ["a b.txt", "alias.txt"]
            assert (await client.read_resource("toolbox://resources/a%20b.txt")).contents[0].text == "public"
            for name in ("link.txt", "folder/secret.txt", "../outside/secret.txt", "..%2Foutside%2Fsecret.txt"):
                with pytest.raises(MCPError, match="Unknown resource"):
                    await client.read_resource(f"toolbox://resources/{name}")

    asyncio.run(use())


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [("café au lait", "cp1252", "save it as UTF-8"), ("x" * (MAX_FILE_BYTES + 1), "ascii", "larger than 1,048,576")],
    ids=["cp1252", "large"],
)
def test_a_file_that_cannot_be_served_is_named(tmp_path, text, encoding, message):
    write(tmp_path, "a.txt", text, encoding)
    with pytest.raises(FolderError, match=rf"a\.txt: .*{message}"):
        load_documents(tmp_path)


def test_rendering_fills_defaults_and_never_rescans_a_value(tmp_path):
    rendered = template(tmp_path).render({"who": r"{{tone}} \1", "tone": ""})
    assert rendered == "Greet {{tone}} \\1.\nBe warm to {{tone}} \\1."


def test_without_a_header_every_placeholder_is_a_required_argument(tmp_path):
    plain = template(tmp_path, 'From {{a}} to {{b}} and {{a}}: {"x": {"y": 1}}')
    assert {name: argument.default for name, argument in plain.arguments.items()} == {"a": None, "b": None}
    assert plain.render({"a": "1", "b": "2"}) == 'From 1 to 2 and 1: {"x": {"y": 1}}'


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "greet needs the argument who"),
        ({"who": "x", "tones": "dry"}, "greet has no argument tones; it takes: who, tone"),
        ({"who": "x", "tone": "icy"}, "tone must be one of: warm, dry"),
    ],
)
def test_arguments_are_checked(tmp_path, values, message):
    with pytest.raises(ArgumentError, match=message):
        template(tmp_path).render(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: the prompt has no text"),
        (
            PROMPT.replace("Greet {{who}}", "Greet {{woh}}"),
            ":8: {{woh}} is not among the header's arguments: who, tone",
        ),
        (PROMPT.replace("{{ tone }}", "nice"), ":4: the text never uses {{tone}}"),
        (PROMPT.replace("default", "defualt"), ":6: arguments.tone.defualt: unknown key"),
        (PROMPT.replace('= "warm"', "= 3"), ":6: arguments.tone.default: input should be a valid string"),
        (PROMPT.replace('= "warm"', '= "icy"'), ":6: the default of tone is not one of its choices"),
        (PROMPT.replace("[arguments.who]", 'description = "x"'), "Cannot overwrite a value (at line 3"),
        (PROMPT.replace("+++", "---"), ":1: a header is TOML"),
        ("+++\ntitle = 'x'\nHello", ":1: a header is TOML"),
    ],
)
def test_a_mistake_in_a_template_is_located(tmp_path, text, message):
    with pytest.raises(FolderError) as caught:
        template(tmp_path, text)
    assert str(caught.value).startswith(str(tmp_path / "greet.md"))
    assert message in str(caught.value)


def test_two_files_cannot_define_one_prompt(tmp_path):
    write(tmp_path, "greet.txt", "Hello")
    with pytest.raises(FolderError, match="already defines the prompt greet"):
        template(tmp_path)


def test_a_bad_folder_stops_the_server_with_one_line(tmp_path):
    environment = demo_environment(TOOLBOX_PROMPTS=str(tmp_path / "nowhere"))
    done = subprocess.run(demo_command("toolbox"), cwd=ROOT, env=environment, input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, f"toolbox: {tmp_path / 'nowhere'}: there is no such folder\n")


def test_adding_a_tool_is_adding_one_module(tmp_path, monkeypatch):
    write(tmp_path, "shout.py", 'def shout(text: str) -> str:\n    """Shout."""\n    return text.upper()\n')
    monkeypatch.setattr(tools, "__path__", [*tools.__path__, str(tmp_path)])
    server = create_server(tmp_path, tmp_path)
    del sys.modules[f"{tools.__name__}.shout"]
    read_only = {tool.name: tool.annotations.read_only_hint for tool in asyncio.run(server.list_tools())}
    assert read_only == {"calculator": True, "get_weather": True, "summarize": True, "shout": False}
    assert asyncio.run(server.call_tool("shout", {"text": "hi"})).content[0].text == "HI"
