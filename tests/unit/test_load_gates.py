"""The arithmetic of the gates on regressions, leaks and capacity, on figures that are made up."""

import json
import random
from math import exp

import pytest

from tests.support.cli import wirelab
from tests.support.labs import write_scenario
from tests.support.load_records import load_report
from wirelab.load import capacity, memory, regression
from wirelab.load.settings import LoadSettings, Thresholds
from wirelab.playground import load_reports
from wirelab.reports.load import charts, console
from wirelab.reports.load.record import Disruption, LoadCase, Point, RateTrial
from wirelab.reports.load.stored import StoredReport
from wirelab.reports.record import Gap, RunRecord


def case_of(means=(1,) * 20, sizes=(None,) * 20, **fields):
    """With a point each second, and 100 calls in each."""
    points = [
        Point(second, 100, 0, {"p50": mean, "p95": mean}, mean, size)
        for second, (mean, size) in enumerate(zip(means, sizes, strict=True), 1)
    ]
    usual = {"timeline": points, "users": 2, "connections": 2, "calls": 2000, "samples": 2000, "mean_ms": 1}
    return LoadCase("id", "flow", "mine", "sse", "2025-11-25", **usual | fields)


def told(judged):
    return ["gap" if isinstance(found, Gap) else (found.rule, found.level) for found in judged]


@pytest.mark.parametrize("paired", [True, False])
def test_the_interval_holds_the_true_ratio_95_times_in_100_despite_spoilt_rounds(paired):
    chance = random.Random(1)

    def times(mean):
        return [mean * exp(chance.gauss(0, 0.1)) * chance.choices([1, 5], [9, 1])[0] for _ in range(10)]

    def estimate():
        own, usual = times(1.25), times(1)
        if paired:
            return regression.of_pairs([one / other for one, other in zip(own, usual, strict=True)])
        return regression.of_samples(own, usual)

    estimates = [estimate() for _ in range(400)]
    assert 0.94 <= sum(one.low <= 1.25 <= one.high for one in estimates) / 400 < 1
    assert sorted(one.ratio for one in estimates)[200] == pytest.approx(1.25, rel=0.02)


@pytest.mark.parametrize(
    ("means", "findings"),
    [
        ([0.5] * 20, []),
        ([1.09] * 20, []),
        ([1.11] * 20, [("max-regression", "fail")]),
        ([1] * 18 + [50] * 2, []),
        ([0.9, 1.15] * 10, [("regression-uncertain", "warn")]),
        ([0.6, 1.8] * 10, ["gap"]),
        ([None] * 15 + [1] * 5, ["gap"]),
    ],
)
@pytest.mark.parametrize("stored_mean", [1, None], ids=["by mean", "an older report, by p50"])
def test_against_a_stored_report(means, findings, stored_mean):
    stored = StoredReport(1, "load", [case_of(mean_ms=stored_mean)], name="old.json")
    settings = LoadSettings(thresholds=Thresholds(max_regression=10), baseline=stored)
    assert told(regression.compare_with_baseline(case_of(means), settings)) == findings


