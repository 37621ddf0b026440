"""Renders an eval for a terminal, and as JSON, JUnit, HTML and Markdown."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from click import style

from wirelab._util.text import one_line
from wirelab.reports import junit, markdown
from wirelab.reports.console import table
from wirelab.reports.evals.record import NO_TOOL, CaseResult, EvalRecord
from wirelab.reports.pages import page
from wirelab.reports.record import CaseRecord, RunRecord

COLOURS = {"passed": "green", "flaky": "yellow", "failed": "red", "error": "red"}
Rows = list[list[str]]


def console(record: EvalRecord) -> Iterator[str]:
    sections = [*_failures(record)]
    sections += [[style(title, bold=True), *table(rows)] for title, rows in _score_rows(record).items()]
    sections += [table(rows) for rows in (confusion_rows(record), total_rows(record)) if rows]
    for section in sections:
        yield from section
        yield ""
    word = style("FAILED", fg="red", bold=True) if record.exit_status else style("PASSED", fg="green", bold=True)
    yield f"{word}: {record.tally()} in {record.seconds:.1f} s. In brackets: the 95% confidence interval."


def _score_rows(record: EvalRecord) -> dict[str, Rows]:
    """A table for each eval, with a row for each case and a column for each model."""

    def cells(row: list[CaseResult]) -> list[str]:
        return [row[0].name, row[0].tool or NO_TOOL, *(f"{_verdict(case)} {case.score}" for case in row)]

    return {title: [["", "wanted", *record.models], *map(cells, rows)] for title, rows in record.side_by_side().items()}


def _verdict(case: CaseResult) -> str:
    word = case.verdict if case.verdict == "passed" else case.verdict.upper()
    return style(f"{word:<6}", fg=COLOURS[case.verdict])


def _failures(record: EvalRecord) -> Iterator[list[str]]:
    """The lines of each case that did not pass. An error that kept several from any reply is shown once."""
    told: set[str] = set()
    for case in record.cases:
        details = {trial.detail for trial in case.trials}
        if case.verdict == "passed" or (not case.answered and details <= told):
            continue
        told |= details
        heading = f"{_verdict(case)} {case.id}  {one_line(case.prompt, 80)}"
        yield [heading, f"  {case.location}", f"  {case.summary}", *(f"    {line}" for line in case.examples())]


def confusion_rows(record: EvalRecord) -> Rows:
    """The table of confused tools, with its heading. Empty if there were none."""
    rows: dict[tuple[str, str], dict[str, int]] = {}
    for each in record.confusions():
        rows.setdefault((each.wanted or NO_TOOL, each.chosen or NO_TOOL), {})[each.model] = each.times
    body = [[*pair, *(str(times.get(model, 0)) for model in record.models)] for pair, times in rows.items()]
    return [["wanted", "confused with", *record.models], *body] if body else []


def total_rows(record: EvalRecord) -> Rows:
    totals = [record.totals(model) for model in record.models]
    body = [[re.sub("[-_]", " ", key), *(f"{each[key]:,}" for each in totals)] for key in totals[0]]
    return [["totals", *record.models], *body]


def as_json(record: EvalRecord) -> str:
    return json.dumps(record.as_json(), indent=2, ensure_ascii=False) + "\n"


def as_junit(record: EvalRecord) -> str:
    run = RunRecord("eval", record.started, record.seconds)
    for case in record.cases:
        verdict = "failed" if case.verdict == "flaky" else case.verdict
        reason = "; ".join(case.examples()) if verdict == "error" else ""
        run.cases.append(CaseRecord(case.id, case.eval, case.model, "", "", verdict, reason))
        if verdict == "failed":
            finding = case.finding()
            run.findings.append(replace(finding, details=[finding.message, *finding.details]))
    return junit.render(run)


def as_html(record: EvalRecord) -> str:
    tables = {"Confused tools": confusion_rows(record), "Totals": total_rows(record)}
    return page("eval.html", record=record, tables=tables, no_tool=NO_TOOL)


def as_markdown(record: EvalRecord) -> str:
    sections = [
        *(f"**{markdown.code(title)}**\n\n{markdown.table(rows)}" for title, rows in _score_rows(record).items()),
        *(markdown.table(rows) for rows in (confusion_rows(record), total_rows(record))),
        *map(markdown.fenced, _failures(record)),
    ]
    return markdown.document(
        f"wirelab eval: {'FAILED' if record.exit_status else 'PASSED'}: {record.tally()}", sections
    )


FILES: dict[str, Callable[[EvalRecord], str]] = {
    "json": as_json,
    "junit": as_junit,
    "html": as_html,
    "markdown": as_markdown,
}
