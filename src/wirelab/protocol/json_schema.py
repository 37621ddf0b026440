"""Reading a server's JSON Schemas: local references, subschemas and validation. Nothing is ever fetched."""

import json
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import repeat
from typing import Any
from urllib.parse import unquote

from wirelab._util import limits
from wirelab.protocol.wire.codec import encode

Schema = dict[str, Any]

TOO_COSTLY = (
    f"the schema is too costly to evaluate: with its references followed, it is past the limit of "
    f"{limits.SCHEMA_NODES:,} subschemas for one value, or {limits.SCHEMA_STEPS:,} in all"
)

_ONE = ("items", "additionalProperties", "additionalItems", "contains", "propertyNames", "not", "if", "then", "else")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_FOR_ITEMS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
_FOR_ANY_MEMBER = ("additionalProperties", "unevaluatedProperties", "propertyNames", "patternProperties")
_KEYED = ("dependentSchemas", "dependencies", "patternProperties")
_OWN_STEP = 50  # what it costs to follow a subschema here, against the validator's visit to it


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


def flatten(schema: Any, root: Any) -> Schema:
    """One level of a schema with its `$ref` and `allOf` merged in. One that is too costly loses its branches."""
    if len(_applying([schema], root)) > limits.SCHEMA_NODES:
        return {key: value for key, value in schema.items() if key not in _IN_PLACE}
    return _flatten(schema, root, ())


def _flatten(schema: Any, root: Any, following: tuple[str, ...]) -> Schema:
    if not isinstance(schema, dict):
        return {}
    flat = dict(schema)
    parts = flat.pop("allOf") if isinstance(flat.get("allOf"), list) else []
    reference = flat.get("$ref")
    if isinstance(reference, str) and reference not in following and (target := lookup(root, reference)) is not None:
        del flat["$ref"]
        parts, following = [target, *parts], (*following, reference)
    for part in parts:
        flat = merge(_flatten(part, root, following), flat)
    return flat


def merge(first: Schema, second: Schema) -> Schema:
    """A schema for the values that fit both, as far as one keyword of each name can say it."""
    merged = first | second
    for key in first.keys() & second.keys():
        own, other = first[key], second[key]
        if key == "required" and isinstance(own, list) and isinstance(other, list):
            merged[key] = own + [name for name in other if name not in own]
        elif key == "properties" and isinstance(own, dict) and isinstance(other, dict):
            merged[key] = own | other | {name: {"allOf": [own[name], other[name]]} for name in own if name in other}
        elif key == "enum" and isinstance(own, list) and isinstance(other, list):
            merged[key] = [value for value in own if value in other]
        elif is_number(own) and is_number(other) and key.lower().removeprefix("exclusive")[:3] in ("min", "max"):
            merged[key] = max(own, other) if "min" in key.lower() else min(own, other)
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


def is_too_costly(schema: Any, value: Any = None) -> bool:
    """Whether validating could take hours, as it can when references fan out. A validator cannot be interrupted.

    With no value, asks that of each subschema.
    """
    referring = [node for _, node in walk(schema) if not node.keys().isdisjoint(_REFERENCES)]
    if not referring:
        return False
    steps = 0
    if value is None:
        for node in (schema, *referring):
            steps += (found := len(_applying([node], schema))) * _OWN_STEP
            if found > limits.SCHEMA_NODES or steps > limits.SCHEMA_STEPS:
                return True
        return False
    # By the subschemas of a value's parent and its name there; the items of a list share theirs.
    known: dict[tuple[int, str | None], list[Schema]] = {(0, None): _applying([schema], schema)}
    waiting = [(known[0, None], value)]
    while waiting:
        nodes, value = waiting.pop()
        members = (
            value.items() if isinstance(value, dict) else zip(repeat(None), value) if isinstance(value, list) else ()
        )
        steps += len(nodes)
        for name, member in members:
            if len(nodes) > limits.SCHEMA_NODES or steps > limits.SCHEMA_STEPS:
                break
            if (key := (id(nodes), name)) not in known:
                known[key] = _applying([child for node in nodes for child in _for_member(node, name)], schema)
                steps += (len(nodes) + len(known[key])) * _OWN_STEP
            if known[key]:
                waiting.append((known[key], member))
        if len(nodes) > limits.SCHEMA_NODES or steps > limits.SCHEMA_STEPS:
            return True
    return False


def _applying(schemas: list[Any], root: Any) -> list[Schema]:
    """The subschemas that apply to the same value as `schemas`, each as often as it does. Stops past the limit."""
    found: list[Schema] = []
    targets: dict[str, Any] = {}
    waiting: list[tuple[Any, tuple[str, ...]]] = [(schema, ()) for schema in schemas]
    while waiting and len(found) <= limits.SCHEMA_NODES:
        node, following = waiting.pop()
        if isinstance(node, dict):
            found.append(node)
            waiting += [(child, following) for child in _under(node, _IN_PLACE)]
            for reference in map(node.get, _REFERENCES):
                if isinstance(reference, str) and reference not in following:
                    if reference not in targets:
                        targets[reference] = _target(root, reference)
                    waiting.append((targets[reference], (*following, reference)))
    return found


def _target(root: Any, reference: str) -> Any:
    """Like `lookup`, but also by `$id` and by anchor."""
    if (found := lookup(root, reference)) is not None:
        return found
    address, _, fragment = reference.partition("#")
    for _, node in walk(root):
        if fragment and not fragment.startswith("/"):
            if fragment in (node.get("$anchor"), node.get("$dynamicAnchor")) or node.get("$id") == reference:
                return node
        elif "$id" in node and str(node["$id"]).endswith(address) and (found := lookup(node, f"#{fragment}")):
            return found
    return None


def _for_member(node: Schema, name: str | None) -> list[Any]:
    """The subschemas that may apply to an object's member or, with no name, to an item of a list."""
    return _under(node, _FOR_ITEMS) if name is None else [properties(node).get(name), *_under(node, _FOR_ANY_MEMBER)]


def _under(node: Schema, keywords: tuple[str, ...]) -> list[Any]:
    found: list[Any] = []
    for keyword in node.keys() & keywords:
        held = node[keyword]
        found += (
            held
            if isinstance(held, list)
            else held.values()
            if keyword in _KEYED and isinstance(held, dict)
            else [held]
        )
    return found


def misfit(schema: Any, value: Any) -> str | None:
    """Why a value does not fit a schema, or TOO_COSTLY. None if it fits, or if the schema is invalid."""
    return _compiled_misfit(encode(schema))(value)


@lru_cache(maxsize=256)  # a tool's results are all held to one schema, and compiling it costs several calls
def _compiled_misfit(schema: bytes) -> Callable[[Any], str | None]:
    return misfit_of(json.loads(schema))


def misfit_of(schema: Any) -> Callable[[Any], str | None]:
    """`misfit` for many values: the schema is compiled once."""
    import jsonschema_rs  # not at the top, as `wirelab call` reads schemas and must start fast

    compiled = cache(lambda: jsonschema_rs.validator_for(schema, offline=True, validate_formats=False))
    refers = any(not node.keys().isdisjoint(_REFERENCES) for _, node in walk(schema))

    def why(value: Any) -> str | None:
        if refers and is_too_costly(schema, value):
            return TOO_COSTLY
        try:
            error = next(compiled().iter_errors(value), None)
        except (ValueError, jsonschema_rs.ReferencingError):
            return None
        if error is None:
            return None
        place = "/".join(map(str, error.instance_path))
        return f"{error.message} at /{place}" if error.instance_path else error.message

    return why
