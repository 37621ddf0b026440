"""Holds a message to its revision's shape.

The shapes are the SDK's own types, turned into JSON Schema because the models themselves coerce
(`"false"` passes for a boolean) and a validator does not. scripts/derive_shapes.py writes them to shapes.json.
"""

import json
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jsonschema_rs

from wirelab._util.text import one_line
from wirelab.protocol.wire.codec import dig

Role = Literal["result", "notification", "request"]

FILE = Path(__file__).with_suffix(".json")

_MOST_FLAWS = 20  # of one message; a long list repeats the same flaw in every item
_REFERENCE = re.compile(r'"#/\$defs/([^"]+)"')


class Flaw(NamedTuple):
    path: tuple[str | int, ...]  # within the result, or within the whole notification or request
    message: str


def is_known(role: Role, method: str, revision: str) -> bool:
    return f"{revision} {role} {method}" in _shipped()["messages"]


def flaws(role: Role, method: str, revision: str, value: Any) -> list[Flaw]:
    """Where a message departs from its shape. A method that the revision does not define has none."""
    result_type = dig(value, "resultType") if role == "result" else None
    if result_type == "task" or (role == "result" and isinstance(dig(value, "task"), dict)):
        return []
    validator = _validator(role, method, revision, result_type == "input_required")
    return schema_flaws(validator, value) if validator else []


def schema_flaws(validator: jsonschema_rs.Validator, value: Any) -> list[Flaw]:
    """Where a value breaks a schema, with each union narrowed to the branch that was meant."""
    try:
        errors = [] if validator.is_valid(value) else _narrowed(validator.iter_errors(value))
    except UnicodeError:  # the validator cannot take a lone surrogate, which JSON allows
        return schema_flaws(validator, json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace")))
    return [Flaw(tuple(error.instance_path), _shortened(error.message)) for error in errors[:_MOST_FLAWS]]


def _shortened(message: str) -> str:
    """Cuts the middle out of a validator's message, which begins with the value and ends with what is wrong."""
    whole = one_line(message, len(message) * 2)
    return whole if len(whole) <= 200 else f"{whole[:100]} ... {whole[-90:]}"


def _narrowed(errors: Iterable[jsonschema_rs.ValidationError]) -> list[jsonschema_rs.ValidationError]:
    found = []
    for error in errors:
        if branches := getattr(error.kind, "context", None):
            depth = len(error.instance_path)
            found += _narrowed(min(branches, key=lambda branch: _distance(branch, depth)))
        else:
            found.append(error)
    return found


def _distance(branch: list[jsonschema_rs.ValidationError], depth: int) -> tuple[bool, bool, int]:
    """Ranks a union's branches: one for another JSON type or another `type` tag was not the one meant."""
    keywords = [
        (error.schema_path[-1] if error.schema_path else "", len(error.instance_path) - depth) for error in branch
    ]
    return ("type", 0) in keywords, ("const", 1) in keywords, len(branch)


@cache
def _shipped() -> Any:
    return json.loads(FILE.read_bytes())


@lru_cache(maxsize=1024)  # a server may make up methods without end
def _validator(role: Role, method: str, revision: str, asks_for_input: bool) -> jsonschema_rs.Validator | None:
    names = _shipped()["messages"].get(f"{revision} {role} {method}", [])
    # Left as a union, a bad result would pass as the laxer `input_required`.
    meant = [name for name in names if name.endswith(".InputRequiredResult") == asks_for_input] or names
    return _compiled(meant[0]) if meant else None


@cache
def _compiled(name: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema_of(name), validate_formats=False)


def schema_of(name: str) -> dict[str, Any]:
    """A model's schema with only the definitions that it needs, as compiling takes time for each."""
    models, needed = _shipped()["models"], [name]
    for model in needed:
        needed += set(_REFERENCE.findall(json.dumps(models[model]))).difference(needed)
    return {"$ref": f"#/$defs/{name}", "$defs": {model: models[model] for model in needed}}
