"""The tool loop and the retry policy, through each provider's own SDK."""

import json
import logging
import threading
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx2
import pytest

from tests.llm_standins import KEY, Fails, Gemini, Says, StandIn, calls
from tests.support import free_port
from wirelab.client.results import ToolResult
from wirelab.llm import pacing
from wirelab.llm.conversation import MAX_CALLS_PER_ROUND, REMINDER, Conversation, Watcher
from wirelab.llm.errors import LLMError
from wirelab.llm.model import Model
from wirelab.llm.settings import PROVIDERS, resolve

APIS = ["openai", "anthropic", "gemini"]
each_api = pytest.mark.parametrize("provider", APIS)

NESTED = {
    "type": "object",
    "properties": {
        "place": {"$ref": "#/$defs/Place"},
        "days": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}], "default": None},
    },
    "required": ["place"],
    "additionalProperties": False,
    "$defs": {"Place": {"type": "object", "properties": {"city_name": {"type": "string"}}}},
}
ADD = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}, "required": ["a", "b"]}


class Server:
    def __init__(self):
        self.called = []

    def list_tools(self):
        return [
            {"name": "add", "inputSchema": ADD, "annotations": {"readOnlyHint": True}},
            {"name": "weather/get.v2", "description": "The forecast", "inputSchema": NESTED},
            {"name": "explode", "inputSchema": {"type": "object"}},
        ]

    def call_tool(self, name, arguments):
        self.called.append((name, arguments))
        if name == "explode":
            return ToolResult("it blew up", 1)
        return ToolResult(str(arguments["a"] + arguments["b"]) if name == "add" else "sunny")


@pytest.fixture
def standin():
    with StandIn() as standin:
        yield standin


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pacing's sleeps, on a clock that only they move."""
    slept = []
    monkeypatch.setattr(pacing, "_paces", {})
    monkeypatch.setattr(pacing, "sleep", slept.append)
    monkeypatch.setattr(pacing, "monotonic", lambda: sum(slept))
    return slept


def model(standin, provider, key=KEY, **env):
    return Model(resolve(provider, "m", standin.address(provider), key, env=env))


def talk(standin, provider, *script, **env):
    standin.script = list(script)
    return Conversation(model(standin, provider, **env), Server())


def last_request(standin):
    return json.dumps(standin.requests[-1])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_rounds_of_parallel_calls_end_in_an_answer(standin, provider, stream):
    place = {"place": {"city_name": "São Paulo"}}
    both = Says("Let me see.", [("add", {"a": 1, "b": 2}), ("weather_get_v2", place)])
    chat = talk(standin, provider, both, calls("add", a=3, b=4000), Says("It is 4003."))
    pieces = []

    answer = chat.ask("Sums?", watcher=Watcher(on_text=pieces.append if stream else None))

    assert chat.server.called == [("add", {"a": 1, "b": 2}), ("weather/get.v2", place), ("add", {"a": 3, "b": 4000})]
    assert [call.result.content for call in answer.calls] == ["3", "sunny", "4003"]
    assert (answer.text, answer.stop) == ("It is 4003.", "answered")
    assert answer.usage == {"input_tokens": 33, "output_tokens": 21, "total_tokens": 54}
    assert pieces == (["Let m", "e see.", "It is", " 4003."] if stream else [])
    assert '"4003"' in last_request(standin) and '"sunny"' in last_request(standin)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_schema_is_passed_on_whole(standin, provider):
    talk(standin, provider, Says("Hi")).ask("Hi")
    body = standin.requests[0]
    if provider == "gemini":
        declared = Gemini.declarations(body)[1]
        schema = declared.get("parametersJsonSchema") or declared["parameters_json_schema"]
    else:
        schema = body["tools"][1].get("input_schema") or body["tools"][1]["function"]["parameters"]
    assert schema == NESTED


