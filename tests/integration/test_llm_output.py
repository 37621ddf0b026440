"""What `chat` and `eval` print and write: no secrets, and no traces of the library."""

import io
import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.servers.leaky_server import SPELLINGS
from tests.servers.llm_standins import KEY, Fails, Says, calls
from tests.support import ROOT
from tests.support.cli import wirelab
from tests.support.llm_cli import in_a_lab
from tests.support.llm_talk import talk
from wirelab._util import secrets
from wirelab.cli.talk.assistant import ask_and_print

# Every spelling but base64 keeps letters and digits, so these marks show a leak of a secret's start or its end.
START, END = "Qz7Xw", "Vk9Jy"
INHERITED, ARGUMENT = f"{START}a+b/c \"é\\<&'%2f{END}", f"{START}=={END}"
LEAK = " ".join(spell(secret) for secret in (KEY, INHERITED, ARGUMENT) for spell in SPELLINGS.values())
TARGET = shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/leaky_server.py"), "--api-key", ARGUMENT])


@pytest.fixture
def standin(tmp_path, monkeypatch):
    with in_a_lab(tmp_path, monkeypatch) as standin:
        os.environ["API_TOKEN"] = INHERITED
        yield standin


def in_pieces(text, size):
    choices = [{"delta": {"content": text[at : at + size]}} for at in range(0, len(text), size)]
    choices.append({"delta": {}, "finish_reason": "stop"})
    events = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return lambda handler: handler.send(200, "text/event-stream", events)


def assert_hidden(text):
    encoded = [SPELLINGS["base64"](secret)[:12] for secret in (KEY, INHERITED, ARGUMENT)]
    assert secrets.REDACTED in text
    assert [mark for mark in (START, END, KEY[-10:], *encoded) if mark in text] == []


@pytest.mark.parametrize("size", [3, 50])
def test_a_chat_shows_no_secret_however_the_model_streams_it(standin, monkeypatch, size):
    standin.script = [calls("leak", said=LEAK), in_pieces(LEAK, size), Fails(403, LEAK)]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"/tools\nLeak\nAgain\n")))
    ran = wirelab("chat", TARGET, "--trace")
    assert (ran.status, ran.out.endswith(f"{secrets.redact(LEAK)}\n")) == (3, True)
    assert_hidden(ran.out)
    assert_hidden(ran.err)


def test_ordinary_words_are_shown_as_they_arrive(standin, monkeypatch):
    secrets.remember(INHERITED)
    printed = []
    monkeypatch.setattr("click.echo", lambda text, nl: printed.append(text))
    ask_and_print(talk(standin, "openai", in_pieces("One, two 三四 end", 1)), "Count", bool)
    assert list(filter(None, printed)) == ["One, ", "two ", "三", "四", " ", "end"]


def test_no_report_of_an_eval_holds_a_secret(standin):
    case = {"prompt": f"Use {ARGUMENT}", "tool": "leak", "expect": {"$.arguments.said": "nothing"}}
    Path("e.eval.yaml").write_text(json.dumps({"eval": "E", "runs": 5, "cases": [case]}))
    misses = [calls("leak", said=LEAK), calls("leak", **{INHERITED: [LEAK]}), calls(ARGUMENT, said=LEAK), Says(LEAK)]
    standin.script = [*misses, Fails(403, LEAK)]
    kinds = ("json", "junit", "html", "markdown")
    ran = wirelab("eval", "e", "--target", TARGET, "--trace", "--jobs=1", *(f"--{kind}=r.{kind}" for kind in kinds))
    assert (ran.status, standin.script) == (3, [])
    for text in (ran.out + ran.err, *(Path(f"r.{kind}").read_text(encoding="utf-8") for kind in kinds)):
        assert_hidden(text)


@pytest.mark.filterwarnings("always:Sampling parameters")
@pytest.mark.parametrize("command", [("chat", "demo"), ("eval", "e", "--jobs=1")], ids=["chat", "eval"])
def test_a_setting_that_the_model_ignores_is_one_plain_warning(standin, monkeypatch, command):
    os.environ.update(ANTHROPIC_API_KEY=KEY, ANTHROPIC_TEMPERATURE="0")
    Path("e.eval.yaml").write_text("eval: E\nserver: demo\nruns: 2\ncases: [{prompt: Hi, tool: null}]")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Hi\nHi\n")))
    standin.script = [Says("Hello.")] * 2
    ran = wirelab(*command, "--model", "anthropic:claude-haiku-5-5", "--base-url", standin.url)
    [line] = ran.err.splitlines()
    assert (ran.status, line.startswith("warning: "), "temperature" in line) == (0, True, True)
