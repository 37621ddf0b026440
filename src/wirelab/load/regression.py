"""--max-regression: whether a build is slower than the first target, or than a stored report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite

from wirelab._util.text import printable
from wirelab.load import ratios
from wirelab.load.case_load import CaseLoad
from wirelab.load.settings import LoadSettings
from wirelab.program.runner.matrix import Case
from wirelab.reports.load.record import LoadCase, Regression
from wirelab.reports.load.stored import StoredReport
from wirelab.reports.record import Finding

RULE, UNCERTAIN = "max-regression", "regression-uncertain"

_ROUND_SECONDS = 0.25  # short, so that a machine's slow spells fall on all targets alike
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 40  # in one batch
_BATCHES = 3
_ITERATIONS_PER_ROUND = 5  # at a rate


def compare_targets(
    loads: Sequence[CaseLoad], first: Case, results: Mapping[Case, LoadCase], settings: LoadSettings
) -> dict[Case, list[Finding]]:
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

    findings: dict[Case, list[Finding]] = {reference.case: []}
    for load, found in by_round.items():
        result = results[load.case]
        result.rerun = load.case.job.rerun([first, load.case], "load")
        estimate = ratios.of_pairs(found) if len(found) >= ratios.FEWEST_SAMPLES else None
        findings[load.case] = _judge(result, estimate, results[first].target, "mean", percent, found)
    return findings


def _is_unclear(found: Sequence[float], percent: float) -> bool:
    if len(found) < ratios.FEWEST_SAMPLES:
        return bool(found)
    estimate = ratios.of_pairs(found)
    return estimate.low <= 1 + percent / 100 < estimate.high


def stored_case(report: StoredReport, scenario: str, target: str, transport: str, revision: str) -> LoadCase | None:
    """The report's case to compare with: that of the same target if there is one, else that of its first."""
    key = (printable(scenario), transport, revision)
    fitting = [one for one in report.cases if (one.scenario, one.transport, one.revision) == key and one.samples]
    return max(fitting, key=lambda one: one.target == printable(target), default=None)


def compare_with_baseline(result: LoadCase, settings: LoadSettings) -> list[Finding]:
    """Compares the intervals of a case's timeline with those of the stored one."""
    if not (report := settings.baseline):
        return []
    stored = stored_case(report, result.scenario, result.target, result.transport, result.revision)
    assert stored, "a case with none is not loaded"
    measure = "p50" if stored.mean_ms is None else "mean"
    own, usual = _times(result, measure), _times(stored, measure)
    estimate = ratios.of_samples(own, usual) if min(len(own), len(usual)) >= ratios.FEWEST_SAMPLES else None
    return _judge(result, estimate, printable(report.name), measure, settings.thresholds.max_regression or 0, [])


def _times(case: LoadCase, measure: str) -> list[float]:
    found = (point.mean_ms if measure == "mean" else point.latency_ms.get(measure) for point in case.timeline)
    times = [time for time in found if time and time > 0 and isfinite(time)]
    return times[:: len(times) // 500 + 1]  # every pair is compared


def _judge(
    result: LoadCase, estimate: ratios.Estimate | None, against: str, measure: str, percent: float, rounds: list[float]
) -> list[Finding]:
    if not estimate:
        message = f"too few calls were timed to compare with {against}; give a longer --duration"
        return [Finding(RULE, "fail", message)]
    ratio, low, high = (round(figure, 3) for figure in estimate)
    result.regression = Regression(against, measure, ratio, low, high, percent, [round(one, 3) for one in rounds])
    limit = 1 + percent / 100
    seen = f"a call takes {ratio:.2f} times as long as in {against} (95% interval {low:.2f} to {high:.2f})"
    if estimate.ratio > limit and estimate.low > 1:
        return [Finding(RULE, "fail", f"{seen}, and --max-regression is {percent:g}%")]
    if estimate.high > limit:
        advice = "give a longer --duration, or use a quieter machine"
        return [Finding(UNCERTAIN, "warn", f"{seen}, which does not rule out {percent:g}% slower; {advice}")]
    return []
