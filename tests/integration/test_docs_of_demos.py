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

from services.sentiment.analysis import analyse
from tests.support import ROOT, missing
from tests.support.cli import wirelab
from tests.support.demo_process import NO_KEYS
from tests.support.demo_servers import RawSession, running
from tests.support.docs import example, page
from wirelab.lab.config import load_lab


def shell_lines(name, start):
    """The words of each command of the example that starts so."""
    lines = example(name).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith(start)]


def started_as_in(name):
    [words] = shell_lines(name, "python -m")
    return running(*words[1:], **NO_KEYS)


def test_a_server_starts_as_the_page_says():
    with started_as_in("start-a-demo") as server, RawSession(server.origin, "sse") as session:
        assert not session.call("sentiment_analysis", text="good").get("isError")


def test_the_ports_are_those_of_compose():
    rows = re.findall(r"^\| \[?(\w+).* \| (\d+) \| (\d+|none) \|$", page("demos"), re.M)
    shown = {
        (f"{name}_{end}".upper(), port)
        for name, *ports in rows
        for end, port in zip(("http", "sse"), ports, strict=True)
        if port != "none"
    }
    assert shown == set(re.findall(r"\$\{(\w+_(?:HTTP|SSE))_PORT:-(\d+)", (ROOT / "compose.yaml").read_text()))


def test_the_sentiment_table():
    rows = re.findall(r"^\| (.+) \| (-?[\d.]+) \| ([\d.]+) \|$", page("demos").partition("## Sentiment")[2], re.M)
    assert rows and rows == [(text, str(analyse(text).polarity), str(analyse(text).subjectivity)) for text, *_ in rows]


def test_the_issuer_s_curl_commands_give_tokens():
    if not shutil.which("curl"):
        missing("curl is not on PATH")
    with started_as_in("issuer-commands") as issuer:
        lines = [
            [word.replace("http://127.0.0.1:8190", issuer.origin) for word in line]
            for line in shell_lines("issuer-commands", "curl")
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
    Path("lab.yaml").write_text(example("lab-issuer"))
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
    identities, step = example("identities"), example("borrowed-session")
    Path("example.yaml").write_text(identities)
    assert list(load_lab(Path("example.yaml")).identities) == ["ci", "keyed", "robot", "reader"]

    Path("step.yaml").write_text(f"scenario: Borrowing\nserver: helpdesk\nsteps:\n{textwrap.indent(step, '  ')}")
    ran = wirelab("run", "step.yaml", "--lab", ROOT, "--backend=process", "--transport=sse")
    assert ran.status == 0, ran.out + ran.err


def test_a_copy_of_the_toolbox_takes_the_page_s_tool_resource_and_prompt(empty_folder, monkeypatch):
    shutil.copytree(ROOT / "services" / "toolbox", "services/toolbox")
    shutil.copy(ROOT / "services" / "serve.py", "services")
    added = {
        "tools/count_words.py": example("toolbox-tool"),
        "resources/guides/first steps.md": "# First steps\n",
        "prompts/review.md": example("toolbox-prompt"),
    }
    for name, content in added.items():
        Path("services/toolbox", name).parent.mkdir(exist_ok=True)
        Path("services/toolbox", name).write_text(content)
    monkeypatch.setattr("tests.support.demo_servers.ROOT", empty_folder)
    toolbox = running("-m", "services.toolbox", "--transport", "streamable-http", **NO_KEYS)
    with toolbox as server, RawSession(server.origin, "handshake") as session:
        assert session.call("count_words", text="one two three")["structuredContent"] == {"result": 3}
        _, read = session.request("resources/read", {"uri": "toolbox://resources/guides/first%20steps.md"}, None)
        assert read["result"]["contents"][0]["text"] == "# First steps\n"
        _, prompt = session.request("prompts/get", {"name": "review", "arguments": {"diff": "+1"}}, None)
        assert prompt["result"]["messages"][0]["content"]["text"] == "Review this change, and be gentle: +1"
