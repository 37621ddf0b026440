"""Holds the figures of one case to the thresholds."""

from collections.abc import Iterator
from dataclasses import replace

from wirelab._util.text import count, printable
from wirelab.load.failures import GENERATOR, FailureGroup
from wirelab.load.measurement import Measurement
from wirelab.load.settings import Thresholds, steps_named, timed_steps
from wirelab.load.tally import LoadTally, StepTally
from wirelab.program.loader import Scenario
from wirelab.reports.load.record import LoadCase
from wirelab.reports.record import Finding, Gap, Level

GENERATOR_LIMIT, RATE_NOT_HELD = "generator-limit", "rate-not-held"

_SATURATED_PERCENT = 85  # of a core; calls begin to queue well before 100
# Shares of the time for which a generator could not run: it may have moved p95, it was the limit, it drowned all else.
_NOTICEABLE_LAG, _LIMITING_LAG, _OVERWHELMING_LAG = 5, 25, 50
_SHOWN_CAUSES = 10  # they fill a screen
_LONGER = "Give a longer --duration."
_AGAINST_LAG = "use a quieter machine, or add --workers"
_ONLY_WARM_UP = "no call was timed after the warm-up, which is each user's first iteration"


def judge(case: LoadCase, measured: Measurement, scenario: Scenario, thresholds: Thresholds) -> list[Finding | Gap]:
    findings: list[Finding | Gap] = [
        *_failures(measured.tally, scenario, thresholds.max_failures),
        *_steps(case, measured, scenario),
        *_latency(case, measured, scenario, thresholds),
    ]
    if case.renewed_sessions:
        ended = f"the server ended {count(case.renewed_sessions, 'session')} in use, with whatever they held"
        findings.append(Finding("sessions-ended", "warn", f"{ended}; their users began new ones, as clients must"))
    findings += _rate(case, measured)
    if why := generator_limit(measured):
        findings.append(Finding(GENERATOR_LIMIT, "warn", f"the generator, not the server, was the limit: {why}"))
    return findings


def has_too_many_failures(tally: LoadTally, allowed: float) -> bool:
    return _failed_percent(tally) > allowed or _failed_percent(tally) >= 100


def _failed_percent(tally: LoadTally) -> float:
    return 100 * tally.failures / (tally.calls + tally.other_failures or 1)


def _failures(tally: LoadTally, scenario: Scenario, allowed: float) -> Iterator[Finding]:
    percent, too_many = _failed_percent(tally), has_too_many_failures(tally, allowed)
    found = sorted(
        tally.problems.values(), key=lambda problem: (problem.rule != GENERATOR, not problem.is_failure, -problem.count)
    )
    for problem in found[:_SHOWN_CAUSES]:
        fails = (too_many and problem.is_failure) or problem.rule == GENERATOR
        yield _finding(problem, "fail" if fails else "warn", scenario)
    if rest := found[_SHOWN_CAUSES:]:
        message = (
            f"{count(sum(problem.count for problem in rest), 'more failure')} of {count(len(rest), 'rarer cause')}"
        )
        yield Finding("other-causes", "warn", f"{message}, which the JSON report lists")
    if too_many and allowed:
        share = f"{percent:.3g}% of the calls failed, and --max-failures is {allowed:g}%"
        yield Finding("max-failures", "fail", share if percent > allowed else "not one call succeeded")


def _finding(problem: FailureGroup, level: Level, scenario: Scenario) -> Finding:
    head = count(problem.count, "call" if problem.warns else "failure")
    head += ", as known" if problem.known else ""
    head += "; the first" if problem.count > 1 else ""
    examples, rule = problem.example.splitlines(), "known-failure" if problem.known else problem.rule
    finding = Finding(rule, level, f"{head}: {'; '.join(examples)}", step=problem.step)
    if not (problem.step and problem.line):
        return finding
    step = scenario.steps[problem.step - 1]
    details = (
        [] if problem.known else [step.source.quote(problem.line), f"  {head}:", *(f"  {line}" for line in examples)]
    )
    return replace(finding, title=step.title, location=step.source.location(problem.line), details=details)


