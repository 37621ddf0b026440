"""A load test as one HTML page: the cases compared, what each gate found, and the figures over time."""

from typing import Any

from wirelab.reports import html
from wirelab.reports.console import Rows
from wirelab.reports.load import charts, console
from wirelab.reports.record import RunRecord


def render(record: RunRecord, template: str = "load.html", **more: Any) -> str:
    """Another `template` extends load.html, and is given `more` as well."""
    cases = console.measured(record)
    bars = {
        "Calls a second": {label: case.calls_per_second for label, case in cases.items()},
        "Latency p95, ms": {label: case.latency_ms["p95"] for label, case in cases.items()},
    }
    return html.render(
        record,
        template,
        cases=cases,
        bars=bars,
        sections=charts.sections(cases),
        gates=console.gate_tables(record),
        size=(charts.WIDTH, charts.HEIGHT),
        number=console.number,
        plan=_plan_table(record),
        calls=console.calls_table(record),
        steps=console.steps_table(record),
        costs=console.costs_table(record),
        **more,
    )


def _plan_table(record: RunRecord) -> Rows:
    rows = [["case", "target", "users", "iterations/s asked for", "seconds under load"]]
    for label, case in console.labelled(record).items():
        rate = f"{case.rate:,g}" if case.rate else "searched" if case.trials else "no limit"
        seconds = case.timeline[-1].seconds if case.timeline else None
        rows.append([label, case.target, f"{case.users:,}" if case.users else "-", rate, console.number(seconds, 1)])
    return rows
