"""The first page: a connection, and four ways to use it."""

import streamlit as st

from wirelab._util.errors import WirelabError
from wirelab._util.text import count, one_line
from wirelab.llm.messages import Choice as ToolChoice
from wirelab.playground.bench import Bench, Choice
from wirelab.playground.link import Link
from wirelab.playground.views import chat, manual, safe, sidebar

_MODES = {
    "Manual": "You fill in a form",
    "Chat": "The model alone",
    "Auto": "The model may call tools",
    "Tools": "The model must call one",
}
_TOOLS: dict[str, ToolChoice] = {"Chat": "none", "Auto": "auto", "Tools": "required"}


def show(bench: Bench, choice: Choice | None) -> None:
    with st.sidebar:
        mode = st.radio("Mode", list(_MODES), captions=list(_MODES.values()), key="mode", persist_state="session")
        model = sidebar.choose_model(bench.models) if mode in _TOOLS else None
    with st.container():
        link = _connection(bench, choice)
    if mode in _TOOLS:
        chat.show(bench.models, model, choice, link, _TOOLS[mode])
    elif link:
        manual.show(link)


def _hang_up(link: Link | WirelabError) -> None:
    if isinstance(link, Link):
        link.session.close()


@st.cache_resource(scope="session", max_entries=1, on_release=_hang_up, show_spinner="Starting and connecting…")
def _connect(_bench: Bench, choice: Choice) -> Link | WirelabError:
    """Kept until another choice is made or the tab closes. A failure is kept too, or every click would wait for it."""
    try:
        return _bench.connect(choice)
    except WirelabError as error:
        return error


def _connection(bench: Bench, choice: Choice | None) -> Link | None:
    if choice is None:
        st.info("Type a server's URL in the sidebar. For a command, run `wirelab playground COMMAND`.")
        return None
    link = _connect(bench, choice)
    with st.container(horizontal=True, vertical_alignment="center"):
        info = link.session.server_info if isinstance(link, Link) else {}
        with st.container(width="content"):
            safe.text(one_line(str(info.get("title") or info.get("name") or choice.server), 60), "wl-title")
        if isinstance(link, WirelabError) or link.lost:
            st.badge("Disconnected" if isinstance(link, Link) else "Not connected", color="red")
        else:
            st.badge("Connected", color="green")
        st.space("stretch")
        if isinstance(link, Link):
            st.button("Refresh", on_click=link.refresh, help="List the tools, resources and prompts again")
        st.button("Reconnect", on_click=_connect.clear)
    if isinstance(link, WirelabError):
        safe.problem(str(link), link.log)
        return None

    session = link.session
    sizes = [count(len(link.entries(kind)), kind.removesuffix("s")) for kind in ("tools", "resources", "prompts")]
    version = f"version {one_line(str(info['version']), 40)}" if info.get("version") else ""
    facts = [version, session.address.transport, session.revision, session.address.url, ", ".join(sizes)]
    safe.text("  ·  ".join(filter(None, facts)), "wl-muted")
    if link.lost:
        safe.problem(link.lost, session.transport.log())
    else:
        for problem in link.problems:
            safe.problem(problem)
    return link
