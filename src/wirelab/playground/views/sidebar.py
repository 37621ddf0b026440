"""The choice of a server, and of a model."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import streamlit as st

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.text import one_line
from wirelab.interactive.live_call import LOG_LEVELS
from wirelab.interactive.questions import root_uri
from wirelab.lab.finding import one_endpoint
from wirelab.lab.identities import ANONYMOUS
from wirelab.llm.settings import PROVIDERS
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.link import CallSettings
from wirelab.playground.models import Models
from wirelab.playground.views import kept, safe
from wirelab.protocol.revisions import REVISIONS, SSE, STDIO, STREAMABLE_HTTP
from wirelab.protocol.transports.http import origin

_BY_URL = "Another, by URL…"
_AUTO = "auto"


def choose_server(bench: Bench) -> Choice | None:
    """None until a URL is typed."""
    offered = [*bench.servers, _BY_URL]
    server = kept.selectbox("Server", offered, "server", offered[0], format_func=safe.option)
    return _typed_server(bench) if server == _BY_URL else _offered_server(bench, server)


def _typed_server(bench: Bench) -> Choice | None:
    url = kept.text_input("URL", "url", placeholder="http://127.0.0.1:8000/mcp").strip()
    token = _token_for(url)
    choice = Choice(url, *_choose_protocol(_BY_URL, [STREAMABLE_HTTP, SSE], bench.revision), token=token)
    choice = _choose_certificates(choice, _BY_URL, bench.flags.ca, None, None)
    return choice if url else None


def _offered_server(bench: Bench, server: str) -> Choice:
    target = bench.target(Choice(server))
    transports = [endpoint.transport for endpoint in target.endpoints]
    choice = Choice(server, *_choose_protocol(server, transports, bench.revision))
    endpoint, identity = one_endpoint(bench.target(choice)).endpoints[0], bench.flags.identity or target.identity
    if bench.lab.identities:
        identity = _optional("Identity", server, [*bench.lab.identities, ANONYMOUS], identity)
    if identity and endpoint.transport == STDIO:
        safe.text("Identities do not apply over stdio: the server is not told who calls.", "wl-box wl-warn wl-small")
    choice = replace(choice, identity=identity)
    if (endpoint.url or "").lower().startswith("https:"):
        return _choose_certificates(choice, server, bench.flags.ca, bench.flags.cert, bench.flags.key)
    return choice


def _token_for(url: str) -> str:
    """A token belongs to the first site that it is used with, and is put aside while the URL names another."""
    things, site = kept.desk().things, _site_of(url)
    tokens: dict[str, str] = things.setdefault("tokens", {})  # by site
    if site and (before := things.get("site")) and before != site:
        tokens[before] = kept.value(f"token {things.get('moves', 0)}", "")
        things["moves"] = things.get("moves", 0) + 1  # a new box, so that the browser cannot send the old text again
    things["site"] = site or things.get("site")
    key, usual = f"token {things.get('moves', 0)}", tokens.get(site, "")
    token = kept.text_input("Bearer token", key, usual, type="password", placeholder="optional", autocomplete="off")
    if not token and (others := [one for one, its_token in tokens.items() if its_token and one != site]):
        safe.text(f"The token for {one_line(others[-1], 80)} is kept, and is sent nowhere else.", "wl-muted")
    return token.strip()


def _site_of(url: str) -> str:
    with contextlib.suppress(ValueError):
        scheme, host, port = origin(url)
        if scheme in ("http", "https") and host:
            return f"{scheme}://{host}:{port}"
    return ""


def _choose_protocol(server: str, transports: Sequence[str], revision: str | None) -> tuple[str | None, str | None]:
    return _optional("Transport", server, transports), _optional("Revision", "all", REVISIONS, revision)


def _choose_certificates(choice: Choice, server: str, ca: Path | None, cert: Path | None, key: Path | None) -> Choice:
    def path(label: str, usual: Path | None) -> str:
        return kept.text_input(label, f"{label} of {server}", str(usual or ""), placeholder="a PEM file").strip()

    with st.expander("Certificates"):
        st.caption("Paths on the machine that runs the playground.")
        return replace(choice, ca=path("CA file", ca), cert=path("Client certificate", cert), key=path("Key file", key))


def _optional(label: str, server: str, options: Sequence[str], usual: str | None = None) -> str | None:
    chosen = kept.selectbox(label, [_AUTO, *options], f"{label} of {server}", usual or _AUTO, format_func=safe.option)
    return None if chosen == _AUTO else chosen


def choose_call_settings(timeout: float) -> CallSettings:
    with st.expander("Calls"):
        kept.number_input(
            "Time-out, in seconds",
            "timeout",
            float(timeout),
            min_value=min(0.1, timeout),
            max_value=float(max(limits.SECONDS, timeout)),
            step=10.0,
            format="%g",
            help="Progress renews it, and it stands still while the server waits for your answer.",
        )
        kept.selectbox("Lowest log level", LOG_LEVELS, "log level", LOG_LEVELS[0])
        kept.text_area("Roots", "roots", placeholder="a folder or file:// URI on each line")
        try:
            return call_settings()
        except InputError as error:
            safe.problem(str(error))
            return CallSettings(kept.value("timeout"), kept.value("log level"))


def call_settings() -> CallSettings:
    """As they are now, even in the callback of a click that has just left one of their fields. Raises InputError."""
    lines = filter(None, map(str.strip, kept.value("roots", "").splitlines()))
    return CallSettings(kept.value("timeout"), kept.value("log level", LOG_LEVELS[0]), [*map(root_uri, lines)])


def choose_model(models: Models) -> tuple[str, str] | None:
    """A provider and a model. None until there is a provider."""
    ready = models.ready()
    if kept.value("provider") is None:  # .env may have gained one since
        kept.put("provider", models.first())
    provider = kept.selectbox(
        "Provider", list(PROVIDERS), "provider", format_func=lambda name: name + " (not set up)" * (name not in ready)
    )
    if provider is None:
        return None
    return provider, kept.text_input("Model", f"model of {provider}", models.usual_model(provider))
