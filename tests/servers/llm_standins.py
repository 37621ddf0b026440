"""A stand-in for the providers' APIs: it refuses requests that break their rules, and otherwise plays a script."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-stand-in-0123456789"
INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass
class Says:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); arguments that are text go as they are
    truncated: bool = False
    cut: bool = False  # the stream stops before its last event
    stop: str = ""  # another reason to stop, for Anthropic and Gemini


@dataclass
class Fails:
    status: int
    message: str = "the stand-in was told to fail"
    headers: dict = field(default_factory=dict)
    body: str | None = None


def calls(name, **arguments):
    return Says(calls=[(name, arguments)])


class Broken(Exception):
    pass


def need(condition, rule):
    if not condition:
        raise Broken(rule)


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class OpenAI:
    @staticmethod
    def key(headers):
        return headers.get("Authorization", "").removeprefix("Bearer ")

    @staticmethod
    def check(body, headers):
        need(body.get("model") and body.get("messages"), "model and messages are required")
        need(body.get("tools") != [], "tools must not be empty")
        need("tools" in body or "tool_choice" not in body, "tool_choice is only allowed with tools")
        need(body.get("stream") or "stream_options" not in body, "stream_options is only allowed with stream")
        for tool in body.get("tools", []):
            function = tool["function"]
            need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"]), "bad function name")
            need(function["parameters"].get("type") == "object", "parameters must be an object schema")
            need("properties" in function["parameters"], "object schema missing properties")
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                need(message["tool_call_id"] in waiting, "a tool message must answer a preceding tool call")
                waiting.remove(message["tool_call_id"])
            else:
                need(not waiting, "every tool_call_id must be answered by a tool message")
                need(message.get("tool_calls") != [], "tool_calls must not be empty")
                waiting = [call["id"] for call in message.get("tool_calls", [])]
                need(len(set(waiting)) == len(waiting) and all(0 < len(id) <= 40 for id in waiting), "bad call id")
            need(isinstance(message.get("content"), str) or message.get("tool_calls"), "content must be a string")
            for call in message.get("tool_calls", []):
                need(set(call) <= {"id", "type", "function"}, "unknown key in a tool call")
                need(re.fullmatch(r"[a-zA-Z0-9_-]+", call["function"]["name"]), "bad function name in the history")
                need(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments must be a JSON object")
        need(not waiting, "every tool_call_id must be answered by a tool message")

    @staticmethod
    def error(status, message):
        return {"error": {"message": message, "type": "invalid_request_error", "code": None}}

    @staticmethod
    def reply(says, turn, stream):
        made = [
            {"id": f"call_{turn}_{n}", "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}
            for n, (name, arguments) in enumerate(says.calls)
        ]
        finish = "length" if says.truncated else "tool_calls" if made else "stop"
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        if not stream:
            message = {"role": "assistant", "content": says.text or None, "tool_calls": made or None}
            return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in halves(says.text))]
        for n, call in enumerate(made):
            function = call["function"]
            deltas.append({"tool_calls": [{**call, "index": n, "function": {**function, "arguments": ""}}]})
            deltas += [
                {"tool_calls": [{"index": n, "function": {"arguments": p}}]} for p in halves(function["arguments"])
            ]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        ending = [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
        return events if says.cut else [*events, *ending, "[DONE]"]


class Responses(OpenAI):
    """OpenAI's Responses API."""

    @staticmethod
    def check(body, headers):
        need(body.get("model") and body.get("input"), "model and input are required")
        need(all(tool["name"] and tool["strict"] is False for tool in body.get("tools", [])), "a schema is not strict")
        made, answered = (
            [item["call_id"] for item in body["input"] if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        need(made == answered, "no tool output found for a function call")

    @staticmethod
    def reply(says, turn, stream):
        thought = {"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": "sealed"}
        words = {"type": "output_text", "text": says.text, "annotations": []}
        items = [thought, {"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": [words]}]
        items = items[: 1 + bool(says.text)]
        for n, (name, arguments) in enumerate(says.calls):
            ids = {"id": f"fc_{turn}_{n}", "call_id": f"call_{turn}_{n}"}
            items.append({"type": "function_call", **ids, "name": name, "arguments": as_text(arguments)})
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        response = {"id": "resp", "created_at": 1, "model": "m", "status": "completed", "output": items, "usage": usage}
        if not stream:
            return response
        events = [{"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}]
        for index, item in enumerate(items):
            place = {"output_index": index, "item_id": item["id"], "content_index": 0}
            events.append({"type": "response.output_item.added", **place, "item": {**item, "content": []}})
            if item["type"] == "message":
                events += [{"type": "response.output_text.delta", **place, "delta": p} for p in halves(says.text)]
            events.append({"type": "response.output_item.done", **place, "item": item})
        return events if says.cut else [*events, {"type": "response.completed", "response": response}]


class Anthropic:
    @staticmethod
    def key(headers):
        return headers.get("x-api-key") or OpenAI.key(headers)

    @staticmethod
    def check(body, headers):
        need(headers.get("anthropic-version"), "anthropic-version is required")
        need(body.get("model") and body.get("max_tokens") and body.get("messages"), "a required field is missing")
        need("tools" in body or "tool_choice" not in body, "a choice of tool needs tools")
        names = [tool["name"] for tool in body.get("tools", [])]
        need(len(set(names)) == len(names), "tool names must be unique")
        for tool in body.get("tools", []):
            need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]), "bad tool name")
            need(tool["input_schema"].get("type") == "object", "input_schema.type must be object")
        waiting = []
        for place, message in enumerate(body["messages"]):
            need(message["role"] == ("user", "assistant")[place % 2], "roles must alternate, starting with user")
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            need(blocks and all(b["text"].strip() for b in blocks if b["type"] == "text"), "text must not be blank")
            need(all(set(b) <= {"type", "text", "citations"} for b in blocks if b["type"] == "text"), "extra inputs")
            results = [block for block in blocks if block["type"] == "tool_result"]
            need(
                sorted(r["tool_use_id"] for r in results) == waiting, "each tool_use needs a result in the next message"
            )
            need(all(r["content"] for r in results if r.get("is_error")), "an error result needs content")
            uses = [block for block in blocks if block["type"] == "tool_use"]
            need(not uses or names, "tool_use blocks need tools")
            need(not uses or blocks[0].get("signature") == "signed", "the thinking block must come back unchanged")
            need(all(isinstance(use["input"], dict) for use in uses), "input must be an object")
            waiting = sorted(use["id"] for use in uses)
        need(body["messages"][-1]["role"] == "user", "the last message must be the user's")

    @staticmethod
    def error(status, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    @staticmethod
    def reply(says, turn, stream):
        blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}] if says.calls else []
        blocks += [{"type": "text", "text": says.text}] if says.text else []
        blocks += [
            {"type": "tool_use", "id": f"toolu_{turn}_{n}", "name": name, "input": arguments}
            for n, (name, arguments) in enumerate(says.calls)
        ]
        stop = says.stop or ("max_tokens" if says.truncated else "tool_use" if says.calls else "end_turn")
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        message = {"id": "msg", "type": "message", "role": "assistant", "model": "m", "usage": usage}
        if not stream:
            return {**message, "content": blocks, "stop_reason": stop}
        events = [{"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}]
        for index, block in enumerate(blocks):
            deltas = []
            if block["type"] == "text":
                block, deltas = (
                    {**block, "text": ""},
                    [{"type": "text_delta", "text": p} for p in halves(block["text"])],
                )
            elif block["type"] == "tool_use":
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(as_text(block["input"]))]
                block = {**block, "input": {}}
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        ending = [{"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}, {"type": "message_stop"}]
        return events if says.cut else events + ending


class Gemini:
    @staticmethod
    def key(headers):
        return headers.get("x-goog-api-key")

    @staticmethod
    def declarations(body):
        return [function for tool in body.get("tools", []) for function in tool["functionDeclarations"]]

    @staticmethod
    def check(body, headers):
        need(body.get("contents"), "contents is required")
        need("tools" in body or "toolConfig" not in body, "function calling config is set without declarations")
        for function in Gemini.declarations(body):
            need(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}", function["name"]), "bad function name")
            need(
                not re.search(r'"(\$ref|\$defs|additionalProperties)"', json.dumps(function.get("parameters"))),
                "unknown",
            )
        waiting = []
        for content in body["contents"]:
            need(content["role"] in ("user", "model"), "the role must be user or model")
            need(content.get("parts") and all(part.get("text") != "" for part in content["parts"]), "empty parts")
            responses = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
            need(
                [response["name"] for response in responses] == waiting, "one response for each call, in the next turn"
            )
            need(all(isinstance(response["response"], dict) for response in responses), "response must be an object")
            made = [part for part in content["parts"] if "functionCall" in part]
            need(not made or made[0].get("thoughtSignature") == "c2lnbmVk", "a call is missing its thought signature")
            waiting = [part["functionCall"]["name"] for part in made]
        need(body["contents"][-1]["role"] == "user", "the last turn must be the user's")

    @staticmethod
    def error(status, message):
        return {"error": {"code": status, "message": message, "status": "FAILED"}}

    @staticmethod
    def reply(says, turn, stream):
        made = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in says.calls]
        if made:
            made[0]["thoughtSignature"] = "c2lnbmVk"
        parts = [{"text": piece} for piece in halves(says.text)] + made

        def chunk(parts, **more):
            usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
            return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "usageMetadata": usage}

        finish = says.stop or ("MAX_TOKENS" if says.truncated else "STOP")
        if not stream:
            return chunk(parts, finishReason=finish)
        return [chunk([part]) for part in parts] + ([] if says.cut else [chunk([{"text": ""}], finishReason=finish)])


ROUTES = {
    r"/v1/chat/completions": OpenAI,
    r"/v1/responses": Responses,
    r"/v1/messages(\?beta=true)?": Anthropic,
    r"/v1beta/models/[^/:]+:(generateContent|streamGenerateContent\?alt=sse)": Gemini,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Ollama's list of loaded models."""
        models = [{"name": "m:latest", "context_length": self.server.context_length}]
        self.send(200 if self.path == "/api/ps" else 404, "application/json", json.dumps({"models": models}))

    def do_POST(self):
        standin = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for route, api in ROUTES.items() if re.fullmatch(route, self.path)), None)
        if api is None:
            return self.send(404, "text/plain", "404 page not found")
        standin.requests.append(body)
        standin.headers.append(self.headers)
        try:
            api.check(body, self.headers)
            step = (
                Fails(401, f"bad key: {api.key(self.headers)}") if api.key(self.headers) not in standin.keys else None
            )
        except (Broken, KeyError, ValueError) as broken:
            step = Fails(400, f"rule broken: {broken!r}")
        step = step or (standin.script(body) if callable(standin.script) else standin.script.pop(0))
        if callable(step):
            return step(self)
        if isinstance(step, Fails):
            text = json.dumps(api.error(step.status, step.message)) if step.body is None else step.body
            return self.send(step.status, "application/json", text, step.headers)
        stream = body.get("stream") or "alt=sse" in self.path
        reply = api.reply(step, len(standin.requests), stream)
        if not stream:
            return self.send(200, "application/json", json.dumps(reply))
        names = [f"event: {event['type']}\n" if api is Anthropic else "" for event in reply]
        events = "".join(f"{name}data: {as_text(event)}\n\n" for name, event in zip(names, reply, strict=True))
        return self.send(200, "text/event-stream", events)

    def send(self, status, kind, text, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """`script` lists `Says`, `Fails` and functions of the handler, or is a function from a request's body to one."""

    request_queue_size = 64
    context_length = 4096

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = list(script)
        self.requests, self.headers = [], []
        self.keys = {KEY}
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def address(self, provider):
        return f"{self.url}/v1" if provider in ("openai", "openrouter") else self.url


def without_providers(environ):
    """An environment less every LLM setting, so that no test reaches a developer's real account."""
    settings = re.compile(
        r"(OPENAI|ANTHROPIC|CLAUDE|GEMINI|GOOGLE|OPENROUTER|OLLAMA)_.*|DEFAULT_MODEL|MIN_REQUEST_INTERVAL"
    )
    return {name: value for name, value in environ.items() if not settings.fullmatch(name)}
