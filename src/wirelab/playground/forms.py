"""A form's fields from a JSON Schema, and arguments from what was typed in them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wirelab._util.text import show_json
from wirelab.client.arguments import branches, choices, members, typed, types_of
from wirelab.protocol.json_schema import Schema, flatten, is_number, required

_ONE_LINE = 200  # characters; a text that may be longer gets a taller box
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


@dataclass(frozen=True)
class Field:
    name: str
    schema: Schema
    kinds: list[str]
    is_required: bool
    options: list[Any]  # if no other value will do

    @property
    def is_tall(self) -> bool:
        longest: Any = self.schema.get("maxLength")
        is_long = longest > _ONE_LINE if is_number(longest) else self.name == "text"
        return is_long or bool({"object", "array"} & set(self.kinds))

    @property
    def description(self) -> str:
        return str(self.schema.get("description") or "")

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
        return ", ".join(filter(None, words))


def fields_of(schema: Any) -> list[Field]:
    known, needed = members(schema, schema), required(flatten(schema, schema))
    known |= {name: {} for name in needed if name not in known}
    return [
        Field(name, flatten(member, schema), types_of(member, schema), name in needed, _options(member, schema))
        for name, member in known.items()
    ]


def _options(member: Any, root: Any) -> list[Any]:
    options: list[Any] = []
    for branch in branches(member, root):
        kinds = set(types_of(branch, root))
        if listed := choices(branch, root):
            options += listed
        elif kinds and kinds <= {"boolean", "null"}:
            options += [True, False] * ("boolean" in kinds) + [None] * ("null" in kinds)
        else:
            return []
    return options


def option_label(option: Any) -> str:
    return option if isinstance(option, str) and option.strip() else json.dumps(option, ensure_ascii=False)


def arguments_from(fields: Sequence[Field], entered: Mapping[str, str | int | None], root: Any) -> dict[str, Any]:
    """`entered` holds each field's text or the number of its option. Raises InputError for text of the wrong type."""
    arguments = {}
    for field in fields:
        value = entered[field.name]
        if isinstance(value, int):
            arguments[field.name] = field.options[value]
        elif value is not None and (text := value if "string" in field.kinds else value.strip()):
            arguments[field.name] = typed(field.name, [text], field.schema, root)
        elif value is not None and field.is_required and "string" in field.kinds:
            arguments[field.name] = ""
    return arguments
