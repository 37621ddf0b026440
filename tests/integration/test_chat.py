"""wirelab chat, with piped input and at a terminal."""

import io
import json
import sys

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input

from tests.servers.llm_standins import Fails, Says, calls
from tests.support.cli import wirelab
from tests.support.llm_cli import in_a_lab


@pytest.fixture
def standin(tmp_path, monkeypatch):
    with in_a_lab(tmp_path, monkeypatch) as standin:
        yield standin


@pytest.fixture
def piped(monkeypatch):
    def chat(data, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return wirelab("chat", "demo", *flags)

    return chat


def test_words_go_to_stdout_and_calls_to_stderr(standin, piped):
    standin.script = [calls("add", a=1, b=2), Says("Three.\x1b[2J"), Says("Yes.")]
    ran = piped("\ufeffSum, café?\r\n\r\nSure?\r\n/exit\r\nNot asked\r\n".encode(), "--system", "Be brief.")
    assert (ran.status, ran.out) == (0, "Three.\\x1b[2J\nYes.\n")
    assert ran.err == '  -> add {"a": 1, "b": 2}\n  <- {"sum": 3}\n'
    said = [message["content"] for message in standin.requests[-1]["messages"] if message["role"] != "tool"]
    assert (said[:2], said[-1], standin.requests[0]["stream"]) == (["Be brief.", "Sum, café?"], "Sure?", True)


@pytest.mark.parametrize("flags", [(), ("--yes",)])
def test_a_piped_chat_changes_nothing_without_yes(standin, piped, flags):
    standin.script = [calls("remember", note="milk"), calls("recall"), Says("Done.")]
    ran = piped(b"Note it\n", *flags)
    assert ("milk" in standin.requests[-1]["messages"][-1]["content"]) == bool(flags)
    assert ("--yes was not given" in ran.err) != bool(flags)


def test_its_own_commands_do_not_reach_the_model(standin, piped):
    standin.script = [Says("One"), Says("Two")]
    ran = piped(b"First\n/clear\n/tools\n/etc/hosts is what?\n/tool\n")
    assert "add (read-only): " in ran.out and "remember: " in ran.out
    assert standin.requests[-1]["messages"] == [{"role": "user", "content": "/etc/hosts is what?"}]
    assert (ran.status, "Did you mean '/tools'?" in ran.err) == (2, True)


def test_an_error_ends_a_piped_chat(standin, piped):
    standin.script = [Fails(403)]
    assert (piped(b"One\nTwo\n").status, len(standin.requests)) == (3, 1)
    assert "not UTF-8" in piped(b"caf\xe9\n").err


def test_at_a_terminal_it_asks_before_a_change_and_outlives_an_error(standin, monkeypatch):
    notes = Says(calls=[("remember", {"note": "refused"}), ("remember", {"note": "allowed"}), ("recall", {})])
    standin.script = [Fails(403), notes, Says("Done.")]
    answers = io.StringIO("\ny\n")
    answers.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", answers)
    with create_pipe_input() as keys, create_app_session(input=keys):
        keys.send_text("One\rTwo\r/exit\r")
        ran = wirelab("chat", "demo")
    recalled = json.dumps(standin.requests[-1]["messages"][-1])
    assert (ran.status, "allowed" in recalled, "refused" in recalled) == (0, True, False)
    assert "HTTP 403" in ran.err and ran.err.count("remember is not marked read-only. Run it?") == 2
