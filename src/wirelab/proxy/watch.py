"""Shows the traffic as it passes, and judges and records it a moment later, off the traffic's path."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from time import perf_counter
from typing import Any

from wirelab import limits
from wirelab.checks.rules import judge
from wirelab.errors import WirelabError
from wirelab.proxy.faults import Faults
from wirelab.proxy.tap import Tap
from wirelab.record import Finding, record_frame
from wirelab.recording.observation import Observation
from wirelab.recording.overheard import overheard
from wirelab.reports.findings import finding_lines
from wirelab.reports.trace import frame_lines
from wirelab.text import excerpt, printable, show_json
from wirelab.transports.base import spawn
from wirelab.wire.codec import dig
from wirelab.wire.frames import Frame, Transcript

_PAUSE = 0.2
_REST = 10  # a review reads a connection from its start, so it rests this many times as long as it took
_SHOWN_CHARACTERS = 160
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
        self._changed: set[Tap] = set()
        self._observed: dict[Tap, list[Observation]] = {}
        self._lock = threading.RLock()
        self._over = threading.Event()
        self._reviewer = spawn(self._keep_reviewing)

    def tap(self, transport: str) -> Tap:
        return Tap(next(self._numbers), transport, self._faults, self._heard)

    def say(self, text: str) -> None:
        with self._lock:
            self._show([printable(text)])

    def _heard(self, tap: Tap, frame: Frame, remark: str) -> None:
        with self._lock:
            self._show([f"[{tap.number}]{line}" for line in self._lines(frame, remark)])
            self.requests += frame.is_request and frame.direction == "sent"
            self.replies += bool(remark)
            self._frames += 1
            self._bytes += len(frame.data)
            if self._frames <= limits.TRANSCRIPT_FRAMES and self._bytes <= limits.TRANSCRIPT_BYTES:
                self._kept.setdefault(tap, []).append(frame)
                self._changed.add(tap)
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

    def _keep_reviewing(self) -> None:
        pause = _PAUSE
        while not self._over.wait(pause):
            began = perf_counter()
            self._review()
            pause = max(_PAUSE, _REST * (perf_counter() - began))

    def _review(self) -> None:
        """The recording is saved each time, as a client may kill the proxy with no warning."""
        with self._lock:
            changed = {tap: [*self._kept[tap]] for tap in self._changed}
            self._changed.clear()
        before = sum(map(len, self._observed.values()))
        for tap, frames in changed.items():
            transcript = Transcript(tap.transcript.transport, tap.transcript.revision, frames=frames)
            for violation in judge(transcript):
                self._report(violation.finding(None, self._began), tap)
            self._observed[tap] = overheard(transcript) if self._save else []
        observed = [one for each in self._observed.values() for one in each]
        if self._save and len(observed) != before:
            try:
                self._save(sorted(observed, key=lambda one: one.reply.started))
            except WirelabError as error:
                self.say(f"error: {error}")

    def _report(self, finding: Finding, tap: Tap) -> None:
        key = (finding.rule, finding.message)
        if key not in self.findings and sum(rule == finding.rule for rule, _ in self.findings) < _SHOWN_PER_RULE:
            self.findings[key] = finding
            with self._lock:
                self._show([f"{finding.level.upper()} connection {tap.number}", *finding_lines(finding)])

    def close(self) -> None:
        self._over.set()
        self._reviewer.join()
        self._review()


def _gist(frame: Frame) -> str:
    if not isinstance(frame.message, dict):
        return " ".join(excerpt(frame.data, _SHOWN_CHARACTERS).split())
    body: Any = next((frame.message[key] for key in ("params", "result", "error") if key in frame.message), None)
    if frame.is_request and dig(body, "name"):
        body = body.get("arguments")
    elif isinstance(body, dict):
        body = {key: value for key, value in body.items() if key != "_meta"}
    return show_json(body, _SHOWN_CHARACTERS) if body else ""
