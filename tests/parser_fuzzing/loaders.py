"""Fuzz targets for the files that users write. A file loads, or is refused with its name and a line."""

import copy
import re
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from tests.support import ROOT
from wirelab._util.errors import InputError
from wirelab._util.files import decode_text
from wirelab._util.limits import LimitExceeded
from wirelab._util.source import Source
from wirelab._util.yaml_file import parse_yaml
from wirelab.lab.config import load_lab
from wirelab.program.loader import load_scenario
from wirelab.protocol.wire.codec import NOT_JSON, decode, encode
from wirelab.values.paths import PathError, json_path

FILE = Path("fuzzed.yaml")

SCENARIO = rb"""scenario: All keys
format: 1
server: mine
tags: [a]
needs: [http]
vars: {n: 1, list: [1], text: "a ${n}"}
steps:
  - &first
    call: add
    name: Row ${x}
    as: ${x}
    with: {a: "${n}", b: 'x', c: "\u00e9"}
    each: [{x: a}]
    outcome: [ok]
    expect: {$.json.a: 1, "$.json['${x}'][?@.b > 1]": []}
    match: {$.text: {pattern: ^a, anyOf: [{minLength: 1}], $ref: "#/$defs/a", $defs: {a: {format: date}}}}
    absent: $.error
    volatile: [$..id]
    capture: {id: $.json.id, part: {path: $.text, pattern: (a), type: integer}}
    fault: {kind: cut, after_messages: 1}
    known: {reason: why, transports: [sse]}
    answer: {sampling: a, elicitation: {action: accept}, roots: [a]}
    headers: {a: 1}
    timeout: 1.5
  - {sleep: 1, outcome: ok}
  - parallel: 2
    raw: |
      text
"""
LAB = rb"""format: 1
issuer: {url: "http://127.0.0.1:${port}", command: [a, 1], service: issuer}
servers:
  mine:
    identity: a
    stdio: {command: "${python} 'a b'", cwd: ., env: {A: "${data}"}}
    sse: {url: "http://127.0.0.1:${port}/sse", image: a, headers: {A: "${issuer.url}"}}
identities:
  a: {token: "${env.TOKEN}"}
  b: {claims: {sub: a}, expires_in: 1, sign: none}
  c: {client_id: a, client_secret: b, scopes: [a], headers: {A: b}}
"""


def _loads_or_is_refused(load, read):
    """From memory, which is many times faster."""
    with patch(f"{load.__module__}.read_yaml", lambda path, **_: read(Source(path))):
        try:
            return load(FILE)
        except InputError as error:
            assert re.search(rf"\n  {FILE}:[1-9]", str(error)), error


def scenario(data):
    return _loads_or_is_refused(load_scenario, lambda source: parse_yaml(decode_text(data, FILE.name), source))


def lab(data):
    return _loads_or_is_refused(load_lab, lambda source: parse_yaml(decode_text(data, FILE.name), source))


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


def _with_one_change(load, text):
    """Gets past the YAML parser, where most inputs end: the first byte picks a place, and the rest is put there."""
    original = parse_yaml(text.decode(), Source(FILE)).data

    def target(data):
        tree = copy.deepcopy(original)
        slots = list(_slots(tree))
        as_key, place = divmod(sum(data[:1]), 128)
        holder, key = slots[place % len(slots)]
        new = data[1:].decode(errors="replace")
        if as_key and isinstance(holder, dict):
            holder[new] = holder.pop(key)
        else:
            with suppress(LimitExceeded):
                holder[key] = new if (value := decode(new)) is NOT_JSON else value
        _loads_or_is_refused(load, lambda source: Source(source.path, data=tree))

    odd = [b"null", b"[]", b"{}", b"-1", b"true", b"", b"${list}", b'"\\ud800"', b'"\\u0000"', b"9" * 400, b"a" * 400]
    seeds = [bytes([place]) + encode(holder[key]) for place, (holder, key) in enumerate(_slots(original))]
    return target, seeds + [bytes([place]) + value for place in range(len(seeds)) for value in odd]


def path(data):
    with suppress(PathError):
        json_path(data.decode(errors="replace")).select({"a": [1, "b", {"c": None, "a": [[1.5]]}], "b": True})


_PATHS = [b"$.a[0]", b"$..c", b"$['a'][-1:0:-1]", b"$.a[?@.c == null && length(@) > 1e1]", b"$.a[?match(@, 'b.*')]"]
# By name: the target, and its seeds.
TARGETS = {
    "scenario": (scenario, [SCENARIO, b"%YAML 1.2\n---\n<<: &a {b: !!str c}\n? d\n: >-\n  e\nf: *a\n...\n"]),
    "scenario-values": _with_one_change(load_scenario, SCENARIO),
    "lab": (lab, [LAB, (ROOT / "lab.yaml").read_bytes()]),
    "lab-values": _with_one_change(load_lab, b"compose: compose.yaml\n" + LAB),
    "path": (path, _PATHS),
}
