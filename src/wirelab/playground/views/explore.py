"""The first page: a connection, and four ways to use it."""

from functools import partial
from time import monotonic

import streamlit as st

from wirelab.llm.messages import Choice as ToolChoice
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.connection import Connection
from wirelab.playground.link import CallSettings
from wirelab.playground.views import chat, kept, login, manual, questions, saving, sidebar, status
from wirelab.protocol.revisions import STREAMABLE_HTTP

_MODES = {
    "Manual": "You fill in a form",
    "Chat": "The model alone",
    "Auto": "The model may call tools",
    "Tools": "The model must call one",
}
_TOOLS: dict[str, ToolChoice] = {"Chat": "none", "Auto": "auto", "Tools": "required"}
_QUICK_SECONDS = 1.0  # a connection that opens so soon is never shown as opening
_BUSY_SECONDS, _IDLE_SECONDS = 0.4, 2.0  # between two looks
_QUIET_SECONDS = 60


def show(bench: Bench, choice: Choice | None) -> None:
    with st.sidebar:
        login_place = st.container()
        mode = kept.radio("Mode", list(_MODES), "mode", "Manual", captions=list(_MODES.values()))
        with st.container() if mode in _TOOLS else st.expander("Model, for sampling"):
            chosen = sidebar.choose_model(bench.models)
        settings = sidebar.choose_call_settings(bench.flags.timeout)
    model = partial(bench.models.settings, *chosen) if chosen else None

    connection = _connection(bench, choice, settings)
    seen = _state(connection)  # before anything is drawn, so that no change can slip past
    link = connection.link if connection else None
    with st.container():
        if connection:
            with login_place:
                login.show(connection, _reconnect)
            status.show(connection, connection.choice.server not in bench.servers, _reconnect)
        else:
            st.info("Type a server's URL in the sidebar. For a command, run `wirelab playground COMMAND`.")
        st.fragment(_watch, run_every=_BUSY_SECONDS if _is_busy(connection) else _IDLE_SECONDS)(connection, seen)
    with st.container():
        if mode not in _TOOLS and choice and link:
            manual.show(choice.server, link, model)
    if mode in _TOOLS:
        chat.show(model, choice, link, _TOOLS[mode])
    if choice and link:
        saving.show(bench, choice, link)


def _connection(bench: Bench, choice: Choice | None, settings: CallSettings) -> Connection | None:
    desk = kept.desk()
    with desk.lock:  # a run that a click has replaced may still be going
        connection: Connection | None = desk.things.get("connection")
        if connection and (connection.choice != choice or (connection.login and connection.login.job.result)):
            connection.close()
        if choice is None:
            return None
        is_new = not connection or connection.is_closed
        if is_new or not connection:
            connection = desk.things["connection"] = Connection(bench, choice, settings, connection)
            desk.on_leave = connection.close
    connection.job.done.wait(_QUICK_SECONDS * is_new)
    if connection.link:
        connection.link.use(settings)
    return connection


def _reconnect() -> None:
    kept.desk().things["connection"].close()


def _state(connection: Connection | None) -> object:
    """All that changes the page without a click."""
    if not connection:
        return None
    link, logging_in = connection.link, connection.login
    return (
        connection.job.done.is_set(),
        logging_in and (logging_in.url, logging_in.job.done.is_set()),
        link and (link.lost, link.running, link.latest, link.respondent.waiting, questions.is_drafting()),
    )


def _is_busy(connection: Connection | None) -> bool:
    if not connection:
        return False
    ends = [connection.job.done, *([connection.login.job.done] if connection.login else [])]
    is_calling = bool(connection.link and connection.link.running)
    return is_calling or chat.is_busy() or not all(end.is_set() for end in ends)


def _watch(connection: Connection | None, seen: object) -> None:
    link = connection.link if connection else None
    if link:
        link.look_at_server()
    if _state(connection) != seen:
        st.rerun()
    # Nothing tells of the end of a server that others run, and asking all the time would show in its log.
    is_unwatched = link and link.session.address.transport == STREAMABLE_HTTP and not link.is_run_by_the_lab
    if link and is_unwatched and not link.lost and (minutes := int(monotonic() - link.heard) // _QUIET_SECONDS):
        st.caption(f"Last heard from {minutes} min ago. Refresh tells whether it still answers.")
