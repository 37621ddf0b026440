"""The three modes in which a model answers."""

from dataclasses import dataclass, field

import streamlit as st

from wirelab._util.text import count, one_line
from wirelab.llm.conversation import Conversation
from wirelab.llm.messages import Choice as ToolChoice
from wirelab.llm.model import Model
from wirelab.llm.settings import NO_PROVIDER, Settings
from wirelab.llm.wire_tools import WireTools
from wirelab.playground.bench import Choice
from wirelab.playground.link import Link
from wirelab.playground.models import Models
from wirelab.playground.turn import ShownCall, Turn
from wirelab.playground.views import results, safe

_SECONDS_BETWEEN_LOOKS = 0.3


@dataclass
class _Thread:
    """One tab's conversation."""

    about: tuple[str, str | None] | None  # a server and an identity
    chat: Conversation
    turns: list[Turn] = field(default_factory=list)

    def ask(self, question: str, settings: Settings, link: Link | None, tools: ToolChoice) -> None:
        if self.chat.model.settings != settings:
            self.chat.model = Model(settings)
        server = WireTools(link.session) if link and tools != "none" else None
        self.chat.server, self.chat.system = server, server.instructions if server else None
        self.turns.append(Turn(self.chat, link, question, tools))


def show(
    models: Models, model: tuple[str, str] | None, choice: Choice | None, link: Link | None, tools: ToolChoice
) -> None:
    if model is None:
        safe.text(f"Manual mode needs no key. This one does, and {NO_PROVIDER}", "wl-box wl-mono")
        return
    settings = models.settings(*model)
    about = (choice.server, choice.identity) if choice else None
    # What one server said is not to be handed to another's tools.
    if "thread" not in st.session_state or st.session_state.thread.about != about:
        _forget()
        st.session_state.thread = _Thread(about, Conversation(Model(settings), None))
    thread: _Thread = st.session_state.thread
    st.sidebar.button("Clear the conversation", on_click=_forget, disabled=not thread.turns)

    offered = link.entries("tools") if link and not link.lost and tools != "none" else {}
    if offered:
        with st.expander(f"The model has {count(len(offered), 'tool')}"):
            rows = [(name, one_line(str(tool.get("description") or ""))) for name, tool in offered.items()]
            safe.table(("Tool", "Description"), rows)
    for turn in thread.turns:
        with st.chat_message("user"):
            safe.text(turn.question)
        with st.chat_message("assistant"):
            (_answer if turn.done else _answer_so_far)(turn)

    lacks_tools = tools != "none" and not offered
    is_busy = not all(turn.done for turn in thread.turns)
    prompt = "This mode needs a server with tools" if lacks_tools else "Ask something"
    question = st.chat_input(prompt, key="question", disabled=lacks_tools or is_busy)
    if question and question.strip() and not is_busy:
        thread.ask(question, settings, link, tools)
        st.rerun()


def _forget() -> None:
    if thread := st.session_state.pop("thread", None):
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
        st.button("Stop", "stop", on_click=turn.stop, disabled=turn.stopping)


def _answer(turn: Turn) -> None:
    _parts(turn)
    if turn.error:
        safe.problem(turn.error)
    if turn.note:
        safe.text(turn.note, "wl-box wl-warn")
    safe.text(turn.model + (f"  ·  {count(turn.tokens, 'token')}" if turn.tokens else ""), "wl-muted")


def _parts(turn: Turn) -> None:
    for part in list(turn.parts):
        if isinstance(part, ShownCall):
            _call(part)
        elif part.strip():
            safe.text(part.strip())


def _call(shown: ShownCall) -> None:
    call = shown.call
    with st.container(border=True, gap="xsmall"):
        left, right = st.columns(2)
        with left:
            st.markdown(f"**Call** {safe.label(shown.name)}")
            safe.as_json(shown.arguments)
        if call is None:
            return
        result = call.result
        badge = ":orange-badge[not run]" if not call.ran else ":red-badge[error]" if result.error_code else ""
        with right:
            st.markdown(f"**Result** &nbsp; {badge or ':green-badge[ok]'}")
            results.content(result.blocks or [{"text": result.content}] * bool(result.content), result.structured)
        if call.ran:
            with st.expander("On the wire"):
                results.frames(shown.traffic)
