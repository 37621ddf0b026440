"""Manual mode: a form for a tool, a resource or a prompt, and the call beside its frames."""

import contextlib
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import streamlit as st

from wirelab._util import limits
from wirelab._util.errors import InputError, WirelabError
from wirelab._util.text import one_line, printable
from wirelab.explore.tool_choice import is_read_only
from wirelab.explore.values import plain_arguments
from wirelab.interactive.arguments import json_object, prompt_schema
from wirelab.playground.forms import fields_of
from wirelab.playground.link import Link, Made
from wirelab.playground.views import calls, kept, questions, results, safe, sidebar
from wirelab.playground.views.fields import Form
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
_SECONDS_BETWEEN_LOOKS, _SECONDS_WHILE_ASKED = 0.5, 3.0


def show(server: str, link: Link, model: questions.ModelSettings) -> None:
    kinds = [kind for kind in _KINDS if link.entries(kind)]
    if not kinds:
        if not (link.problems or link.lost):
            st.info("The server lists no tools, resources or prompts.")
        questions.show(link, model)
        results.frames(link.opening)
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = kept.segmented_control(
            "Kind",
            kinds,
            ascii(("kind", server, kinds)),
            kinds[0],
            required=True,
            format_func=lambda kind: f"{kind.capitalize()} ({len(link.entries(kind))})",
            label_visibility="collapsed",
        )
        kind = kind if kind in kinds else kinds[0]
        names, key = list(link.entries(kind)), ascii((server, kind))
        name = kept.selectbox(
            _KINDS[kind][0], names, key, names[0], format_func=safe.option, label_visibility="collapsed"
        )
    entry = link.entries(kind)[name]
    with st.container():
        _form(link, kind, name, entry, ascii((server, kind, name)))
    with st.container():
        questions.show(link, model)
    if running := link.running:
        every = _SECONDS_WHILE_ASKED if running.call.state == "asking" else _SECONDS_BETWEEN_LOOKS
        st.fragment(_call_so_far, run_every=every)(running, running is link.shown.get((kind, name)))
    else:
        _last_call(link, kind, name, entry)


def _call_so_far(made: Made, is_of_this_form: bool) -> None:
    left, right = st.columns([2, 3], gap="medium")
    with left.container(key="result"):
        if not is_of_this_form:
            safe.text(f"The call to {one_line(made.call.subject)} has not ended.", "wl-box wl-warn")
        calls.show(made)
    with right.container(key="wire"):
        st.markdown("**On the wire**")
        results.frames(made.traffic)


def _last_call(link: Link, kind: str, name: str, entry: dict[str, Any]) -> None:
    shown = link.shown.get((kind, name))
    left, right = st.columns([2, 3], gap="medium")
    with left.container(key="result"):
        if isinstance(shown, Made):
            calls.show(shown)
            if kind in ("tools", "prompts") and (problem := misfit(_schema(kind, name, entry), shown.call.arguments)):
                safe.text(f"The arguments do not fit the schema: {problem}", "wl-box wl-warn")
        elif shown:
            safe.problem(f"Not sent: {shown}")
        if shown is None:
            st.markdown("**Definition**")
        with st.container() if shown is None else st.expander("Definition"):
            safe.as_json(entry)
    with right.container(key="wire"):
        st.markdown("**On the wire**" if isinstance(shown, Made) else "**On the wire:** how the connection opened")
        results.frames(shown.traffic if isinstance(shown, Made) else link.opening)


def _form(link: Link, kind: str, name: str, entry: dict[str, Any], key: str) -> None:
    schema = _schema(kind, name, entry)
    form, as_json = Form(schema, key), False
    with st.container(horizontal=True, vertical_alignment="center"):
        safe.text(entry.get("description") or entry.get("title") or "No description.")
        if kind == "tools":
            is_safe = is_read_only(entry)
            st.badge("read-only" if is_safe else "may change things", color="gray" if is_safe else "orange")
            as_json = len(fields_of(schema)) > limits.PLAYGROUND_FIELDS or kept.toggle("As JSON", f"json {key}")
    with st.container(border=as_json or bool(form.fields)):
        if as_json:
            arguments = _json_box(form)
        else:
            form.show()
            arguments = form.values
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            task_key = f"task {key}" if kind == "tools" and _may_be_a_task(link, name) else None
            sending = (link, link.latest, kind, name, arguments, task_key)
            is_off = bool(link.running or link.lost)
            st.button(_KINDS[kind][2], f"send {key}", type="primary", on_click=_send, args=sending, disabled=is_off)
            if task_key:
                kept.toggle("As a task", task_key)


def _json_box(form: Form) -> Callable[[], dict[str, Any]]:
    """It begins with what the form holds, and is kept until that changes."""
    typed: dict[str, Any] = {}
    with contextlib.suppress(InputError):
        typed = {name: value for name, value in form.values().items() if value != ""}
    first = printable(json.dumps(plain_arguments(form.schema) | typed, indent=2, ensure_ascii=False))
    key = f"text {form.key} {hash(first)}"
    kept.text_area("Arguments", key, first, height=160)
    return lambda: json_object(kept.value(key, first), "the text")


def _may_be_a_task(link: Link, tool: str) -> bool:
    """Whether that is the caller's choice. The stateless era does not say which tools can."""
    support = link.session.task_support.get(tool)
    return tasks.server_offers(link.session) and (support == "optional" or (link.session.stateless and not support))


def _send(
    link: Link, seen: Made | None, kind: str, name: str, read: Callable[[], dict[str, Any]], task_key: str | None
) -> None:
    if link.latest is not seen:  # the click was on a page that did not show the latest call yet
        return
    try:
        link.use(sidebar.call_settings())
        subject, arguments = name, read()
        if kind == "templates":
            template = _template(name)
            subject, arguments = template.expand(arguments) if template else arguments.get("uri", name), {}
        as_task = bool(task_key and kept.value(task_key))
        made = link.shown[kind, name] = link.call(_KINDS[kind][1], subject, arguments, as_task or None)
    except WirelabError as error:
        link.shown[kind, name] = str(error)
    else:
        made.call.ended.wait(_QUICK_SECONDS)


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
