"""Probes, the stages in which they run, and the families that they are registered in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import TYPE_CHECKING

from wirelab.protocol.rules.base import Rule, RuleFamily

if TYPE_CHECKING:
    from wirelab.check.probes.server import Server
    from wirelab.check.probes.trial import Trial


class Stage(IntEnum):
    """When a probe runs. It may use what earlier stages have learnt, but not rely on the order within its own."""

    # These take turns on one shared connection.
    LISTS = auto()  # learns what the server offers
    FEATURES = auto()  # uses it in the plainest way
    FRAMING = auto()  # a fault here would spoil later probes
    REQUESTS = auto()  # anything else that needs no tool
    CALLS = auto()  # calls each allowed tool, which fills `Server.samples`
    CHANGES = auto()  # looks at what those calls have changed, before the connection is put to other uses
    AFTER_CALLS = auto()
    BAD_INPUT = auto()  # the likeliest to end a server come late, as one that Wirelab did not start stays down
    CLOSING = auto()  # ends the shared connection
    # These make connections of their own.
    SEPARATE = auto()  # on stdio they run beside the shared ones, once LISTS is over
    CLIENTS = auto()  # other kinds of client, and several at once; on stdio they may use `Server.spare`
    LAST = auto()  # what must know all that those have learnt


@dataclass(frozen=True)
class Probe:
    title: str  # what is sent; it must read well after "after"
    run: Callable[["Trial"], None]
    risky: bool = False  # could crash or strain a server
    cause: str = ""  # probes that break a server for the same reason share one
    fatal: Rule | None = None  # what it means if the server stops answering, where that is not a plain crash
    subject: str = ""  # the resource, prompt or method that its findings are about
    tool: str | None = None  # likewise
    # A shortcut saves starting a process. Unless it sets `Trial.is_conclusive`, it is dropped, and these run instead.
    shortcut_for: Sequence["Probe"] = ()


ProbeSource = Callable[["Server"], Iterable[Probe]]


@dataclass(eq=False)
class ProbeFamily(RuleFamily):
    """Related rules, and the functions that yield the probes for them."""

    sources: list[tuple[Stage, ProbeSource]] = field(default_factory=list, init=False)

    def probes(self, stage: Stage = Stage.AFTER_CALLS) -> Callable[[ProbeSource], ProbeSource]:
        """Registers a function that yields the probes that apply to a server."""

        def register(function: ProbeSource) -> ProbeSource:
            self.sources.append((stage, function))
            return function

        return register
