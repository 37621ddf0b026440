"""Shows the traffic as it passes, and judges and records it a moment later, off the traffic's path."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from time import perf_counter, thread_time
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab._util.text import excerpt, printable, show_json
from wirelab.protocol.rules import judge
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame, Transcript
from wirelab.proxy.faults import Faults
from wirelab.proxy.tap import Tap, awaits_reply
from wirelab.reports.findings import finding_lines
from wirelab.reports.record import Finding, record_frame
from wirelab.reports.trace import frame_lines
from wirelab.reports.violations import finding_of
from wirelab.scenario.recording.from_transcript import observations_in
from wirelab.scenario.recording.observation import Observation

_PAUSE = 0.2
_REST = 3  # a chore reads a connection from its start, so it rests this many times as long as it took
_SHOWN_CHARACTERS = 120
_SHOWN_PER_RULE = 5


class Watch:
    def __init__(
        self,
        faults: Faults,
        show: Callable[[list[str]], None],
        whole_frames: bool = False,
        save: Callable[[list[Observation]], None] | None = None,
    ) -> None:
        self.findings: dict[tuple[str, str], Finding] = {}
        self.requests = self.replies = 0
        self._faults, self._show, self._whole_frames, self._save = faults, show, whole_frames, save
        self._began = perf_counter()
        self._numbers = count(1)
        self._kept: dict[Tap, list[Frame]] = {}
        self._frames = self._bytes = 0
        self._is_full = False
        self._observed: dict[Tap, list[Observation]] = {}
        self._lock = threading.RLock()
        self._chores = [*([_Chore(self._record)] if save else []), _Chore(self._judge)]

    def tap(self, transport: str) -> Tap:
        return Tap(next(self._numbers), transport, self._faults, self._heard)

    def say(self, text: str) -> None:
        with self._lock:
            self._show([printable(text)])

    def _heard(self, tap: Tap, frame: Frame, remark: str) -> None:
        with self._lock:
            self._show([f"[{tap.number}]{line}" for line in self._lines(frame, remark)])
            self.requests += frame.direction == "sent" and awaits_reply(frame.message)
            self.replies += bool(remark)
            self._frames += 1
            self._bytes += len(frame.data)
            if self._frames <= limits.TRANSCRIPT_FRAMES and self._bytes <= limits.TRANSCRIPT_BYTES:
                self._kept.setdefault(tap, []).append(frame)
                for chore in self._chores:
                    chore.changed.add(tap)
            elif not self._is_full:
                self._is_full = True
                limit = f"{limits.TRANSCRIPT_FRAMES:,} frames or {limits.TRANSCRIPT_BYTES // limits.MIB} MiB"
                self.say(f"warning: past the limit of {limit}, traffic is passed on but neither judged nor recorded")

    def _lines(self, frame: Frame, remark: str) -> Iterator[str]:
        is_routine = frame.kind == "event" or (frame.kind == "http" and frame.exchange and frame.exchange.status < 300)
        if (is_routine or frame.data == b"the stream was closed") and not self._whole_frames:
            return
        record = record_frame(frame, self._began)
        remark = f"  ({printable(remark)})" * bool(remark)
        if frame.kind == "message" and self._whole_frames:
            record.text += remark
        elif frame.kind == "message":
            record = replace(record, text=f"{record.summary}{remark}  {_gist(frame)}".rstrip(), event_id=None)
        yield from frame_lines(record, with_headers=self._whole_frames)

    def _transcript(self, tap: Tap) -> Transcript:
        return Transcript(tap.transcript.transport, tap.transcript.revision, frames=[*self._kept[tap]])

    def _record(self, changed: list[Tap]) -> None:
        """Saved each time, as a client may kill the proxy with no warning."""
        before = sum(map(len, self._observed.values()))
        self._observed |= {tap: observations_in(self._transcript(tap)) for tap in changed}
        observed = [one for each in self._observed.values() for one in each]
        if self._save and len(observed) != before:
            try:
                self._save(sorted(observed, key=lambda one: one.reply.started))
            except WirelabError as error:
                self.say(f"error: {error}")

    def _judge(self, changed: list[Tap]) -> None:
        for tap in changed:
            for violation in judge(self._transcript(tap)):
                self._report(finding_of(violation, None, self._began), tap)

    def _report(self, finding: Finding, tap: Tap) -> None:
        key = (finding.rule, finding.message)
        if key not in self.findings and sum(rule == finding.rule for rule, _ in self.findings) < _SHOWN_PER_RULE:
            self.findings[key] = finding
            with self._lock:
                self._show([f"{finding.level.upper()} connection {tap.number}", *finding_lines(finding)])

    def close(self) -> None:
        for chore in self._chores:
            chore.finish()


class _Chore:
    """Work on the connections that have changed, done on a thread of its own."""

    def __init__(self, work: Callable[[list[Tap]], None]) -> None:
        self.changed: set[Tap] = set()
        self._work = work
        self._over = threading.Event()
        self._thread = spawn(self._keep_up)

    def _keep_up(self) -> None:
        pause, is_last = _PAUSE, False
        while not is_last:
            is_last, began = self._over.wait(pause), thread_time()
            self._work([self.changed.pop() for _ in range(len(self.changed))])
            pause = max(_PAUSE, _REST * (thread_time() - began))

    def finish(self) -> None:
        self._over.set()
        self._thread.join()


def _gist(frame: Frame) -> str:
    if not isinstance(frame.message, dict):
        return " ".join(excerpt(frame.data, _SHOWN_CHARACTERS).split())
    body: Any = next((frame.message[key] for key in ("params", "result", "error") if key in frame.message), None)
    if frame.is_request and dig(body, "name"):
        body = body.get("arguments")
    elif isinstance(body, dict):
        body = {key: value for key, value in body.items() if key != "_meta"}
    return show_json(body, _SHOWN_CHARACTERS) if body else ""
