"""What passes between the command and its Locust processes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from pydantic import TypeAdapter

from wirelab._util.source import Source
from wirelab.lab.connector import Connector
from wirelab.load.settings import LoadShape
from wirelab.load.tally import Tally
from wirelab.program.model import ScenarioModel
from wirelab.reports.record import FrameRecord

# After the assignment, standard input has a line for each round, which is its LoadShape as JSON, or this. Its end says
# to close the connections.
STOP = b"stop\n"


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
    ignored: frozenset[str]  # rules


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
