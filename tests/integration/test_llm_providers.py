"""What particular providers are known to ask for and to send, played by the stand-in."""

import json
import socket

import pytest

from tests.servers.llm_standins import KEY, Fails, Says, StandIn, calls
from tests.support.llm_talk import Server, each_api, fake_clock, last_request, talk
from wirelab.llm.conversation import Callbacks, Chat
from wirelab.llm.errors import LLMError
from wirelab.llm.evals.run import Evaluation, PreparedSuite
from wirelab.llm.evals.suite import load_suites
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import PROVIDERS, resolve
from wirelab.llm.tools import offer

each_way = pytest.mark.parametrize("on_text", [None, len], ids=["whole", "streamed"])
ADD = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}


@pytest.fixture
def standin():
    with StandIn() as standin:
        yield standin


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    return fake_clock(monkeypatch)


def named(standin, provider, model, *script):
    standin.script = list(script)
    return Chat(LanguageModel(resolve(provider, model, standin.address(provider), KEY, env={})), Server())


def whole(body):
    return Fails(200, body=json.dumps(body))


def events(*bodies):
    return lambda handler: handler.send(200, "text/event-stream", "".join(f"data: {json.dumps(b)}\n\n" for b in bodies))


def completion(streamed, *deltas, finish="stop"):
    """A Chat Completions reply. If it is not streamed, the deltas' keys make up its message."""
    if streamed:
        return events(
            *({"choices": [{"delta": d}]} for d in deltas), {"choices": [{"delta": {}, "finish_reason": finish}]}
        )
    message = {key: value for delta in deltas for key, value in delta.items()}
    return whole({"choices": [{"message": message, "finish_reason": finish}]})


def evaluate(chat, tmp_path, prompt="Thanks"):
    (tmp_path / "e.eval.yaml").write_text(f"eval: E\nruns: 1\ncases: [{{prompt: {prompt}, tool: null}}]")
    suite = PreparedSuite(load_suites([tmp_path])[0], offer(chat.server.list_tools()))
    return Evaluation([suite], [chat.model]).run().cases[0].trials[0]


