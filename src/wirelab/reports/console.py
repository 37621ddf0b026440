"""The run record for a terminal. The lines carry colour codes; whoever prints them takes those out if need be."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from click import style, unstyle

from wirelab._util.text import count, first_few, printable
from wirelab.protocol.revisions import TRANSPORTS
from wirelab.reports.findings import Block, blocks, body_lines, gap_lines
from wirelab.reports.record import CaseRecord, Coverage, Finding, RunRecord, Share
from wirelab.reports.trace import trace_lines

_COLOURS = {
    **dict.fromkeys(("passed", "same"), "green"),
    **dict.fromkeys(("failed", "error", "different", "fail"), "red"),
    **dict.fromkeys(("warn", "flaky", "incomplete"), "yellow"),
}
_SEARCHES = ("check", "fuzz", "gate")  # commands in which one case can hold many separate faults
_WIDEST_GRID = 6  # cases in a row; beyond that each transport gets its own row
# Each part of a Coverage: its heading, and the words before what is missing.
_COVERAGE_PARTS = {
    "tools": ("tools", "never called with success"),
    "arguments": ("arguments", "never sent"),
    "enum_values": ("enum values", "never sent"),
    "outcomes": ("outcomes", "never seen"),
    "prompts": ("prompts", "never asked for"),
    "resources": ("resources", "never read"),
    "identities": ("identities", "never used"),
}
_MISSING_SHOWN = 8  # names in a line

Rows = list[list[str]]  # a table, whose first row is its heading


@dataclass
class Layout:
    """What `compare`, `eval` or `load` shows in place of the grid of cases."""

    tables: Sequence[tuple[str, Rows]] = ()  # each with its title, which may be empty
    lists: Mapping[str, list[str]] = field(default_factory=dict)  # by title
    are_figures: bool = False  # the tables are, so their columns are set to the right
    tally: str = ""  # for the headline
    findings: list[Finding] | None = None  # those to tell, where the lists tell the rest
    json: dict[str, Any] | None = None  # in place of the record's own
    page: Callable[[RunRecord], str] | None = None  # makes the HTML


def render(record: RunRecord, layout: Layout | None = None) -> Iterator[str]:
    if layout:
        draw = aligned if layout.are_figures else table
        own = [(title, draw(rows)) for title, rows in layout.tables if rows[1:]]
        own += [(title, [f"  {line}" for line in lines]) for title, lines in layout.lists.items()]
        middle = [[style(title, bold=True), *lines] if title else lines for title, lines in own]
    else:
        middle = [table(tool_rows(record)), table(grid_rows(record))]
    for section in filter(None, [*findings(record), *middle, remarks(record), table(stage_rows(record))]):
        yield from section
        yield ""
    yield summary(record, layout)


def traces(record: RunRecord) -> Iterator[str]:
    for case in record.cases:
        if case.frames:
            yield style(case.id, bold=True)
            yield from trace_lines(case.frames)
            yield ""


def findings(record: RunRecord) -> list[list[str]]:
    """The lines of each finding, and then of each gap."""
    shown, folded = fold_sdk_warnings(blocks(record), record)
    told = [
        [f"{paint(block.label, bold=True)} {block.heading}".rstrip(), *body_lines(block, record)] for block in shown
    ]
    untested = [[f"{paint('INCOMPLETE', bold=True)} {cause}", *rest] for cause, *rest in gap_lines(record.gaps)]
    return [lines for lines in (folded, *told, *untested) if lines]


def fold_sdk_warnings(found: Sequence[Block], record: RunRecord) -> tuple[list[Block], list[str]]:
    """Splits off, as one line, the warnings that an author cannot mend. Any that fail the run are told in full."""
    shown: list[Block] = []
    rules: dict[str, None] = {}
    for block in found:
        if all(finding.origin == "sdk" and not record.fails(finding) for finding in block.findings):
            rules |= dict.fromkeys(finding.rule for finding in block.findings)
        else:
            shown.append(block)
    folded = f"{count(len(found) - len(shown), 'warning')} from the server's SDK, not its own code: {', '.join(rules)}"
    return shown, [f"{paint('WARN', bold=True)} {folded}. --strict or --html shows them."] if rules else []


def remarks(record: RunRecord) -> list[str]:
    """What qualifies the verdict: the comparison, and all that was not run or not counted."""
    return [*_coverage(record), *_comparisons(record), *unsupported(record), *record.notes, *left_out(record)]


def tool_rows(record: RunRecord) -> list[list[str]]:
    """How far `fuzz` got with each tool, under a row of headings."""
    rows = [
        [tool.name, f"{tool.calls:,}", f"{tool.succeeded:,}" if tool.succeeded else "never reached"]
        for tool in record.tools or ()
    ]
    return [["tool", "calls", "succeeded"], *rows] if rows else []


def stage_rows(record: RunRecord) -> list[list[str]]:
    rows = [
        [stage.name, paint(stage.verdict), f"{stage.seconds:.1f} s", printable(stage.note)]
        for stage in record.stages or ()
    ]
    return [["stage", "verdict", "time", ""], *rows] if rows else []


def left_out(record: RunRecord) -> Iterator[str]:
    for by, words in (("ignore", "Left out by --ignore"), ("baseline", "Accepted by the baseline")):
        rules = (ignored for ignored in record.ignored if ignored.by == by)
        if named := [f"{ignored.rule} ({count(len(ignored.subjects), 'finding')})" for ignored in rules]:
            yield f"{words}: {', '.join(named)}."


def grid_rows(record: RunRecord) -> list[list[str]]:
    """A row for each scenario and a column for each case, under one or two rows of headings."""
    if not record.cases:
        return []
    compared = {comparison.scenario: comparison.verdict for comparison in record.comparisons}
    targets = Counter(scenario for scenario, _ in {(case.scenario, case.target) for case in record.cases})
    tall = len({(case.transport, case.revision) for case in record.cases}) > _WIDEST_GRID
    rows: dict[tuple[str, str], dict[tuple[str, str], CaseRecord]] = defaultdict(dict)
    for case in record.cases:
        detail = [case.target if targets[case.scenario] > 1 else "", case.transport if tall else ""]
        rows[case.scenario, " ".join(filter(None, detail))]["" if tall else case.transport, case.revision] = case
    columns = sorted(
        {key for row in rows.values() for key in row}, key=lambda key: (("", *TRANSPORTS).index(key[0]), key[1])
    )

    transports = [
        name if index == 0 or name != columns[index - 1][0] else "" for index, (name, _) in enumerate(columns)
    ]
    lines = [] if tall else [["", *transports, ""]]
    lines.append(["", *(revision for _, revision in columns), "compared" if compared else ""])
    for (scenario, labels), row in rows.items():
        verdicts = [paint(record.verdict_of(row[column])) if column in row else "" for column in columns]
        verdict = compared.pop(scenario, "")
        lines.append(
            [f"{scenario}  {labels}".rstrip(), *verdicts, "-" if verdict == "not compared" else paint(verdict)]
        )
    return lines


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(len(unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell + " " * (width - len(unstyle(cell))) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table of figures: every column but the first is set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def cells(row: Sequence[str]) -> list[str]:
        return [" " * (width - len(cell)) + paint(cell) for cell, width in zip(row[1:], widths[1:], strict=True)]

    return table([[row[0], *cells(row)] for row in rows])


def coverage_parts(coverage: Coverage) -> list[tuple[str, str, Share]]:
    """Each part that is not empty, with its words."""
    return [(*words, share) for name, words in _COVERAGE_PARTS.items() if (share := getattr(coverage, name)).total]


def _coverage(record: RunRecord) -> Iterator[str]:
    for coverage in record.coverage or ():
        yield f"Coverage of {coverage.target}: {coverage.percent:g}% of its tools were called with success."
        for heading, never, share in coverage_parts(coverage):
            missing = f"{never}: {first_few(share.missing, _MISSING_SHOWN)}" if share.missing else ""
            yield f"  {heading:<13}{f'{share.covered:,} of {share.total:,}':<10}  {missing}".rstrip()


def _comparisons(record: RunRecord) -> Iterator[str]:
    if again := [comparison.scenario for comparison in record.comparisons if comparison.rerun]:
        yield f"{first_few(again)}: the cases differed, so each ran a second time."
    if paths := [*dict.fromkeys(change.path for comparison in record.comparisons for change in comparison.volatile)]:
        yield f"Volatile, so compared only by presence and type: {first_few(paths)}."
    verdicts = Counter(comparison.verdict for comparison in record.comparisons)
    if different := verdicts["different"]:
        yield f"Comparison: the cases differ in {different} of {count(different + verdicts['same'], 'scenario')}."
    elif verdicts["same"]:
        cases = sum(len(comparison.cases) for comparison in record.comparisons if comparison.verdict == "same")
        yield f"Comparison: no differences in {count(verdicts['same'], 'scenario')}, over {count(cases, 'case')}."


def unsupported(record: RunRecord) -> Iterator[str]:
    reasons = Counter(case.reason for case in record.cases if case.verdict == "unsupported")
    yield from (f"Unsupported ({count(number, 'case')}): {reason}." for reason, number in reasons.items())


def summary(record: RunRecord, layout: Layout | None = None) -> str:
    """The headline: the verdict, a tally, and how much was seen."""
    tally = layout.tally if layout and layout.tally else f"{_tally(record)} in {record.seconds:.1f} s"
    seen = f" ({printable(', '.join(record.seen))})" if record.seen else ""
    nothing = "" if any(case.verdict != "unsupported" for case in record.cases) else "; nothing was executed"
    return f"{paint(record.verdict.upper(), bold=True)}: {tally}{seen}{nothing}"


def _tally(record: RunRecord) -> str:
    verdicts = Counter(map(record.verdict_of, record.cases))
    labels = Counter(block.label for block in blocks(record))
    tally = {word: f"{verdicts[word]} {word}" for word in ("passed", "failed", "incomplete") if verdicts[word]}
    if record.command in _SEARCHES and labels["FAIL"] > verdicts["failed"]:
        tally["failed"] = count(labels["FAIL"], "failure")
    parts = [*tally.values(), *([count(verdicts["error"], "error")] if verdicts["error"] else [])]
    parts += [f"{verdicts['unsupported']} unsupported"] if verdicts["unsupported"] else []
    differences = sum(len(comparison.differences) for comparison in record.comparisons)
    others = (differences, "difference"), (labels["WARN"], "warning")
    parts += [count(number, noun) for number, noun in others if number]
    return ", ".join(parts) or "no case"


def paint(word: str, bold: bool = False) -> str:
    colour = _COLOURS.get(word.lower())
    return style(word, fg=colour, bold=bold or None) if colour else word
