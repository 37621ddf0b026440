"""What a JSON Schema allows, whichever way it is spelt: its alternatives, members, choices and types."""

from collections.abc import Iterator
from typing import Any

from wirelab._util.errors import nearest, suggestion
from wirelab._util.text import json_type, one_line
from wirelab.protocol.json_schema import Schema, flatten, merge, properties

TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_MOST_BRANCHES = 1000  # followed for one schema, as unions of unions multiply


def branches(schema: Any, root: Any, most: int = _MOST_BRANCHES) -> list[Schema]:
    """A schema's alternatives in their order, each with at most one type and no reference."""
    waiting, found = [flatten(schema, root)], []
    unions: list[Schema] = []  # those met so far: a schema may be its own alternative
    for _ in range(most):
        if not waiting:
            break
        branch = waiting.pop()
        if key := next((key for key in ("anyOf", "oneOf") if isinstance(branch.get(key), list) and branch[key]), None):
            options = [option for option in branch.pop(key)[:most] if option is not False]
            merged = [merge(flatten(option, root), branch) for option in options]
            waiting += [option for option in reversed(merged) if option not in unions]
            unions += [dict(option) for option in merged if option.keys() & {"anyOf", "oneOf"}]
        elif isinstance(branch.get("type"), list):
            found += [branch | {"type": kind} for kind in branch["type"]]
        else:
            found.append(branch)
    return found


def members(schema: Any, root: Any) -> Schema:
    """The properties of all alternatives."""
    return {name: member for branch in branches(schema, root) for name, member in properties(branch).items()}


def choices(schema: Any, root: Any) -> list[Any]:
    return [value for branch in branches(schema, root) for value in _listed(branch)]


def _listed(branch: Schema) -> list[Any]:
    return [branch["const"]] if "const" in branch else branch["enum"] if isinstance(branch.get("enum"), list) else []


def types_of(schema: Any, root: Any) -> list[str]:
    """Empty if any will do."""
    kinds: list[Any] = []
    for branch in branches(schema, root):
        declared = branch.get("type") or [json_type(value) for value in _listed(branch)]
        declared = declared or [kind for key, kind in (("properties", "object"), ("items", "array")) if key in branch]
        if not declared:
            return []
        kinds += declared if isinstance(declared, list) else [declared]
    return list(dict.fromkeys(kind for kind in kinds if kind in TYPES))


def unknown_arguments(arguments: dict[str, Any], schema: Any, root: Any, lead: str = "") -> Iterator[tuple[str, bool]]:
    """A sentence on each argument that the schema does not name, and whether it is surely a mistake."""
    known, flat = members(schema, root), flatten(schema, root)
    extra = flat.get("additionalProperties")
    is_open = extra not in (None, False) or "patternProperties" in flat or (not known and extra is None)
    for name, value in arguments.items():
        if name in known:
            if isinstance(value, dict):
                yield from unknown_arguments(value, known[name], root, f"{lead}{name}.")
        elif not is_open:
            unused = [other for other in known if other not in arguments]
            is_near = nearest(name, unused) is not None
            hint = suggestion(name, unused if is_near else known)
            yield f"no argument '{lead}{one_line(name, 60)}'.{hint}", is_near or extra is False
