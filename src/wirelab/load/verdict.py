"""Holds the figures of one case to the thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass

from wirelab._util.text import count
from wirelab.load.measurement import Measurement
from wirelab.load.problems import GENERATOR, Problem
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding, Level
from wirelab.scenario.loader import Scenario

_SATURATED_PERCENT = 85
_MISSED_BY_CHANCE = 0.01  # a share of the iterations; the last few may always find the users busy
_SHOWN_CAUSES = 10


@dataclass(frozen=True)
class Thresholds:
    max_failures: float = 0.0  # percent
    max_p95: float | None = None  # milliseconds


def judge(case: LoadCase, measured: Measurement, scenario: Scenario, thresholds: Thresholds) -> list[Finding]:
    findings = [
        *_failures(case, measured, scenario, thresholds.max_failures),
        *_steps(case, measured, scenario),
        *_latency(case, thresholds.max_p95),
        *_rate(case, measured),
        *_generator_limit(measured),
    ]
    for finding in findings:
        finding.case, finding.scenario = case.id, case.scenario
    return findings


def _failures(case: LoadCase, measured: Measurement, scenario: Scenario, allowed: float) -> Iterator[Finding]:
    percent = 100 * case.failures / (case.calls + measured.tally.other_failures or 1)
    too_many = percent > allowed or case.failures >= max(case.calls + measured.tally.other_failures, 1)
    found = sorted(
        measured.tally.problems.values(), key=lambda problem: (problem.rule != GENERATOR, problem.known, -problem.count)
    )
    for problem in found[:_SHOWN_CAUSES]:
        fails = (too_many and not problem.known) or problem.rule == GENERATOR
        yield _finding(problem, "fail" if fails else "warn", scenario)
    if rest := found[_SHOWN_CAUSES:]:
        message = f"{count(sum(one.count for one in rest), 'more failure')} of {count(len(rest), 'rarer cause')}"
        yield Finding("other-causes", "warn", f"{message}, which the JSON report lists")
    if too_many and allowed:
        share = f"{percent:.3g}% of the calls failed, and --max-failures is {allowed:g}%"
        yield Finding("max-failures", "fail", share if percent > allowed else "not one call succeeded")


def _finding(problem: Problem, level: Level, scenario: Scenario) -> Finding:
    head = f"{count(problem.count, 'failure')}{', as known' * problem.known}"
    examples = problem.example.splitlines()
    message = f"{head}{'; the first' * (problem.count > 1)}: {'; '.join(examples)}"
    finding = Finding("known-failure" if problem.known else problem.rule, level, message, step=problem.step)
    if problem.step and problem.line:
        step = scenario.steps[problem.step - 1]
        details = [step.source.quote(problem.line), f"  {head}{'; the first' * (problem.count > 1)}:"]
        details = [] if problem.known else [*details, *(f"  {line}" for line in examples)]
        title, location = step.title, step.source.location(problem.line)
        return Finding(finding.rule, level, message, None, problem.step, None, title, location, details)
    return finding


def _steps(case: LoadCase, measured: Measurement, scenario: Scenario) -> Iterator[Finding]:
    tally = measured.tally
    if case.failures:
        return
    known = {problem.step for problem in tally.problems.values()}
    unreached = [
        step
        for step in scenario.steps
        if step.kind.is_call and step.phase == "steps" and step.number not in tally.steps
    ]
    if not case.calls:
        yield Finding("no-calls", "fail", "no call was sent, so nothing was tested")
    elif unreached and not known:
        message = "no user got as far as this step, so it was not tested; give a longer --duration"
        yield Finding("step-not-reached", "fail", message, step=unreached[0].number, title=unreached[0].title)
    for step in scenario.steps:
        if (
            step.known
            and step.is_known_to_fail(case.transport, case.revision)
            and step.number in tally.steps.keys() - known
        ):
            message = f"this step always passed, but is marked as known to fail ({step.known.reason}); remove `known`"
            yield Finding("known-now-passes", "fail", message, step=step.number, title=step.title)


def _latency(case: LoadCase, most: float | None) -> Iterator[Finding]:
    p95 = case.latency_ms["p95"]
    if p95 is None:
        why = "no call was timed after the warm-up, which is each user's first iteration"
        if most is not None:
            yield Finding("max-p95", "fail", f"--max-p95 has no samples to judge: {why}")
        elif case.calls and not case.failures:
            yield Finding("no-samples", "warn", f"{why}; give a longer --duration or fewer --users")
    elif most is not None and p95 > most:
        yield Finding("max-p95", "fail", f"p95 is {p95:,.2f} ms, and --max-p95 is {most:g} ms")


def _rate(case: LoadCase, measured: Measurement) -> Iterator[Finding]:
    if measured.shape.rate and case.missed_iterations > max(
        1, _MISSED_BY_CHANCE * (due := measured.shape.rate * measured.seconds)
    ):
        yield Finding(
            "rate-not-held",
            "warn",
            f"{case.missed_iterations:,} of about {due:,.0f} iterations never began, as every user was busy, and their "
            "wait counts as latency; either the server cannot keep up, or the rate needs more --users",
        )


def _generator_limit(measured: Measurement) -> Iterator[Finding]:
    server, busiest = measured.usage.cpu_seconds, measured.busiest_cpu_percent
    if busiest >= _SATURATED_PERCENT:
        why = f"a Locust process used {busiest:.0f}% of a core; add --workers"
    elif (
        measured.machine_cpu_percent >= _SATURATED_PERCENT
        and measured.shape.rate is None
        and server
        and measured.generator_cpu_seconds > max(server, measured.seconds / 4)
    ):
        why = "this machine had no CPU to spare, and the generator used more of it than the server; use another machine"
    else:
        return
    yield Finding("generator-limit", "warn", f"the generator, not the server, was the limit: {why}")
