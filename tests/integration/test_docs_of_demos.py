"""The examples on the pages about the demo servers. tests/containers plays their scenarios, and runs Compose."""

import json
import re
import shlex
import shutil
import subprocess
import textwrap
import time
from pathlib import Path

import jwt
import pytest

from services.sentiment.analysis import analyse
from tests.support import ROOT, missing
from tests.support.cli import wirelab
from tests.support.demo_process import NO_KEYS
from tests.support.demo_servers import RawSession, running
from tests.support.docs import blocks
from wirelab.lab.config import load_lab


def text_of(page):
    return (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")


def shell_lines(page, start):
    """The words of each command of the page that starts so."""
    lines = "".join(blocks(f"docs/{page}.md", "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith(start)]


def started_as_on(page, **environment):
    [words] = shell_lines(page, "python -m")
    return running(*words[1:], **NO_KEYS, **environment)


@pytest.mark.parametrize(
    ("page", "kind", "tool"),
    [
        ("demo-servers", "sse", "sentiment_analysis"),
        ("sentiment", "handshake", "sentiment_analysis"),
        ("showcase", "stateless", "echo"),
    ],
)
def test_a_server_starts_as_its_page_says(page, kind, tool):
    with started_as_on(page) as server, RawSession(server.origin, kind) as session:
        assert not session.call(tool, text="good").get("isError")


@pytest.mark.parametrize("page", ["helpdesk", "sentiment", "showcase", "toolbox"])
def test_the_scenarios_that_a_page_runs_are_there(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    paths = [path for words in shell_lines(page, "wirelab run") for path in words[2:]]
    paths += [words[2].replace("NAME=", "scenarios/") for words in shell_lines(page, "make scenario")]
    assert wirelab("validate", *paths).status == 0


def test_the_ports_are_those_of_compose():
    rows = re.findall(r"^\| \[?(\w+).* \| (\d+) \| (\d+|none) \|$", text_of("demo-servers"), re.M)
    shown = {
        (f"{name}_{end}".upper(), port)
        for name, *ports in rows
        for end, port in zip(("http", "sse"), ports, strict=True)
        if port != "none"
    }
    assert shown == set(re.findall(r"\$\{(\w+_(?:HTTP|SSE))_PORT:-(\d+)", (ROOT / "compose.yaml").read_text()))


def test_the_sentiment_table():
    rows = re.findall(r"^\| (.+) \| (-?[\d.]+) \| ([\d.]+) \|$", text_of("sentiment"), re.M)
    assert rows and rows == [(text, str(analyse(text).polarity), str(analyse(text).subjectivity)) for text, *_ in rows]


def test_the_issuer_s_curl_commands_give_tokens():
    if not shutil.which("curl"):
        missing("curl is not on PATH")
    with started_as_on("issuer") as issuer:
        lines = [
            [word.replace("http://127.0.0.1:8190", issuer.origin) for word in line]
            for line in shell_lines("issuer", "curl")
        ]
        answers = [json.loads(subprocess.check_output([*line, "--silent", "--noproxy", "*"])) for line in lines]
    robot, expired = (jwt.decode(one["access_token"], options={"verify_signature": False}) for one in answers)
    assert (robot["client_id"], robot["scope"], robot["aud"]) == (
        "lab-robot",
        "tickets:read",
        "http://127.0.0.1:8130/mcp",
    )
    assert expired["sub"] == "reader" and expired["exp"] < time.time()


def test_a_lab_of_one_s_own_gets_the_built_in_issuer(empty_folder, monkeypatch):
    Path("lab.yaml").write_text(blocks("docs/issuer.md", "yaml")[0])
    Path("server.py").write_text(
        f"import runpy, sys\nsys.path.append({str(ROOT)!r})\nsys.argv.append('--transport=streamable-http')\n"
        "runpy.run_module('services.helpdesk', run_name='__main__')\n"
    )
    monkeypatch.setenv("HELPDESK_DB", str(empty_folder / "helpdesk.db"))
    Path("scopes.mcp.yaml").write_text(
        "scenario: Scopes\nserver: mine\nsteps:\n"
        "- {call: find_tickets, as: reader, with: {query: printer}}\n"
        "- {call: create_ticket, as: reader, outcome: http-error, expect: {$.http.status: 403}}\n"
    )
    ran = wirelab("run", "scopes.mcp.yaml")
    assert (ran.status, "2 passed" in ran.out) == (0, True), ran.out + ran.err


def test_the_identities_load_and_a_session_cannot_be_borrowed(empty_folder):
    identities, step = blocks("docs/identities.md", "yaml")
    Path("example.yaml").write_text(identities)
    assert list(load_lab(Path("example.yaml")).identities) == ["ci", "keyed", "robot", "reader"]

    Path("step.yaml").write_text(f"scenario: Borrowing\nserver: helpdesk\nsteps:\n{textwrap.indent(step, '  ')}")
    ran = wirelab("run", "step.yaml", "--lab", ROOT, "--backend=process", "--transport=sse")
    assert ran.status == 0, ran.out + ran.err


def test_a_copy_of_the_toolbox_takes_the_page_s_tool_resource_and_prompt(empty_folder, monkeypatch):
    shutil.copytree(ROOT / "services" / "toolbox", "services/toolbox")
    shutil.copy(ROOT / "services" / "serve.py", "services")
    added = {
        "tools/count_words.py": blocks("docs/toolbox.md", "python")[0],
        "resources/guides/first steps.md": "# First steps\n",
        "prompts/review.md": blocks("docs/toolbox.md", "text")[0],
    }
    for name, content in added.items():
        Path("services/toolbox", name).parent.mkdir(exist_ok=True)
        Path("services/toolbox", name).write_text(content)
    monkeypatch.setattr("tests.support.demo_servers.ROOT", empty_folder)
    with started_as_on("toolbox") as server, RawSession(server.origin, "handshake") as session:
        assert session.call("count_words", text="one two three")["structuredContent"] == {"result": 3}
        _, read = session.request("resources/read", {"uri": "toolbox://resources/guides/first%20steps.md"}, None)
        assert read["result"]["contents"][0]["text"] == "# First steps\n"
        _, prompt = session.request("prompts/get", {"name": "review", "arguments": {"diff": "+1"}}, None)
        assert prompt["result"]["messages"][0]["content"]["text"] == "Review this change, and be gentle: +1"
