"""Shows the traffic as it passes, and judges and records it a moment later, off the traffic's path."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import count
from time import perf_counter
from typing import Any

from wirelab._util import limits
from wirelab._util.errors import WirelabError
from wirelab._util.text import one_line, printable, show_json
from wirelab.program.recording.from_transcript import SessionReader
from wirelab.program.recording.observation import Observation
from wirelab.protocol.rules import judge
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.frames import Frame, Transcript
from wirelab.proxy.faults import Faults
from wirelab.proxy.tap import Tap, awaits_reply, remember_secrets_of
from wirelab.reports.findings import finding_lines
from wirelab.reports.record import Finding, FrameRecord, record_frame, summary_of
from wirelab.reports.trace import frame_lines
from wirelab.reports.violations import finding_of

_SHOW_SECONDS = 0.05  # frames are shown in batches, which costs half as much as one by one
_MOST_UNSHOWN = 1000  # then the traffic waits for whoever reads our stderr
_PAUSE_SECONDS = 0.2  # between two rounds of judging or recording: a finding still seems to come at once
# The rules read a connection from its start. Resting this long for each frame holds them to a few percent of a core.
_REST_SECONDS_PER_FRAME = 0.001
# More frames than this between two looks are a burst. The rules wait for its end, or they would read it all again.
_BURST_FRAMES, _LONGEST_BURST_SECONDS = 20, 5.0
_SHOWN_CHARACTERS = 120  # of a message: about a line, and --trace shows it all
_SHOWN_PER_RULE = 5  # a long session would repeat one fault without end


class Monitor:
    def __init__(
        self,
        faults: Faults,
        show: Callable[[list[str]], None],
        whole_frames: bool = False,
        save: Callable[[list[Observation], bool], None] | None = None,
    ) -> None:
        self.findings: dict[tuple[str, str], Finding] = {}
        self.requests = self.replies = 0
        self._faults, self._show, self._whole_frames, self._save = faults, show, whole_frames, save
        self._began = self._judged_at = perf_counter()
        self._numbers = count(1)
        self._kept: dict[Tap, list[Frame]] = {}
        self._frames = self._frames_seen = self._bytes = 0
        self.is_full = self._is_closing = False
        self._readers: dict[Tap, SessionReader] = defaultdict(SessionReader)
        self._unshown: deque[tuple[Tap, Frame, str, bool]] = deque()
        self._unjudged: set[Tap] = set()
        self._unrecorded: dict[Tap, list[Frame]] = {}
        self._lock = threading.RLock()
        self._tasks = [_Periodic(work) for work in (self._flush, *([self._record] if save else []), self._judge)]

    def tap(self, transport: str) -> Tap:
        return Tap(next(self._numbers), transport, self._faults, self._on_frame)

    def say(self, text: str) -> None:
        with self._lock:
            self._flush()
            self._show([printable(text)])

    def _on_frame(self, tap: Tap, frame: Frame, remark: str) -> None:
        """Queues a frame. This is on the traffic's path, so all else is left for later."""
        is_routine = frame.kind == "event" or (frame.kind == "http" and frame.exchange and frame.exchange.status < 300)
        is_shown = self._whole_frames or not (is_routine or frame.data == b"the stream was closed")
        self._unshown.append((tap, frame, remark, is_shown))
        if len(self._unshown) > _MOST_UNSHOWN:
            self._flush()

    def _flush(self) -> float:
        """Shows the queued frames, and keeps them to be judged and recorded."""
        with self._lock:
            batch, lines = [self._unshown.popleft() for _ in range(len(self._unshown))], []
            for _, frame, _, _ in batch:
                remember_secrets_of(frame)
            for tap, frame, remark, is_shown in batch:
                if is_shown:
                    lines += [f"[{tap.number}]{line}" for line in self._lines(frame, remark)]
                self.requests += frame.direction == "sent" and awaits_reply(frame.message)
                self.replies += bool(remark)
                lines += self._keep(tap, frame)
            self._show(lines)
        return _SHOW_SECONDS

    def _keep(self, tap: Tap, frame: Frame) -> list[str]:
        """Returns a warning for the first frame that is past the limits."""
        self._frames += 1
        self._bytes += len(frame.data)
        if self._frames <= limits.TRANSCRIPT_FRAMES and self._bytes <= limits.TRANSCRIPT_BYTES:
            self._kept.setdefault(tap, []).append(frame)
            self._unjudged.add(tap)
            if self._save:
                self._unrecorded.setdefault(tap, []).append(frame)
        elif not self.is_full:
            self.is_full = True
            limit = f"{limits.TRANSCRIPT_FRAMES:,} frames or {limits.TRANSCRIPT_BYTES // limits.MIB} MiB"
            return [f"warning: past the limit of {limit}, traffic is passed on but neither judged nor recorded"]
        return []

    def _lines(self, frame: Frame, remark: str) -> Iterator[str]:
        remark = f"  ({printable(remark)})" if remark else ""
        if frame.kind == "message" and not self._whole_frames:
            text = f"{summary_of(frame)}{remark}  {_gist(frame)}".rstrip()
            return frame_lines(FrameRecord((frame.at - self._began) * 1000, frame.direction, frame.kind, "", text))
        record = record_frame(frame, self._began)
        record.text += remark
        return frame_lines(record, with_headers=self._whole_frames)

    def _record(self) -> float:
        """Saves what is new each time, as a client may kill the proxy with no warning."""
        is_last, new = self._is_closing, []
        with self._lock:
            batches, self._unrecorded = self._unrecorded, {}
        for tap, frames in batches.items():
            new += self._readers[tap].read(_transcript(tap, frames))
        if self._save and (new or is_last):
            try:
                self._save(new, is_last)
            except WirelabError as error:
                self.say(f"error: {error}")
        return _PAUSE_SECONDS

    def _judge(self) -> float:
        is_burst, self._frames_seen = self._frames - self._frames_seen > _BURST_FRAMES, self._frames
        if is_burst and not self._is_closing and perf_counter() < self._judged_at + _LONGEST_BURST_SECONDS:
            return _PAUSE_SECONDS
        self._judged_at = perf_counter()
        changed = [self._unjudged.pop() for _ in range(len(self._unjudged))]
        for tap in changed:
            for violation in judge(_transcript(tap, self._kept[tap])):
                self._report(finding_of(violation, None, self._began), tap)
        return max(_PAUSE_SECONDS, _REST_SECONDS_PER_FRAME * sum(len(self._kept[tap]) for tap in changed))

    def _report(self, finding: Finding, tap: Tap) -> None:
        key = (finding.rule, finding.message)
        if key not in self.findings and sum(rule == finding.rule for rule, _ in self.findings) < _SHOWN_PER_RULE:
            self.findings[key] = finding
            with self._lock:
                self._show([f"{finding.level.upper()} connection {tap.number}", *finding_lines(finding)])

    def close(self) -> None:
        self._flush()
        self._is_closing = True
        for task in self._tasks:
            task.finish()


def _transcript(tap: Tap, frames: list[Frame]) -> Transcript:
    return Transcript(tap.transcript.transport, tap.transcript.revision, frames=[*frames])


class _Periodic:
    """Repeats some work on a thread of its own, and once more at the end. The work returns how long to rest."""

    def __init__(self, work: Callable[[], float]) -> None:
        self._work = work
        self._over = threading.Event()
        self._thread = spawn(self._repeat)

    def _repeat(self) -> None:
        rest = _SHOW_SECONDS
        while not self._over.wait(rest):
            rest = self._work()
        self._work()

    def finish(self) -> None:
        self._over.set()
        self._thread.join()


def _gist(frame: Frame) -> str:
    if not isinstance(frame.message, dict):
        return one_line(frame.data, _SHOWN_CHARACTERS)
    body: Any = next((frame.message[key] for key in ("params", "result", "error") if key in frame.message), None)
    if frame.is_request and dig(body, "name"):
        body = body.get("arguments")
    elif isinstance(body, dict):
        body = {key: value for key, value in body.items() if key != "_meta"}
    return show_json(body, _SHOWN_CHARACTERS) if body else ""
