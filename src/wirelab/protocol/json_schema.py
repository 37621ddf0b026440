"""Reading a server's JSON Schemas: local references, subschemas and validation. Nothing is ever fetched."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

_ONE = ("items", "additionalProperties", "additionalItems", "contains", "propertyNames", "not", "if", "then", "else")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def lookup(root: Any, reference: str) -> Any:
    """What a `#/...` reference points at, or None."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    node = root
    for part in unquote(reference).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            node = node[int(key)]
        elif isinstance(node, dict) and key in node:
            node = node[key]
        else:
            return None
    return node


def flatten(schema: Any, root: Any, _following: tuple[str, ...] = ()) -> Schema:
    """One level of a schema with its `$ref` and `allOf` merged in."""
    if not isinstance(schema, dict):
        return {}
    flat = dict(schema)
    parts = flat.pop("allOf") if isinstance(flat.get("allOf"), list) else []
    reference = flat.get("$ref")
    if isinstance(reference, str) and reference not in _following and (target := lookup(root, reference)) is not None:
        del flat["$ref"]
        parts, _following = [target, *parts], (*_following, reference)
    for part in parts:
        flat = merge(flatten(part, root, _following), flat)
    return flat


def merge(first: Schema, second: Schema) -> Schema:
    """A schema for the values that fit both, as far as one keyword of each name can say it."""
    merged = first | second
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key == "required" and isinstance(one, list) and isinstance(other, list):
            merged[key] = one + [name for name in other if name not in one]
        elif key == "properties" and isinstance(one, dict) and isinstance(other, dict):
            merged[key] = one | other | {name: {"allOf": [one[name], other[name]]} for name in one if name in other}
        elif key == "enum" and isinstance(one, list) and isinstance(other, list):
            merged[key] = [value for value in one if value in other]
        elif is_number(one) and is_number(other) and key.lower().removeprefix("exclusive")[:3] in ("min", "max"):
            merged[key] = max(one, other) if "min" in key.lower() else min(one, other)
    return merged


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def properties(schema: Any) -> Schema:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def required(schema: Any) -> list[str]:
    found = schema.get("required") if isinstance(schema, dict) else None
    return [name for name in found if isinstance(name, str)] if isinstance(found, list) else []


def walk(schema: Any, path: str = "") -> Iterator[tuple[str, Schema]]:
    """Every subschema with its JSON pointer. Data such as `default` and `enum` is not entered."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for key, value in schema.items():
        if key in _MAPS and isinstance(value, dict):
            for name, child in value.items():
                yield from walk(child, f"{path}/{key}/{name}")
        elif key in _LISTS and isinstance(value, list):
            for index, child in enumerate(value):
                yield from walk(child, f"{path}/{key}/{index}")
        elif key in _ONE:
            yield from walk(value, f"{path}/{key}")


def misfit(schema: Any, value: Any) -> str | None:
    """Why a value does not fit a schema. None if it does, or if the schema cannot be used."""
    import jsonschema_rs  # not at the top, as `wirelab call` reads schemas and must start fast

    try:
        error = next(jsonschema_rs.validator_for(schema, offline=True, validate_formats=False).iter_errors(value), None)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None
    if error is None:
        return None
    return f"{error.message} at /{'/'.join(map(str, error.instance_path))}" if error.instance_path else error.message
