import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers.llm_standins import without_providers
from tests.support import ROOT
from wirelab.client.results import ToolResult, from_error, from_result
from wirelab.llm.errors import LLMSetupError
from wirelab.llm.model import LanguageModel
from wirelab.llm.settings import configured, environment, resolve
from wirelab.llm.tools import MAX_RESULT_CHARACTERS, PORTABLE_NAME, offer, result_text

KEYS = {"OPENAI_API_KEY": "o", "CLAUDE_API_KEY": "c", "GEMINI_API_KEY": "g", "OPENROUTER_API_KEY": "r"}


@pytest.fixture
def dotenv(tmp_path, monkeypatch):
    folder = tmp_path / "my projekt ü"
    (folder / "below").mkdir(parents=True)
    monkeypatch.chdir(folder / "below")
    monkeypatch.setattr(os, "environ", without_providers(os.environ))
    return folder / ".env"


@pytest.mark.parametrize(
    ("env", "flags", "label", "key"),
    [
        ({"ANTHROPIC_API_KEY": "a", "CLAUDE_API_KEY": "c"}, {}, "anthropic:claude-haiku-5-5", "a"),
        ({"GEMINI_API_KEY": "g", "GEMINI_MODEL": "mine"}, {}, "gemini:mine", "g"),
        ({"OLLAMA_HOST": "localhost"}, {"model": "qwen3:4b"}, "ollama:qwen3:4b", None),
        (KEYS, {}, "openai:gpt-5.4-mini", "o"),
        ({**KEYS, "DEFAULT_MODEL": "Claude"}, {"model": "m"}, "anthropic:m", "c"),
        (
            {**KEYS, "DEFAULT_MODEL": "gemini"},
            {"provider": "openrouter", "model": "a/b:free"},
            "openrouter:a/b:free",
            "r",
        ),
        (KEYS, {"model": "ollama:qwen3:4b"}, "ollama:qwen3:4b", None),
        # Another provider's key is not sent to an address that names none.
        ({"CLAUDE_API_KEY": "c"}, {"base_url": "http://localhost:1/v1", "model": "m"}, "openai:m", None),
    ],
)
def test_the_choice_of_provider(env, flags, label, key):
    chosen = resolve(**flags, env=env)
    assert (chosen.label, chosen.api_key) == (label, key)


@pytest.mark.parametrize(
    ("host", "url", "interval"),
    [
        ("localhost", "http://localhost:11434/v1", 0),
        ("0.0.0.0", "http://127.0.0.1:11434/v1", 0),
        (":8080", "http://127.0.0.1:8080/v1", 0),
        ("[::1]:9", "http://[::1]:9/v1", 0),
        ("http://127.0.0.1:11434/v1/", "http://127.0.0.1:11434/v1", 0),
        ("https://gpu.example.com/ollama/", "https://gpu.example.com/ollama/v1", 1),
    ],
)
def test_ollama_host_as_people_write_it(host, url, interval):
    chosen = resolve(env={"OLLAMA_HOST": host})
    assert (chosen.base_url, chosen.interval) == (url, interval)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({}, "no LLM provider is configured.*OPENAI_API_KEY.*OLLAMA_HOST"),
        ({**KEYS, "DEFAULT_MODEL": "gpt-4o"}, "DEFAULT_MODEL names a provider, so it must be one of openai, "),
        ({"DEFAULT_MODEL": "gemini", "OPENAI_API_KEY": "o"}, "gemini needs a key: set GEMINI_API_KEY"),
        ({"OPENAI_API_KEY": "“hunter2”"}, "OPENAI_API_KEY holds a space or a non-ASCII character"),
        ({**KEYS, "OPENAI_TEMPERATURE": "0,7"}, "OPENAI_TEMPERATURE must be a number, 0 or more, not '0,7'"),
        ({**KEYS, "OPENAI_MAX_TOKENS": "1.000"}, "OPENAI_MAX_TOKENS must be a whole number"),
        ({**KEYS, "MIN_REQUEST_INTERVAL": "inf"}, "MIN_REQUEST_INTERVAL must be a number"),
        ({"OPENAI_BASE_URL": "localhost:8000"}, "OPENAI_BASE_URL must look like https://"),
        ({"OPENAI_BASE_URL": "https://me:hunter2@example.com/v1"}, "no password"),
        ({"OLLAMA_HOST": "localhost:port"}, "OLLAMA_HOST must look like"),
    ],
)
def test_a_wrong_setting_is_named(env, message):
    with pytest.raises(LLMSetupError, match=f"(?s){message}") as raised:
        resolve(env=env)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "saved",
    [
        "GEMINI_API_KEY=key-1\nGEMINI_MODEL=m\n",
        "\ufeffGEMINI_API_KEY=key-1\r\nGEMINI_MODEL=m",
        "# clé\nexport GEMINI_API_KEY = 'key-1' # mine\n\nOPENAI_API_KEY=\nGEMINI_MODEL=\"m\"  \n",
    ],
)
def test_dotenv_as_people_save_it(dotenv, saved):
    dotenv.write_bytes(saved.encode())
    assert (resolve().label, resolve().api_key) == ("gemini:m", "key-1")
    assert "GEMINI_API_KEY" not in os.environ
    assert "key-1" not in repr(resolve())


