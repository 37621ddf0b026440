"""Holds a message to its revision's shape.

The shapes are the SDK's own types, turned into JSON Schema because the models themselves coerce
(`"false"` passes for a boolean) and a validator does not.
"""

import json
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import jsonschema_rs

from wirelab._util.text import one_line
from wirelab.protocol.wire.codec import dig

Role = Literal["result", "notification", "request"]

_MOST_FLAWS = 20
_building = threading.Lock()  # cases run side by side, and each would build the same validator


class Flaw(NamedTuple):
    path: tuple[str | int, ...]  # within the result, or within the whole notification or request
    message: str


def is_known(role: Role, method: str, revision: str) -> bool:
    with _building:
        return _validator(role, method, revision, False) is not None


def flaws(role: Role, method: str, revision: str, value: Any) -> list[Flaw]:
    """Where a message departs from its shape. A method that the revision does not define has none."""
    result_type = dig(value, "resultType") if role == "result" else None
    if result_type == "task" or (role == "result" and isinstance(dig(value, "task"), dict)):
        return []
    with _building:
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
def _validator(role: Role, method: str, revision: str, asks_for_input: bool) -> jsonschema_rs.Validator | None:
    from mcp_types import methods

    tables = {
        "result": methods.SERVER_RESULTS,
        "notification": methods.SERVER_NOTIFICATIONS,
        "request": methods.SERVER_REQUESTS,
    }
    model: Any = tables[role].get((method, revision))
    # Left as a union, a bad result would pass as the laxer `input_required`.
    for branch in get_args(model):
        if (branch.__name__ == "InputRequiredResult") == asks_for_input:
            return _compiled(branch)
    return _compiled(model) if model else None


@cache
def _compiled(model: Any) -> jsonschema_rs.Validator:
    from pydantic import TypeAdapter

    return jsonschema_rs.validator_for(TypeAdapter(model).json_schema(by_alias=True), validate_formats=False)


def path_text(path: Iterable[str | int], root: str = "$") -> str:
    """A location as JSONPath."""
    parts = (
        f"[{part}]" if isinstance(part, int) else f".{part}" if part.isidentifier() else f"[{part!r}]" for part in path
    )
    return root + "".join(parts)
