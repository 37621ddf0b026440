"""Validates a file against its model, and words what is wrong for the person who wrote it."""

from typing import Any, TypeVar, get_args

from pydantic_core import ValidationError

from wirelab._util.errors import InputError, suggestion
from wirelab._util.models import Strict
from wirelab._util.source import Source, Where
from wirelab._util.text import json_type

Model = TypeVar("Model", bound=Strict)

_KINDS = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
}
_FOUND = {"null": "empty", "string": "text", "array": "a list", "object": "a mapping", "boolean": "true or false"}


def validate(source: Source, model: type[Model]) -> Model:
    version = source.data.get("format") if isinstance(source.data, dict) else None
    if isinstance(version, int) and version > 1:
        raise source.error(("format",), f"this file has format {version}; this Wirelab reads format 1, so upgrade it")
    try:
        return model.model_validate(source.data)
    except ValidationError as error:
        problems = [(_place(source.data, problem["loc"]), problem) for problem in error.errors()]
        # A misspelt key causes other errors, so it goes first; of a union's branches, the one that got furthest.
        where, problem = min(problems, key=lambda pair: (pair[1]["type"] != "extra_forbidden", -len(pair[0])))
        alternatives = [other for place, other in problems if place == where]
        raise _explain(source, model, where, dict(problem), [dict(other) for other in alternatives]) from None


def _place(data: Any, location: Where) -> Where:
    """The location without the names that pydantic gives to a union's branches."""
    place: list[str | int] = []
    for part in location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            data = data[part]  # type: ignore[index]
            place.append(part)
    return tuple(place)


def _explain(
    source: Source, model: type[Strict], where: Where, problem: dict[str, Any], alternatives: list[dict[str, Any]]
) -> InputError:
    name = next((f"'{part}'" for part in reversed(where) if isinstance(part, str)), "the file")
    subject = f"each item of {name}" if where and isinstance(where[-1], int) else name
    problem = next((other for other in alternatives if other["type"] not in _KINDS), problem)
    kind, value = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        cause = f"unknown key {name}.{suggestion(str(where[-1]), _keys_at(model, where[:-1]))}"
    elif kind == "missing":
        cause = f"the key '{problem['loc'][-1]}' is missing"
    elif kind == "literal_error":
        near = suggestion(value, problem["ctx"]["expected"].split("'")[1::2]) if isinstance(value, str) else ""
        cause = f"{subject} must be {problem['ctx']['expected']}{'.' + near if 'mean' in near else ''}"
    elif kind in _KINDS:
        wanted = " or ".join(dict.fromkeys(_KINDS[other["type"]] for other in alternatives))
        quotes = "; put quotes around it" if "text" in wanted and isinstance(value, int | float) else ""
        cause = f"{subject} must be {wanted}, but it is {_FOUND.get(json_type(value), 'a number')}{quotes}"
    elif kind == "value_error":
        cause = str(problem["ctx"]["error"])
    elif kind in ("too_short", "string_too_short"):
        cause = f"{subject} must not be empty"
    else:
        cause = f"{subject}: {problem['msg'].replace('Input should', 'it must')}"
    return source.error(where, cause)


def _keys_at(model: type[Strict], where: Where) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for part in where:
        if part in fields and (inner := _model_in(fields[str(part)].annotation)):
            fields = {field.alias or name: field for name, field in inner.model_fields.items()}
    return list(fields)


def _model_in(annotation: Any) -> type[Strict] | None:
    if isinstance(annotation, type) and issubclass(annotation, Strict):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
