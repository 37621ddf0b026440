"""The head of the first page: which server, and what is known of the connection."""

from collections.abc import Callable

import streamlit as st

from wirelab._util.text import count, one_line
from wirelab.lab.oauth.credentials import LoginCredentials
from wirelab.playground.connection import Connection
from wirelab.playground.link import Link
from wirelab.playground.views import safe
from wirelab.playground.wording import in_page_words
from wirelab.protocol.revisions import STDIO


def show(connection: Connection, is_typed_url: bool, reconnect: Callable[[], None]) -> None:
    is_done = connection.job.done.is_set()
    link, error = connection.link, connection.job.error
    lost, info = (link.lost, link.session.server_info) if link else ("", {})
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(width="content"):
            safe.text(one_line(str(info.get("title") or info.get("name") or connection.choice.server), 60), "wl-title")
        if link:
            st.badge("Disconnected" if lost else "Connected", color="red" if lost else "green")
        else:
            st.badge("Not connected" if is_done else "Connecting…", color="red" if is_done else "blue")
        st.space("stretch")
        if link and not lost:
            st.button("Refresh", on_click=link.refresh, help="List the tools, resources and prompts again")
        if is_done:
            st.button("Reconnect", on_click=reconnect)
    if error:
        safe.problem(in_page_words(str(error), is_typed_url), error.log)
    if not link:
        return
    session = link.session
    sizes = [count(len(link.entries(kind)), kind.removesuffix("s")) for kind in ("tools", "resources", "prompts")]
    version = f"version {one_line(str(info['version']), 40)}" if info.get("version") else ""
    facts = [version, session.address.transport, session.revision, session.address.url, _caller(link, connection)]
    safe.text("  ·  ".join(filter(None, [*facts, ", ".join(sizes)])), "wl-muted")
    if lost:
        safe.problem(lost, link.log)
    else:
        for problem in link.problems:
            safe.problem(in_page_words(problem, is_typed_url))


def _caller(link: Link, connection: Connection) -> str:
    if link.session.address.transport == STDIO:
        return f"not as {link.opened.identity}: stdio has no identities" if link.opened.identity else ""
    if link.identity:
        return f"as {link.identity}"
    if isinstance(link.session.credentials, LoginCredentials):
        return "with the stored login"
    return "with the typed token" if connection.choice.token else ""
