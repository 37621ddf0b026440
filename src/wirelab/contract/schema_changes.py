"""How one JSON Schema differs from another, in terms of the values that each admits."""

import json
import math
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from wirelab._util.limits import SCHEMA_NODES
from wirelab._util.text import json_type
from wirelab.protocol.json_schema import Schema, flatten, is_number, properties, required
from wirelab.values.schemas import branches

Effect = Literal["narrowed", "widened", "changed", "removed", "added", "described", "defaulted", "noted"]


class SchemaChange(NamedTuple):
    path: str
    effect: Effect
    """`changed` may be both narrower and wider; the last three admit the same values."""
    text: str


_TYPES = ("object", "array", "string", "number", "boolean", "null")
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
# Any change to one of these is taken at its worst: comparing what they admit is out of reach.
_OPAQUE = {
    "string": ("pattern", "format", "contentEncoding", "contentMediaType"),
    "array": ("contains", "minContains", "maxContains", "unevaluatedItems"),
    "object": ("propertyNames", "dependentRequired", "dependentSchemas", "dependencies", "unevaluatedProperties"),
}
_ALWAYS_OPAQUE = ("not", "if", "then", "else", "$ref")
_NOTES: dict[str, Effect] = {
    "description": "described",
    "title": "described",
    "default": "defaulted",
    "deprecated": "noted",
    "x-mcp-header": "noted",
}


def differences(old: Any, new: Any) -> list[SchemaChange]:
    return list(dict.fromkeys(_Comparison(old, new).compare(old, new, "")))


def show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def from_to(old: Any, new: Any) -> str:
    """Values that would look alike, such as with a no-break or an invisible character, are spelt out."""
    before, after = show(old), show(new)
    if _looks(before) == _looks(after):
        before, after = json.dumps(old, sort_keys=True), json.dumps(new, sort_keys=True)
    return f"from {before} to {after}"


