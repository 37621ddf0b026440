"""Manual mode: a form for a tool, a resource or a prompt, and the result beside its frames."""

import json
from typing import TYPE_CHECKING, Any

import streamlit as st

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.text import printable
from wirelab.client.arguments import json_object, prompt_schema
from wirelab.fuzz.tool_choice import is_read_only
from wirelab.fuzz.values import plain_arguments
from wirelab.playground.forms import Field, arguments_from, fields_of, option_label
from wirelab.playground.link import Link
from wirelab.playground.views import results, safe
from wirelab.protocol.json_schema import misfit

if TYPE_CHECKING:
    from mcp.shared.uri_template import UriTemplate

# By kind: what one is called, the method, and its button.
_KINDS = {
    "tools": ("Tool", "tools/call", "Call"),
    "resources": ("Resource", "resources/read", "Read"),
    "templates": ("Template", "resources/read", "Read"),
    "prompts": ("Prompt", "prompts/get", "Get"),
}
_FIELDS_IN_A_ROW = 3


def show(link: Link) -> None:
    kinds = [kind for kind in _KINDS if link.entries(kind)]
    if not kinds:
        st.info("The server lists no tools, resources or prompts.")
        results.frames(link.opening)
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = st.segmented_control(
            "Kind",
            kinds,
            default=kinds[0],
            required=True,
            format_func=lambda kind: f"{kind.capitalize()} ({len(link.entries(kind))})",
            label_visibility="collapsed",
        )
        noun, method, verb = _KINDS[kind]
        name = st.selectbox(noun, list(link.entries(kind)), format_func=safe.option, label_visibility="collapsed")
    entry = link.entries(kind)[name]

    if (params := _form(kind, name, entry, verb)) is not None:
        with st.spinner("Waiting for the server…", show_time=True):
            link.outcomes[kind, name] = link.ask(method, params)
        if link.lost:
            st.rerun()

    outcome = link.outcomes.get((kind, name))
    left, right = st.columns([2, 3], gap="medium")
    with left.container(key="result"):
        if outcome:
            results.reply(outcome.reply)
        else:
            st.markdown("**Definition**")
            safe.as_json(entry)
    with right.container(key="wire"):
        st.markdown("**On the wire**" if outcome else "**On the wire:** how the connection opened")
        results.frames(outcome.traffic if outcome else link.opening)


def _form(kind: str, name: str, entry: dict[str, Any], verb: str) -> dict[str, Any] | None:
    """The request's params, once the form is sent."""
    schema = _schema(kind, name, entry)
    fields, key = fields_of(schema), ascii((kind, name))
    with st.container(horizontal=True, vertical_alignment="center"):
        safe.text(entry.get("description") or entry.get("title") or "No description.")
        if kind == "tools":
            is_safe = is_read_only(entry)
            st.badge("read-only" if is_safe else "may change things", color="gray" if is_safe else "orange")
        too_many = len(fields) > limits.PLAYGROUND_FIELDS
        as_json = kind == "tools" and (too_many or st.toggle("As JSON", key=f"json {key}"))
    with st.form(key):
        if as_json:
            sample = printable(json.dumps(plain_arguments(schema), indent=2, ensure_ascii=False))
            text = st.text_area("Arguments", sample, height=160)
        else:
            fields = fields[: limits.PLAYGROUND_FIELDS]
            entered = _inputs(fields, key)
        if not st.form_submit_button(verb, type="primary"):
            return None
        try:
            arguments = json_object(text, "the text") if as_json else arguments_from(fields, entered, schema)
        except InputError as error:
            safe.problem(f"Not sent: {error}")
            return None
        if problem := misfit(schema, arguments):
            safe.text(f"Sent, though it does not fit the schema: {problem}", "wl-box wl-warn")
    if kind in ("tools", "prompts"):
        return {"name": name, "arguments": arguments}
    return {"uri": template.expand(arguments) if (template := _template(kind, name)) else arguments.get("uri", name)}


def _schema(kind: str, name: str, entry: dict[str, Any]) -> Any:
    if kind in ("tools", "prompts"):
        return entry.get("inputSchema") if kind == "tools" else prompt_schema(entry)
    template = _template(kind, name)
    names = template.variable_names if template else ["uri"] if kind == "templates" else []
    return {"properties": {variable: {"type": "string"} for variable in names}}


def _template(kind: str, name: str) -> "UriTemplate | None":
    """None for one that cannot be read; the user then types the whole URI."""
    if kind != "templates":
        return None
    from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate  # the SDK takes a second to import

    try:
        return UriTemplate.parse(name)
    except InvalidUriTemplate:
        return None


def _inputs(fields: list[Field], key: str) -> dict[str, str | int | None]:
    entered: dict[str, str | int | None] = {}
    columns: list[Any] = []
    for field in fields:
        if field.is_tall:
            place, columns = st.container(), []
        else:
            columns = columns or list(st.columns(_FIELDS_IN_A_ROW))
            place = columns.pop(0)
        with place, st.container(gap="xxsmall"):
            entered[field.name] = _input(field, f"{key} {field.name!a}")
            if field.description:
                safe.text(field.description, "wl-muted")
    return entered


def _input(field: Field, key: str) -> str | int | None:
    label, hint = safe.label(field.name) + (" \\*" if field.is_required else ""), printable(field.hint)
    if field.options:
        return st.selectbox(
            label,
            range(len(field.options)),
            0 if field.is_required else None,
            format_func=lambda number: safe.option(option_label(field.options[number])),
            placeholder=hint,
            key=key,
        )
    if field.is_tall:
        return st.text_area(label, placeholder=hint, key=key)
    return st.text_input(label, placeholder=hint, key=key)
