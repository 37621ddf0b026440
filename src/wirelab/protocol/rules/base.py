"""Rules, their violations, and the families that they are registered in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from wirelab.protocol.wire.frames import Frame

if TYPE_CHECKING:
    from wirelab.protocol.rules.conversation import Conversation

Level = Literal["fail", "warn"]
Judge = Callable[["Conversation"], Iterable["Violation"]]
Flaw = tuple["Rule", str, str]  # the rule, the cause and the words of a violation, for a judge that adds the frames


@dataclass(frozen=True)
class Rule:
    id: str
    level: Level
    requirement: str  # what a correct server does
    spec: str  # "Page: Section", as `citations` knows them; empty if the specification does not ask for it
    fix: str
    url: str = ""  # for a source other than the specification

    def broken(
        self, message: str, *frames: Frame | None, cause: str = "", subject: str = "", tool: str | None = None
    ) -> "Violation":
        """A violation of this rule, with the frames that prove it. The offending frame comes last."""
        return Violation(self, message, tuple(filter(None, frames)), cause, subject or tool or cause, tool)


@dataclass(frozen=True)
class Violation:
    rule: Rule
    message: str
    frames: tuple[Frame, ...]
    cause: str = ""  # violations of one rule with the same cause are reported as one finding
    subject: str = ""  # what a baseline names beside the rule, such as a tool or a method; the same in every run
    tool: str | None = None
    revision: str = ""  # the one that was spoken, which decides the page that is cited
    origin: Literal["sdk"] | None = None

    @property
    def step(self) -> int | None:
        return self.frames[-1].step if self.frames else None


@dataclass(eq=False)
class RuleFamily:
    """Related rules, and the functions that look for their violations in a transcript."""

    title: str
    rules: list[Rule] = field(default_factory=list, init=False)  # variants too
    judges: list[Judge] = field(default_factory=list, init=False)
    reply_judges: list[Judge] = field(default_factory=list, init=False)  # some of the judges
    plugin: str = field(default="", init=False)  # its entry point's name, if another package has registered it

    def rule(self, id: str, level: Level, requirement: str, spec: str = "", fix: str = "", url: str = "") -> Rule:
        """Registers a rule."""
        if level not in ("fail", "warn"):
            raise ValueError(f"the level of the rule '{id}' must be 'fail' or 'warn'")
        self.rules.append(rule := Rule(id, level, requirement, spec, fix, url))
        return rule

    def variant(self, rule: Rule, level: Level, requirement: str, spec: str, fix: str = "") -> Rule:
        """Registers a case of `rule` that rests on another sentence of the specification. It has the same id."""
        self.rules.append(other := replace(rule, level=level, requirement=requirement, spec=spec, fix=fix or rule.fix))
        return other

    def judge(self, function: Judge) -> Judge:
        """Registers a function that reads a conversation and yields violations."""
        self.judges.append(function)
        return function

    def reply_judge(self, function: Judge) -> Judge:
        """Registers a judge that can do with one request and its reply, and so runs under load too."""
        self.reply_judges.append(function)
        return self.judge(function)
