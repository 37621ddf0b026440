"""The run record as JUnit XML: a suite for each scenario, a test for each case and for the comparison."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from wirelab._util.text import printable
from wirelab.reports.outcomes import ReportedTest, outcomes
from wirelab.reports.record import RunRecord

_TAGS = {"failed": "failure", "error": "error", "incomplete": "error", "unsupported": "skipped"}


def render(record: RunRecord) -> str:
    everything = list(outcomes(record))
    by_scenario: dict[str, list[ReportedTest]] = defaultdict(list)
    for outcome in everything:
        by_scenario[outcome.scenario].append(outcome)

    root = Element("testsuites", _counts(everything), name=f"wirelab {record.command}", time=f"{record.seconds:.3f}")
    for scenario, tests in by_scenario.items():
        seconds = f"{sum(test.seconds for test in tests):.3f}"
        suite = SubElement(root, "testsuite", _counts(tests), name=scenario, time=seconds, timestamp=record.started)
        if properties := list(_properties(record)):
            named = (Element("property", name=f"wirelab.{name}", value=value) for name, value in properties)
            SubElement(suite, "properties").extend(named)
        suite.extend(map(_test, tests))
    indent(root)
    # ElementTree escapes markup, but would write the characters that XML forbids.
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(_printable(root), encoding="unicode")}\n'


def _properties(record: RunRecord) -> Iterator[tuple[str, str]]:
    yield from [("seen", ", ".join(record.seen))] if record.seen else []
    yield from ((ignored.by, ignored.rule) for ignored in record.ignored)
    yield from [("seed", str(record.seed))] if record.seed is not None else []
    for tool in record.tools or ():
        yield f"tool.{tool.name}", f"{tool.succeeded} of {tool.calls} calls succeeded"


def _counts(tests: Sequence[ReportedTest]) -> dict[str, str]:
    tags = Counter(_TAGS.get(test.verdict) for test in tests)
    counts = {"tests": len(tests), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    return {name: str(number) for name, number in counts.items()}


def _test(outcome: ReportedTest) -> Element:
    test = Element("testcase", name=outcome.name, classname=outcome.scenario, time=f"{outcome.seconds:.3f}")
    if tag := _TAGS.get(outcome.verdict):
        kind = {"type": outcome.rule} if outcome.rule else {}
        SubElement(test, tag, kind, message=outcome.message).text = outcome.problems
    if outcome.warnings:
        SubElement(test, "system-out").text = outcome.warnings
    return test


def _printable(root: Element) -> Element:
    for element in root.iter():
        element.text = element.text and printable(element.text)
        element.attrib = {name: printable(value) for name, value in element.attrib.items()}
    return root
