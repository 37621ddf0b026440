import asyncio
import os
import threading
from pathlib import Path

import pytest

import wirelab
from tests.servers.flaky_server import FlakyServer
from tests.servers.llm_standins import KEY, Says, StandIn, calls, without_providers
from tests.support.docs import example
from tests.support.shell_examples import shell
from wirelab import MCPClient, OllamaBridge, OpenAIBridge


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", without_providers(os.environ))
    with FlakyServer(tmp_path / "log") as server:
        yield server


@pytest.mark.parametrize("name", ["OpenAI", "Anthropic", "Gemini", "OpenRouter", "Ollama"])
def test_a_bridge_runs_the_call_and_returns_everything(server, name):
    async def main(standin):
        async with MCPClient(server.url) as client:
            where = {"host" if name == "Ollama" else "base_url": standin.address(name.lower())}
            bridge = getattr(wirelab, f"{name}Bridge")(
                client, KEY, model="qwen:4b" if name == "Ollama" else "m", **where
            )
            return await bridge.process_query("Write it"), await bridge.process_query("Thanks")

    with StandIn(calls("write", note="hi"), Says("Written."), Says("Welcome.")) as standin:
        called, plain = asyncio.run(main(standin))

    assert called["tool_call"] == {"name": "write", "arguments": {"note": "hi"}}
    assert (called["tool_result"].content, called["tool_result"].error_code) == (str(os.getpid()), 0)
    assert (called["answer"], len(called["calls"]), called["usage"]["total_tokens"]) == ("Written.", 1, 36)
    assert (plain["tool_call"], plain["tool_result"], plain["calls"], plain["answer"]) == (None, None, [], "Welcome.")
    assert "Write it" not in str(standin.requests[-1])


def test_a_bridge_takes_what_is_left_out_from_dotenv(server, tmp_path):
    with pytest.raises(wirelab.LLMError, match="OPENAI_API_KEY"):
        OpenAIBridge(MCPClient(server.url))
    (tmp_path / ".env").write_text("OLLAMA_MODEL=mine\nDEFAULT_MODEL=openai\n")
    assert OllamaBridge(MCPClient(server.url)).model == "mine"


def test_a_cancelled_query_runs_no_tool(server):
    asked, cancelled = threading.Event(), threading.Event()

    def slow(_):
        asked.set()
        cancelled.wait(30)
        return calls("write")

    async def main(standin):
        async with MCPClient(server.url) as client:
            query = asyncio.create_task(OllamaBridge(client, KEY, host=standin.url).process_query("Write it"))
            await asyncio.to_thread(asked.wait, 30)
            query.cancel()
            await asyncio.wait([query])
            cancelled.set()
            await asyncio.get_running_loop().shutdown_default_executor()
            assert query.cancelled()

    with StandIn() as standin:
        standin.script = slow
        asyncio.run(main(standin))
    assert (len(standin.requests), "tools/call" in server.methods) == (1, False)


def test_the_manuals_program_and_chat_commands(empty_folder, monkeypatch):
    monkeypatch.setattr(os, "environ", without_providers(os.environ))
    Path("ask.py").write_text(example("bridge"))
    Path("lab.yaml").write_text('servers: {helpdesk: {stdio: {command: "${python} -m services.helpdesk"}}}')
    chats = [example(name).splitlines()[-1] for name in ("chat-hosted", "chat-local")]
    for command in ["python ask.py", *(f"echo Paris? | {chat}" for chat in chats)]:
        with StandIn(calls("get_weather", city="Paris"), Says("Mild.")) as standin:
            os.environ["OLLAMA_HOST"] = standin.address("ollama")
            standin.keys = {"none"}  # what is sent where there is no key
            ran = shell(command)
        assert ran.returncode == 0 and "get_weather" in ran.stdout and ran.stdout.endswith("Mild.\n"), ran.stdout
        assert "temperature" in standin.requests[-1]["messages"][-1]["content"]