@pytest.mark.parametrize(
    ("size_at", "fails"),
    [
        pytest.param(lambda second: 50 + 2 * second, True, id="a leak"),
        pytest.param(lambda second: 50 + 2 * second + 30 * (second % 2), True, id="a leak under a collector"),
        pytest.param(lambda second: 50 + 8 * (second // 4), True, id="a leak in steps"),
        pytest.param(lambda second: 50 + 0.2 * second, False, id="a leak within the limit"),
        pytest.param(lambda second: 50 + 5 * min(second, 13), False, id="a cache that fills"),
        pytest.param(lambda second: 150 - 100 * exp(-second / 4), False, id="a cache that fills ever more slowly"),
        pytest.param(lambda second: 50 + 30 * (second % 2), False, id="a collector"),
        pytest.param(lambda second: 50 + 100 * (second > 2), False, id="warming up"),
    ],
)
def test_a_leak_is_told_from_memory_that_levels_off(size_at, fails):
    findings = memory.judge(case_of(sizes=map(size_at, range(20))), 10)
    assert [(one.rule, one.level) for one in findings] == [("max-memory-growth", "fail")] * fails


@pytest.mark.parametrize(
    ("case", "programs", "verdict"),
    [
        pytest.param(case_of(), (), "gap", id="never read"),
        pytest.param(case_of(sizes=[50] * 20, calls=99), (), "gap", id="hardly called"),
        pytest.param(case_of(sizes=range(50, 110, 3)), ["node"], "gap", id="a heap that may be garbage"),
        pytest.param(case_of(sizes=range(50, 250, 10)), ["node"], ("max-memory-growth", "fail"), id="more than that"),
    ],
)
def test_memory_that_shows_nothing_is_neither_passed_nor_failed(case, programs, verdict):
    assert told(memory.judge(case, 10, programs)) == [verdict]


def test_the_limit_on_growth_is_shown_though_it_was_kept():
    case = case_of(sizes=[50] * 20)
    assert memory.judge(case, 12.5) == []
    heading, row = console.gate_tables(RunRecord("load", cases=[case]))["Memory growth"]
    assert row[heading.index("limit MiB")] == "12.5"


def test_two_reports_are_given_as_a_ratio_and_keep_their_gaps():
    later = json.loads(load_report(calls=3000)) | {"gaps": [{"cause": "too short", "remedy": "Go on."}]}
    files = {"old.json": load_report(calls=1200), "new.json": json.dumps(later)}
    page = load_reports.page_of({name: load_reports.parse_report(text.encode(), name) for name, text in files.items()})
    assert "times old.json" in page and ">2.50<" in page and "INCOMPLETE" in page


def test_a_leak_is_given_per_call_and_per_session():
    case = case_of(sizes=range(50, 70), connections=202, reconnect=10)
    [finding] = memory.judge(case, 10)
    assert (case.memory.kib_per_call, case.memory.kib_per_session) == (10.24, 102.4)
    assert "without --reconnect" in finding.message


@pytest.mark.parametrize("true", [0.7, 3, 10, 333, 54_321])
def test_the_search_ends_within_a_tenth_below_the_capacity(true):
    tried = []
    kept, broken = capacity.highest_rate(10, 0.4, lambda rate: tried.append(rate) or rate <= true)
    assert true / 1.1 <= kept <= true < broken and len(tried) <= 13


def test_the_search_ends_when_every_rate_or_none_is_kept():
    assert capacity.highest_rate(10, 4 / 3, lambda rate: False) == (0, 4 / 3)
    assert capacity.highest_rate(10, 0.4, lambda rate: True) == (1_000_000, None)


def test_every_chart_stays_within_its_frame():
    case = case_of([1.2] * 19 + [90], range(50, 70), capacity_per_second=40, max_p95_ms=5)
    case.trials = [RateTrial(rate, rate < 50, rate, 0, {"p95": p95}) for rate, p95 in ((10, 0), (40, 2), (160, None))]
    case.disruptions = [Disruption(1, "kill", 3, 1), Disruption(2, "kill", 25)]
    memory.judge(case, 1)
    regression.judge_estimate(case, regression.Estimate(1.2, 1.1, 1.3), "old", "mean", 10, [0.5, 1.2, 90])
    sections = charts.sections({"mine": case})
    assert list(sections) == ["Regression", "Capacity", "Disruption", "Memory growth", "Over time"]
    for chart in (chart for found in sections.values() for chart in found):
        places = [place for line in chart.lines for piece in line.pieces for place in piece]
        places += [(dot.x, dot.y) for dot in chart.dots] + [(one.x, one.y + one.height) for one in chart.bands]
        assert places and all(0 <= x <= charts.WIDTH and 0 <= y <= charts.HEIGHT for x, y in places), chart.title


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--max-regression 10", "--target twice, or --baseline"),
        ("--baseline run.json", "needs --max-regression"),
        ("--baseline run.json --max-regression 10", "run.json is not a report of `wirelab load --json` (command"),
        ("--baseline cut.json --max-regression 10", "Invalid JSON"),
        ("--baseline none.json --max-regression 10", "cannot be read"),
        ("--disrupt kill --max-memory-growth 5", "a restart frees the memory"),
        ("--find-capacity --disrupt restart", "cannot go with --disrupt"),
        ("--max-p95 ecko=5", "Did you mean 'echo'"),
        ("--max-p95 2=5", "no number, name or tool of a timed step"),
        ("--max-p95 echo=nan", "takes MS or STEP=MS"),
        ("--reconnect 0", "--reconnect"),
    ],
)
def test_flags_that_make_no_sense_together_are_refused(empty_folder, flags, said):
    (empty_folder / "run.json").write_text(json.dumps({"format": 1, "command": "run", "cases": []}))
    (empty_folder / "cut.json").write_text('{"format": 1, "comm')
    ran = wirelab("load", write_scenario("- call: echo\n- sleep: 1"), *flags.split())
    assert (ran.status, said in ran.err) == (2, True), ran.err
