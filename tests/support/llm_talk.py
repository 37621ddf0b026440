"""A conversation between a stand-in provider and a server of three tools, all in this process."""

import json

import pytest

from tests.servers.llm_standins import KEY
from wirelab.client.results import ToolResult
from wirelab.llm import pacing
from wirelab.llm.conversation import Chat
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import resolve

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


def model(standin, provider, key=KEY, **env):
    return LanguageModel(resolve(provider, "m", standin.address(provider), key, env=env))


def talk(standin, provider, *script, **env):
    standin.script = list(script)
    return Chat(model(standin, provider, **env), Server())


def fake_clock(monkeypatch):
    """The pacing's sleeps, on a clock that only they move."""
    slept = []
    monkeypatch.setattr(pacing, "_paces", {})
    monkeypatch.setattr(pacing, "sleep", slept.append)
    monkeypatch.setattr(pacing, "monotonic", lambda: sum(slept))
    return slept


def last_request(standin):
    return json.dumps(standin.requests[-1])