def _looks(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKC", text) if unicodedata.category(letter) != "Cf")


class _Comparison:
    def __init__(self, old_root: Any, new_root: Any) -> None:
        self.old_root, self.new_root = old_root, new_root
        self.open: set[tuple[str, str]] = set()
        self.alike: set[tuple[str, str]] = set()

    def compare(self, old: Any, new: Any, path: str) -> list[SchemaChange]:
        pair = (show(old), show(new))
        if pair in self.open or pair in self.alike or (pair[0] == pair[1] and "$ref" not in pair[0]):
            return []
        self.open.add(pair)  # A recursive schema comes back to this pair, and has nothing new to show then.
        found = [*self._notes(old, new, path), *self._alternatives(old, new, path)]
        self.open.remove(pair)
        if not found:
            self.alike.add(pair)
        return found

    def _notes(self, old: Any, new: Any, path: str) -> Iterator[SchemaChange]:
        before, after = flatten(old, self.old_root), flatten(new, self.new_root)
        for key in _NOTES:
            if show(before.get(key)) != show(after.get(key)):
                text = f"{key} changed {from_to(before.get(key), after.get(key))}"
                yield SchemaChange(path, _NOTES[key], text)

    def _alternatives(self, old: Any, new: Any, path: str) -> Iterator[SchemaChange]:
        olds, news = _branches(old, self.old_root), _branches(new, self.new_root)
        pairs = {
            (i, j): list(self._branch(before, after, path))
            for i, before in enumerate(olds)
            for j, after in enumerate(news)
            if _overlap(before, after)
        }
        lost, gained = set(range(len(olds))), set(range(len(news)))
        for i, j in sorted(pairs, key=lambda pair: _distance(pairs[pair])):
            if i in lost and j in gained:
                lost.remove(i)
                gained.remove(j)
                yield from pairs[i, j]
        # An alternative without a partner is no change if another one admits all that it does.
        for (i, j), found in pairs.items():
            effects = {difference.effect for difference in found}
            if not effects & {"narrowed", "changed", "removed"}:
                lost.discard(i)
            if not effects & {"widened", "changed", "removed"}:
                gained.discard(j)
        if lost or gained:
            effect: Effect = "changed" if lost and gained else "narrowed" if lost else "widened"
            same = _names(olds) == _names(news)
            text = f"type changed from {_names(olds)} to {_names(news)}"
            yield SchemaChange(path, effect, f"has {'lost' if lost else 'gained'} an alternative" if same else text)

    def _branch(self, old: Schema, new: Schema, path: str) -> Iterator[SchemaChange]:
        if old["type"] != new["type"]:
            effect: Effect = "narrowed" if new["type"] == "integer" else "widened"
            yield SchemaChange(path, effect, f"type changed from {old['type']} to {new['type']}")
        yield from _values(old, new, path)
        yield from _limits(old, new, path)
        for key in (*_OPAQUE.get(old["type"], ()), *_ALWAYS_OPAQUE):
            yield from _constraint(key, old.get(key), new.get(key), path)
        if old["type"] == "object":
            yield from self._object(old, new, path)
        elif old["type"] == "array":
            yield from _constraint("uniqueItems", old.get("uniqueItems") or None, new.get("uniqueItems") or None, path)
            (old_fixed, old_rest), (new_fixed, new_rest) = _items(old), _items(new)
            for n in range(max(len(old_fixed), len(new_fixed))):
                before, after = [*old_fixed[n:], old_rest][0], [*new_fixed[n:], new_rest][0]
                yield from self.compare(before, after, f"{path}[{n}]")
            yield from self.compare(old_rest, new_rest, f"{path}[]")

    def _object(self, old: Schema, new: Schema, path: str) -> Iterator[SchemaChange]:
        before, after = properties(old), properties(new)
        for name in sorted({*before, *after, *required(old), *required(new)}):
            here = f"{path}.{name}" if path else name
            was_required, is_required = name in required(old), name in required(new)
            if name in before and name not in after:
                yield SchemaChange(here, "removed", "was removed")
            elif name in after and name not in before and not was_required:
                effect: Effect = "narrowed" if is_required else "added"
                yield SchemaChange(here, effect, "is new and required" if is_required else "is new and optional")
            else:
                if was_required != is_required:
                    text = "is now required" if is_required else "is no longer required"
                    yield SchemaChange(here, "narrowed" if is_required else "widened", text)
                yield from self.compare(before.get(name, True), after.get(name, True), here)
        here = f"{path}.*" if path else "*"
        old_rest, new_rest = old.get("additionalProperties", True), new.get("additionalProperties", True)
        if (old_rest is False) != (new_rest is False):
            text = "other properties are now refused" if new_rest is False else "other properties are now allowed"
            # To a reader of output, unknown properties are no worse than a new optional one.
            yield SchemaChange(path, "narrowed" if new_rest is False else "added", text)
        else:
            yield from self.compare(old_rest, new_rest, here)
        old_patterns, new_patterns = old.get("patternProperties"), new.get("patternProperties")
        if (
            isinstance(old_patterns, dict)
            and isinstance(new_patterns, dict)
            and old_patterns.keys() == new_patterns.keys()
        ):
            for pattern in old_patterns:
                yield from self.compare(old_patterns[pattern], new_patterns[pattern], here)
        else:
            yield from _constraint("patternProperties", old_patterns, new_patterns, path)


def _branches(schema: Any, root: Any) -> list[Schema]:
    """The schema as alternatives of one type each, however it spells them."""
    # As many as a schema may have at all: a change in one that was left out would pass unseen.
    spelt = [] if schema is False else branches(schema, root, SCHEMA_NODES + 1)
    return _join_values([typed for branch in spelt for typed in _by_type(branch)])


def _by_type(branch: Schema) -> list[Schema]:
    types = [str(branch["type"])] if "type" in branch else _TYPES
    values = [branch.pop("const")] if "const" in branch else branch.pop("enum", None)
    if not isinstance(values, list):
        return [branch | {"type": kind} for kind in types]
    typed = [(json_type(value), value) for value in map(_whole, values)]
    allowed = [(kind, value) for kind, value in typed if kind in types or (kind == "integer" and "number" in types)]
    return [branch | {"type": kind, "enum": [value]} for kind, value in allowed]


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _join_values(branches: list[Schema]) -> list[Schema]:
    joined: dict[str, Schema] = {}
    for branch in branches:
        if "enum" in branch:
            joined.setdefault(branch["type"], branch | {"enum": []})["enum"] += branch["enum"]
    return [*joined.values(), *(branch for branch in branches if "enum" not in branch)]


def _overlap(first: Schema, second: Schema) -> bool:
    return first["type"] == second["type"] or {first["type"], second["type"]} == {"integer", "number"}


def _distance(found: list[SchemaChange]) -> tuple[int, int]:
    return sum(each.effect not in _NOTES.values() for each in found), len(found)


def _names(branches: list[Schema]) -> str:
    names = list(dict.fromkeys(branch["type"] for branch in branches))
    return "any" if set(names) >= set(_TYPES) else " or ".join(names) or "nothing"


def _items(schema: Schema) -> tuple[list[Any], Any]:
    items, fixed = schema.get("items", True), schema.get("prefixItems")
    if isinstance(items, list):
        return items, schema.get("additionalItems", True)
    return fixed if isinstance(fixed, list) else [], items


def _values(old: Schema, new: Schema, path: str) -> Iterator[SchemaChange]:
    every = {"boolean": [False, True], "null": [None]}.get(old["type"])
    before, after = old.get("enum", every), new.get("enum", every)
    if before is None or after is None:
        yield from _constraint("enum", before, after, path)
        return
    old_values, new_values = set(map(show, before)), set(map(show, after))
    if lost := sorted(old_values - new_values):
        yield SchemaChange(path, "narrowed", f"can no longer be {', '.join(lost)}")
    if gained := sorted(new_values - old_values):
        yield SchemaChange(path, "widened", f"can now be {', '.join(gained)}")


def _limits(old: Schema, new: Schema, path: str) -> Iterator[SchemaChange]:
    numeric = old["type"] in ("integer", "number")
    if not numeric and old["type"] not in _SIZES:
        return
    for side, sign in (("min", 1), ("max", -1)):
        key = side + _SIZES.get(old["type"], "imum")
        whole = old["type"] == new["type"] == "integer"
        (before, old_text), (after, new_text) = (_tightness(each, key, sign, whole) for each in (old, new))
        if before != after:
            yield SchemaChange(
                path, "narrowed" if after > before else "widened", f"{key} changed from {old_text} to {new_text}"
            )
    old_step, new_step = old.get("multipleOf"), new.get("multipleOf")
    if numeric and old_step != new_step:
        if (
            old_step
            and new_step
            and is_number(old_step)
            and is_number(new_step)
            and 0 in (old_step % new_step, new_step % old_step)
        ):
            effect: Effect = "narrowed" if new_step > old_step else "widened"
            yield SchemaChange(path, effect, f"multipleOf changed from {old_step} to {new_step}")
        else:
            yield from _constraint("multipleOf", old_step, new_step, path)


def _tightness(schema: Schema, key: str, sign: int, whole: bool) -> tuple[tuple[float, bool], str]:
    """A limit as a value that is greater the less it admits, and in words."""
    limits = [((0 if sign > 0 and key != "minimum" else -math.inf, False), "none")]
    if is_number(schema.get(key)):
        limits.append(((sign * schema[key], False), show(schema[key])))
    open_limit: Any = schema.get(f"exclusive{key.capitalize()}")
    if is_number(open_limit):
        limit = (math.floor(sign * open_limit) + 1, False) if whole else (sign * open_limit, True)
        limits.append((limit, f"{open_limit} (exclusive)"))
    return max(limits)


def _constraint(key: str, old: Any, new: Any, path: str) -> Iterator[SchemaChange]:
    if show(old) == show(new):
        return
    if old is None:
        yield SchemaChange(path, "narrowed", f"now has {key} {show(new)}")
    elif new is None:
        yield SchemaChange(path, "widened", f"no longer has {key} {show(old)}")
    else:
        yield SchemaChange(path, "changed", f"{key} changed {from_to(old, new)}")
