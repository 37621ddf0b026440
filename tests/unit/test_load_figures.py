"""The arithmetic of a load test, and the verdict that follows from it."""

from math import ceil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.labs import write_scenario
from wirelab._util import limits
from wirelab.load.failures import FailureGroup
from wirelab.load.locust_processes import REPORT, GeneratorPhase, GeneratorReport
from wirelab.load.measurement import Measurement
from wirelab.load.settings import LoadShape, RateSchedule, Thresholds
from wirelab.load.tally import Histogram, LoadTally, StepTally
from wirelab.load.verdict import judge
from wirelab.program.loader import load_scenario
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Gap

seeded = settings(derandomize=True, max_examples=50, deadline=None, database=None)


def histogram(*milliseconds):
    counted = Histogram()
    for one in milliseconds:
        counted.add(one / 1000)
    return counted


def report(*milliseconds, failures=0, worker=0, cpu_seconds=0.1, lags=(0, 0), **tallied):
    """Of a generator that ran for a second, as it comes out of the pipe."""
    tally = LoadTally({1: StepTally(len(milliseconds), failures, histogram(*milliseconds))}, **tallied)
    if failures:
        tally.note(FailureGroup("expect", "wrong", "wrong", count=failures))
    return REPORT.validate_json(
        REPORT.dump_json(GeneratorReport(worker, GeneratorPhase.FINISHED, 9, tally, 1.0, cpu_seconds, *lags))
    )


def told(found):
    """A finding's rule and level, or the first words of a gap."""
    return (" ".join(found.cause.split()[:3]), "gap") if isinstance(found, Gap) else (found.rule, found.level)


@pytest.fixture
def judged(empty_folder):
    def judge_reports(*reports, steps="- call: a", rate=None, **thresholds):
        scenario = load_scenario(write_scenario(steps))
        measured = Measurement(LoadShape(duration=1, rate=rate, workers=len(reports)))
        case = LoadCase("id", "flow", "mine", "sse", "2025-11-25")
        for one in reports:
            measured.take(one)
        measured.finish()
        measured.fill_in(case, scenario)
        return case, dict(map(told, judge(case, measured, scenario, Thresholds(**thresholds))))

    return judge_reports


@seeded
@given(st.lists(st.integers(0, 10_000), min_size=1), st.integers(0, 10))
def test_merged_percentiles_are_exact_to_a_hundredth_of_a_millisecond(hundredths, cut):
    values = [one / 100 for one in hundredths]
    merged = histogram(*values[:cut])
    merged.merge(histogram(*values[cut:]))
    shares = {"p50": 50, "p95": 95, "p99": 99, "max": 100}
    assert merged.summary() == {name: sorted(values)[ceil(len(values) * of / 100) - 1] for name, of in shares.items()}


def test_long_times_keep_four_digits():
    assert histogram(12_345.67, 12_346.01).counts == {1_235_000: 2}


def test_workers_percentiles_are_merged_not_averaged(judged):
    case, _ = judged(report(*[1] * 99), report(1000, worker=1))
    assert case.latency_ms == {"p50": 1, "p95": 1, "p99": 1, "max": 1000}
    assert (case.calls, case.calls_per_second) == (100, 100)


@pytest.mark.parametrize("workers", [1, 3, 7])
def test_the_workers_schedules_add_up_to_the_rate(workers):
    schedules = [RateSchedule(10, 2, worker, workers) for worker in range(workers)]
    due = sorted(moment for schedule in schedules for moment in iter(schedule.take, None))
    assert due == pytest.approx([number / 10 for number in range(20)])


def test_iterations_that_nobody_took_have_waited():
    schedule = RateSchedule(2, 2)
    schedule.take()
    assert list(schedule.missed(2.0)) == [(1.5, 1), (1.0, 1), (0.5, 1)]
    assert (
        sum(times for _, times in RateSchedule(limits.LOAD_RATE, limits.SECONDS).missed(100)) == limits.LOAD_RATE * 100
    )


