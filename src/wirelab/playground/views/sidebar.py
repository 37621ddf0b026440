"""The choice of a server, and of a model."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import streamlit as st

from wirelab._util import limits
from wirelab._util.text import one_line
from wirelab.interactive.live_call import LOG_LEVELS
from wirelab.interactive.questions import root_uri
from wirelab.lab.finder import one_endpoint
from wirelab.lab.identities import ANONYMOUS
from wirelab.llm.settings import PROVIDERS
from wirelab.playground.connection import CallSettings
from wirelab.playground.views import escaped, state
from wirelab.playground.workspace import ModelMenu, ServerChoice, Workspace
from wirelab.protocol.revisions import REVISIONS, SSE, STDIO, STREAMABLE_HTTP
from wirelab.protocol.transports.http import origin

_BY_URL = "Another, by URL…"
_AUTO = "auto"
_FITTING_CHARACTERS = 28  # in a box of the sidebar


def choose_server(workspace: Workspace) -> ServerChoice | None:
    """None until a URL is typed."""
    offered = [*workspace.servers, _BY_URL]
    labels = short_labels(offered)
    server = state.selectbox("Server", offered, "server", offered[0], format_func=labels.get)
    if len(server) > _FITTING_CHARACTERS:
        escaped.text(server, "wl-muted")
    return _typed_server(workspace) if server == _BY_URL else _offered_server(workspace, server)


def short_labels(targets: Sequence[str]) -> dict[str, str]:
    """Labels that differ within the width of the box: a long TARGET loses the words that another begins with too."""
    texts = [one_line(target, limits.PLAYGROUND_CHARACTERS) for target in targets]
    labels = []
    for place, text in enumerate(texts):
        others = texts[:place] + texts[place + 1 :]
        # The longest beginning that it shares, up to the end of a word or a folder.
        starts = [text[: found.end()] for found in re.finditer(r"[ /\\](?=.)", text)]
        start = max((start for start in starts if any(other.startswith(start) for other in others)), default="")
        labels.append(escaped.option(f"…{text[len(start) :]}" if start and len(text) > _FITTING_CHARACTERS else text))
    seen = [label[:_FITTING_CHARACTERS] for label in labels]
    return {
        target: f"{place + 1}: {labels[place]}" if seen.count(seen[place]) > 1 else labels[place]
        for place, target in enumerate(targets)
    }


def _typed_server(workspace: Workspace) -> ServerChoice | None:
    url = state.text_input("URL", "url", placeholder="http://127.0.0.1:8000/mcp").strip()
    token = _token_for(url)
    choice = ServerChoice(url, *_choose_protocol(_BY_URL, [STREAMABLE_HTTP, SSE], workspace.revision), token=token)
    choice = _choose_certificates(choice, _BY_URL, workspace.flags.ca, None, None)
    return choice if url else None


def _offered_server(workspace: Workspace, server: str) -> ServerChoice:
    target = workspace.target(ServerChoice(server))
    transports = [endpoint.transport for endpoint in target.endpoints]
    choice = ServerChoice(server, *_choose_protocol(server, transports, workspace.revision))
    endpoint, identity = (
        one_endpoint(workspace.target(choice)).endpoints[0],
        workspace.flags.identity or target.identity,
    )
    if workspace.lab.identities:
        identity = _optional("Identity", server, [*workspace.lab.identities, ANONYMOUS], identity)
    if identity and endpoint.transport == STDIO:
        escaped.text("Identities do not apply over stdio: the server is not told who calls.", "wl-box wl-warn wl-small")
    choice = replace(choice, identity=identity)
    if (endpoint.url or "").lower().startswith("https:"):
        return _choose_certificates(choice, server, workspace.flags.ca, workspace.flags.cert, workspace.flags.key)
    return choice


def _token_for(url: str) -> str:
    """A token belongs to the first site that it is used with, and is put aside while the URL names another."""
    things, site = state.tab().things, _site_of(url)
    tokens: dict[str, str] = things.setdefault("tokens", {})  # by site
    if site and (before := things.get("site")) and before != site:
        tokens[before] = state.value(f"token {things.get('moves', 0)}", "")
        things["moves"] = things.get("moves", 0) + 1  # a new box, so that the browser cannot send the old text again
    things["site"] = site or things.get("site")
    key, usual = f"token {things.get('moves', 0)}", tokens.get(site, "")
    token = state.text_input("Bearer token", key, usual, type="password", placeholder="optional", autocomplete="off")
    if not token and (others := [other for other, its_token in tokens.items() if its_token and other != site]):
        escaped.text(f"The token for {one_line(others[-1], 80)} is kept, and is sent nowhere else.", "wl-muted")
    return token.strip()


def _site_of(url: str) -> str:
    with contextlib.suppress(ValueError):
        scheme, host, port = origin(url)
        if scheme in ("http", "https") and host:
            return f"{scheme}://{host}:{port}"
    return ""


def _choose_protocol(server: str, transports: Sequence[str], revision: str | None) -> tuple[str | None, str | None]:
    return _optional("Transport", server, transports), _optional("Revision", "all", REVISIONS, revision)


def _choose_certificates(
    choice: ServerChoice, server: str, ca: Path | None, cert: Path | None, key: Path | None
) -> ServerChoice:
    def path(label: str, usual: Path | None) -> str:
        return state.text_input(label, f"{label} of {server}", str(usual or ""), placeholder="a PEM file").strip()

    with st.expander("Certificates"):
        st.caption("Paths on the machine that runs the playground.")
        return replace(choice, ca=path("CA file", ca), cert=path("Client certificate", cert), key=path("Key file", key))


def _optional(label: str, server: str, options: Sequence[str], usual: str | None = None) -> str | None:
    chosen = state.selectbox(
        label, [_AUTO, *options], f"{label} of {server}", usual or _AUTO, format_func=escaped.option
    )
    return None if chosen == _AUTO else chosen


def choose_call_settings(timeout: float) -> CallSettings:
    with st.expander("Calls"):
        seconds = state.number_input(
            "Time-out, in seconds",
            "timeout",
            float(timeout),
            min_value=min(0.1, timeout),
            max_value=float(max(limits.SECONDS, timeout)),
            step=10.0,
            format="%g",
            help="Progress renews it, and it stands still while the server waits for your answer.",
        )
        level = state.selectbox("Lowest log level", LOG_LEVELS, "log level", LOG_LEVELS[0])
        lines = state.text_area("Roots", "roots", placeholder="a folder or file:// URI on each line").splitlines()
    return CallSettings(seconds, level, [root_uri(line.strip()) for line in lines if line.strip()])


def choose_model(models: ModelMenu) -> tuple[str, str] | None:
    """A provider and a model. None until there is a provider."""
    ready = models.ready()
    if state.value("provider") is None:  # .env may have gained one since
        state.put("provider", models.first())
    provider = state.selectbox(
        "Provider",
        list(PROVIDERS),
        "provider",
        format_func=lambda name: name if name in ready else f"{name} (not set up)",
    )
    if provider is None:
        return None
    return provider, state.text_input("Model", f"model of {provider}", models.usual_model(provider))
