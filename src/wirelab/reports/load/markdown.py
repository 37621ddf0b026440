"""A load test as Markdown."""

from wirelab.reports import markdown
from wirelab.reports.load import console
from wirelab.reports.record import RunRecord


def render(record: RunRecord) -> str:
    tables = [console.calls_table(record), *console.gate_tables(record).values(), console.steps_table(record)]
    return markdown.render(record, figures=map(markdown.table, [*tables, console.costs_table(record)]))