@each_api
def test_errors_go_back_to_the_model_and_bad_calls_never_run(standin, provider):
    wrong = Says(calls=[("add", {"a": "one"}), ("subtract", {}), ("explode", {})])
    chat = talk(standin, provider, wrong, Says("Sorry."))

    answer = chat.ask("Go")

    assert chat.server.called == [("explode", {})]
    assert [(call.ran, call.result.error_code) for call in answer.calls] == [(False, 1), (False, 1), (True, 1)]
    for told in ("is a required property", "is not of type", "no tool named 'subtract'", "it blew up"):
        assert told in last_request(standin)
    marker = {"openai": '"Error: ', "anthropic": '"is_error": true', "gemini": '"error": '}[provider]
    assert last_request(standin).count(marker) == 3


@pytest.mark.parametrize("given", ['{"a": 1, ', "[1, 2]", '{"a": NaN, "b": 1}'])
def test_arguments_that_are_no_json_object_are_fed_back(standin, given):
    chat = talk(standin, "openai", Says(calls=[("add", given), ("no such.tool", "")]), Says("Sorry."))
    assert chat.ask("Go").calls[0].result.content == "Invalid arguments: the arguments are not a JSON object."
    assert chat.server.called == []


def test_calls_streamed_with_one_index_and_no_ids_are_kept_apart(standin):
    def sloppy(handler):
        def chunk(id, a):
            call = {"index": 0, "id": id, "function": {"name": "add", "arguments": json.dumps({"a": a, "b": 0})}}
            return f"data: {json.dumps({'choices': [{'delta': {'tool_calls': [call]}, 'finish_reason': 'stop'}]})}\n\n"

        handler.send(200, "text/event-stream", chunk(None, 1) + chunk("second", 2))

    answer = talk(standin, "ollama", sloppy, Says("Done")).ask("Go", watcher=Watcher(on_text=len))
    assert [call.result.content for call in answer.calls] == ["1", "2"]


@each_api
def test_the_loop_is_bounded(standin, provider):
    chat = talk(standin, provider, *[calls("add", a=1, b=1)] * 3, Says("Hello."))
    chat.max_rounds = 2

    assert chat.ask("Go").stop == "round-limit"
    assert len(chat.server.called) == 2
    assert '"none"' in last_request(standin).lower()
    assert chat.ask("Is the history still valid?").text == "Hello."


def test_calls_in_one_reply_are_bounded(standin):
    chat = talk(standin, "openai", Says(calls=[("add", {"a": 1, "b": 1})] * 20), Says("Done"))
    assert len(chat.ask("Go").calls) == 20
    assert len(chat.server.called) == MAX_CALLS_PER_ROUND


def test_only_a_valid_call_that_is_not_read_only_needs_approval(standin):
    wanted = Says(calls=[("add", {"a": 1, "b": 1}), ("weather_get_v2", {}), ("explode", {})])
    chat, seen = talk(standin, "openai", wanted, Says("Fine.")), []
    watcher = Watcher(
        on_call=lambda name, _: seen.append(name),
        approve=lambda name, _: seen.append("?"),
        on_result=lambda call: seen.append(call.ran),
    )

    chat.ask("Go", watcher=watcher)

    assert seen == ["add", True, "weather/get.v2", False, "explode", "?", False]
    assert "declined" in last_request(standin)


@each_api
def test_the_model_alone_gets_no_tools_even_after_calls(standin, provider):
    chat = talk(standin, provider, calls("add", a=1, b=2), Says("Three."), calls("add", a=1, b=1))
    chat.ask("Sum?")

    answer = chat.ask("Why?", tools="none")

    assert "tools" not in standin.requests[-1] and "Three." in last_request(standin)
    assert (answer.calls, answer.stop) == ([], "empty")


