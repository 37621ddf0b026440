"""Manual mode: a form for a tool, a resource or a prompt, and the call beside its frames."""

import contextlib
import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import streamlit as st

from wirelab._util import limits
from wirelab._util.errors import InputError, WirelabError
from wirelab._util.text import one_line, printable
from wirelab.explore.tool_choice import is_read_only
from wirelab.explore.values import plain_arguments
from wirelab.interactive.arguments import json_object, prompt_schema
from wirelab.playground.connection import LiveConnection
from wirelab.playground.sent_call import SentCall
from wirelab.playground.views import calls, escaped, questions, state
from wirelab.playground.views.forms import Form, fields_of
from wirelab.protocol.json_schema import misfit
from wirelab.protocol.session import tasks

if TYPE_CHECKING:
    from mcp.shared.uri_template import UriTemplate

# By kind: what one is called, its verb in a scenario, and its button.
_KINDS = {
    "tools": ("Tool", "call", "Call"),
    "resources": ("Resource", "read", "Read"),
    "templates": ("Template", "read", "Read"),
    "prompts": ("Prompt", "prompt", "Get"),
}
_QUICK_SECONDS = 0.3  # a call that ends so soon is never shown as running
_SECONDS_BETWEEN_LOOKS, _SECONDS_WHILE_ASKED = 0.5, 3.0  # little happens while the person answers


class _Click(NamedTuple):
    """A click on Call, with what the page showed then. Its callback only notes it, so nothing can cut that short."""

    link: LiveConnection
    latest: SentCall | None
    choices: dict[str, str]  # by the key of each box that chose the form
    name: str
    send: Callable[[], None]


def send_clicked(link: LiveConnection | None) -> str:
    """Makes the call that was clicked, unless the page is about to show another form. In that case it says why not."""
    things = state.tab().things
    click: _Click | None = things.get("click")
    refusal = ""
    if click and (click.link is not link or any(state.value(key) != was for key, was in click.choices.items())):
        refusal = f"Nothing was sent: the click was on the form of {one_line(click.name)}, and the choice has changed."
    elif click and click.latest is click.link.latest:  # else it was a second click, before the first one's call showed
        click.send()
    things.pop("click", None)
    return refusal


def show(server: str, link: LiveConnection, model: questions.ModelSettings) -> None:
    kinds = [kind for kind in _KINDS if link.entries(kind)]
    if not kinds:
        if not (link.problems or link.lost):
            st.info("The server lists no tools, resources or prompts.")
        questions.show(link, model)
        calls.frames(link.opening)
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        kind_key, titles = (
            ascii(("kind", server, kinds)),
            {kind: f"{kind.title()} ({len(link.entries(kind))})" for kind in kinds},
        )
        kind = state.segmented_control(
            "Kind", kinds, kind_key, kinds[0], required=True, format_func=titles.get, label_visibility="collapsed"
        )
        choices = {kind_key: kind}
        kind = kind if kind in kinds else kinds[0]
        names, key = list(link.entries(kind)), ascii((server, kind))
        name = choices[key] = state.selectbox(
            _KINDS[kind][0], names, key, names[0], format_func=escaped.option, label_visibility="collapsed"
        )
    running = link.running  # once, so that the button is never off beside a call that has ended
    with st.container():
        _form(link, kind, name, ascii((server, kind, name)), choices, is_off=bool(running or link.lost))
    with st.container():
        questions.show(link, model)
    if running:
        every = _SECONDS_WHILE_ASKED if running.call.state == "asking" else _SECONDS_BETWEEN_LOOKS
        st.fragment(_call_so_far, run_every=every)(running, running is link.shown.get((kind, name)))
    else:
        _last_call(link, kind, name)


def _call_so_far(sent: SentCall, is_of_this_form: bool) -> None:
    if sent.call.ended.is_set() and sent.effects.done.wait(_QUICK_SECONDS):
        st.rerun()  # the whole page, so that the result comes together with a button that works
    left, right = st.columns([2, 3], gap="medium")
    with left.container(key="result"):
        if not is_of_this_form:
            escaped.text(f"The call to {one_line(sent.call.subject)} has not ended.", "wl-box wl-warn")
        calls.show(sent)
    with right.container(key="wire"):
        st.markdown("**On the wire**")
        calls.frames(sent.frames)


