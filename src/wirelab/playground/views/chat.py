"""The three modes in which a model answers."""

from dataclasses import dataclass, field

import streamlit as st

from wirelab._util.text import count, one_line
from wirelab.llm.conversation import Chat
from wirelab.llm.messages import ToolMode
from wirelab.llm.settings import NO_PROVIDER
from wirelab.playground.connection import LiveConnection
from wirelab.playground.turn import ShownCall, Turn, conversation_with
from wirelab.playground.views import calls, escaped, questions, state
from wirelab.playground.workspace import ServerChoice

_SECONDS_BETWEEN_LOOKS = 0.3  # so that an answer seems to stream


@dataclass
class _TabChat:
    """One tab's conversation."""

    about: tuple[str, str | None] | None  # a server and an identity
    chat: Chat
    turns: list[Turn] = field(default_factory=list)


def show(
    model: questions.ModelSettings, choice: ServerChoice | None, link: LiveConnection | None, tools: ToolMode
) -> None:
    if model is None:
        escaped.text(f"Manual mode needs no key. This one does, and {NO_PROVIDER}", "wl-box wl-mono")
        return
    settings, things = model(), state.tab().things
    about = (choice.server, choice.identity) if choice else None
    # What one server said is not to be handed to another's tools.
    if "thread" not in things or things["thread"].about != about:
        _forget()
        things["thread"] = _TabChat(about, conversation_with(settings))
    thread: _TabChat = things["thread"]
    st.sidebar.button("Clear the conversation", on_click=_forget, disabled=not thread.turns)

    offered = link.entries("tools") if link and not link.lost and tools != "none" else {}
    if offered:
        with st.expander(f"The model has {count(len(offered), 'tool')}"):
            rows = [(name, one_line(str(tool.get("description") or ""))) for name, tool in offered.items()]
            escaped.table(("Tool", "Description"), rows)
    for turn in thread.turns:
        with st.chat_message("user"):
            escaped.text(turn.question)
        with st.chat_message("assistant"):
            (_answer if turn.done else _answer_so_far)(turn)

    if link:
        questions.show(link, model)

    def ask() -> None:
        if (question := st.session_state["question"]) and question.strip() and not is_busy():
            thread.turns.append(Turn(thread.chat, settings, link, question, tools))

    prompt = ""
    if tools != "none" and not offered:
        prompt = "Reconnect to go on" if link and link.lost else "This mode needs a server with tools"
    elif tools != "none" and link and link.running and not is_busy():
        prompt = "A call that was made by hand is still running"
    st.chat_input(prompt or "Ask something", key="question", disabled=bool(prompt) or is_busy(), on_submit=ask)


def is_busy() -> bool:
    thread = state.tab().things.get("thread")
    return thread is not None and not all(turn.done for turn in thread.turns)


def _forget() -> None:
    if thread := state.tab().things.pop("thread", None):
        for turn in thread.turns:
            turn.stop()


@st.fragment(run_every=_SECONDS_BETWEEN_LOOKS)
def _answer_so_far(turn: Turn) -> None:
    if turn.done:
        st.rerun()
    pending = turn.pending
    _parts(turn)
    with st.container(horizontal=True, vertical_alignment="center"):
        if pending:
            st.markdown("This tool is not marked read-only.", width="content")
            st.button("Run it", f"run {id(pending)}", type="primary", on_click=turn.decide, args=(pending, True))
            st.button("Decline", f"decline {id(pending)}", on_click=turn.decide, args=(pending, False))
        else:
            st.caption("Stopping…" if turn.stopping else "Working…", width="content")
        st.button("Stop", "stop the turn", on_click=turn.stop, disabled=turn.stopping)


def _answer(turn: Turn) -> None:
    _parts(turn)
    if turn.error:
        escaped.problem(turn.error)
    if turn.note:
        escaped.text(turn.note, "wl-box wl-warn")
    escaped.text(turn.model + (f"  ·  {count(turn.tokens, 'token')}" if turn.tokens else ""), "wl-muted")


def _parts(turn: Turn) -> None:
    for part in list(turn.parts):
        if isinstance(part, ShownCall):
            _call(part, turn.done)
        elif part.strip():
            escaped.text(part.strip())


def _call(shown: ShownCall, is_over: bool) -> None:
    with st.container(border=True, gap="xsmall"):
        left, right = st.columns(2)
        with left:
            st.html(f"<b>Tool</b> &nbsp; <code>{escaped.html(shown.name, 200)}</code>")
            escaped.as_json(shown.arguments)
        with right:
            if shown.sent:
                calls.show(shown.sent, can_cancel=False)
            elif shown.call or is_over:
                st.badge("not run", color="orange")
            if shown.call and not shown.sent:
                escaped.text(shown.call.result.content, "wl-box")
        if shown.sent:
            with st.expander("On the wire"):
                calls.effects(shown.sent)
                calls.frames(shown.sent.frames)
