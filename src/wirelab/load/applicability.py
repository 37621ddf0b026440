"""Refuses, before any load is made, a flag that cannot apply to the cases: it must never end in a pass."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from wirelab._util.errors import InputError
from wirelab.load.case_load import server_usage
from wirelab.load.regression import stored_case
from wirelab.load.settings import LoadSettings
from wirelab.load.shared_steps import why_not_under_load
from wirelab.program.runner.matrix import MatrixCase
from wirelab.protocol.revisions import STDIO, era

WhyNot = Callable[[MatrixCase], str]


def applicable(cases: Sequence[MatrixCase], settings: LoadSettings) -> list[MatrixCase]:
    """Marks as unsupported each case that a flag cannot apply to. Raises InputError if that leaves a target none."""
    cases = [replace(case, unsupported=case.unsupported or why_not_under_load(case.job.scenario)) for case in cases]
    if settings.one_era:
        first = {(case.job, case.endpoint): case for case in reversed(cases) if not case.unsupported}
        cases = [case for case in cases if first.get((case.job, case.endpoint), case) is case]
    if settings.disrupt:
        cases = _narrowed(cases, "--disrupt", _why_not_disrupted)
    if settings.thresholds.max_memory_growth is not None:
        cases = _narrowed(cases, "--max-memory-growth", lambda case: _why_no_memory(case, settings))
    if settings.baseline:
        cases = _narrowed(cases, "--baseline", lambda case: _why_no_baseline(case, settings))
    if settings.compares_targets:
        groups = {case: group for group in comparable_groups(cases, settings) for case in group}
        cases = _narrowed(cases, "--max-regression", lambda case: _why_not_compared(case, groups[case]))
    return cases


def comparable_groups(cases: Sequence[MatrixCase], settings: LoadSettings) -> list[list[MatrixCase]]:
    """The cases that take turns, in the order of their targets. Unless targets are compared, each is alone."""
    groups: dict[object, list[MatrixCase]] = defaultdict(list)
    for case in cases:
        key = (case.job, case.endpoint.transport, case.revision if settings.protocols else era(case.revision))
        groups[key if settings.compares_targets else case].append(case)
    return list(groups.values())


def _narrowed(cases: Sequence[MatrixCase], flag: str, why_not: WhyNot) -> list[MatrixCase]:
    reasons = {case: why_not(case) for case in cases if not (case.unsupported or case.error)}
    by_target: dict[object, list[MatrixCase]] = defaultdict(list)
    for case in reasons:
        by_target[case.job, case.label].append(case)
    for first, *others in by_target.values():
        if all(reasons[case] for case in (first, *others)):
            raise InputError(f"{flag} cannot apply to {first.label}: {reasons[(others or [first])[-1]]}")
    return [
        replace(case, unsupported=f"{flag} cannot apply: {reasons[case]}") if reasons.get(case) else case
        for case in cases
    ]


def _why_not_disrupted(case: MatrixCase) -> str:
    if case.endpoint.transport == STDIO:
        return "on stdio each user has a server of its own, and there are no replicas to take over"
    return case.job.lab.why_cannot(case.endpoint, ["restart"])


def _why_no_memory(case: MatrixCase, settings: LoadSettings) -> str:
    if case.endpoint.transport == STDIO:
        return "on stdio --reconnect starts a new server each time" if settings.shape.reconnect else ""
    with contextlib.closing(server_usage(case)) as usage:
        if usage.read():
            return ""
    if any(replica.container for replica in case.job.lab.replicas(case.endpoint)):
        return "the engine gives no figures for its container; they need the `docker` extra"
    return "its memory cannot be read, as it is neither run by the lab nor a process that listens on this machine"


def _why_no_baseline(case: MatrixCase, settings: LoadSettings) -> str:
    assert settings.baseline
    name, shape, transport = settings.baseline.name, settings.shape, case.endpoint.transport
    stored = stored_case(settings.baseline, case.job.scenario.name, case.label, transport, case.revision)
    if not stored:
        return f"{name} has no timed calls of {case.job.scenario.name} on {transport} at {case.revision}"
    if stored.capacity_per_second is not None or stored.disruptions:
        return f"{name} is of a run with --find-capacity or --disrupt"
    users = shape.users_on(transport)
    knows_pace = stored.mean_ms is not None  # the first reports recorded neither
    if stored.users != users or (knows_pace and (stored.rate, stored.reconnect) != (shape.rate, shape.reconnect)):
        flags = {"--users": stored.users, "--rate": stored.rate, "--reconnect": stored.reconnect}
        given = " ".join(f"{flag} {value:g}" for flag, value in flags.items() if value)
        return f"{name} was made under another load; give {given} and no other of --users, --rate and --reconnect"
    return ""


def _why_not_compared(case: MatrixCase, group: Sequence[MatrixCase]) -> str:
    first = next(iter(case.job.targets))
    if any(other.error for other in group):
        return ""  # the error is the one to report
    labels = [other.label for other in group if not other.unsupported]
    if first in labels and labels[1:]:
        return ""
    other = "no other target has" if case.label == first else f"{first} does not have"
    return f"{other} a case on {case.endpoint.transport} at {case.revision} to compare with"
