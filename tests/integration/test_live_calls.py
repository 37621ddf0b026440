"""Calls by hand, as the playground's link makes them, on the showcase in both eras."""

import io
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import wait_until
from tests.support.cli import wirelab
from tests.support.demo_servers import running
from wirelab._util.errors import InputError, WirelabError
from wirelab.lab.flags import ConnectionFlags
from wirelab.playground.connection import CallSettings, ConnectionAttempt
from wirelab.playground.views.saving import save
from wirelab.playground.workspace import ModelMenu, ServerChoice, Workspace

pytestmark = pytest.mark.usefixtures("empty_folder")

ERAS = ["2025-11-25", "2026-07-28"]


@pytest.fixture(scope="module")
def url():
    with running("-m", "services.showcase", "--transport", "streamable-http") as server:
        yield f"{server.origin}/mcp"


@pytest.fixture(params=ERAS)
def link(request, url, empty_folder):
    with Workspace([url], ConnectionFlags(), ModelMenu()) as workspace:
        attempt = ConnectionAttempt(workspace, ServerChoice(url, revision=request.param), CallSettings())
        assert attempt.job.done.wait(90) and attempt.link, attempt.job.error
        yield attempt.link


def start(link, tool, task=None, **arguments):
    if (latest := link.latest) and latest.call.ended.is_set():
        assert latest.effects.done.wait(60)
    return link.call("call", tool, arguments, task).call


def ended(call):
    assert call.ended.wait(60)
    return call


def said(call):
    return ended(call).reply.result["content"][0]["text"]


def asked(link):
    return wait_until(lambda: link.respondent.waiting)[0]


def test_what_a_person_answers_reaches_the_server_and_can_be_replayed(link, url):
    link.use(CallSettings(roots=["file:///one", "file:///two"]))
    call = start(link, "test_input_required_result_multiple_inputs")
    form = asked(link)
    assert (call.state, form.message) == ("asking", "Who are you?")
    with pytest.raises(InputError, match="name"):
        form.accept({})
    form.accept({"name": "Zoë"})
    assert asked(link).conversation == [("user", "Write a greeting.")]
    asked(link).say("Olá")
    assert said(call).splitlines() == [
        'The user chose accept: {"name": "Zoë"}',
        "The model said: Olá",
        "The roots are: file:///one, file:///two",
    ]

    call = start(link, "elicit_url")
    assert asked(link).url == "https://example.com/sign-in"
    asked(link).refuse()
    assert said(call) == "The user chose decline"

    call = start(link, "brew_tea", seconds=0, milk="ask")
    asked(link).accept({"milk": True})
    assert (said(call), call.reply.task["status"]) == ("Your tea is ready, with milk.", "completed")

    call = start(link, "test_sampling", prompt="Well?")
    asked(link).refuse()
    assert ended(call).reply.outcome != "ok"

    link.use(CallSettings())
    assert said(start(link, "list_roots")) == "The roots are: none"

    wait_until(lambda: not link.running)
    saved = save(Path.cwd(), "by-hand", ServerChoice(url), link)
    ran = wirelab("run", "scenarios/by-hand.mcp.yaml", "--target", url)
    assert (ran.status, "1 passed" in ran.out) == (0, True), saved.text + ran.out + ran.err
    assert "exists already" in save(Path.cwd(), "by-hand", ServerChoice(url), link).problem
    assert "A name has" in save(Path.cwd(), "../outside", ServerChoice(url), link).problem
    Path("scenarios/by-hand.mcp.yaml").write_text(saved.text.replace("milk: true", "milk: false"), encoding="utf-8")
    assert wirelab("run", "scenarios/by-hand.mcp.yaml", "--target", url).status == 1


def test_logs_come_from_the_chosen_level_up(link):
    assert ended(start(link, "test_logging_tool")).logs_heard == 8
    link.use(CallSettings(log_level="alert"))
    assert [log["level"] for log in ended(start(link, "test_logging_tool")).logs] == ["alert", "emergency"]


@pytest.mark.parametrize("ending", ["cancel", "time-out"])
def test_a_call_that_is_given_up_stops_on_the_server_too(link, ending):
    job = f"{ending} {link.session.revision}"
    link.use(CallSettings(timeout=1 if ending == "time-out" else None))
    call = start(link, "count_slowly", count=2, interval=100, job=job)
    if ending == "cancel":
        assert (wait_until(lambda: call.progress)["progress"], call.state) == (1, "running")
        with pytest.raises(WirelabError, match="still running"):
            start(link, "count_slowly")
        call.cancel()
    expected = ("cancelled", "silence") if ending == "cancel" else ("ended", "timeout")
    assert (ended(call).state, call.reply.outcome, link.lost) == (*expected, "")
    link.use(CallSettings(timeout=90))
    assert '"cancelled"' in said(start(link, "job_status", job=job, wait=60))
    wait_until(lambda: not link.running)
    assert [step and step.subject for step in link.history] == [None, "job_status"]


def test_a_question_and_a_task_can_be_cancelled(link):
    call = start(link, "greet")
    asked(link)
    call.cancel()
    assert (ended(call).state, link.respondent.waiting) == ("cancelled", [])

    call = start(link, "brew_tea", seconds=100)
    task = link.session.task(wait_until(lambda: call.task)["taskId"])
    call.cancel()
    assert (ended(call).state, call.reply.detail) == ("cancelled", "the call was cancelled")
    assert wait_until(lambda: task.get().result["status"] == "cancelled")


def test_the_repl_answers_sampling_and_gives_roots_and_shows_logs(url, monkeypatch):
    typed = "execute test_sampling prompt=Well?\nFine\nroots file:///one\nexecute list_roots\n"
    typed += "logs emergency\nexecute test_logging_tool\nsave typed.mcp.yaml\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    ran = wirelab("repl", url)
    assert ran.out.splitlines() == ["The model said: Fine", "The roots are: file:///one", "Done."]
    assert ("user: Well?" in ran.err, "emergency: A message" in ran.err, "alert: " in ran.err) == (True, True, False)
    assert wirelab("run", "typed.mcp.yaml", "--target", url).status == 0


def test_the_repl_saves_each_call_once_with_its_progress_its_time_out_and_no_token(url, monkeypatch):
    typed = "execute count_slowly count=2 interval=0\nsave a.mcp.yaml\nexecute list_roots\nsave a.mcp.yaml\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    ran = wirelab("repl", url, "--timeout", "90", "--header", "Authorization: Bearer typed-s3cret")
    steps = yaml.safe_load(Path("a.mcp.yaml").read_text(encoding="utf-8"))["steps"]
    assert [(step.get("progress"), step["timeout"]) for step in steps] == [(True, 900), (None, 90)]
    assert """--header 'Authorization: Bearer '"$TOKEN"\nSecrets were left out. Set TOKEN in""" in ran.err
    assert wirelab("run", "a.mcp.yaml", "--target", url).status == 0
