"""Values that come back in the wrong unit or time zone. What a number means is read from words, so these only warn."""

import re
from collections.abc import Iterator

from wirelab._util.source import Where, key_of
from wirelab.explore.cases import Case, Problem
from wirelab.explore.results import Result
from wirelab.explore.steps import put
from wirelab.oracles import upstream_rules as rules
from wirelab.oracles.upstream.observed import result_lacks
from wirelab.oracles.upstream.varied import VariedAnswer, is_in_first_items
from wirelab.values.paths import leaves
from wirelab.values.varying import literal_pattern, words_of

USUAL = 7301  # its digits are still seen after it has been divided by 100 or 1000
_SHOWN = re.compile(r"([A-Za-z_]*)[^\w\n]{0,6}?(?<![\d.])(7,?301(?:\.0+)?|73\.01|7\.30?1?)(?!\d)( ?[A-Za-z]{3,7}\b)?")
_HUNDREDTHS = re.compile(r"\bc[eé]nt(s|avos|imos|imes|esimi)?\b|minor|smallest|pence", re.I)
_THOUSANDTHS = re.compile(r"thousandth|milli.?(unit|dollar)", re.I)
_MAJOR_UNIT = re.compile(r"[$€£]|(?i:dollar|euro)")
_ZONE = re.compile(r"(Africa|America|Asia|Australia|Europe|Pacific)/[\w/]+")
_IN_UTC = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")


def parts_of_a_unit(about: str) -> int:
    """How many of what these words describe make one dollar, or the like; 1 if they do not say."""
    words = " ".join(words_of(about))
    return 1000 if _THOUSANDTHS.search(words) else 100 if _HUNDREDTHS.search(words) else 1


class Scales:
    """How the tools have shown each of the API's numbers."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], tuple[int, str]] = {}  # by the API's name and the result's

    def judge(self, varied: VariedAnswer, where: Where, result: Result) -> Iterator[Problem]:
        """The API has said USUAL there. A result may give it twice, in two units."""
        shown, label = list(_SHOWN.finditer(result.text)) if result.worked else [], result.operation.label
        divisors = [10 ** len(str(USUAL // int(float(found[2].replace(",", ""))))[1:]) for found in shown]
        if len(set(divisors)) != 1:
            return
        field, found, divisor, parts = key_of(where), shown[0], divisors[0], parts_of_a_unit(varied.about(where))
        first, tool = self._first.setdefault((field, found[1]), (divisor, label))
        is_converted = divisor > 1 or (_MAJOR_UNIT.search(found[0]) and parts_of_a_unit(found[0]) == 1)
        if parts > 1 and is_converted:
            why = f"the API counts {parts} to the unit" if divisor != parts else ""
        else:
            why = f"{tool} gives it as {USUAL / first:g}" if first != divisor and tool != label else ""
        if why:
            message = f"{label} gives the {field} {USUAL} of {varied.label} as {found[2]}, though {why}"
            keys = {"match": {"$.text": {"not": {"pattern": literal_pattern(found[0])}}}}
            yield Problem(rules.DATA_DAMAGED, result, message, keys, "unit", is_doubtful=True)


def local_times(varied: VariedAnswer) -> Iterator[Case]:
    """A time in UTC, in a record that names its time zone, is not shown as that zone's time."""
    texts = [(at, value) for at, value in leaves(varied.body) if isinstance(value, str) and is_in_first_items(at)]
    zones, times = ([at for at, value in texts if form.fullmatch(value)] for form in (_ZONE, _IN_UTC))
    body = varied.body
    for where in (*zones, *times):
        body = put(body, where, "Asia/Tokyo" if where in zones else "2026-03-01T16:47:00Z")
    mislabelled = r"(16|4):47(:00)?( ?[AaPp][Mm])?[ (,]{0,3}(Asia/Tokyo|JST|[+]09)"

    def judge(result: Result) -> Iterator[Problem]:
        if result.worked and (found := re.search(mislabelled, result.text)) and "1:47" not in result.text:
            message = f"{result.operation.label} gives 16:47 UTC, in the answer to {varied.label}, as {found[0]}"
            yield Problem(rules.DATA_DAMAGED, result, message, result_lacks(mislabelled), "zone", is_doubtful=True)

    if zones and times:
        yield varied.call.case(varied.routes(body), judge)