def test_causes_are_bounded_but_none_goes_uncounted():
    tally = LoadTally()
    for number in range(limits.LOAD_CAUSES * 3):
        tally.note(FailureGroup("outcome", f"cause {number}", ""))
    assert len(tally.problems) == limits.LOAD_CAUSES + 1
    assert sum(problem.count for problem in tally.problems.values()) == limits.LOAD_CAUSES * 3


@pytest.mark.parametrize(
    ("measured", "settings", "findings"),
    [
        (report(*[5] * 100), {"max_p95": 5}, {}),
        (report(*[5.01] * 100), {"max_p95": 5}, {"max-p95": "fail"}),
        (report(*[5] * 1000, failures=1), {}, {"expect": "fail"}),
        (report(*[5] * 100, failures=1), {"max_failures": 1}, {"expect": "warn"}),
        (report(*[5] * 100, failures=2), {"max_failures": 1}, {"expect": "fail", "max-failures": "fail"}),
        (
            report(5, failures=1),
            {"max_failures": 100},
            {"expect": "fail", "max-failures": "fail", "step 1, call": "gap"},
        ),
        (
            report(5, 5, failures=1),
            {"max_failures": 50, "steps": "- call: a\n- call: b"},
            {"expect": "warn", "no user got": "gap"},
        ),
        (report(5, 5), {"max_p95": 5}, {"--max-p95 needs 20": "gap"}),
        (report(5, 5), {"max_p95_by_step": {"a": 5}}, {"step 1, call": "gap"}),
        (report(*[5] * 20), {"max_p95": 5}, {}),
        (report(), {}, {"no call was": "gap"}),
        (report(), {"max_p95": 5}, {"no call was": "gap", "--max-p95 needs 20": "gap"}),
        (report(5), {"steps": "- call: a\n- call: b"}, {"no user got": "gap"}),
        (report(5), {"steps": "- call: a\n  known: a bug"}, {"known-now-passes": "fail"}),
        (report(5, missed=4), {"rate": 10}, {"rate-not-held": "warn"}),
        (report(5, missed=9), {"rate": 10}, {"rate-not-held": "warn", "most of the": "gap"}),
        (report(*[5] * 20), {"max_p95_by_step": {"a": 5, "1": 5, "call a": 5}}, {}),
        (report(*[5] * 20), {"max_p95": 9, "max_p95_by_step": {"a": 4}}, {"max-p95": "fail"}),
        (report(5, missed_waits=histogram(900)), {"max_p95_by_step": {"a": 5}}, {"max-p95": "fail"}),
        (report(5, lags=(0.8, 0.08)), {}, {"generator-limit": "warn"}),
        (
            report(500, lags=(0.8, 0.08), missed=4),
            {"rate": 10, "max_p95": 9},
            {"generator-limit": "warn", "p95 is 500.00": "gap"},
        ),
        (report(80, lags=(0.1, 0.1)), {"max_p95": 9}, {"p95 is 80.00": "gap"}),
        (report(500, lags=(0.1, 0.1)), {"max_p95": 9}, {"max-p95": "fail"}),
        (report(5, renewed_sessions=1), {}, {"sessions-ended": "warn"}),
        (report(5, cpu_seconds=0.95), {}, {"generator-limit": "warn"}),
    ],
)
def test_the_verdict(judged, measured, settings, findings):
    assert judged(measured, **settings)[1] == findings


def test_a_threshold_is_not_passed_when_every_call_was_warm_up(judged):
    only_warm_up = GeneratorReport(
        0, GeneratorPhase.FINISHED, 9, LoadTally({1: StepTally(calls=3)}, warm_up=histogram(1, 1, 1)), 1.0
    )
    assert judged(only_warm_up, max_p95=1000)[1] == {"--max-p95 needs 20": "gap"}
    assert judged(only_warm_up)[1] == {"no-samples": "warn"}