def test_the_environment_wins_over_dotenv_unless_it_is_empty(dotenv):
    dotenv.write_text("OPENAI_API_KEY=saved\nOPENAI_MODEL=saved\n")
    os.environ.update(OPENAI_API_KEY="", OPENAI_MODEL="set")
    assert (resolve().api_key, resolve().model) == ("saved", "set")


def test_dotenv_in_another_encoding_is_refused(dotenv):
    dotenv.write_text("OPENAI_MODEL=café\n", encoding="cp1252")
    with pytest.raises(LLMSetupError, match="save it as UTF-8"):
        environment()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("OPENAI_BASE_URL: sk-secret", "as OPENAI_BASE_URL=VALUE"),
        ('OPENAI_BASE_URL="sk-secret', "close any quote"),
        ("set DEFAULT_MODEL=sk-secret", "as DEFAULT_MODEL=VALUE"),
        ("$env:CLAUDE_API_KEY='sk-secret'", "as CLAUDE_API_KEY=VALUE"),
        ("OPENAI_API_KEY=sk-secret", "set twice"),
        ("OPENAI_API_KEY=", "set twice"),
    ],
)
def test_a_line_of_dotenv_that_would_be_lost_is_named_but_not_quoted(dotenv, line, said):
    clean = "OPENAI_API_KEY=\nOTHERS=1\nOTHERS=2\n# OPENAI_MODEL is below\nOPENAI_API_KEY=sk-1\n\n"
    dotenv.write_text(clean)
    assert resolve().api_key == "sk-1"
    dotenv.write_text(f"{clean}{line}\n")
    with pytest.raises(LLMSetupError, match=rf"{said}.*\n.*\.env:7$") as raised:
        resolve()
    assert "sk-" not in str(raised.value)


def test_the_example_configures_nothing_until_it_is_filled_in(dotenv):
    example = (ROOT / ".env.example").read_text()
    dotenv.write_text(example)
    assert configured() == []
    dotenv.write_text(example.replace("# OLLAMA_", "OLLAMA_"))
    assert resolve().label == "ollama:smol-tools"


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "wirelab.llm.providers.gemini", None)
    with pytest.raises(LLMSetupError, match=r"pip install 'mcp-wirelab\[llm\]'"):
        LanguageModel(resolve("gemini", env=KEYS))


def test_imports_are_lazy():
    program = """if True:
        import sys, wirelab
        assert not [name for name in sys.modules if name.startswith(("wirelab.", "ssl", "asyncio", "pydantic"))]
        from wirelab import GeminiBridge, MCPTimeoutError
        assert not {"mcp", "openai", "anthropic", "google.genai", "pydantic_ai"} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("a._/1é ", max_size=3) | st.text("ab.", min_size=63, max_size=70), unique=True))
def test_every_tool_gets_a_portable_name_of_its_own(names):
    tools = offer({"name": name} for name in names)
    assert [tool.name for tool in tools.values()] == names
    assert all(PORTABLE_NAME.fullmatch(alias) for alias in tools)
    assert all(tools[name].name == name for name in names if PORTABLE_NAME.fullmatch(name))


@pytest.mark.parametrize("schema", [{"required": None}, {"$ref": "http://127.0.0.1:1/schema.json"}])
def test_a_schema_that_cannot_be_applied_is_left_to_the_server(schema):
    assert offer([{"name": "t", "inputSchema": schema}])["t"].problem_with({"a": 1}) is None


def test_results_as_the_model_reads_them():
    blocks = [
        {"type": "text", "text": "Here"},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "a://b", "text": "inside"}},
        {"type": "resource_link", "uri": "a://c"},
    ]
    assert result_text(from_result({"content": blocks})) == "Here\n[image image/png]\ninside\n[resource_link a://c]"
    assert result_text(from_result({"content": [], "structuredContent": {"n": 1}})) == '{"n": 1}'
    assert result_text(ToolResult("x" * (MAX_RESULT_CHARACTERS + 5))).endswith("x\n[5 more characters were left out]")
    assert from_error(0, "an error all the same").error_code == 1
