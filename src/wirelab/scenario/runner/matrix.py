"""Which cases a scenario has: each transport of its server, at the revisions that it speaks."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from wirelab._util.errors import Unreachable
from wirelab._util.files import shown_path
from wirelab._util.text import printable
from wirelab.lab.connector import Eras
from wirelab.lab.lab import Lab
from wirelab.lab.targets import Endpoint, Target
from wirelab.protocol import revisions
from wirelab.protocol.revisions import NEWEST_HANDSHAKE, NEWEST_STATELESS, REVISIONS, SSE, STDIO, era, is_stateless
from wirelab.reports.record import case_id
from wirelab.scenario.loader import Scenario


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

    def rerun(self, cases: Sequence["Case"], command: str = "run") -> str:
        """The command that plays these cases again."""
        choices = [tuple(self.target_flags.get(case.label, ())) for case in cases]
        choices += [("--transport", case.endpoint.transport) for case in cases]
        choices += [("--protocol", case.revision) for case in cases]
        chosen = [word for choice in dict.fromkeys(choices) for word in choice]
        path = shown_path(self.scenario.source.path)
        trace = ["--trace"] if command == "run" else []
        return printable(shlex.join(["wirelab", command, path, *chosen, *self.flags, *trace]))


@dataclass(frozen=True, eq=False)
class Case:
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


def plan(job: Job, eras: Mapping[Endpoint, Eras], protocols: Sequence[str]) -> list[Case]:
    """`protocols` holds revisions or `all`; with none, the newest of each era is taken."""
    asked = asked_revisions(protocols)
    endpoints = [(label, endpoint) for label, target in job.targets.items() for endpoint in target.endpoints]
    # An era that one endpoint speaks is shown as missing on the others, rather than silently left out.
    spoken = {era(revision) for _, endpoint in endpoints if endpoint in eras for revision in eras[endpoint].revisions}
    return [
        _case(job, label, endpoint, revision, eras.get(endpoint, Eras()))
        for label, endpoint in endpoints
        for revision in asked or _usual_revisions(eras.get(endpoint), spoken)
        if carries(endpoint.transport, revision, asked)
    ]


def asked_revisions(protocols: Sequence[str]) -> list[str]:
    return [revision for revision in REVISIONS if revision in protocols or "all" in protocols]


def carries(transport: str, revision: str, asked: list[str]) -> bool:
    """SSE has no stateless case, but whoever asks for that alone is shown why not."""
    return revisions.carries(transport, revision) or all(map(is_stateless, asked or [NEWEST_HANDSHAKE]))


def _usual_revisions(eras: Eras | None, spoken: set[str]) -> Iterator[str]:
    found = {era(revision): revision for revision in eras.revisions} if eras else {}
    if "handshake" in found or "handshake" in spoken or not found or (eras and eras.error):
        yield found.get("handshake", NEWEST_HANDSHAKE)
    if "stateless" in spoken and not (eras and eras.error and not found):
        yield NEWEST_STATELESS


def _case(job: Job, label: str, endpoint: Endpoint, revision: str, eras: Eras) -> Case:
    confirmed = revision in eras.revisions and not eras.guessed
    why_not = unmet_need(job.scenario, endpoint.transport, revision)
    if not why_not and eras.error and not confirmed:
        return Case(job, label, endpoint, revision, error=eras.error)
    why_not = why_not or eras.refused.get(era(revision), "")
    if not why_not and "lifecycle" in job.scenario.needs:
        why_not = job.lab.why_cannot(endpoint, job.scenario.service_actions)
    return Case(job, label, endpoint, revision, confirmed, why_not)


def unmet_need(scenario: Scenario, transport: str, revision: str | None = None) -> str:
    """With no revision, only the transport is judged."""
    if revision and not revisions.carries(transport, revision):
        return f"SSE does not carry {revision}"
    eras = {era(revision)} if revision else {"handshake"} if transport == SSE else {"handshake", "stateless"}
    met = {transport, "lifecycle", *eras, *(() if transport == STDIO else ("http",))}
    unmet = sorted(scenario.needs - met)
    return f"the scenario needs {' and '.join(unmet)}" if unmet else ""
