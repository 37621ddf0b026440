"""The tool loop, through pydantic-ai and each provider's SDK."""

import json

import pytest

from tests.servers.llm_standins import Fails, Gemini, Says, StandIn, calls
from tests.support.llm_talk import APIS, NESTED, each_api, last_request, model, talk
from wirelab.llm.conversation import MAX_CALLS_PER_ROUND, REMINDER, Callbacks
from wirelab.llm.errors import LLMError
from wirelab.llm.settings import PROVIDERS


@pytest.fixture
def standin():
    with StandIn() as standin:
        yield standin


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_rounds_of_parallel_calls_end_in_an_answer(standin, provider, stream):
    place = {"place": {"city_name": "São Paulo"}}
    both = Says("Let me see.", [("add", {"a": 1, "b": 2}), ("weather_get_v2", place)])
    chat = talk(standin, provider, both, calls("add", a=3, b=4000), Says("It is 4003."))
    pieces = []

    answer = chat.ask("Sums?", callbacks=Callbacks(on_text=pieces.append if stream else None))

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
    marker = {"openai": '{\\"error\\":', "anthropic": '"is_error": true', "gemini": '"error": '}[provider]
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

    answer = talk(standin, "ollama", sloppy, Says("Done")).ask("Go", callbacks=Callbacks(on_text=len))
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
    callbacks = Callbacks(
        on_call=lambda name, _: seen.append(name),
        approve=lambda name, _: seen.append("?"),
        on_result=lambda call: seen.append(call.ran),
    )

    chat.ask("Go", callbacks=callbacks)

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
    assert standin.requests[-1]["messages"][1]["content"][0]["text"].endswith('add {"a": 20, "b": 22}: 42')
