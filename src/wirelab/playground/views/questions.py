"""What the server asks: a form, a page to visit, or a model's answer."""

from collections.abc import Callable

import streamlit as st

from wirelab._util.errors import InputError
from wirelab._util.text import printable
from wirelab.interactive.questions import Question
from wirelab.llm.sampling import SampledAnswer, sample
from wirelab.llm.settings import LLMSettings
from wirelab.playground.connection import LiveConnection
from wirelab.playground.job import BackgroundJob
from wirelab.playground.views import escaped, state
from wirelab.playground.views.forms import Form

ModelSettings = Callable[[], LLMSettings] | None  # None while there is no provider


def show(link: LiveConnection, model: ModelSettings) -> None:
    """One at a time, the oldest first."""
    waiting = link.respondent.waiting
    if not waiting:
        return
    question = waiting[0]
    with st.container(border=True, key="asked"):
        if question.kind == "elicitation":
            _elicitation(question)
        else:
            _sampling(question, model)
        if waiting[1:]:
            st.caption(f"{len(waiting) - 1} more after this one")


def is_drafting() -> bool:
    _, job = state.tab().things.get("draft", (None, None))
    return bool(job and not job.done.is_set())


def _elicitation(question: Question) -> None:
    key, things = f"question {question.number}", state.tab().things
    form = Form(question.schema, key, with_defaults=True)

    def accept() -> None:
        try:
            if question.url is not None:
                return question.accept()
            # In a call, an empty text may be what the person wants to try. Here it is a field left open.
            return question.accept({name: value for name, value in form.values().items() if value != ""})
        except InputError as error:
            things["misfit"] = (question, f"Not sent: {error}")

    st.markdown("**The server asks**" if question.url is None else "**The server asks you to open a page**")
    escaped.text(question.message)
    if question.url is None:
        form.show()
    else:
        escaped.link(question.url)
    asked, problem = things.get("misfit", (None, ""))
    if asked is question:
        escaped.problem(problem)
    with st.container(horizontal=True):
        st.button("Accept", f"accept {key}", type="primary", on_click=accept)
        st.button("Decline", f"decline {key}", on_click=question.refuse, args=("decline",))
        st.button("Dismiss", f"dismiss {key}", on_click=question.refuse, args=("cancel",))


def _sampling(question: Question, model: ModelSettings) -> None:
    things = state.tab().things
    asked, job = things.get("draft", (None, None))
    job = job if asked is question else None
    is_busy = bool(job and not job.done.is_set())
    draft: SampledAnswer | None = job.result if job and not is_busy else None
    key = f"question {question.number} {id(draft)}"  # a new draft has a new box

    def send() -> None:
        text = state.value(key, "")
        if draft and text == printable(draft.text):
            question.say(text, draft.model, draft.stop_reason)
        else:
            question.say(text)

    def ask_model() -> None:
        assert model
        things["draft"] = (question, BackgroundJob(lambda: sample(model(), question)))

    st.markdown("**The server asks for a model's answer**")
    for role, text in question.conversation:
        with st.container(gap="xxsmall"):
            escaped.text(role, "wl-muted")
            escaped.text(text, "wl-box")
    hint = "Type one, or ask the model" if model else "Type one. No model is set up to write it"
    state.text_area("Answer", key, printable(draft.text) if draft else "", placeholder=hint, disabled=is_busy)
    if job and job.error:
        escaped.problem(str(job.error))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Send", f"send {key}", type="primary", on_click=send, disabled=is_busy)
        st.button("Ask the model", f"draft {key}", on_click=ask_model, disabled=is_busy or not model)
        st.button("Refuse", f"refuse {key}", on_click=question.refuse)
        if is_busy:
            st.caption("The model is writing…", width="content")
        elif draft:
            escaped.text(f"Written by {draft.model}. The server has not seen it yet.", "wl-muted")
