"""A load test as tables, with the cases side by side, and as an HTML page that adds the charts."""

from collections.abc import Mapping
from typing import Any

from wirelab.reports import console
from wirelab.reports.console import Rows
from wirelab.reports.load.record import PERCENTILES, LoadCase
from wirelab.reports.record import RunRecord


def layout(record: RunRecord) -> console.Layout:
    # The steps of several scenarios would bury the rest. The HTML and JSON reports have them.
    steps = steps_table(record) if len({case.scenario for case in record.cases}) == 1 else []
    tables = [calls_table(record), steps, costs_table(record), *gate_tables(record).values()]
    return console.Layout([("", table) for table in tables], are_figures=True, page=page)


def page(record: RunRecord, template: str = "load.html", **more: Any) -> str:
    """Another `template` extends load.html, and is given `more` as well."""
    from wirelab.reports import html  # late, as most tests want no page
    from wirelab.reports.load import charts

    cases = measured(record)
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
        gates=gate_tables(record),
        size=(charts.WIDTH, charts.HEIGHT),
        number=number,
        plan=_plan_table(record),
        calls=calls_table(record),
        steps=steps_table(record),
        costs=costs_table(record),
        **more,
    )


def labelled(record: RunRecord) -> dict[str, LoadCase]:
    """The cases, each by as much of its id as tells it from the others."""
    cases = [case for case in record.cases if isinstance(case, LoadCase)]
    if len({case.scenario for case in cases}) > 1:
        return {case.id: case for case in cases}
    return {case.id.removeprefix(case.scenario)[1:-1]: case for case in cases}


def measured(record: RunRecord) -> dict[str, LoadCase]:
    return {label: case for label, case in labelled(record).items() if case.verdict in ("passed", "failed")}


def _plan_table(record: RunRecord) -> Rows:
    rows = [["case", "target", "users", "iterations/s asked for", "seconds under load"]]
    for label, case in labelled(record).items():
        rate = f"{case.rate:,g}" if case.rate else "searched" if case.trials else "no limit"
        seconds = case.timeline[-1].seconds if case.timeline else None
        rows.append([label, case.target, f"{case.users:,}" if case.users else "-", rate, number(seconds, 1)])
    return rows


def calls_table(record: RunRecord) -> Rows:
    cases = labelled(record)
    scenarios = {case.scenario for case in cases.values()}
    rows = [
        [
            scenarios.pop() if len(scenarios) == 1 else "",
            "calls",
            "failures",
            "calls/s",
            *(f"{name} ms" for name in PERCENTILES),
            "verdict",
        ]
    ]
    for label, case in cases.items():
        counts = [f"{case.calls:,}", f"{case.failures:,}", number(case.calls_per_second, 1)]
        figures = [*counts, *(number(case.latency_ms[name]) for name in PERCENTILES)]
        rows.append(
            [label, *(figures if case.verdict in ("passed", "failed") else "-" * len(figures)), record.verdict_of(case)]
        )
    return rows


def steps_table(record: RunRecord) -> Rows:
    rows = [["by step", "calls", "failures", *(f"{name} ms" for name in PERCENTILES)]]
    for label, case in measured(record).items():
        for step in case.by_step if case.by_step[1:] else ():
            counts = [f"{label}  {step.number}: {step.title}", f"{step.calls:,}", f"{step.failures:,}"]
            rows.append([*counts, *(number(step.latency_ms[name]) for name in PERCENTILES)])
    return rows


def costs_table(record: RunRecord) -> Rows:
    rows = [
        [
            "",
            "connections",
            "connect p50 ms",
            "warm-up p50 ms",
            "server CPU ms/call",
            "server peak MiB",
            "generator CPU",
        ]
    ]
    for label, case in measured(record).items():
        times = [case.connect_ms["p50"], case.warm_up_ms["p50"], case.server["cpu_ms_per_call"]]
        memory, busiest = number(case.server["peak_memory_mib"], 0), number(case.generator["busiest_cpu_percent"], 0)
        rows.append([label, f"{case.connections:,}", *map(number, times), memory, f"{busiest}%"])
    return rows