def _last_call(link: LiveConnection, kind: str, name: str) -> None:
    shown, entry = link.shown.get((kind, name)), link.entries(kind).get(name, {})
    left, right = st.columns([2, 3], gap="medium")
    with left.container(key="result"):
        if isinstance(shown, SentCall):
            calls.show(shown)
            if kind in ("tools", "prompts") and (problem := misfit(_schema(kind, name, entry), shown.call.arguments)):
                escaped.text(f"The arguments do not fit the schema: {problem}", "wl-box wl-warn")
        elif shown:
            escaped.problem(f"Not sent: {shown}")
        if shown is None:
            st.markdown("**Definition**")
        with st.container() if shown is None else st.expander("Definition"):
            escaped.as_json(entry)
    with right.container(key="wire"):
        if isinstance(shown, SentCall):
            calls.effects(shown)
        st.markdown("**On the wire**" if isinstance(shown, SentCall) else "**On the wire:** how the connection opened")
        calls.frames(shown.frames if isinstance(shown, SentCall) else link.opening)


def _form(link: LiveConnection, kind: str, name: str, key: str, choices: dict[str, str], is_off: bool) -> None:
    entry = link.entries(kind).get(name, {})
    schema = _schema(kind, name, entry)
    form, as_json = Form(schema, key), False
    with st.container(horizontal=True, vertical_alignment="center"):
        escaped.text(entry.get("description") or entry.get("title") or "No description.")
        if kind == "tools":
            is_safe = is_read_only(entry)
            st.badge("read-only" if is_safe else "may change things", color="gray" if is_safe else "orange")
            as_json = len(fields_of(schema)) > limits.PLAYGROUND_FIELDS or state.toggle("As JSON", f"json {key}")
    with st.container(border=as_json or bool(form.fields)):
        if as_json:
            arguments = _json_box(form)
        else:
            form.show()
            arguments = form.values
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            task_key = f"task {key}" if kind == "tools" and _may_be_a_task(link, name) else None
            click = _Click(link, link.latest, choices, name, partial(_send, link, kind, name, arguments, task_key))
            note_click = partial(state.tab().things.update, click=click)
            st.button(_KINDS[kind][2], f"send {key}", type="primary", on_click=note_click, disabled=is_off)
            if task_key:
                state.toggle("As a task", task_key)


def _json_box(form: Form) -> Callable[[], dict[str, Any]]:
    """It begins with what the form holds, and is kept until that changes."""
    typed: dict[str, Any] = {}
    with contextlib.suppress(InputError):
        typed = {name: value for name, value in form.values().items() if value != ""}
    first = printable(json.dumps(plain_arguments(form.schema) | typed, indent=2, ensure_ascii=False))
    key = f"text {form.key} {hash(first)}"
    state.text_area("Arguments", key, first, height=160)
    return lambda: json_object(state.value(key, first), "the text")


def _may_be_a_task(link: LiveConnection, tool: str) -> bool:
    """Whether that is the caller's choice. The stateless era does not say which tools can."""
    support = link.session.task_support.get(tool)
    return tasks.server_offers(link.session) and (support == "optional" or (link.session.stateless and not support))


def _send(link: LiveConnection, kind: str, name: str, read: Callable[[], dict[str, Any]], task_key: str | None) -> None:
    try:
        subject, arguments = name, read()
        if kind == "templates":
            template = _template(name)
            subject, arguments = template.expand(arguments) if template else arguments.get("uri", name), {}
        as_task = bool(task_key and state.value(task_key))
        sent = link.shown[kind, name] = link.call(_KINDS[kind][1], subject, arguments, as_task or None)
    except WirelabError as error:
        link.shown[kind, name] = str(error)
    else:
        sent.effects.done.wait(_QUICK_SECONDS)


def _schema(kind: str, name: str, entry: dict[str, Any]) -> Any:
    if kind in ("tools", "prompts"):
        return entry.get("inputSchema") if kind == "tools" else prompt_schema(entry)
    names = [] if kind == "resources" else template.variable_names if (template := _template(name)) else ["uri"]
    return {"properties": {variable: {"type": "string"} for variable in names}}


def _template(text: str) -> "UriTemplate | None":
    """None for one that cannot be read; the user then types the whole URI."""
    from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate  # the SDK takes a second to import

    try:
        return UriTemplate.parse(text)
    except InvalidUriTemplate:
        return None
