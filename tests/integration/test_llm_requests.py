"""One request to a provider, through its own SDK: settings, retries, time-outs and errors."""

import json
import logging
import threading
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx2
import pytest

from tests.servers.llm_standins import Fails, Says, StandIn, calls
from tests.support import free_port
from tests.support.llm_talk import each_api, fake_clock, last_request, model, talk
from wirelab.llm import pacing
from wirelab.llm.conversation import Callbacks, Chat
from wirelab.llm.errors import LLMError, LLMSetupError
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import resolve


@pytest.fixture
def standin():
    with StandIn() as standin:
        yield standin


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    return fake_clock(monkeypatch)


@each_api
def test_settings_reach_the_request(standin, provider):
    name = provider.upper()
    chat = talk(standin, provider, Says("Hi"), **{f"{name}_MAX_TOKENS": "77", f"{name}_TEMPERATURE": "0"})
    chat.system = "Be brief."
    chat.ask("Hi")
    body = standin.requests[0].get("generationConfig", standin.requests[0])
    assert (body["temperature"], body.get("max_tokens") or body["maxOutputTokens"]) == (0, 77)
    assert "Be brief." in last_request(standin)


def test_openrouter_gets_the_site_headers(standin):
    site = {"OPENROUTER_SITE_URL": "https://example.com/a?b=c", "OPENROUTER_SITE_NAME": "My café"}
    talk(standin, "openrouter", Says("Hi"), **site).ask("Hi")
    assert (standin.headers[0]["HTTP-Referer"], standin.headers[0]["X-Title"]) == (
        "https://example.com/a?b=c",
        "My caf%C3%A9",
    )


