"""Which provider to use and how, from flags, the environment and `.env`."""

import math
import os
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from dotenv import find_dotenv

from wirelab._util.env_file import read_env_file
from wirelab._util.errors import InputError
from wirelab.llm.errors import LLMSetupError
from wirelab.protocol.transports.http import is_loopback

NO_PROVIDER = """\
no LLM provider is configured. Set one of these in the environment or in .env:
  OPENAI_API_KEY       from https://platform.openai.com/api-keys
  ANTHROPIC_API_KEY    from https://console.anthropic.com
  GEMINI_API_KEY       from https://aistudio.google.com/apikey
  OPENROUTER_API_KEY   from https://openrouter.ai/keys
  OLLAMA_HOST          such as 127.0.0.1:11434, for a free local model (https://ollama.com)
or give --base-url and --model for any OpenAI-compatible server."""

DEFAULT_TIMEOUT = 120.0
HOSTED_INTERVAL_MS = 1000
OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Provider:
    api: str
    """The module of `providers` that sets it up."""
    key_variables: tuple[str, ...]
    url_variable: str
    url: str
    model: str
    needs_key: bool = True


# In order of preference, when several are configured and none is chosen.
PROVIDERS = {
    "openai": Provider("openai", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1", "gpt-5.4-mini"),
    "anthropic": Provider(
        "anthropic",
        ("ANTHROPIC_API_KEY", "CLAUDE_API_KEY"),
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        "claude-haiku-5-5",
    ),
    "gemini": Provider(
        "gemini",
        ("GEMINI_API_KEY",),
        "GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        "gemini-3.8-flash",
    ),
    "openrouter": Provider(
        "openai", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1", "openai/gpt-5.4-mini"
    ),
    # Through its OpenAI API, because Ollama's own SDK drops the nested parts of a tool's schema.
    "ollama": Provider(
        "openai", ("OLLAMA_API_KEY",), "OLLAMA_HOST", f"http://127.0.0.1:{OLLAMA_PORT}/v1", "llama3.2", needs_key=False
    ),
}
ALIASES = {"claude": "anthropic"}
_PREFIXES = "|".join([*PROVIDERS, *ALIASES]).upper()
_SETTING_NAME = rf"(?:{_PREFIXES})_\w+|DEFAULT_MODEL|MIN_REQUEST_INTERVAL"


@dataclass(frozen=True)
class LLMSettings:
    provider: str
    model: str
    base_url: str
    api_key: str | None = field(repr=False)
    max_tokens: int | None
    temperature: float | None
    timeout: float
    interval: float
    """Seconds between the starts of two requests."""
    headers: Mapping[str, str]

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.model}"

    def variable(self, suffix: str) -> str:
        return f"{self.provider.upper()}_{suffix}"


def environment() -> dict[str, str]:
    """The environment over the nearest `.env`, less empty values.

    `os.environ` is left alone, so that the keys in `.env` are not handed to the servers that Wirelab starts.
    """
    path = find_dotenv(usecwd=True)
    try:
        # A setting that is lost in silence could send a key to the wrong address. Other programs' lines are let be.
        saved = read_env_file(Path(path), unambiguous=_SETTING_NAME) if path else {}
    except InputError as error:
        raise LLMSetupError(str(error)) from None
    return {name: value.strip() for name, value in [*saved.items(), *os.environ.items()] if value.strip()}


def configured(env: Mapping[str, str] | None = None) -> list[str]:
    """The providers that have a key or an address, most preferred first."""
    env = environment() if env is None else env
    return [
        name
        for name, provider in PROVIDERS.items()
        if provider.url_variable in env or (provider.needs_key and any(key in env for key in provider.key_variables))
    ]


