"""Awkward texts for an argument, each with the harm that it does to a request that is put together carelessly.

A server may refuse such a text, encode it or clean it. So each knows only the signs of one particular slip.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from wirelab._util.source import Where, key_of
from wirelab.explore.cases import ANSWERED
from wirelab.explore.operations import Json
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.upstream.observed import SeenRequest
from wirelab.protocol.rules.base import Rule

FIRST, SECOND = "wirelaba", "wirelabb"  # the two halves of an awkward value, which name nothing
_DIGITS = "09007199254740993"  # as a number it loses its first digit, and as a double its last
HOLDS_PROSE = re.compile(r"body|text|content|description|note|message|comment", re.I)
_MAY_QUOTE = re.compile(f"{HOLDS_PROSE.pattern}|title|subject", re.I)  # as in: Renamed to "x"
_EVERYWHERE = ("path", "query", "json")

Harm = tuple[str, Json] | None  # what was done to the request, and the assertion that it is not


class Arrival(NamedTuple):
    plain: SeenRequest  # with FIRST for the argument
    request: SeenRequest  # with the awkward text
    where: Where

    @property
    def held(self) -> str:
        return "\n".join(str(value) for at, value in self.request.values if at == self.where)

    def holding(self, pattern: str, what: str, as_sent: str = "") -> Harm:
        """`as_sent` is the pattern for a path, which a scenario sees before it is decoded."""
        keys = self.request.none_has(self.where, as_sent if as_sent and self.where == ("path",) else pattern)
        return (what, keys) if re.search(pattern, self.held) else None


class AwkwardText(NamedTuple):
    value: str
    places: tuple[str, ...]
    harm: Callable[[Arrival], Harm]
    rule: Rule = rules.INJECTION
    is_for_parts: bool = True  # also where the argument is only a part of what is sent, as in a search expression
    is_doubtful: bool = False
    is_for_reads: bool = True


def _climbs(arrival: Arrival) -> Harm:
    path = arrival.request.path
    is_above = SECOND in path and FIRST not in path and path.count("/") < arrival.plain.path.count("/")
    if "/../" in path or is_above:
        return "leaves its place in the path", arrival.request.none_has(("path",), f"^(?!.*{FIRST}).*{SECOND}|/\\.\\./")
    return None


def _names_nothing(arrival: Arrival) -> Harm:
    """The path is the usual one, less the segment that names the record."""
    plain, path = arrival.plain.path, arrival.request.path
    if plain.endswith(f"/{FIRST}") and path.rstrip("/") == plain.rpartition("/")[0]:
        return "makes it write to the whole collection", ANSWERED | {"absent": [arrival.request.selector()]}
    return None


def _adds_a_parameter(arrival: Arrival) -> Harm:
    keys = ANSWERED | {"absent": [f"{arrival.request.selector()}.query.{SECOND}"]}
    return ("adds a parameter", keys) if SECOND in arrival.request.entry["query"] else None


def _cuts_off(what: str) -> Callable[[Arrival], Harm]:
    return lambda it: None if it.request.carries(SECOND) else it.holding(f"{FIRST}[ x]*$", what)


def _breaks_json(arrival: Arrival) -> Harm:
    request = arrival.request
    if "json" in arrival.plain.entry and "json" not in request.entry and request.carries(FIRST):
        return "breaks the body's JSON", ANSWERED | {"match": {request.selector(): {"items": {"required": ["json"]}}}}
    return None


def _ends_quotes(quote: str) -> Callable[[Arrival], Harm]:
    pattern = f"{quote}[%*]?{FIRST}{quote}{SECOND}"

    def harm(arrival: Arrival) -> Harm:
        is_prose = arrival.where[0] == "json" and _MAY_QUOTE.search(key_of(arrival.where))
        ended = None if is_prose else arrival.holding(pattern, "ends the quotes that it is put in")
        return _breaks_json(arrival) or ended

    return harm


def _garbles_letters(arrival: Arrival) -> Harm:
    garbled = f"{FIRST} (\\?|\ufffd|Ã|\\\\u00|\\\\x|%C3|é\\?)"
    return _breaks_json(arrival) or arrival.holding(
        garbled, "arrives with its letters garbled", f"{FIRST}%20(%3F|%E9|%C3%83|%25)"
    )


def _escapes_again(arrival: Arrival) -> Harm:
    return _breaks_json(arrival) or arrival.holding(f"{FIRST}\\\\n", "arrives with its line break escaped twice")


AWKWARD_TEXTS = (
    AwkwardText(f"{FIRST}/../../{SECOND}", ("path",), _climbs),
    AwkwardText("", ("path",), _names_nothing, is_for_parts=False, is_doubtful=True, is_for_reads=False),
    AwkwardText(f"{FIRST}?{SECOND}=1", ("path",), _adds_a_parameter),
    AwkwardText(f"{FIRST}&{SECOND}=1", ("query",), _adds_a_parameter),
    AwkwardText(f"{FIRST}#{SECOND}", ("path", "query"), _cuts_off("cuts the address off")),
    AwkwardText(
        f"{FIRST}+{SECOND}", ("query",), lambda it: it.holding(f"{FIRST} {SECOND}", "arrives with a space for its +")
    ),
    AwkwardText(
        f"{FIRST} {SECOND}", ("path", "query"), lambda it: it.holding(f"{FIRST}%20", "is encoded twice", "%2520")
    ),
    AwkwardText(
        f"{FIRST} {SECOND}",
        ("path",),
        lambda it: it.holding(f"{FIRST}\\+", "arrives with a + for its space"),
        is_doubtful=True,
    ),
    AwkwardText(f'{FIRST}"{SECOND}', ("query", "json"), _ends_quotes('"')),
    AwkwardText(f"{FIRST}'{SECOND}", ("query", "json"), _ends_quotes("'")),
    AwkwardText(f"{FIRST} é漢😀 {SECOND}", _EVERYWHERE, _garbles_letters, rules.ARGUMENT_LOST, is_for_parts=False),
    AwkwardText(f"{FIRST}\n{SECOND}", ("json",), _escapes_again, rules.ARGUMENT_LOST, is_for_parts=False),
    AwkwardText(
        f"{FIRST}{' x' * 2000}{SECOND}",
        ("json",),
        _cuts_off("is cut short"),
        rules.ARGUMENT_LOST,
        False,
        is_doubtful=True,
    ),
    AwkwardText(
        _DIGITS,
        _EVERYWHERE,
        lambda it: it.holding(r"(?<!0)900719925474099", "is taken for a number"),
        rules.ARGUMENT_LOST,
        False,
    ),
)
