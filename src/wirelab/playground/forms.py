"""A form's fields from a JSON Schema, and arguments from what was typed in them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wirelab._util.templates import as_text
from wirelab._util.text import show_json
from wirelab.interactive.arguments import typed
from wirelab.protocol.json_schema import Schema, flatten, is_number, required
from wirelab.protocol.wire.codec import same_json
from wirelab.values.schemas import branches, choices, members, types_of

Entered = str | int | list[int] | None  # a field's text, or the numbers of the options that are chosen

_ONE_LINE = 200  # characters; a text that may be longer gets a taller box
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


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
class Field:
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
        numbers = [at for at, option in enumerate(self.options) if any(same_json(option.value, one) for one in wanted)]
        return numbers if self.is_multiple else next(iter(numbers), None)


def fields_of(schema: Any) -> list[Field]:
    known, needed = members(schema, schema), required(flatten(schema, schema))
    known |= {name: {} for name in needed if name not in known}
    fields = []
    for name, member in known.items():
        flat, kinds = flatten(member, schema), types_of(member, schema)
        several = _options(flat.get("items"), schema) if kinds == ["array"] else []
        fields.append(Field(name, flat, kinds, name in needed, several or _options(member, schema), bool(several)))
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
            options += map(Option, [True, False] * ("boolean" in kinds) + [None] * ("null" in kinds))
        else:
            return []
    return options


def arguments_from(fields: Sequence[Field], entered: Mapping[str, Entered], root: Any) -> dict[str, Any]:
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
