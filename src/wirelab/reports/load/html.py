"""A load test as one HTML page: the transports compared, and throughput and latency over time."""

from wirelab.reports import html
from wirelab.reports.load import charts, console
from wirelab.reports.record import RunRecord


def render(record: RunRecord) -> str:
    cases = console.measured(record)
    over_time = [
        charts.over_time("Calls a second", cases, lambda point: point.calls_per_second),
        charts.over_time("Failures a second", cases, lambda point: point.failures_per_second),
        charts.over_time("Latency p50, ms", cases, lambda point: point.latency_ms["p50"]),
        charts.over_time("Latency p95, ms", cases, lambda point: point.latency_ms["p95"]),
    ]
    bars = {
        "Calls a second": {label: case.calls_per_second for label, case in cases.items()},
        "Latency p95, ms": {label: case.latency_ms["p95"] for label, case in cases.items()},
    }
    return html.render(
        record,
        "load.html",
        cases=cases,
        bars=bars,
        over_time=over_time,
        size=(charts.WIDTH, charts.HEIGHT),
        number=console.number,
        calls=console.calls_table(record),
        steps=console.steps_table(record),
        costs=console.costs_table(record),
    )
