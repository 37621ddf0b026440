"""A made-up JSON report of `wirelab load`, with figures for every chart."""

import json

from wirelab.reports.load.record import Disruption, LoadCase, MemoryGrowth, Point, RateTrial, Regression
from wirelab.reports.record import Finding, RunRecord

LATENCY = {"p50": 1.5, "p95": 2.5, "p99": 3.5, "max": 4.5}


def load_report(target="mine", calls=1234, strict=False):
    case = LoadCase("flow[stdio,2025-11-25]", "flow", target, "stdio", "2025-11-25", users=17, calls=calls)
    case.calls_per_second, case.latency_ms = calls / 3, LATENCY
    case.timeline = [Point(second, calls / 3, 0, LATENCY, memory_mib=20 + second) for second in (1, 2, 3)]
    case.regression = Regression("old", "mean", 1.05, 1.0, 1.08, 10, [1.0, 1.1, 1.05])
    case.memory = MemoryGrowth(1, 21, 23, 2, False)
    case.capacity_per_second, case.trials = (
        10,
        [RateTrial(10, True, 10, 0, LATENCY), RateTrial(20, False, 12, 3, LATENCY)],
    )
    case.disruptions = [Disruption(1, "restart", 1, 0.5)]
    warning = Finding("generator-limit", "warn", "the generator was the limit", case.id)
    return json.dumps(RunRecord("load", strict=strict, cases=[case], findings=[warning]).as_json(), indent=2)