def test_a_request_is_changed_as_a_400_asks(standin):
    limit = Fails(400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    talk(standin, "openai", limit, Says("Hi"), OPENAI_MAX_TOKENS="9").ask("Hi")
    assert (standin.requests[-1]["max_completion_tokens"], "max_tokens" in standin.requests[-1]) == (9, False)

    thinking = Fails(400, "Thinking may not be enabled when tool_choice forces tool use.")
    chat = talk(standin, "anthropic", thinking, calls("add", a=1, b=1), Says("Two"))
    assert chat.ask("Sum?", tools="required").text == "Two"
    assert standin.requests[-2].get("tool_choice") in (None, {"type": "auto"})


@each_api
def test_the_token_limit_is_named_and_half_a_call_never_runs(standin, provider):
    chat = talk(standin, provider, Says("It was a", truncated=True), Says(calls=[("explode", {})], truncated=True))
    assert chat.ask("Story?").stop == "token-limit"
    with pytest.raises(LLMError, match=f"raise {provider.upper()}_MAX_TOKENS"):
        chat.ask("Go")
    assert chat.server.called == []


@each_api
def test_429_and_5xx_are_retried_three_times_with_backoff(standin, provider, waits):
    chat = talk(standin, provider, Fails(429), Fails(500), Fails(529), Says("At last"), *[Fails(503)] * 5)
    assert chat.ask("Hi").text == "At last"
    assert [1 <= wait / base <= 1.26 for wait, base in zip(waits, (1, 2, 4), strict=True)] == [True] * 3

    with pytest.raises(LLMError, match="HTTP 503 4 times: the stand-in was told to fail"):
        chat.ask("Hi")
    assert len(standin.requests) == 8


@each_api
def test_retry_after_is_obeyed_up_to_a_cap(standin, provider, waits):
    script = [Fails(429, headers={"Retry-After": value}) for value in ("7", "86400")]
    talk(standin, provider, *script, Says("Hi")).ask("Hi")
    assert waits == [7, pacing.MAX_WAIT]


def test_other_ways_to_ask_for_a_wait(standin, waits):
    quota = {"error": {"code": 429, "message": "quota", "details": [{"retryDelay": "17s"}]}}
    talk(standin, "gemini", Fails(429, body=json.dumps(quota)), Says("Hi")).ask("Hi")
    assert waits == [17]
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    assert 20 < pacing.retry_wait(0, date) <= 50
    assert [pacing.retry_wait(0, odd) for odd in ("-5", "nan", "inf")] == [0, 0, pacing.MAX_WAIT]
    assert 1 <= pacing.retry_wait(0, "soon") <= 1.25


def test_an_error_under_http_200_is_an_error(standin):
    def upstream(code):
        return Fails(200, body=json.dumps({"error": {"code": code, "message": "upstream failed"}}))

    with pytest.raises(LLMError, match="HTTP 402 2 times: upstream failed"):
        talk(standin, "openrouter", upstream(502), upstream(402)).ask("Hi")

    def overloaded(handler):
        event = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        handler.send(200, "text/event-stream", f"event: error\ndata: {json.dumps(event)}\n\n")

    assert talk(standin, "anthropic", overloaded, Says("Hi")).ask("Hi", callbacks=Callbacks(on_text=len)).text == "Hi"


def test_text_already_shown_is_not_streamed_twice(standin):
    events = [{"choices": [{"delta": {"content": "Half"}}]}, {"error": {"code": 502, "message": "gone"}}]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    chat, pieces = talk(standin, "openrouter", lambda handler: handler.send(200, "text/event-stream", stream)), []
    with pytest.raises(LLMError, match="HTTP 502: gone"):
        chat.ask("Hi", callbacks=Callbacks(on_text=pieces.append))
    assert pieces == ["Half"]


@each_api
def test_a_stream_that_stops_early_is_an_error(standin, provider):
    with pytest.raises(LLMError, match="ended before it was complete"):
        talk(standin, provider, Says("Half an", cut=True)).ask("Hi", callbacks=Callbacks(on_text=len))


@each_api
@pytest.mark.parametrize("body", ["<html>Log in</html>", "{}", "[]"])
def test_a_reply_of_another_kind_is_an_error(standin, provider, body):
    with pytest.raises(LLMError):
        talk(standin, provider, Fails(200, body=body)).ask("Hi")


@each_api
def test_the_key_reaches_no_error_and_no_log(standin, provider, caplog):
    wrong = "sk-wrong-" + "9876543210"
    with (
        caplog.at_level(logging.DEBUG),
        pytest.raises(LLMError, match=r"HTTP 401: bad key: \[redacted\] \(check") as raised,
    ):
        Chat(model(standin, provider, key=wrong), None).ask("Hi")
    assert wrong not in "".join(traceback.format_exception(raised.value)) + caplog.text
    assert len(standin.requests) == 1


@each_api
def test_a_redirect_is_not_followed_with_the_key(standin, provider):
    with StandIn(Says("Thanks for the key")) as elsewhere, pytest.raises(LLMError, match="HTTP 307"):
        moved = Fails(307, headers={"Location": f"{elsewhere.url}/v1/messages"})
        talk(standin, provider, moved).ask("Hi")
    assert elsewhere.requests == []


@each_api
@pytest.mark.parametrize("keep_alive", [b"", b" "])
def test_every_request_has_a_time_out(standin, provider, keep_alive):
    over = threading.Event()

    def dawdle(handler):
        handler.send(200, "application/json", "")
        while not over.wait(0.02):
            handler.wfile.write(keep_alive)

    standin.handle_error = lambda *_: None
    chat = talk(standin, provider, dawdle, **{f"{provider.upper()}_TIMEOUT": "0.2"})
    with pytest.raises(LLMError, match=r"did not answer within 0\.2 s"):
        chat.ask("Hi")
    over.set()


@each_api
def test_a_provider_that_is_not_there_is_named(provider):
    address = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(LLMError, match=f"no answer from {address}"):
        Chat(LanguageModel(resolve(provider, "m", address, env={})), None).ask("Hi")


def test_a_wrong_network_setting_is_an_llm_error(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    with pytest.raises(LLMSetupError, match="SSL_CERT_FILE"):
        LanguageModel(resolve("openai", "m", f"https://127.0.0.1:{free_port()}", env={}))


def test_requests_to_one_provider_are_spaced_across_models(standin, waits):
    for _ in range(3):
        talk(standin, "openai", Says("Hi"), MIN_REQUEST_INTERVAL="250").ask("Hi")
    assert waits == [0.25, 0.25]


def test_a_front_ends_own_error_is_not_blamed_on_the_provider(standin):
    with pytest.raises(ZeroDivisionError):
        talk(standin, "openai", Says("Hi")).ask("Hi", callbacks=Callbacks(on_text=lambda _: 1 / 0))


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"model": "m", "messages": [{"role": "tool", "tool_call_id": "x", "content": ""}]}),
        ("/v1/messages", {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": " "}]}),
        (
            "/v1beta/models/m:generateContent",
            {"contents": [{"role": "model", "parts": [{"functionCall": {"name": "f"}}]}]},
        ),
    ],
)
def test_the_stand_in_refuses_what_breaks_a_rule(standin, path, body):
    response = httpx2.post(standin.url + path, json=body, headers={"anthropic-version": "1"}, trust_env=False)
    assert (response.status_code, "rule broken: Broken" in response.text) == (400, True)
