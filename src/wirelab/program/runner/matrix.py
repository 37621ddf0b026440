"""Which cases a scenario has: each transport of its server, at the revisions that it speaks."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from wirelab._util.errors import Unreachable
from wirelab._util.files import shown_path
from wirelab._util.text import printable
from wirelab.lab.discovery import Discovery, EraAnswer
from wirelab.lab.lab import Lab
from wirelab.lab.targets import Endpoint, Target
from wirelab.program.loader import Scenario
from wirelab.program.runner.isolation import why_not_isolated
from wirelab.protocol import revisions
from wirelab.protocol.revisions import (
    NEWEST_HANDSHAKE,
    NEWEST_STATELESS,
    REVISIONS,
    SSE,
    STDIO,
    Feature,
    era,
    features,
    is_stateless,
)
from wirelab.reports.record import case_id


@dataclass(frozen=True, eq=False)
class Job:
    """A scenario, and what it is to be played against."""

    scenario: Scenario
    lab: Lab
    targets: Mapping[str, Target]  # by a label that no other of them has
    identity: str | None = None  # from --as
    target_flags: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by label: those that name the target
    flags: Sequence[str] = ()  # the others that a rerun needs

    def caller(self, target: Target) -> str | None:
        return self.identity or target.identity

    def identities(self, target: Target) -> list[str | None]:
        return list(dict.fromkeys([self.caller(target), *self.scenario.identities]))

    def rerun(self, cases: Sequence["MatrixCase"], command: str = "run") -> str:
        """The command that plays these cases again."""
        choices = [tuple(self.target_flags.get(case.label, ())) for case in cases]
        choices += [("--transport", case.endpoint.transport) for case in cases]
        choices += [("--protocol", case.revision) for case in cases]
        chosen = [word for choice in dict.fromkeys(choices) for word in choice]
        path = shown_path(self.scenario.source.path)
        if self.scenario.row_number:
            chosen = ["--row", str(self.scenario.row_number), *chosen]
        trace = ["--trace"] if command == "run" else []
        return printable(shlex.join(["wirelab", command, path, *chosen, *self.flags, *trace]))


@dataclass(frozen=True, eq=False)
class MatrixCase:
    job: Job
    label: str
    endpoint: Endpoint
    revision: str
    confirmed: bool = False  # the server has been seen to speak this revision
    unsupported: str = ""  # why it cannot be played
    error: Unreachable | None = None

    @property
    def id(self) -> str:
        label = self.label if len(self.job.targets) > 1 else ""
        return printable(case_id(self.job.scenario.name, self.endpoint.transport, self.revision, label))

    @property
    def identity(self) -> str | None:
        return self.job.caller(self.job.targets[self.label])

    @property
    def rerun(self) -> str:
        return self.job.rerun([self])


def plan(job: Job, eras: Mapping[Endpoint, Discovery], protocols: Sequence[str]) -> list[MatrixCase]:
    """`protocols` holds revisions or `all`; with none, the newest of each era is taken."""
    asked = asked_revisions(protocols)
    endpoints = [(label, endpoint) for label, target in job.targets.items() for endpoint in target.endpoints]
    # An era that one endpoint speaks is shown as missing on the others, rather than silently left out.
    spoken = {era(revision) for _, endpoint in endpoints if endpoint in eras for revision in eras[endpoint].revisions}
    return [
        _case(job, label, endpoint, revision, eras.get(endpoint, Discovery()))
        for label, endpoint in endpoints
        for revision in asked or _usual_revisions(eras.get(endpoint, Discovery()), spoken, job.scenario.needs)
        if has_case(endpoint.transport, revision, asked)
    ]


def asked_revisions(protocols: Sequence[str]) -> list[str]:
    return [revision for revision in REVISIONS if revision in protocols or "all" in protocols]


def has_case(transport: str, revision: str, asked: list[str]) -> bool:
    """SSE has no stateless case, but whoever asks for that alone is shown why not."""
    return revisions.carries(transport, revision) or all(map(is_stateless, asked or [NEWEST_HANDSHAKE]))


def _usual_revisions(found: Discovery, spoken: set[str], needs: Collection[str]) -> list[str]:
    if not found.revisions:  # one case tells why, so it must be one that the scenario could play
        return [NEWEST_STATELESS if "stateless" in needs and found.error else NEWEST_HANDSHAKE]
    return [
        each.revision
        for each in found.answers
        if era(each.revision) in spoken
        or (each.answer is EraAnswer.UNKNOWN and (not each.is_warning or era(each.revision) in needs))
    ]


def _case(job: Job, label: str, endpoint: Endpoint, revision: str, found: Discovery) -> MatrixCase:
    confirmed = revision in found.revisions and not found.guessed
    why_not = unmet_need(job.scenario, endpoint.transport, revision) or why_not_isolated(job.scenario, endpoint)
    if not why_not and (support := found.of_era(revision)):
        if support.answer is EraAnswer.UNKNOWN:
            return MatrixCase(job, label, endpoint, revision, error=support.failure)
        why_not = support.reason if support.answer is EraAnswer.DOES_NOT else ""
    if not why_not and "lifecycle" in job.scenario.needs:
        why_not = job.lab.why_cannot(endpoint, job.scenario.service_actions, job.scenario.highest_replica)
    return MatrixCase(job, label, endpoint, revision, confirmed, why_not)


def unmet_need(scenario: Scenario, transport: str, revision: str | None = None) -> str:
    """With no revision, only the transport is judged."""
    if revision and not revisions.carries(transport, revision):
        return f"SSE does not carry {revision}"
    eras = {era(revision)} if revision else {"handshake"} if transport == SSE else {"handshake", "stateless"}
    met = {transport, "lifecycle", *eras, *(() if transport == STDIO else ("http",))}
    if not revision or features(revision) & {Feature.CORE_TASKS, Feature.TASKS_EXTENSION}:
        met.add("tasks")
    unmet = sorted(scenario.needs - met)
    return f"the scenario needs {' and '.join(unmet)}" if unmet else ""
