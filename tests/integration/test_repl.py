"""wirelab repl, with piped input."""

import io
import sys
from pathlib import Path

import pytest

from tests.servers.llm_standins import Says, calls
from tests.support.broken_server import BROKEN
from tests.support.cli import wirelab
from tests.support.labs import PUPPET, puppet, write_lab
from tests.support.llm_cli import in_a_lab

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.fixture
def repl(monkeypatch):
    def run(target, text, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return wirelab("repl", target, *flags)

    return run


def test_commands_share_one_connection(repl):
    typed = [
        "\ufeff# a comment",
        'execute remember note="two words"',
        'call remember {"note": "é"}',
        "",
        "execute recall",
        "read broken://greeting",
        "exit",
        "execute fail",
    ]
    ran = repl(BROKEN, "\r\n".join(typed))
    first, second, recalled, greeting = ran.out.splitlines()
    assert (ran.status, ran.err, first, second, greeting) == (0, "", "remembered", "remembered", "Hello, world!")
    assert "two words" in recalled


def test_what_it_shows(repl):
    ran = repl(BROKEN, "help\ntools\ntools add\nresources\nprompts\nprompt greet name=Ada\nclear\nstatus\ntrace\n")
    for part in (
        "ai-switch PROVIDER",
        "Tools (9)",
        "output schema",
        "greeting/{name}",
        "greet(name)",
        "Ada",
        "connected",
    ):
        assert part in ran.out
    assert (ran.status, '"method":"ping"' in ran.err, "prompts/get" in ran.err) == (0, True, False)


def test_it_goes_on_after_a_mistake_and_the_first_sets_the_status(repl):
    ran = repl(PUPPET, "tols\nexecute die\nshow\nexecute\nsave x\nexecute show id=1\n")
    for said in ("Did you mean 'tools'?", "the puppet died", "execute show", "usage:", "nothing to save", "a new one"):
        assert said in ran.err
    assert (ran.status, ran.out) == (2, "ticket 1 is open\n")


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_elicitation_is_answered_by_the_next_lines_and_saved(repl, revision):
    typed = "execute confirm\nperhaps\nyes\nexecute confirm\n/decline\nsave flow.mcp.yaml\nexecute confirm\n"
    ran = repl(BROKEN, typed, "--protocol", revision)
    assert (ran.out, "takes true or false" in ran.err) == ("accept\ndecline\ncancel\n", True)
    assert "content: {sure: true}" in Path("flow.mcp.yaml").read_text()
    replay = wirelab("run", "flow.mcp.yaml", "--target", BROKEN)
    assert replay.status == 0, replay.out


def test_save_names_the_labs_server_and_overwrites_only_its_own_file(repl):
    write_lab(mine=puppet())
    Path("kept").write_text("mine")
    ran = repl("mine", "tools\nsave a.mcp.yaml\ntools\nexecute show id=1\nsave a.mcp.yaml\nsave kept\n")
    assert "Wrote 2 steps to a.mcp.yaml. To replay: wirelab run a.mcp.yaml\n" in ran.err
    assert (ran.status, "does not overwrite" in ran.err, Path("kept").read_text()) == (2, True, "mine")
    assert [wirelab("run", "a.mcp.yaml", *flags).status for flags in ([], ["-e", "ANSWER=closed"])] == [0, 1]


def test_a_model_uses_the_tools_asks_before_a_change_and_can_be_switched(repl, tmp_path, monkeypatch):
    with in_a_lab(tmp_path, monkeypatch) as standin:
        standin.script = [calls("add", a=1, b=2), Says("Three."), calls("remember", note="milk"), Says("Left it.")]
        typed = "ai-status\nask One and two?\nai-switch openai second\nask Note it\nno\nexecute recall\nai-switch x\n"
        ran = repl("demo", typed, "--model", "first")
    assert "first" in ran.out.splitlines()[0] and "Three.\n" in ran.out and "milk" not in ran.out
    assert [request["model"] for request in standin.requests] == ["first", "first", "second", "second"]
    assert "One and two?" in str(standin.requests[-1]["messages"]), "the conversation goes on"
    assert (ran.status, '<- {"sum": 3}' in ran.err, "Run it?" in ran.err) == (2, True, True)
