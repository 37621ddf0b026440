"""The first page: a connection, and four ways to use it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import monotonic

import streamlit as st

from wirelab._util.text import count, one_line
from wirelab.lab.oauth.credentials import LoginCredentials
from wirelab.llm.messages import ToolMode
from wirelab.playground.connection import CallSettings, ConnectionAttempt, LiveConnection
from wirelab.playground.views import chat, escaped, login, manual, questions, saving, sidebar, state
from wirelab.playground.views.wording import in_page_words
from wirelab.playground.workspace import ServerChoice, Workspace
from wirelab.protocol.revisions import STDIO, STREAMABLE_HTTP

_MODES = {
    "Manual": "You fill in a form",
    "Chat": "The model alone",
    "Auto": "The model may call tools",
    "Tools": "The model must call one",
}
_TOOLS: dict[str, ToolMode] = {"Chat": "none", "Auto": "auto", "Tools": "required"}
_QUICK_SECONDS = 1.0  # a connection that opens so soon is never shown as opening
_BUSY_SECONDS, _IDLE_SECONDS = 0.4, 2.0  # between two looks
_MINUTE = 60


def show(workspace: Workspace, choice: ServerChoice | None) -> None:
    with st.sidebar:
        if choice and choice.server in workspace.servers and workspace.target(choice).endpoints[0].writes_here:
            advice = "Shows the files that each call changes, and throws the changes away with the connection"
            choice = replace(choice, disposable=state.toggle("Disposable files", "disposable", help=advice))
        login_place = st.container()
        mode = state.radio("Mode", list(_MODES), "mode", "Manual", captions=list(_MODES.values()))
        with st.container() if mode in _TOOLS else st.expander("Model, for sampling"):
            chosen = sidebar.choose_model(workspace.models)
        settings = sidebar.choose_call_settings(workspace.flags.timeout)
    model = partial(workspace.models.settings, *chosen) if chosen else None

    attempt = _connection(workspace, choice, settings)
    link = attempt.link if attempt else None
    refusal = manual.send_clicked(link if mode not in _TOOLS else None)
    seen = _state(attempt)  # before anything is drawn, so that no change can slip past
    with st.container():
        if attempt:
            with login_place:
                login.show(attempt, _reconnect)
            _show_status(attempt, attempt.choice.server not in workspace.servers, _reconnect)
        else:
            st.info("Type a server's URL in the sidebar. For a command, run `wirelab playground COMMAND`.")
        st.fragment(_watch, run_every=_BUSY_SECONDS if _is_busy(attempt) else _IDLE_SECONDS)(attempt, seen)
    with st.container():
        if refusal:
            escaped.text(refusal, "wl-box wl-warn")
    with st.container():
        if mode not in _TOOLS and choice and link:
            manual.show(choice.server, link, model)
    if mode in _TOOLS:
        chat.show(model, choice, link, _TOOLS[mode])
    if choice and link:
        saving.show(workspace, choice, link)


def _connection(workspace: Workspace, choice: ServerChoice | None, settings: CallSettings) -> ConnectionAttempt | None:
    tab = state.tab()
    attempt: ConnectionAttempt | None = tab.things.get("connection")
    if attempt and (attempt.choice != choice or (attempt.login and attempt.login.job.result)):
        attempt.close()
    if choice is None:
        return None
    if not attempt or attempt.is_closed:
        attempt = tab.things["connection"] = ConnectionAttempt(workspace, choice, settings, attempt)
        tab.on_leave = attempt.close
        attempt.job.done.wait(_QUICK_SECONDS)
    if attempt.link:
        attempt.link.use(settings)
    return attempt


def _reconnect() -> None:
    state.tab().things["connection"].close()


def _state(attempt: ConnectionAttempt | None) -> object:
    """All that changes the page without a click."""
    if not attempt:
        return None
    link, logging_in = attempt.link, attempt.login
    return (
        attempt.job.done.is_set(),
        logging_in and (logging_in.url, logging_in.job.done.is_set()),
        link and (link.lost, link.running, link.latest, link.respondent.waiting, questions.is_drafting()),
        link and link.refreshing and link.refreshing.done.is_set(),
    )


def _is_busy(attempt: ConnectionAttempt | None) -> bool:
    if not attempt:
        return False
    ends = [attempt.job.done, *([attempt.login.job.done] if attempt.login else [])]
    ends += [attempt.link.refreshing.done] if attempt.link and attempt.link.refreshing else []
    is_calling = bool(attempt.link and attempt.link.running)
    return is_calling or chat.is_busy() or not all(end.is_set() for end in ends)


def _watch(attempt: ConnectionAttempt | None, seen: object) -> None:
    link = attempt.link if attempt else None
    if link:
        link.look_at_server()
    if _state(attempt) != seen or "click" in state.tab().things:  # a click may arrive with this fragment's run
        st.rerun()
    # Nothing tells of the end of a server that others run, and asking all the time would show in its log.
    is_unwatched = link and link.session.address.transport == STREAMABLE_HTTP and not link.is_run_by_the_lab
    if link and is_unwatched and not link.lost and (minutes := int(monotonic() - link.heard) // _MINUTE):
        st.caption(f"Last heard from {minutes} min ago. Refresh tells whether it still answers.")


def _show_status(attempt: ConnectionAttempt, is_typed_url: bool, reconnect: Callable[[], None]) -> None:
    is_done = attempt.job.done.is_set()
    link, error = attempt.link, attempt.job.error
    lost, info = (link.lost, link.session.server_info) if link else ("", {})
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(width="content"):
            escaped.text(one_line(str(info.get("title") or info.get("name") or attempt.choice.server), 60), "wl-title")
        if link:
            st.badge("Disconnected" if lost else "Connected", color="red" if lost else "green")
        else:
            st.badge("Not connected" if is_done else "Connecting…", color="red" if is_done else "blue")
        st.space("stretch")
        if link and not lost:
            st.button("Refresh", on_click=link.refresh, help="List the tools, resources and prompts again")
        if is_done:
            st.button("Reconnect", on_click=reconnect)
    if attempt.login_has_expired:
        escaped.problem("The stored login has expired, and could not be renewed. Use Log in in the sidebar.")
    elif error:
        escaped.problem(in_page_words(str(error), is_typed_url), error.log)
    if not link:
        return
    session = link.session
    sizes = [count(len(link.entries(kind)), kind.removesuffix("s")) for kind in ("tools", "resources", "prompts")]
    version = f"version {one_line(str(info['version']), 40)}" if info.get("version") else ""
    facts = [version, session.address.transport, session.revision, session.address.url, _caller(link, attempt)]
    escaped.text("  ·  ".join(filter(None, [*facts, ", ".join(sizes)])), "wl-muted")
    if attempt.choice.disposable and not link.opened.files:
        escaped.text(
            "It is in a container or was up already, so its writes are not seen, and may last.", "wl-box wl-warn"
        )
    if lost:
        escaped.problem(lost, link.log)
    else:
        for problem in link.problems:
            escaped.problem(in_page_words(problem, is_typed_url))


def _caller(link: LiveConnection, attempt: ConnectionAttempt) -> str:
    if link.session.address.transport == STDIO:
        return f"not as {link.opened.identity}: stdio has no identities" if link.opened.identity else ""
    if link.identity:
        return f"as {link.identity}"
    if isinstance(attempt.credentials, LoginCredentials):
        return "with the stored login"
    return "with the typed token" if attempt.choice.token else ""
