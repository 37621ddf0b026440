"""Turns `key=value` words into arguments, typed by a schema."""

import contextlib
import json
import math
import re
from collections.abc import Sequence
from typing import Any

from wirelab._util.errors import InputError
from wirelab._util.limits import LimitExceeded
from wirelab._util.text import json_type, one_line
from wirelab.protocol.json_schema import Schema, flatten
from wirelab.protocol.wire.codec import NOT_JSON, decode, dig, objects, same_json
from wirelab.protocol.wire.content import json_in
from wirelab.values.schemas import branches, choices, members, types_of

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,4000}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORD = re.compile(r"""(?P<key>[^\s='"]+=)?(?:'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|(?P<bare>\S*))""")
_WANTED = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
    "array": "a JSON list",
    "object": "a JSON object",
}


def json_object(text: str | bytes, what: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
        # Once more, strictly: the lenient reading takes NaN, and any depth.
        if decode(json.dumps(value)) is NOT_JSON:
            raise InputError(f"{what} holds a number that JSON cannot carry")
    except (ValueError, RecursionError, LimitExceeded) as error:
        raise InputError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f'{what} must be a JSON object, such as {{"name": "value"}}')
    return value


def split_pairs(words: Sequence[str]) -> dict[str, list[str]]:
    """Each key's values, in order."""
    pairs: dict[str, list[str]] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if word.lstrip().startswith("{"):
            raise InputError("arguments are KEY=VALUE; a JSON object goes after --args")
        if not (key and equals):
            raise InputError(f"'{one_line(word, 40)}' is not KEY=VALUE; a value with spaces needs quotes")
        pairs.setdefault(key, []).append(value)
    return pairs


def typed_arguments(pairs: dict[str, list[str]], schema: Any, base: dict[str, Any] | None = None) -> dict[str, Any]:
    """`base` with the pairs laid over it. `a.b=1` reaches into an object, unless 'a.b' is itself a name."""
    arguments = dict(base or {})
    for key, texts in pairs.items():
        holder, known, name = arguments, schema, key
        while name not in members(known, schema) and name.partition(".")[0] in members(known, schema):
            outer, _, name = name.partition(".")
            holder[outer] = dict(holder[outer]) if isinstance(holder.get(outer), dict) else {}
            holder, known = holder[outer], members(known, schema)[outer]
        extra = flatten(known, schema).get("additionalProperties")
        holder[name] = typed(key, texts, members(known, schema).get(name, extra), schema)
    return arguments


def typed(key: str, texts: Sequence[str], schema: Any, root: Any) -> Any:
    """A key that is repeated, or given one plain value, makes a list where the schema wants one."""
    kinds = types_of(schema, root)
    if len(texts) == 1 and (value := _one_value(texts[0], schema, root)) is not NOT_JSON:
        return value
    if "array" in kinds and not (len(texts) == 1 and texts[0].lstrip().startswith("[")):
        items = next((branch["items"] for branch in branches(schema, root) if "items" in branch), None)
        values = [_one_value(text, items, root) for text in texts]
        if NOT_JSON not in values:
            return values
        raise _misfit(f"each item of {key}", types_of(items, root), texts[values.index(NOT_JSON)])
    if len(texts) > 1:
        raise InputError(f"{key} is given more than once, but it is not a list")
    raise _misfit(key, kinds, texts[0])


def _misfit(subject: str, kinds: Sequence[str], text: str) -> InputError:
    wanted = " or ".join(_WANTED[kind] for kind in kinds if kind in _WANTED)
    return InputError(f"{subject} takes {wanted}, not '{one_line(text, 60)}'")


def _one_value(text: str, schema: Any, root: Any) -> Any:
    """NOT_JSON if the text can be none of the schema's types."""
    kinds, parsed, listed = types_of(schema, root), json_in(text), choices(schema, root)
    if isinstance(parsed, float) and not math.isfinite(parsed):
        parsed = NOT_JSON
    if text in listed:
        return text
    if parsed is not NOT_JSON and any(same_json(parsed, choice) for choice in listed):
        return parsed
    if parsed is not NOT_JSON and not isinstance(parsed, str) and (not kinds or json_type(parsed) in kinds):
        # Where text would do too, a value is taken for something else only if no digit of it is lost.
        is_exact = not isinstance(parsed, float) or repr(parsed) == text
        if is_exact or (kinds and "string" not in kinds):
            return parsed
    if "string" in kinds or not kinds:
        return text
    if {"integer", "number"} & set(kinds) and _INTEGER.fullmatch(text):
        return int(text)
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        if "number" in kinds:
            return number
        if "integer" in kinds and number.is_integer() and abs(number) < 2**53:
            return int(number)
    return _BOOLEANS.get(text.lower(), NOT_JSON) if "boolean" in kinds else NOT_JSON


def prompt_schema(prompt: Any) -> Schema:
    """A prompt's arguments in the form of a tool's. They are all text."""
    listed = [given for given in objects(dig(prompt, "arguments")) if isinstance(given.get("name"), str)]
    return {
        "properties": {given["name"]: {"type": "string", "description": given.get("description")} for given in listed},
        "required": [given["name"] for given in listed if given.get("required")],
    }


def split_words(text: str) -> list[str]:
    """A typed line's KEY=VALUE words. A value may be in quotes, or be JSON; a backslash or an apostrophe is itself."""
    words = []
    while text := text.lstrip():
        found = _WORD.match(text)
        assert found
        key, value, end = found["key"] or "", found["bare"], found.end()
        if found["single"] is not None:
            value = found["single"]
        elif found["double"] is not None:
            value = found["double"] if (read := json_in(f'"{found["double"]}"')) is NOT_JSON else read
        elif value[:1] in ("'", '"'):
            raise InputError(f"the quote in {one_line(found[0], 40)} is not closed")
        elif value[:1] in ("[", "{"):
            with contextlib.suppress(ValueError, RecursionError):
                end = max(end, json.JSONDecoder().raw_decode(text, found.start("bare"))[1])
            value = text[found.start("bare") : end]
        words.append(key + value)
        text = text[end:]
    return words
