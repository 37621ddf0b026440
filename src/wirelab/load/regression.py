"""--max-regression: whether a build is slower than the first target, or than a stored report.

The ratio of the times and its 95% interval are Hodges and Lehmann's estimates, on logarithms. They go by ranks, so a
few rounds that something else on the machine spoilt move neither much.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product
from math import exp, floor, isfinite, log, sqrt
from statistics import median
from typing import NamedTuple

from wirelab._util.text import printable
from wirelab.load.case_load import CaseLoad
from wirelab.load.settings import LoadSettings
from wirelab.program.runner.matrix import MatrixCase
from wirelab.reports.load.record import LoadCase, Regression
from wirelab.reports.load.stored import StoredReport
from wirelab.reports.record import Finding, Gap

RULE, UNCERTAIN = "max-regression", "regression-uncertain"

_ROUND_SECONDS = 0.25  # short, so that a machine's slow spells fall on all targets alike
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 40  # in one batch
_BATCHES = 3  # at most, while the interval holds the threshold
_ITERATIONS_PER_ROUND = 5  # at a rate
FEWEST_SAMPLES = 6  # with fewer, ranks cannot give 95%
_Z = 1.96  # standard deviations that hold 95%


class Estimate(NamedTuple):
    ratio: float
    low: float
    high: float


def of_pairs(ratios: Sequence[float]) -> Estimate:
    """From the ratios of rounds that ran side by side. The interval is that of Wilcoxon's signed-rank test."""
    size, logs = len(ratios), [log(ratio) for ratio in ratios]
    averages = [(left + right) / 2 for left, right in combinations_with_replacement(logs, 2)]
    return _estimate(averages, sqrt(size * (size + 1) * (2 * size + 1) / 24))


def of_samples(times: Sequence[float], reference: Sequence[float]) -> Estimate:
    """From times that were not taken together. The interval is that of the Mann-Whitney test."""
    shifts = [log(time / usual) for time, usual in product(times, reference)]
    return _estimate(shifts, sqrt(len(shifts) * (len(times) + len(reference) + 1) / 12))


def _estimate(logs: list[float], deviation: float) -> Estimate:
    logs.sort()
    outside = max(0, floor(len(logs) / 2 - _Z * deviation - 0.5))
    return Estimate(exp(median(logs)), exp(logs[outside]), exp(logs[-1 - outside]))


def compare_targets(
    loads: Sequence[CaseLoad], first: MatrixCase, results: Mapping[MatrixCase, LoadCase], settings: LoadSettings
) -> dict[MatrixCase, list[Finding | Gap]]:
    """Loads the targets in turn, round after round, and holds each to the first."""
    reference, *others = loads
    percent, shape = settings.thresholds.max_regression or 0, reference.shape
    if reference.case is not first:
        return {}
    warm_up = replace(shape, duration=max(shape.duration / 10, 0.1), whole_iterations=True, intervals=1)
    overrun = max(load.play(warm_up, "warming up").seconds - warm_up.duration for load in loads)
    seconds = max(_ROUND_SECONDS + overrun, _ITERATIONS_PER_ROUND / shape.rate if shape.rate else 0)
    batch = min(max(round(shape.duration / seconds), _FEWEST_ROUNDS), _MOST_ROUNDS)
    one_round = replace(warm_up, duration=shape.duration / batch, warms_up=False)

    by_round: dict[CaseLoad, list[float]] = {load: [] for load in others}
    for number in range(1, batch * _BATCHES + 1):
        # Every second round goes backwards, so that neither a drift nor going first favours one target.
        order = loads if number % 2 else loads[::-1]
        means = {load: load.play(one_round, f"round {number}").tally.latency().mean() for load in order}
        for load in others:
            if (own := means[load]) and (usual := means[reference]):
                by_round[load].append(own / usual)
        if number % batch == 0 and not any(_is_unclear(found, percent) for found in by_round.values()):
            break

    findings: dict[MatrixCase, list[Finding | Gap]] = {reference.case: []}
    for load, found in by_round.items():
        result = results[load.case]
        result.rerun = load.case.job.rerun([first, load.case], "load")
        estimate = of_pairs(found) if len(found) >= FEWEST_SAMPLES else None
        findings[load.case] = judge_estimate(result, estimate, results[first].target, "mean", percent, found)
    return findings


def _is_unclear(found: Sequence[float], percent: float) -> bool:
    if len(found) < FEWEST_SAMPLES:
        return bool(found)
    estimate = of_pairs(found)
    return estimate.low <= 1 + percent / 100 < estimate.high


def stored_case(report: StoredReport, scenario: str, target: str, transport: str, revision: str) -> LoadCase | None:
    """The report's case to compare with: that of the same target if there is one, else that of its first."""
    key = (printable(scenario), transport, revision)
    fitting = [case for case in report.cases if (case.scenario, case.transport, case.revision) == key and case.samples]
    return max(fitting, key=lambda case: case.target == printable(target), default=None)


def compare_with_baseline(result: LoadCase, settings: LoadSettings) -> list[Finding | Gap]:
    """Compares the intervals of a case's timeline with those of the stored one."""
    if not (report := settings.baseline):
        return []
    stored = stored_case(report, result.scenario, result.target, result.transport, result.revision)
    assert stored, "a case with none is not loaded"
    measure = "p50" if stored.mean_ms is None else "mean"
    own, usual = _times(result, measure), _times(stored, measure)
    estimate = of_samples(own, usual) if min(len(own), len(usual)) >= FEWEST_SAMPLES else None
    return judge_estimate(
        result, estimate, printable(report.name), measure, settings.thresholds.max_regression or 0, []
    )


def _times(case: LoadCase, measure: str) -> list[float]:
    found = (point.mean_ms if measure == "mean" else point.latency_ms.get(measure) for point in case.timeline)
    times = [time for time in found if time and time > 0 and isfinite(time)]
    return times[:: len(times) // 500 + 1]  # every pair is compared


def judge_estimate(
    result: LoadCase, estimate: Estimate | None, against: str, measure: str, percent: float, rounds: list[float]
) -> list[Finding | Gap]:
    if not estimate:
        return [Gap(f"too few calls were timed to compare with {against}", "Give a longer --duration.")]
    ratio, low, high = (round(figure, 3) for figure in estimate)
    result.regression = Regression(
        against, measure, ratio, low, high, percent, [round(of_round, 3) for of_round in rounds]
    )
    limit = 1 + percent / 100
    seen = f"a call takes {ratio:.2f} times as long as in {against} (95% interval {low:.2f} to {high:.2f})"
    if estimate.ratio > limit and estimate.low > 1:
        return [Finding(RULE, "fail", f"{seen}, and --max-regression is {percent:g}%")]
    if estimate.high <= limit:
        return []
    seen += f", which does not rule out {percent:g}% slower"
    advice = "give a longer --duration, or use a quieter machine"
    # An interval that reaches a little over the limit is everyday noise. One that reaches twice as far says nothing.
    if estimate.ratio > limit or estimate.high > limit**2:
        return [Gap(seen, f"{advice.capitalize()}.")]
    return [Finding(UNCERTAIN, "warn", f"{seen}; {advice}")]
