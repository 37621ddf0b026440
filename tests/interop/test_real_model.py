"""Round trips with a real model. One test, because starting the model costs more than asking it."""

import asyncio
import os
import shlex
import sys

from tests.servers.llm_standins import without_providers
from tests.support.local_model import MODEL, local_model
from wirelab import AnthropicBridge, MCPClient, OllamaBridge, OpenAIBridge
from wirelab.llm.conversation import Callbacks, Chat
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import resolve

SERVER = """
from mcp.server import MCPServer
server = MCPServer("weather")

@server.tool(structured_output=False)
def get_weather(city: str) -> str:
    "Get the weather in a city."
    return f"It is 23 degrees in {city}."

server.run()
"""


def test_a_real_model_calls_a_real_tool_and_streams(tmp_path, monkeypatch):
    (tmp_path / "server.py").write_text(SERVER)
    monkeypatch.chdir(tmp_path)
    limits = {"TEMPERATURE": "0", "MAX_TOKENS": "60", "TIMEOUT": "600"}
    settings = {f"{name}_{key}": value for name in ("OLLAMA", "OPENAI", "ANTHROPIC") for key, value in limits.items()}
    monkeypatch.setattr(os, "environ", {**without_providers(os.environ), **settings})

    async def ask_each(address):
        async with MCPClient(shlex.join([sys.executable, "server.py"]), timeout=120) as client:
            bridges = [
                OllamaBridge(client, model=MODEL, host=address),
                OpenAIBridge(client, model=MODEL, base_url=f"{address}/v1"),
                AnthropicBridge(client, model=MODEL, base_url=address),
            ]
            return [await bridge.process_query("What's the weather in Paris?") for bridge in bridges]

    with local_model() as address:
        for result in asyncio.run(ask_each(address)):
            assert result["tool_call"] == {"name": "get_weather", "arguments": {"city": "Paris"}}
            assert result["tool_result"].content == "It is 23 degrees in Paris."
            assert "23" in result["answer"]
            assert result["usage"]["input_tokens"] > result["usage"]["output_tokens"] > 0

        for provider in ("ollama", "anthropic"):
            pieces = []
            chat = Chat(LanguageModel(resolve(provider, MODEL, address)), None)
            answer = chat.ask("Say hello in five words.", callbacks=Callbacks(on_text=pieces.append))
            assert len(pieces) > 1 and "".join(pieces) == answer.text
            assert answer.usage["output_tokens"] > 0