def resolve(
    provider: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    *,
    env: Mapping[str, str] | None = None,
) -> LLMSettings:
    """Fill in what the caller left open. `model` may be `PROVIDER:MODEL`."""
    env = environment() if env is None else env
    name, model = _choose(provider, model, base_url, env)
    known, prefix = PROVIDERS[name], name.upper()
    url = _address(name, base_url or env.get(known.url_variable, known.url))
    key = _key(known, api_key, env)
    if key is None and known.needs_key and url == known.url:
        raise LLMSetupError(f"{name} needs a key: set {' or '.join(known.key_variables)} in the environment or in .env")
    max_tokens = _number(env, f"{prefix}_MAX_TOKENS", least=1, whole=True)
    interval = _number(env, "MIN_REQUEST_INTERVAL", least=0)
    if interval is None:
        interval = 0 if is_loopback(url) else HOSTED_INTERVAL_MS
    return LLMSettings(
        provider=name,
        model=model or env.get(f"{prefix}_MODEL", known.model),
        base_url=url,
        api_key=key,
        max_tokens=None if max_tokens is None else int(max_tokens),
        temperature=_number(env, f"{prefix}_TEMPERATURE", least=0),
        timeout=_number(env, f"{prefix}_TIMEOUT", least=0.001) or DEFAULT_TIMEOUT,
        interval=interval / 1000,
        headers=_attribution(env) if name == "openrouter" else {},
    )


def _choose(
    provider: str | None, model: str | None, base_url: str | None, env: Mapping[str, str]
) -> tuple[str, str | None]:
    chosen = _provider_named(provider, "the provider") if provider else None
    prefix, colon, rest = (model or "").partition(":")
    # Ollama's and OpenRouter's own model names hold colons too.
    if colon and (named := _canonical(prefix)) in PROVIDERS:
        return named, rest or None
    if chosen:
        return chosen, model
    if "DEFAULT_MODEL" in env:
        return _provider_named(env["DEFAULT_MODEL"], "DEFAULT_MODEL names a provider, so it"), model
    if base_url:
        return "openai", model
    if found := configured(env):
        return found[0], model
    raise LLMSetupError(NO_PROVIDER)


def _canonical(name: str) -> str:
    return ALIASES.get(name.lower(), name.lower())


def _provider_named(name: str, subject: str) -> str:
    if _canonical(name) not in PROVIDERS:
        raise LLMSetupError(f"{subject} must be one of {', '.join(PROVIDERS)}, not {name!r}")
    return _canonical(name)


def _key(provider: Provider, given: str | None, env: Mapping[str, str]) -> str | None:
    candidates = {"api_key": (given or "").strip(), **{name: env.get(name) for name in provider.key_variables}}
    for source, key in candidates.items():
        if key:
            # The HTTP library would refuse it too, but quoting it.
            if not all("!" <= character <= "~" for character in key):
                raise LLMSetupError(f"{source} holds a space or a non-ASCII character (a curly quote?), as no key does")
            return key
    return None


def _address(provider: str, given: str) -> str:
    url = given.rstrip("/")
    try:
        if provider == "ollama":
            url = _ollama_address(url)
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # The address is shown in messages and reports, so it may hold no secret, and is not quoted here.
    if not valid or "@" in parts.netloc or parts.query or not url.isprintable():
        source = f"--base-url or {PROVIDERS[provider].url_variable}"
        raise LLMSetupError(f"{source} must look like {PROVIDERS[provider].url}, with no password or query")
    return url


def _ollama_address(host: str) -> str:
    """OLLAMA_HOST is also what Ollama listens on, so it may lack a scheme, a port or a host, or be 0.0.0.0."""
    parts = urlsplit(host if "://" in host else f"http://{host}")
    netloc = parts.netloc if "://" in host or parts.port else f"{parts.netloc}:{OLLAMA_PORT}"
    if parts.hostname in (None, "0.0.0.0", "::"):
        netloc = f"127.0.0.1:{parts.port or OLLAMA_PORT}"
    return parts._replace(netloc=netloc, path=parts.path.removesuffix("/v1") + "/v1").geturl()


def _number(env: Mapping[str, str], name: str, *, least: float, whole: bool = False) -> float | None:
    if name not in env:
        return None
    try:
        value = int(env[name]) if whole else float(env[name])
    except ValueError:
        value = math.nan
    if not least <= value < 1e9:
        raise LLMSetupError(f"{name} must be a {'whole ' if whole else ''}number, {least:g} or more, not {env[name]!r}")
    return value


def _attribution(env: Mapping[str, str]) -> dict[str, str]:
    headers = {"HTTP-Referer": env.get("OPENROUTER_SITE_URL"), "X-Title": env.get("OPENROUTER_SITE_NAME")}
    return {name: quote(value, safe=string.punctuation + " ") for name, value in headers.items() if value}
