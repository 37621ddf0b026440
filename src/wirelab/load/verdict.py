"""Holds the figures of one case to the thresholds."""

from collections.abc import Iterator
from dataclasses import replace

from wirelab._util.text import count
from wirelab.load.measurement import Measurement
from wirelab.load.problems import GENERATOR, Problem
from wirelab.load.settings import Thresholds, steps_named, timed_steps
from wirelab.load.tally import Tally
from wirelab.program.loader import Scenario
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding, Level

GENERATOR_LIMIT, RATE_NOT_HELD = "generator-limit", "rate-not-held"

_SATURATED_PERCENT = 85
# Shares of the time for which a generator could not run: it may have moved p95, it was the limit, it drowned all else.
_NOTICEABLE_LAG, _LIMITING_LAG, _OVERWHELMING_LAG = 5, 25, 50
_SHOWN_CAUSES = 10
_ONLY_WARM_UP = "no call was timed after the warm-up, which is each user's first iteration"


def judge(case: LoadCase, measured: Measurement, scenario: Scenario, thresholds: Thresholds) -> list[Finding]:
    findings = [
        *_failures(measured.tally, scenario, thresholds.max_failures),
        *_steps(case, measured, scenario),
        *_latency(case, measured, scenario, thresholds),
    ]
    if case.renewed_sessions:
        ended = f"the server ended {count(case.renewed_sessions, 'session')} in use, with whatever they held"
        findings.append(Finding("sessions-ended", "warn", f"{ended}; their users began new ones, as clients must"))
    if measured.lag_percent < _OVERWHELMING_LAG:
        findings += _rate(case, measured)
    if (why := generator_limit(measured)) and not any(one.rule == GENERATOR_LIMIT for one in findings):
        findings.append(Finding(GENERATOR_LIMIT, "warn", f"the generator, not the server, was the limit: {why}"))
    return findings


def has_too_many_failures(tally: Tally, allowed: float) -> bool:
    return _failed_percent(tally) > allowed or _failed_percent(tally) >= 100


def _failed_percent(tally: Tally) -> float:
    return 100 * tally.failures / (tally.calls + tally.other_failures or 1)


def _failures(tally: Tally, scenario: Scenario, allowed: float) -> Iterator[Finding]:
    percent, too_many = _failed_percent(tally), has_too_many_failures(tally, allowed)
    found = sorted(
        tally.problems.values(), key=lambda problem: (problem.rule != GENERATOR, problem.known, -problem.count)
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
    unreached = [step for step in timed_steps(scenario) if step.number not in tally.steps]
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


def _latency(case: LoadCase, measured: Measurement, scenario: Scenario, thresholds: Thresholds) -> Iterator[Finding]:
    if thresholds.max_p95 is not None:
        yield from _p95(case.latency_ms["p95"], thresholds.max_p95, measured)
    elif not case.samples and case.calls and not case.failures:
        yield Finding("no-samples", "warn", f"{_ONLY_WARM_UP}; give a longer --duration or fewer --users")
    by_step = {step.number: step.latency_ms["p95"] for step in case.by_step}
    for name, most in thresholds.max_p95_by_step.items():
        for step in steps_named(name, scenario):
            for finding in _p95(by_step.get(step.number), most, measured):
                yield replace(finding, step=step.number, title=step.title, location=step.source.location(step.line))


def _p95(p95: float | None, most: float, measured: Measurement) -> Iterator[Finding]:
    if p95 is None:
        yield Finding("max-p95", "fail", f"--max-p95 has no samples to judge: {_ONLY_WARM_UP}")
    elif p95 > most:
        seen, lag = f"p95 is {p95:,.2f} ms, and --max-p95 is {most:g} ms", measured.lag_percent
        if lag >= _OVERWHELMING_LAG or (lag >= _NOTICEABLE_LAG and p95 - most <= 1000 * measured.longest_lag):
            # The server is not blamed, but nor has it been seen to keep the threshold.
            why = generator_limit(measured) or _describe_lag(measured)
            yield Finding(GENERATOR_LIMIT, "fail", f"{seen}, but that may be the generator's doing: {why}")
        else:
            yield Finding("max-p95", "fail", seen)


def _rate(case: LoadCase, measured: Measurement) -> Iterator[Finding]:
    if measured.tally.misses_rate(rate := measured.shape.rate or 0, measured.seconds):
        yield Finding(
            RATE_NOT_HELD,
            "warn",
            f"{case.missed_iterations:,} of about {rate * measured.seconds:,.0f} iterations never began, as every user "
            "was busy, and their wait counts as latency; either the server cannot keep up, or the rate needs more "
            "--users",
        )


def generator_limit(measured: Measurement) -> str:
    """Why the figures show the generator's limit and not the server's, if they do."""
    server, busiest = measured.server_cpu_seconds, measured.busiest_cpu_percent
    if busiest >= _SATURATED_PERCENT:
        return f"a Locust process used {busiest:.0f}% of a core; add --workers"
    if measured.lag_percent >= _LIMITING_LAG:
        return _describe_lag(measured)
    if (
        measured.machine_cpu_percent >= _SATURATED_PERCENT
        and measured.shape.rate is None
        and server
        and measured.generator_cpu_seconds > max(server, measured.seconds / 4)
    ):
        return (
            "this machine had no CPU to spare, and the generator used more of it than the server; use another machine"
        )
    return ""


def _describe_lag(measured: Measurement) -> str:
    lag = f"{measured.lag_percent:.0f}% of the time, for up to {measured.longest_lag * 1000:,.0f} ms at once"
    return f"a Locust process was behind its schedule {lag}; use a quieter machine, or add --workers"