@each_api
def test_a_required_call_is_forced_once_and_asked_for_in_words_if_ignored(standin, provider):
    chat = talk(standin, provider, Says("No need."), calls("add", a=1, b=2), Says("Three."), Says(), Says("Never."))
    forced = {"openai": '"required"', "anthropic": '"any"', "gemini": '"ANY"'}[provider]

    assert chat.ask("Sum?", tools="required").text == "Three."
    choices = [json.dumps(body.get("tool_choice") or body.get("toolConfig")) for body in standin.requests]
    assert [forced in choice for choice in choices] == [True, True, False]
    assert REMINDER in last_request(standin)
    assert chat.ask("Again?", tools="required").stop == "no-call"


def test_the_history_follows_a_switch_of_provider_and_survives_an_empty_reply(standin):
    chat = talk(standin, "openai")
    for provider in [*APIS, "openai"]:
        standin.script = [calls("add", a=1, b=2), Says(f"{provider} says three"), Says(), Says("Yes.")]
        chat.model = model(standin, provider)
        assert [chat.ask(text).stop for text in ("Sum?", "Hello?", "Still there?")] == ["answered", "empty", "answered"]
    assert all(f"{provider} says three" in last_request(standin) for provider in APIS)
    chat.clear()
    standin.script = [Says("Hi")]
    chat.ask("Hi")
    assert len(standin.requests[-1]["messages"]) == 1


def test_after_a_failure_the_model_is_told_what_had_run(standin):
    chat = talk(standin, "anthropic", calls("add", a=20, b=22), Fails(403), Says("42"))
    with pytest.raises(LLMError):
        chat.ask("Sum?")
    chat.ask("Well?")
    assert standin.requests[-1]["messages"][1]["content"].endswith('add {"a": 20, "b": 22}: 42')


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
    reasoning = Fails(400, "To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
    talk(standin, "openai", limit, reasoning, Says("Hi"), OPENAI_MAX_TOKENS="9").ask("Hi")
    sent = standin.requests[-1]
    assert (sent["max_completion_tokens"], sent["reasoning_effort"], "max_tokens" in sent) == (9, "none", False)

    thinking = Fails(400, "Thinking may not be enabled when tool_choice forces tool use.")
    chat = talk(standin, "anthropic", thinking, calls("add", a=1, b=1), Says("Two"))
    assert chat.ask("Sum?", tools="required").text == "Two"
    assert standin.requests[-2]["tool_choice"] == {"type": "auto"}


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

    assert talk(standin, "anthropic", overloaded, Says("Hi")).ask("Hi", watcher=Watcher(on_text=len)).text == "Hi"


def test_text_already_shown_is_not_streamed_twice(standin):
    events = [{"choices": [{"delta": {"content": "Half"}}]}, {"error": {"code": 502, "message": "gone"}}]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    chat, pieces = talk(standin, "openrouter", lambda handler: handler.send(200, "text/event-stream", stream)), []
    with pytest.raises(LLMError, match="HTTP 502: gone"):
        chat.ask("Hi", watcher=Watcher(on_text=pieces.append))
    assert pieces == ["Half"]


@each_api
def test_a_stream_that_stops_early_is_an_error(standin, provider):
    with pytest.raises(LLMError, match="ended before it was complete"):
        talk(standin, provider, Says("Half an", cut=True)).ask("Hi", watcher=Watcher(on_text=len))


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
        Conversation(model(standin, provider, key=wrong), None).ask("Hi")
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
        Conversation(Model(resolve(provider, "m", address, env={})), None).ask("Hi")


def test_requests_to_one_provider_are_spaced_across_models(standin, waits):
    for _ in range(3):
        talk(standin, "openai", Says("Hi"), MIN_REQUEST_INTERVAL="250").ask("Hi")
    assert waits == [0.25, 0.25]


def test_a_front_ends_own_error_is_not_blamed_on_the_provider(standin):
    with pytest.raises(ZeroDivisionError):
        talk(standin, "openai", Says("Hi")).ask("Hi", watcher=Watcher(on_text=lambda _: 1 / 0))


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
