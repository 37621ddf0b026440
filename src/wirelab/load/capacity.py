"""--find-capacity: searches for the highest rate that keeps the thresholds."""

from collections.abc import Callable
from dataclasses import replace
from math import sqrt
from statistics import median

from wirelab._util import limits
from wirelab.load.case_load import CaseLoad
from wirelab.load.measurement import Measurement
from wirelab.load.settings import Thresholds
from wirelab.load.verdict import GENERATOR_LIMIT, RATE_NOT_HELD, generator_limit, judge
from wirelab.reports.load.record import LoadCase, RateTrial
from wirelab.reports.record import Finding, Gap

RULE, USERS_LIMIT = "capacity", "users-limit"

_FIRST_RATE = 10.0  # nearly any server keeps it, so the search has a light trial to compare with
_FIRST_ITERATIONS, _FEWEST_ITERATIONS = 20, 4  # in a trial
_GROWTH = 4  # from one trial to the next, until one fails
_PRECISION = 1.1  # two runs differ by about as much
_FALLING_BEHIND = 0.05  # seconds of latency gained in each second
_HOPELESS = 0.2  # a trial that missed this share of its iterations is not tried again
_QUEUEING = 1.5  # times the lightest trial's time per call


def highest_rate(start: float, lowest: float, keeps: Callable[[float], bool]) -> tuple[float, float | None]:
    """The highest rate that was kept, or 0, and the lowest that was not."""
    kept, broken, rate = 0.0, None, start
    while True:
        kept, broken = (rate, broken) if keeps(rate) else (kept, rate)
        if broken is None:
            following = min(rate * _GROWTH, limits.LOAD_RATE)
        else:
            following = sqrt(kept * broken) if kept else max(rate / _GROWTH, min(lowest, rate))
        if following == rate or (kept and broken and broken <= kept * _PRECISION):
            return kept, broken
        rate = following if following == lowest else float(f"{following:.3g}")


def search(load: CaseLoad, result: LoadCase, thresholds: Thresholds) -> list[Finding | Gap]:
    """Plays trials, and leaves the load with the one round that the case's figures are to be of."""
    shape = replace(load.shape, whole_iterations=True, warms_up=False)
    start = shape.rate or max(_FIRST_RATE, round(_FIRST_ITERATIONS / shape.duration))
    load.play(replace(shape, rate=start, duration=min(shape.duration, 1.0), warms_up=True), "warming up")
    played: dict[float, Measurement] = {}

    def keeps(rate: float) -> bool:
        for _ in range(2):  # one slow spell of the machine must not end the search
            load.rounds.clear()
            played[rate] = measured = load.play(replace(shape, rate=rate), f"trying {rate:,g} a second")
            result.trials.append(trial := _trial(load, measured, thresholds))
            if trial.kept or measured.tally.missed > _HOPELESS * rate * shape.duration:
                break
        return trial.kept

    kept, broken = highest_rate(start, _FEWEST_ITERATIONS / shape.duration, keeps)
    result.capacity_per_second, result.max_p95_ms = kept, thresholds.max_p95
    load.rounds[:] = [played[kept or min(played)]]
    if not kept:
        return [Finding(RULE, "fail", f"not even {min(played):,.3g} iterations a second kept the thresholds")]
    at_least = f"the server's capacity may be above {kept:,g} a second"
    if broken and (why := generator_limit(played[broken])):
        return [Finding(GENERATOR_LIMIT, "warn", f"{at_least}, as the generator was the limit: {why}")]
    if broken and _lacked_users(played[broken], played[min(played)]):
        why = f"at {broken:,g} it answered as quickly as ever, but all {shape.users:,} users were busy"
        return [Finding(USERS_LIMIT, "warn", f"{at_least}: {why}; give more --users")]
    return []


def _trial(load: CaseLoad, measured: Measurement, thresholds: Thresholds) -> RateTrial:
    case, scenario = load.case, load.case.job.scenario
    figures = LoadCase(case.id, "", "", case.endpoint.transport, case.revision)
    measured.fill_in(figures, scenario)
    # A trial at a low rate is short of samples by design. The one that gives the capacity is held to the usual number.
    found = judge(figures, measured, scenario, replace(thresholds, fewest_samples=1))
    broken = [finding.rule for finding in found if isinstance(finding, Finding) and finding.level == "fail"]
    if measured.tally.misses_rate(measured.shape.rate, measured.seconds) or _falls_behind(measured):
        broken.append(RATE_NOT_HELD)
    if any(isinstance(gap, Gap) for gap in found):
        broken.append(GENERATOR_LIMIT if measured.lag else "no-samples")
    rate = measured.shape.rate or 0
    return RateTrial(rate, not broken, figures.calls_per_second, figures.failures, figures.latency_ms, *broken[:1])


def _falls_behind(measured: Measurement) -> bool:
    """Whether a queue grew all through the trial. With many users, a short trial can end before they run out."""
    times = [(point.seconds, p50) for point in measured.points if (p50 := point.latency_ms["p50"]) is not None]
    if not (third := len(times) // 3):
        return False
    times = times[1:] if third > 1 else times
    early, late = ([median(column) for column in zip(*part, strict=True)] for part in (times[:third], times[-third:]))
    return bool((late[1] - early[1]) / 1000 > _FALLING_BEHIND * (late[0] - early[0]))


def _lacked_users(broken: Measurement, lightest: Measurement) -> bool:
    own, usual = broken.tally.service_ms(), lightest.tally.service_ms()
    return bool(broken.tally.waited and not broken.tally.failures and own and usual and own < _QUEUEING * usual)
