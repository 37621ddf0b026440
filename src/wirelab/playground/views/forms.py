"""A form from a JSON Schema, for a call's arguments or a server's question, and the values that were typed in it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from wirelab._util import limits
from wirelab._util.templates import as_text
from wirelab._util.text import json_type, printable, show_json
from wirelab.interactive.arguments import typed
from wirelab.playground.views import escaped, state
from wirelab.protocol.json_schema import Schema, flatten, is_number, required
from wirelab.protocol.wire.codec import same_json
from wirelab.values.schemas import branches, choices, members, types_of

Entered = str | int | list[int] | None  # a field's text, or the numbers of the options that are chosen

_ONE_LINE = 200  # characters; a text that may be longer gets a taller box
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_FIELDS_IN_A_ROW = 3  # that fit beside the sidebar on a laptop


@dataclass(frozen=True)
class Option:
    value: Any
    title: str = ""

    @property
    def label(self) -> str:
        is_plain = isinstance(self.value, str) and self.value.strip()
        shown = self.value if is_plain else json.dumps(self.value, ensure_ascii=False)
        return f"{self.title} ({shown})" if self.title and self.title != shown else shown


@dataclass(frozen=True)
class FormField:
    name: str
    schema: Schema
    kinds: list[str]
    is_required: bool
    options: list[Option]  # if no other value will do
    is_multiple: bool = False  # a list of its options

    @property
    def is_tall(self) -> bool:
        longest: Any = self.schema.get("maxLength")
        is_long = longest > _ONE_LINE if is_number(longest) else self.name == "text"
        return not self.options and (is_long or bool({"object", "array"} & set(self.kinds)))

    @property
    def description(self) -> str:
        title = str(self.schema.get("title") or "")
        is_only_the_name = title.lower().replace(" ", "") == self.name.lower().replace("_", "")
        return str(self.schema.get("description") or ("" if is_only_the_name else title))

    @property
    def hint(self) -> str:
        """Such as `integer, ≥ 1, default 5`."""
        kinds = [f"JSON {kind}" if kind in ("object", "array") else kind for kind in self.kinds]
        words = ["" if self.options else " or ".join(kinds) or "any JSON, or text"]
        words += [f"{sign} {self.schema[key]}" for key, sign in _BOUNDS.items() if is_number(self.schema.get(key))]
        if "default" in self.schema:
            words.append(f"default {show_json(self.schema['default'], 40)}")
        elif not self.is_required:
            words.append("optional")
        return ", ".join(filter(None, words)) or "choose"

    def at_first(self, with_defaults: bool = False) -> Entered:
        """Nothing is chosen for the person, except a default that would otherwise go unsent."""
        has_default = "default" in self.schema and (with_defaults or self.is_required)
        default = self.schema.get("default")
        if not self.options:
            return as_text(default) if has_default else ""
        wanted = (default if self.is_multiple and isinstance(default, list) else [default]) if has_default else []
        numbers = [at for at, option in enumerate(self.options) if any(same_json(option.value, it) for it in wanted)]
        return numbers if self.is_multiple else next(iter(numbers), None)


def fields_of(schema: Any) -> list[FormField]:
    known, needed = members(schema, schema), required(flatten(schema, schema))
    known |= {name: {} for name in needed if name not in known}
    fields = []
    for name, member in known.items():
        flat, kinds = flatten(member, schema), types_of(member, schema)
        several = _options(flat.get("items"), schema) if kinds == ["array"] else []
        fields.append(FormField(name, flat, kinds, name in needed, several or _options(member, schema), bool(several)))
    return fields


def _options(member: Any, root: Any) -> list[Option]:
    options: list[Option] = []
    for branch in branches(member, root):
        kinds = set(types_of(branch, root))
        if listed := choices(branch, root):
            titles = [branch.get("title")] if "const" in branch else branch.get("enumNames")
            titles = titles if isinstance(titles, list) and len(titles) == len(listed) else [""] * len(listed)
            options += [Option(value, str(title or "")) for value, title in zip(listed, titles, strict=True)]
        elif kinds and kinds <= {"boolean", "null"}:
            options += map(Option, [value for value in (True, False, None) if json_type(value) in kinds])
        else:
            return []
    return options


def arguments_from(fields: Sequence[FormField], entered: Mapping[str, Entered], root: Any) -> dict[str, Any]:
    """Raises InputError for text of the wrong type."""
    arguments: dict[str, Any] = {}
    for field in fields:
        value = entered[field.name]
        if isinstance(value, list):
            if value or field.is_required:
                arguments[field.name] = [field.options[number].value for number in value]
        elif isinstance(value, int):
            arguments[field.name] = field.options[value].value
        elif value is not None and (text := value if "string" in field.kinds else value.strip()):
            arguments[field.name] = typed(field.name, [text], field.schema, root)
        elif value is not None and field.is_required and "string" in field.kinds:
            arguments[field.name] = ""
    return arguments


@dataclass(frozen=True)
class Form:
    schema: Any
    key: str
    with_defaults: bool = False

    @property
    def fields(self) -> list[FormField]:
        return fields_of(self.schema)[: limits.PLAYGROUND_FIELDS]

    def values(self) -> dict[str, Any]:
        """What the fields hold now, even in a callback. Raises InputError for text of the wrong type."""
        fields = self.fields
        entered = {field.name: state.value(self._key(field), field.at_first(self.with_defaults)) for field in fields}
        return arguments_from(fields, entered, self.schema)

    def show(self) -> None:
        columns: list[Any] = []
        for field in self.fields:
            if field.is_tall:
                place, columns = st.container(), []
            else:
                columns = columns or list(st.columns(_FIELDS_IN_A_ROW))
                place = columns.pop(0)
            with place, st.container(gap="xxsmall"):
                escaped.text(escaped.option(field.name) + (" *" if field.is_required else ""), "wl-label")
                _input(field, self._key(field), field.at_first(self.with_defaults))
                if field.description:
                    escaped.text(field.description, "wl-muted")

    def _key(self, field: FormField) -> str:
        """A field whose options have changed is another field."""
        return f"{self.key} {field.name!a} {hash(repr((field.options, field.is_multiple)))}"


def _input(field: FormField, key: str, usual: Entered) -> None:
    # Streamlit's own label is Markdown, and a screen reader would spell out whatever escapes it.
    name, shown = escaped.name(field.name), {"placeholder": printable(field.hint), "label_visibility": "collapsed"}
    if not field.options:
        assert isinstance(usual, str)
        (state.text_area if field.is_tall else state.text_input)(name, key, printable(usual), **shown)
        return
    labels = [escaped.option(option.label) for option in field.options]
    # Streamlit tells options apart by their labels.
    labels = [f"{label} (#{at + 1})" if labels.count(label) > 1 else label for at, label in enumerate(labels)]
    if isinstance(usual, list):
        state.multiselect(name, range(len(labels)), key, usual, format_func=labels.__getitem__, **shown)
    else:
        state.selectbox(name, range(len(labels)), key, usual, format_func=labels.__getitem__, **shown)
