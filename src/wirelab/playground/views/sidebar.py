"""The choice of a server, and of a model."""

from collections.abc import Sequence

import streamlit as st

from wirelab.lab.identities import ANONYMOUS
from wirelab.llm.settings import PROVIDERS
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.models import Models
from wirelab.playground.views import safe
from wirelab.protocol.revisions import REVISIONS, SSE, STREAMABLE_HTTP

_BY_URL = "Another, by URL…"
_AUTO = "auto"


def choose_server(bench: Bench) -> Choice | None:
    """None until a URL is typed."""
    server = st.selectbox("Server", [*bench.servers, _BY_URL], format_func=safe.option)
    if server == _BY_URL:
        url = st.text_input("URL", placeholder="http://127.0.0.1:8000/mcp").strip()
        # Each URL has a box of its own, so that a token left there is not sent to the next one typed.
        token = st.text_input(
            "Bearer token", type="password", placeholder="optional", autocomplete="off", key=f"token for {url}"
        ).strip()
        transport, revision = _choose_protocol([STREAMABLE_HTTP, SSE], bench.revision)
        return Choice(url, transport, revision, token=token) if url else None

    target = bench.target(Choice(server))
    transport, revision = _choose_protocol([endpoint.transport for endpoint in target.endpoints], bench.revision)
    return Choice(server, transport, revision, _choose_identity(bench, bench.flags.identity or target.identity))


def _choose_protocol(transports: Sequence[str], revision: str | None) -> tuple[str | None, str | None]:
    return _optional("Transport", transports), _optional("Revision", REVISIONS, revision)


def _choose_identity(bench: Bench, usual: str | None) -> str | None:
    return _optional("Identity", [*bench.lab.identities, ANONYMOUS], usual) if bench.lab.identities else usual


def _optional(label: str, options: Sequence[str], usual: str | None = None) -> str | None:
    offered = [_AUTO, *options]
    chosen = st.selectbox(label, offered, offered.index(usual or _AUTO), format_func=safe.option)
    return None if chosen == _AUTO else chosen


def choose_model(models: Models) -> tuple[str, str] | None:
    """A provider and a model. None until there is a provider."""
    ready = models.ready()
    if st.session_state.get("provider") is None:  # .env may have gained one since
        st.session_state["provider"] = models.first()
    provider = st.selectbox(
        "Provider",
        list(PROVIDERS),
        None,
        format_func=lambda name: name if name in ready else f"{name} (not set up)",
        key="provider",
        persist_state="session",
    )
    if provider is None:
        return None
    usual = models.usual_model(provider)
    return provider, st.text_input("Model", usual, key=f"model of {provider}", persist_state="session")
