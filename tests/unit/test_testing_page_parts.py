"""The parts of the playground's Test page that need no browser."""

import socket

import pytest

from tests.support import children, wait_until
from tests.support.load_records import load_report
from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.explore.tool_choice import parse_choice
from wirelab.lab.flags import ConnectionFlags
from wirelab.playground.load_reports import page_of, parse_report
from wirelab.playground.views.testing import tools_flag
from wirelab.playground.workspace import ModelMenu, ServerChoice, Workspace


@pytest.fixture
def workspace(empty_folder):
    with Workspace([], ConnectionFlags(backend="process"), ModelMenu()) as workspace:
        yield workspace


def test_a_typed_token_reaches_the_server_but_no_page_or_command_line(workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(90)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/mcp?token=typed-in-url"
        request = workspace.aimed_command("check", ServerChoice(url, token="typed-token"), [])
        workspace.commands.start(request)
        command = workspace.commands.latest["check"]
        workspace.commands.start(request)
        assert workspace.commands.latest["check"] is command
        with server.accept()[0] as connection, connection.makefile("rb") as head:
            assert b"Bearer typed-token" in b"".join(iter(head.readline, b"\r\n"))
            lines = list(children().values())
    wait_until(lambda: not command.is_running)
    assert (command.status, "Bearer [redacted]" in command.line, len(command.reports)) == (3, True, 4)
    assert lines and "typed-" not in str([lines, command.line, request.server, command.output, command.reports])


def test_a_command_ends_with_the_playground(empty_folder):
    with socket.create_server(("127.0.0.1", 0)) as silent, Workspace([], ConnectionFlags(), ModelMenu()) as workspace:
        choice = ServerChoice(f"http://127.0.0.1:{silent.getsockname()[1]}/mcp")
        workspace.commands.start(workspace.aimed_command("check", choice, []))
    command = workspace.commands.latest["check"]
    assert (command.is_running, command.was_stopped, command.reports) == (False, True, {})


def test_a_tool_that_is_called_all_allows_no_other():
    assert parse_choice(tools_flag(["all"])) == {"all"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reports_side_by_side_keep_their_own_verdicts(encoding):
    texts = {"lenient": load_report(), "strict": load_report(strict=True)}
    page = page_of({name: parse_report(text.encode(encoding), name) for name, text in texts.items()})
    assert (page.count("PASSED: 1 passed"), page.count("FAILED: 1 passed")) == (1, 1)
    assert "lenient: flow[stdio,2025-11-25]" in page and "strict: flow[stdio,2025-11-25]" in page


def test_a_load_page_has_its_findings_before_its_charts_and_no_link_that_leads_nowhere():
    page = page_of({"mine": parse_report(load_report().encode(), "mine")})
    assert page.index("the generator was the limit") < page.index("<svg") and 'href="#' not in page


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "Invalid JSON"),
        ("[]", "not a report"),
        ('{"format": 1, "command": "run"}', "command: "),
        (load_report().replace('"p95": 2.5,', ""), "cannot be drawn"),
        (load_report().replace('"seconds": 3', '"seconds": Infinity'), "cannot be drawn"),
    ],
    ids=["empty", "a list", "another command's", "a figure missing", "an endless figure"],
)
def test_another_file_is_not_taken_for_a_load_report(text, said):
    with pytest.raises(InputError, match=f"mine.json.*{said}"):
        parse_report(text.encode(), "mine.json")


def test_a_load_report_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "PLAYGROUND_REPORT_BYTES", 1)
    with pytest.raises(InputError, match="larger than the limit"):
        parse_report(b"{}", "mine.json")
