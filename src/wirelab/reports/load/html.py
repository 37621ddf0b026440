"""A load test as one HTML page: the cases compared, what each gate found, and the figures over time."""

from wirelab.reports import html
from wirelab.reports.load import charts, console
from wirelab.reports.record import RunRecord


def render(record: RunRecord) -> str:
    cases = console.measured(record)
    bars = {
        "Calls a second": {label: case.calls_per_second for label, case in cases.items()},
        "Latency p95, ms": {label: case.latency_ms["p95"] for label, case in cases.items()},
    }
    return html.render(
        record,
        "load.html",
        cases=cases,
        bars=bars,
        sections=charts.sections(cases),
        gates=console.gate_tables(record),
        size=(charts.WIDTH, charts.HEIGHT),
        number=console.number,
        calls=console.calls_table(record),
        steps=console.steps_table(record),
        costs=console.costs_table(record),
    )
