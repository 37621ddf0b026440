"""One browser tab's connection, with the frames of what it last did."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from wirelab._util import limits
from wirelab.client.catalog import Catalog, ServerFailed
from wirelab.protocol.session import Options, Reply, Session
from wirelab.protocol.session.reply import DENIALS
from wirelab.protocol.wire.envelopes import LISTS
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import FrameRecord, record_frame
from wirelab.reports.trace import live_trace

_SESSION_GONE = 404


@dataclass
class Traffic:
    frames: list[FrameRecord] = field(default_factory=list)
    left_out: int = 0


@dataclass(frozen=True)
class Outcome:
    reply: Reply
    traffic: Traffic


class Link:
    def __init__(self, open_session: Callable[[Callable[[Frame], None]], Session], trace: bool = False) -> None:
        self._frames: list[Frame] = []
        self._left_out = 0
        self._trace = live_trace() if trace else None
        self._lost = ""
        self.session = open_session(self._keep)
        self.opening = self.take_traffic()
        self.catalog = Catalog(self.session)
        self.problems: list[str] = []
        self.outcomes: dict[tuple[str, str], Outcome] = {}  # the last of each tool, resource and prompt
        self.refresh()

    @property
    def lost(self) -> str:
        """Why the connection is of no more use; empty while it works."""
        return str(self.session.router.ended or self._lost)

    def refresh(self) -> None:
        """A list that cannot be had leaves the others usable."""
        self.problems = []
        for kind in LISTS:
            try:
                if kind == "tools" or self.catalog.declares(kind):
                    self._note(self.catalog.fetch(kind))
            except ServerFailed as error:
                self._note(error.reply)
                self.problems.append(str(error))
                if self.lost or error.reply.status in DENIALS:
                    break

    def entries(self, kind: str) -> dict[str, dict[str, Any]]:
        return self.catalog.known.get(kind, {})

    def ask(self, method: str, params: Mapping[str, Any]) -> Outcome:
        self.take_traffic()
        reply = self.session.request(method, params, Options(progress=method == "tools/call"))
        self._note(reply)
        return Outcome(reply, self.take_traffic())

    def take_traffic(self) -> Traffic:
        """All since the last time."""
        frames, left_out = self._frames, self._left_out
        self._frames, self._left_out = [], 0
        return Traffic([record_frame(frame, frames[0].at) for frame in frames], left_out)

    def _keep(self, frame: Frame) -> None:
        if self._trace:
            self._trace(frame)
        if len(self._frames) >= limits.PLAYGROUND_FRAMES:
            # From the middle, as the request and its reply matter most.
            del self._frames[limits.PLAYGROUND_FRAMES // 2]
            self._left_out += 1
        self._frames.append(frame)

    def _note(self, reply: Reply) -> None:
        gone = reply.outcome == "disconnected" or (reply.status == _SESSION_GONE and self.session.session_id)
        self._lost = reply.describe() if gone else ""