def _steps(case: LoadCase, measured: Measurement, scenario: Scenario) -> Iterator[Finding | Gap]:
    tally = measured.tally
    if not case.calls:
        yield Gap("no call was sent", "Give the scenario a step that sends one, and time to reach it.")
        return
    known = {problem.step for problem in tally.problems.values() if problem.known}
    for step in () if known else timed_steps(scenario):
        if not (counted := tally.steps.get(step.number)):
            yield Gap(printable(f"no user got as far as step {step.number}, {step.title}"), _LONGER)
            break
        if counted.failures >= counted.calls:
            cause = f"step {step.number}, {step.title}, failed every time, so its figures are those of its failures"
            yield Gap(printable(cause), "Mend the step or the server.")
            break
    for step in () if case.failures else scenario.steps:
        if (
            step.known
            and step.is_known_to_fail(case.transport, case.revision)
            and step.number in tally.steps.keys() - known
        ):
            message = f"this step always passed, but is marked as known to fail ({step.known.reason}); remove `known`"
            yield Finding("known-now-passes", "fail", message, step=step.number, title=step.title)


def _latency(
    case: LoadCase, measured: Measurement, scenario: Scenario, thresholds: Thresholds
) -> Iterator[Finding | Gap]:
    fewest = thresholds.fewest_samples
    if thresholds.max_p95 is not None:
        yield from _p95(case.latency_ms["p95"], case.samples, fewest, thresholds.max_p95, measured)
    elif not case.samples and case.calls and not case.failures:
        yield Finding("no-samples", "warn", f"{_ONLY_WARM_UP}; give a longer --duration or fewer --users")
    by_step = {step.number: step.latency_ms["p95"] for step in case.by_step}
    for name, most in thresholds.max_p95_by_step.items():
        for step in steps_named(name, scenario):
            samples = measured.tally.steps.get(step.number, StepTally()).latency.samples
            for found in _p95(by_step.get(step.number), samples, fewest, most, measured):
                if isinstance(found, Gap):
                    yield replace(found, cause=printable(f"step {step.number}, {step.title}: {found.cause}"))
                else:
                    yield replace(found, step=step.number, title=step.title, location=step.source.location(step.line))


def _p95(p95: float | None, samples: int, fewest: int, most: float, measured: Measurement) -> Iterator[Finding | Gap]:
    if p95 is not None and p95 > most:
        seen, lag = f"p95 is {p95:,.2f} ms, and --max-p95 is {most:g} ms", measured.lag_percent
        if lag >= _OVERWHELMING_LAG or (lag >= _NOTICEABLE_LAG and p95 - most <= 1000 * measured.longest_lag):
            # The server is not blamed, but nor has it been seen to keep the threshold.
            cause = f"{seen}, but that may be the generator's doing: {_describe_lag(measured)}"
            yield Gap(cause, f"{_AGAINST_LAG.capitalize()}.")
        else:
            yield Finding("max-p95", "fail", seen)
    elif samples < fewest:
        yield Gap(f"--max-p95 needs {fewest} timed calls after the warm-up, and had {samples}", _LONGER)


def _rate(case: LoadCase, measured: Measurement) -> Iterator[Finding | Gap]:
    rate = measured.shape.rate or 0
    if not measured.tally.misses_rate(rate, measured.seconds):
        return
    due = rate * measured.seconds
    missed = f"{case.missed_iterations:,} of about {due:,.0f} iterations never began, as every user was busy"
    if measured.lag_percent < _OVERWHELMING_LAG:
        advice = "either the server cannot keep up, or the rate needs more --users"
        yield Finding(RATE_NOT_HELD, "warn", f"{missed}, and their wait counts as latency; {advice}")
    if case.missed_iterations > due / 2:
        yield Gap(f"most of the load was not made: {missed}", "Give more --users, or a lower --rate.")


def generator_limit(measured: Measurement) -> str:
    """Why the figures show the generator's limit and not the server's, if they do."""
    server, busiest = measured.server_cpu_seconds, measured.busiest_cpu_percent
    if busiest >= _SATURATED_PERCENT:
        return f"a Locust process used {busiest:.0f}% of a core; add --workers"
    if measured.lag_percent >= _LIMITING_LAG:
        return f"{_describe_lag(measured)}; {_AGAINST_LAG}"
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
    return f"a Locust process was behind its schedule {lag}"
