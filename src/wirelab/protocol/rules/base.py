"""What a rule is, and what it reports."""

import sys
from dataclasses import dataclass, field

from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import Finding, Level, record_frame


@dataclass(frozen=True)
class Rule:
    id: str
    level: Level
    summary: str  # what a correct server does
    spec: str
    fix: str
    # The module that defines it, as `namedtuple` finds its own: others import it, and the catalog lists it once.
    family: str = field(default_factory=lambda: sys._getframe(2).f_globals["__name__"])

    def broken(self, message: str, *frames: Frame | None, cause: str = "") -> "Violation":
        return Violation(self, message, tuple(filter(None, frames)), cause)


@dataclass(frozen=True)
class Violation:
    rule: Rule
    message: str
    frames: tuple[Frame, ...]  # the offending frame comes last
    cause: str = ""  # tells apart the violations of one rule that have different causes

    @property
    def step(self) -> int | None:
        return self.frames[-1].step if self.frames else None

    def finding(self, case: str | None, began: float) -> Finding:
        """`began` is the clock reading that the frames' times count from."""
        proof = [record_frame(frame, began) for frame in self.frames]
        rule = self.rule
        return Finding(rule.id, rule.level, self.message, case, self.step, frames=proof, spec=rule.spec, fix=rule.fix)
