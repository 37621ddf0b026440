"""The server under check: what the user allows, and what the probes have learnt about one era of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import psutil

from wirelab.explore.tool_choice import ToolChoice, allows, is_read_only
from wirelab.lab.connector import Connector
from wirelab.protocol.outcomes import Outcome
from wirelab.protocol.revisions import STDIO, STREAMABLE_HTTP, is_stateless
from wirelab.protocol.session import Session
from wirelab.protocol.session.options import DEFAULT_TIMEOUT, Credentials
from wirelab.protocol.session.reply import Reply
from wirelab.protocol.session.rounds import needs_input
from wirelab.protocol.transports.base import Address
from wirelab.protocol.transports.http import is_loopback
from wirelab.protocol.wire.codec import dig
from wirelab.reports.record import Gap

if TYPE_CHECKING:
    from wirelab.explore.results import Result
    from wirelab.lab.disposable.files import Files
    from wirelab.program.loader import Scenario

Json = dict[str, Any]

LONG_WAIT = 15.0  # seconds; a quarter of what the SDKs' clients wait, so that a hang does not cost minutes
LARGE_LIST_BYTES = 100_000  # beyond this, a list is too dear to serve as a sign of life
SLOW_SECONDS = 0.3  # long enough to send another request in mid-call, and to tell waiting from noise
_MOST_CROWDING = 4  # or a real hang on a busy machine would take many minutes to show
_CPUS = psutil.cpu_count() or 1


@dataclass
class ServerAccess:
    """A server at one address, and the means that the caller has over it."""

    connector: Connector
    log: Callable[[], str] = str
    mint: Callable[[Json], str] | None = None  # the identity's token from the lab's issuer, with these changes
    restart: Callable[[], Address] | None = None
    files: "Files | None" = None  # its disposable files
    is_contained: Callable[[], bool] = bool  # whether all that a call could do ends with the run
    eras: list["Server"] = field(default_factory=list)  # what the probes have learnt about each

    @property
    def address(self) -> Address:
        return self.connector.address

    @property
    def credentials(self) -> Credentials | None:
        return self.connector.credentials()


@dataclass(frozen=True)
class CheckSettings:
    tools: ToolChoice = "none"
    samples: Mapping[str, Json] = field(default_factory=dict)
    risky: bool = False
    timeout: float | None = None
    on_probe: Callable[[str], None] = lambda title: None
    profiles: Collection[str] = ()  # the directories whose review rules apply
    examples: Sequence["Scenario"] = ()  # whose calls work, to learn values from


@dataclass
class Sample:
    """A tool that has been called once."""

    tool: Json
    arguments: Json
    reply: Reply
    echoes: bool = False  # free text that it is given comes back in its result
    found: "Result | None" = None  # the same call, as the search for arguments knows it

    @property
    def name(self) -> str:
        return str(self.tool["name"])

    @property
    def params(self) -> Json:
        return {"name": self.name, "arguments": self.arguments}


@dataclass
class Server:
    access: ServerAccess
    settings: CheckSettings
    revision: str
    greeting: Reply = field(default_factory=Reply)
    lists: dict[str, list[Json]] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    seconds_taken: dict[str, float] = field(default_factory=dict)  # by each of those, if it succeeded
    task_samples: list[Sample] = field(default_factory=list)  # of the tools that ran as tasks
    asking: list[Sample] = field(default_factory=list)  # of those that asked a capable client something
    answered: list[str] = field(default_factory=list)  # methods that take no params and got a result
    costly: set[str] = field(default_factory=set)  # those of them that are too large or slow to ask often
    can_end_sessions: bool = False  # DELETE works, so the answer to an ended session has been seen
    one_client_only: bool = False
    is_slow_to_let_go: bool = False  # it has turned a client away just after another left
    spare: Session | None = None  # on stdio, a second process that one probe has left open for the next
    initializes_again: bool = False  # it answered a second `initialize`
    has_call_running: bool = False  # one on the shared connection outlasted its time-out
    early_tools: list[Json] | None = None  # on stdio, what it listed before `server/discover`
    relisted_bytes: int = 0  # of the lists that were asked for only to see that the server lives
    ignores_unknown_methods: bool = False
    crash_causes: dict[str, str] = field(default_factory=dict)  # by the end of the log
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)  # what could not be judged

    @property
    def transport(self) -> str:
        return self.access.address.transport

    @property
    def stateless(self) -> bool:
        return is_stateless(self.revision)

    @property
    def on_stdio(self) -> bool:
        return self.transport == STDIO

    @property
    def streamable(self) -> bool:
        return self.transport == STREAMABLE_HTTP

    @property
    def on_loopback(self) -> bool:
        return not self.on_stdio and is_loopback(self.access.address.url)

    @property
    def long_wait(self) -> float:
        """For what may take real work: listing, reading, a tool."""
        return self.settings.timeout or LONG_WAIT * _crowding()

    @property
    def short_wait(self) -> float:
        """For what takes no work. On a stream that stays open it can be brief, as a late reply is still seen."""
        return min(self.long_wait, max(self.long_wait / 8, (2.0 if self.on_stdio else 5.0) * _crowding()))

    @property
    def patience(self) -> float:
        """Before a server that was answering is said to have stopped."""
        return min(self.long_wait, max(self.long_wait / 4, (5.0 if self.on_stdio else 8.0) * _crowding()))

    @property
    def opening_wait(self) -> float:
        """A process may first have to be downloaded."""
        return self.settings.timeout or (DEFAULT_TIMEOUT if self.on_stdio else 10.0) * _crowding()

    @property
    def heartbeat(self) -> str:
        """The cheapest method that is known to work."""
        usual = "server/discover" if self.stateless else "ping"
        return self.answered[0] if self.answered and usual not in self.answered else usual

    @property
    def ordinary(self) -> str:
        """A method that passes through the server's own dispatch, which `ping` may not."""
        return "tools/list" if "tools/list" in {*self.answered} - self.costly else self.heartbeat

    def wait_for(self, method: str) -> float:
        """A list may take real work, unless it has been seen not to."""
        is_slow = method.endswith("/list") and (method not in self.answered or method in self.costly)
        return self.long_wait if is_slow else self.short_wait

    def remember(self, sample: Sample) -> None:
        """Replaces an earlier sample of the same tool, as a probe may run twice."""
        if sample.name in self.seconds_taken:
            self.samples = [each for each in self.samples if each.name != sample.name]
        self.samples.append(sample)
        self.seconds_taken[sample.name] = sample.reply.seconds if sample.reply.outcome == Outcome.OK else 0

    def close_spare(self) -> None:
        spare, self.spare = self.spare, None
        if spare:
            spare.close()

    def note_for_conformance(self, lacking: str) -> None:
        """For what the official suite tests, but the specification does not require."""
        self.notes.append(f"No rule is broken, but the official conformance suite also expects {lacking}.")

    def declares(self, *path: str) -> bool:
        return dig(self.greeting.result, "capabilities", *path) not in (None, False)

    @property
    def allowed_tools(self) -> list[Json]:
        named = {tool["name"]: tool for tool in self.lists.get("tools", []) if isinstance(tool.get("name"), str)}
        return [tool for tool in named.values() if allows(self.settings.tools, tool)]

    @property
    def working(self) -> list[Sample]:
        """The tools that succeeded, those that are known to change nothing first."""
        succeeded = [sample for sample in self.samples if sample.reply.outcome == Outcome.OK]
        succeeded = [sample for sample in succeeded if not needs_input(sample.reply)]
        return sorted(succeeded, key=lambda sample: not is_read_only(sample.tool))

    @property
    def quick(self) -> list[Sample]:
        return [sample for sample in self.working if sample.reply.seconds < SLOW_SECONDS]

    @property
    def slow(self) -> Sample | None:
        """The best tool for timing: one that reports progress, and the least slow of those."""
        slow = [sample for sample in self.working if SLOW_SECONDS <= sample.reply.seconds < self.long_wait]
        return min(slow, key=lambda sample: (not sample.reply.notifications, sample.reply.seconds), default=None)


def _crowding() -> int:
    """How many times longer to wait, so that a machine with too much to do is not taken for a server that hangs."""
    return min(max(int(psutil.getloadavg()[0] / _CPUS), 1), _MOST_CROWDING)
