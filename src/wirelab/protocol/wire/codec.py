"""JSON as the wire has it: strict UTF-8, no NaN, large integers kept exact."""

import json
import re
from math import isinf
from typing import Any, Final, NoReturn

import orjson

from wirelab._util import limits

NOT_JSON: Final[Any] = type("NotJson", (), {"__repr__": lambda _: "NOT_JSON"})()


def _refuse_constant(name: str) -> NoReturn:
    raise json.JSONDecodeError(name, "", 0)


def _finite(text: str) -> float:
    """1e999 would become infinity, which cannot be written as JSON again."""
    if isinf(number := float(text)):
        raise ValueError(text)
    return number


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_refuse_constant)
_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
# Every digit becomes 0 and every opening bracket [, so that a search and a count tell a plain message.
_SKETCH = bytes.maketrans(b"123456789{", b"000000000[")
_MAY_BE_JSON = re.compile(r'\s*([-\d{["]|true|false|null)')
_LONG_NUMBER = b"0" * 19  # past 64 bits, orjson rounds an integer without a word


def encode(message: Any) -> bytes:
    # Raw UTF-8 shows up servers that mangle it. A lone surrogate comes out as its JSON escape.
    try:
        return orjson.dumps(message)
    except orjson.JSONEncodeError:
        return _encoder.encode(message).encode(errors="backslashreplace")


def decode(data: bytes | str) -> Any:
    """The value, or NOT_JSON. Raises LimitExceeded for nesting or a number that the rest of the program cannot take."""
    if len(data) > limits.VALUES and rough_values(data) > limits.VALUES:
        raise limits.LimitExceeded(f"a message holds more than the limit of {limits.VALUES:,} values")
    if isinstance(data, str) and not _MAY_BE_JSON.match(data):
        return NOT_JSON  # as most of a tool's texts are, and failing to parse is slow
    # orjson is several times as fast, which load needs, but it does not take all that is legal.
    if isinstance(data, bytes):
        sketch = data.translate(_SKETCH)
        if _LONG_NUMBER not in sketch and sketch.count(b"[") <= limits.FRAME_DEPTH:
            try:
                return orjson.loads(data)
            except orjson.JSONDecodeError:
                pass
    try:
        text = data.decode() if isinstance(data, bytes) else data
        value = _decoder.decode(text)
    except (json.JSONDecodeError, UnicodeDecodeError):
        return NOT_JSON
    except ValueError:
        raise limits.LimitExceeded("a number is beyond the limit: 1.8e308, or 4,300 digits for an integer") from None
    except RecursionError:
        raise _too_deep() from None
    if text.count("{") + text.count("[") > limits.FRAME_DEPTH and _is_too_deep(value):
        raise _too_deep()
    return value


def rough_values(data: bytes | str) -> int:
    """Estimates the number of values before parsing, as a parsed value can take thirty times the memory of its text."""
    return sum(map(data.count, b",[{")) if isinstance(data, bytes) else sum(map(data.count, ",[{"))


def _too_deep() -> limits.LimitExceeded:
    return limits.LimitExceeded(f"a message is nested deeper than the limit of {limits.FRAME_DEPTH} levels")


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.FRAME_DEPTH):
        children = (parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for siblings in children for child in siblings if isinstance(child, dict | list)]
    return bool(level)


def same_json(left: Any, right: Any) -> bool:
    """Equality as JSON means it: `true` is not `1`, and `1` is `1.0`."""
    if left != right:
        return False
    if isinstance(left, dict):
        for key, value in left.items():
            # Only 0 and 1 can be taken for a boolean.
            if (value in (0, 1) or isinstance(value, (dict, list))) and not same_json(value, right[key]):
                return False
        return True
    if isinstance(left, list):
        return all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def dig(value: Any, *keys: str) -> Any:
    """`value[key]...`, or None where a server sent something else than objects with those keys."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