def ratios_table(records: Mapping[str, RunRecord]) -> Rows:
    """Each case of the later reports, by the name of their file, as a multiple of the same case in the first."""
    (first_name, first), *later = records.items()
    rows = [[f"times {first_name}", "calls/s", *PERCENTILES]]
    for name, record in later:
        for case in measured(record).values():
            alike = [other for other in measured(first).values() if _matrix_place(other) == _matrix_place(case)]
            if usual := max(alike, key=lambda other: other.target == case.target, default=None):
                pairs = [(case.calls_per_second, usual.calls_per_second)]
                pairs += [(case.latency_ms[rank] or 0, usual.latency_ms[rank] or 0) for rank in PERCENTILES]
                rows.append(
                    [f"{name}: {case.id}", *(number(own / base if own and base else None) for own, base in pairs)]
                )
    return rows


def _matrix_place(case: LoadCase) -> tuple[str, str, str]:
    return case.scenario, case.transport, case.revision


def gate_tables(record: RunRecord) -> dict[str, Rows]:
    """A table for each gate that was asked for, under the heading that its charts have."""
    cases = measured(record)
    tables = {
        "Regression": _regression_table(cases),
        "Capacity": _capacity_table(cases),
        "Disruption": _disruption_table(cases),
        "Memory growth": _memory_table(cases),
    }
    return {heading: table for heading, table in tables.items() if table[1:]}


def _regression_table(cases: dict[str, LoadCase]) -> Rows:
    rows = [["regression", "against", "time per call", "95% interval", "rounds"]]
    for label, case in cases.items():
        if found := case.regression:
            interval, rounds = f"{found.low:.2f} to {found.high:.2f}", str(len(found.rounds) or "-")
            rows.append([label, found.against, f"{found.ratio:.2f} times", interval, rounds])
    return rows


def _capacity_table(cases: dict[str, LoadCase]) -> Rows:
    rows = [["capacity", "iterations/s", "trials", "not kept at", "by the rule", "p95 ms there"]]
    for label, case in cases.items():
        if (rate := case.capacity_per_second) is not None:
            above = min(
                (trial for trial in case.trials if trial.rate > rate), key=lambda trial: trial.rate, default=None
            )
            limit = [f"{above.rate:,g}", above.broken_rule or "", number(above.latency_ms["p95"])] if above else "---"
            rows.append([label, f"{rate:,g}", str(len(case.trials)), *limit])
    return rows


def _disruption_table(cases: dict[str, LoadCase]) -> Rows:
    rows = [["disruption", "replica", "at s", "back after s", "calls lost", "recovered after s"]]
    for label, case in cases.items():
        for event in case.disruptions:
            times = [number(event.at_seconds, 1), number(event.down_seconds, 1)]
            rows.append(
                [
                    label,
                    f"{event.action} {event.replica}",
                    *times,
                    f"{event.lost_calls:,}",
                    number(event.recovery_seconds),
                ]
            )
    return rows


def _memory_table(cases: dict[str, LoadCase]) -> Rows:
    rows = [["memory", "warm MiB", "end MiB", "growth MiB", "limit MiB", "KiB/call", "KiB/session", "at the end"]]
    for label, case in cases.items():
        if growth := case.memory:
            sizes = [number(size, 1) for size in (growth.warm_mib, growth.end_mib, growth.growth_mib, growth.max_mib)]
            each = [number(growth.kib_per_call), number(growth.kib_per_session)]
            rows.append([label, *sizes, *each, "growing" if growth.still_growing else "level"])
    return rows


def number(value: float | None, places: int = 2) -> str:
    return "-" if value is None else f"{value:,.{places}f}"
