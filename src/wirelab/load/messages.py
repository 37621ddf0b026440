"""What passes between the command and its Locust processes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from math import ceil

from pydantic import TypeAdapter

from wirelab._util import limits
from wirelab._util.source import Source
from wirelab.lab.connector import Connector
from wirelab.load.tally import Tally
from wirelab.program.model import ScenarioModel
from wirelab.protocol.revisions import STDIO
from wirelab.reports.record import FrameRecord

# After the assignment, standard input has a line for each round, which is its LoadShape as JSON, or this. Its end says
# to close the connections.
STOP = b"stop\n"


@dataclass(frozen=True)
class LoadShape:
    """How much load to make."""

    users: int = 10
    duration: float = 10.0
    rate: float | None = None  # iterations a second; None for as many as the users can play
    workers: int = 0  # with none, one Locust process runs the users itself
    reconnect: int | None = None  # iterations on one connection
    # The rest are of one round.
    whole_iterations: bool = False  # those under way are played to their end, and another round may follow
    open_ended: bool = False  # it goes on past its duration, until it is stopped
    warms_up: bool = True
    intervals: int | None = None  # in its timeline; by default two a second
    began_at: float | None = None  # a reading of `perf_counter`, if the time of each failure is to be noted

    def users_on(self, transport: str) -> int:
        return min(self.users, limits.LOAD_STDIO_USERS) if transport == STDIO else self.users

    @property
    def warm_up_seconds(self) -> float:
        """At a rate, a user's first iteration is warm-up only if it is due this early."""
        return min(1.0, self.duration / 10) if self.warms_up else 0.0

    @property
    def generators(self) -> int:
        return max(1, self.workers)

    @property
    def ticks(self) -> int:
        """How many reports a generator makes within the duration."""
        return self.intervals or max(10, ceil(self.duration * 2))


@dataclass(frozen=True)
class Assignment:
    """All that a generator needs to know. It goes by standard input, as it holds secrets."""

    shape: LoadShape
    name: str
    source: Source
    model: ScenarioModel
    variables: Mapping[str, str]
    connector: Connector
    revision: str
    secrets: Mapping[str, str]
    trace: bool
    master_port: int


class Stage(IntEnum):
    CONNECTING = 0
    READY = 1
    RUNNING = 2
    FINISHED = 3
    CLOSED = 4


@dataclass
class Report:
    """A generator's periodic report. The tally is what it has measured since its last report."""

    worker: int
    stage: Stage
    tick: int
    tally: Tally
    seconds: float = 0.0  # from the start to the last reply or the order to stop, whichever is later
    cpu_seconds: float = 0.0  # since the start
    lag: float = 0.0  # seconds since the start for which the generator could not run
    longest_lag: float = 0.0
    memory: int = 0
    server_pids: list[int] = field(default_factory=list)  # on stdio
    server_containers: list[str] = field(default_factory=list)
    frames: list[FrameRecord] = field(default_factory=list)


REPORT, SHAPE = TypeAdapter(Report), TypeAdapter(LoadShape)