@each_way
def test_a_model_that_needs_the_responses_api_gets_it_with_reasoning_left_on(standin, on_text):
    asks = Fails(400, "To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
    chat = named(standin, "openai", "gpt-5.6", asks, calls("add", a=1, b=2), Says("Three."), Says("Yes."))

    answer = chat.ask("Sum?", callbacks=Callbacks(on_text))

    assert (answer.text, answer.calls[0].result.content, answer.usage["total_tokens"]) == ("Three.", "3", 36)
    assert chat.ask("Sure?").text == "Yes."
    assert '"none"' not in json.dumps(standin.requests)
    assert standin.requests[-1]["store"] is False and '"sealed"' in last_request(standin)


def test_openais_own_address_gets_the_responses_api_at_once(standin, monkeypatch):
    monkeypatch.setitem(vars(PROVIDERS["openai"]), "url", standin.address("openai"))
    talk(standin, "openai", Says("Hi")).ask("Hi")
    assert "input" in standin.requests[0]


@each_way
def test_deepseek_gets_its_reasoning_back(standin, on_text):
    first = completion(on_text, {"reasoning_content": "Add them."}, {"tool_calls": [ADD]})
    second = completion(on_text, {"reasoning_content": "Tell."}, {"content": "Three."})
    chat = named(standin, "openai", "deepseek-reasoner", first, second, Says("Yes."))
    assert chat.ask("Sum?", callbacks=Callbacks(on_text)).text == "Three."
    chat.ask("Sure?")
    turns = [message for message in standin.requests[-1]["messages"] if message["role"] == "assistant"]
    assert [turn["reasoning_content"] for turn in turns] == ["Add them.", "Tell."]


def test_openrouters_streamed_reasoning_is_merged(standin):
    pieces = [{"text": "Add "}, {"text": "them."}, {"signature": "signed"}]
    same = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    first = completion(True, *({"reasoning_details": [{**same, **piece}]} for piece in pieces), {"tool_calls": [ADD]})
    named(standin, "openrouter", "anthropic/claude", first, Says("Three.")).ask("Sum?", callbacks=Callbacks(len))
    [sent] = standin.requests[-1]["messages"][1]["reasoning_details"]
    assert (sent["text"], sent["signature"]) == ("Add them.", "signed")


@pytest.mark.parametrize("way", ["status", "body", "stream"])
def test_openrouters_upstream_error_is_shown(standin, way):
    raw = json.dumps({"error": {"message": "the prompt is too long"}})
    body = {"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}}
    reply = {"status": Fails(400, body=json.dumps(body)), "body": whole(body), "stream": events(body)}[way]
    with pytest.raises(LLMError, match="HTTP 400: Provider returned error: the prompt is too long"):
        talk(standin, "openrouter", reply).ask("Hi", callbacks=Callbacks(len if way == "stream" else None))


@each_way
def test_mistrals_content_comes_as_a_list(standin, on_text):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    reply = completion(on_text, {"content": [thinking, {"type": "text", "text": "Hello."}]})
    assert talk(standin, "openai", reply).ask("Hi", callbacks=Callbacks(on_text)).text == "Hello."


@pytest.mark.filterwarnings("ignore:.*thinking block")
def test_anthropic_goes_on_after_the_tools_change(standin):
    chat = named(standin, "anthropic", "claude-haiku-5-5", calls("add", a=1, b=2), Says("Three."))
    chat.ask("Sum?")
    chat.server.list_tools = lambda: Server().list_tools()[:2]
    stale = Fails(400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
    standin.script = lambda body: Says("Yes.") if "drop_block" in json.dumps(body) else stale
    assert chat.ask("Sure?").text == "Yes."


def test_ollamas_empty_reply_on_anthropics_api_is_an_empty_reply(standin):
    usage = {"input_tokens": 1, "output_tokens": 0}
    reply = {"id": "m", "type": "message", "model": "m", "content": None, "stop_reason": "end_turn", "usage": usage}
    assert talk(standin, "anthropic", whole(reply)).ask("Hi").stop == "empty"


def gemini(streamed, body):
    return events(body) if streamed else whole(body)


@each_way
@pytest.mark.parametrize(
    ("provider", "reply", "said"),
    [
        ("openai", lambda s: completion(s, {"refusal": "I cannot."}), "refused to answer: I cannot."),
        ("openai", lambda s: completion(s, {"content": None}, finish="content_filter"), "content filter"),
        ("anthropic", lambda s: Says(stop="refusal"), "refused to answer"),
        ("gemini", lambda s: Says(stop="SAFETY"), "content filter: SAFETY"),
        ("gemini", lambda s: Says(stop="MALFORMED_FUNCTION_CALL"), "could not read: MALFORMED_FUNCTION_CALL"),
        ("gemini", lambda s: gemini(s, {"promptFeedback": {"blockReason": "OTHER"}}), "prompt was blocked.*OTHER"),
    ],
)
def test_a_withheld_reply_is_an_error_that_says_why(standin, on_text, provider, reply, said):
    with pytest.raises(LLMError, match=said):
        talk(standin, provider, reply(on_text)).ask("Hi", callbacks=Callbacks(on_text))


@pytest.mark.parametrize(
    ("provider", "message", "left_out"),
    [
        ("openai", "Invalid schema for function 'weather_get_v2': array schema missing items.", "weather/get.v2"),
        ("anthropic", "tools.1.custom.input_schema: does not support anyOf at the top level", "weather/get.v2"),
        ("gemini", "* GenerateContentRequest.tools[0].function_declarations[2].parameters: bad", "explode"),
        ("openai", "Invalid 'tools': array too long. Expected an array with maximum length 2, but got 3.", "explode"),
        ("gemini", "At most 2 function declarations can be specified.", "explode"),
    ],
)
def test_a_rejected_tool_is_left_out_of_a_chat_and_is_an_error_in_an_eval(
    standin, tmp_path, provider, message, left_out
):
    chat, warnings = talk(standin, provider, Fails(400, message), Says("Hi"), Says("Yes"), Fails(400, message)), []

    assert [chat.ask(text, callbacks=Callbacks(on_warning=warnings.append)).text for text in "ab"] == ["Hi", "Yes"]

    assert len(warnings) == 1 and f"does not take the tool {left_out}: {message}" in warnings[0]
    assert '"add"' in last_request(standin) and left_out[:7] not in last_request(standin)
    trial = evaluate(chat, tmp_path)
    assert (trial.outcome, left_out in trial.detail) == ("error", True)


def test_a_400_that_blames_no_tool_or_every_tool_is_an_error(standin):
    for message, said in [("messages.1: too long", "HTTP 400"), ("At most 0 tools", "does not take 3 of the tools")]:
        with pytest.raises(LLMError, match=said):
            talk(standin, "openai", Fails(400, message)).ask("Hi")


def test_a_request_that_overflows_ollamas_context_is_reported(standin, tmp_path):
    chat, warnings, long = talk(standin, "ollama", *[Says("Hi")] * 5), [], "word " * 3000
    for expected in (0, 1):  # the second time, the history has doubled
        chat.ask(long, callbacks=Callbacks(on_warning=warnings.append))
        assert len(warnings) == expected
    assert "4,096 tokens" in warnings[0] and "OLLAMA_CONTEXT_LENGTH" in warnings[0]
    assert evaluate(chat, tmp_path, long * 2).outcome == "error"
    standin.context_length = 32768
    assert evaluate(chat, tmp_path, long * 2).outcome == "pass"


def test_ollama_gets_its_key(standin):
    standin.script = [Says("Hi")]
    settings = resolve(env={"OLLAMA_HOST": standin.url, "OLLAMA_API_KEY": KEY})
    assert Chat(LanguageModel(settings), None).ask("Hi").text == "Hi"


@each_api
def test_a_dropped_connection_is_retried(standin, provider):
    def drop(handler):
        handler.connection.shutdown(socket.SHUT_RDWR)

    chat = talk(standin, provider, drop, Says("Hi"), *[drop] * 4)
    assert chat.ask("Hi").text == "Hi"
    with pytest.raises(LLMError, match=r"no answer from .*tried 4 times"):
        chat.ask("Hi")


def test_an_account_with_no_credit_is_not_retried(standin, waits):
    error = {"message": "You exceeded your current quota", "type": "insufficient_quota", "code": "insufficient_quota"}
    with pytest.raises(LLMError, match=r"HTTP 429: You exceeded your current quota \(check the account's credit"):
        talk(standin, "openai", Fails(429, body=json.dumps({"error": error}))).ask("Hi")
    assert waits == []


@each_way
@pytest.mark.parametrize("provider", ["openai", "openrouter", "ollama"])
def test_a_reply_that_ends_in_an_error_is_no_answer(standin, provider, on_text):
    reply = completion(on_text, {"content": "Half"}, finish="error")
    with pytest.raises(LLMError, match="ended before it was complete"):
        talk(standin, provider, reply).ask("Hi", callbacks=Callbacks(on_text))


@each_way
@pytest.mark.parametrize("provider", ["openai", "openrouter"])
def test_a_compatible_server_may_word_its_reply_loosely(standin, provider, on_text):
    loose, said = {"id": 5, "created": 1.5}, {"tool_calls": [{"id": "c1", "function": ADD["function"]}]}
    if on_text:
        choices = [{"delta": said, "finish_reason": ""}, {"delta": {}, "finish_reason": "eos"}]
        reply = events(*({**loose, "choices": [choice]} for choice in choices))
    else:
        reply = whole({**loose, "choices": [{"message": said, "finish_reason": ""}]})
    answer = talk(standin, provider, reply, Says("Three.")).ask("Sum?", callbacks=Callbacks(on_text))
    assert (answer.calls[0].result.content, answer.text) == ("3", "Three.")


@pytest.mark.parametrize("on_text", [None, lambda _: None], ids=["whole", "streamed"])
@pytest.mark.parametrize("provider", ["openai", "openrouter", "ollama"])
def test_think_tags_stay_in_the_answer(standin, provider, on_text):
    said = "<think>One and two.</think> Three."
    assert talk(standin, provider, Says(said)).ask("Sum?", callbacks=Callbacks(on_text)).text == said


def test_openrouter_gets_its_reasoning_back_when_it_is_only_a_base_url(standin, monkeypatch):
    monkeypatch.setitem(vars(PROVIDERS["openrouter"]), "url", standin.address("openai"))
    sealed = {"type": "reasoning.encrypted", "data": "sealed", "id": "c1", "format": "google-gemini-v1", "index": 0}
    first = completion(False, {"reasoning_details": [sealed], "tool_calls": [ADD]})
    named(standin, "openai", "google/gemini", first, Says("Three.")).ask("Sum?")
    assert standin.requests[-1]["messages"][1]["reasoning_details"] == [sealed]
