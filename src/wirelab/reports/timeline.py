"""A case's frames as a story: a part for each step, and each reply tied to its request."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from wirelab._util.text import show_json
from wirelab.protocol.wire.codec import dig
from wirelab.protocol.wire.content import json_in
from wirelab.reports import glosses
from wirelab.reports.record import CaseRecord, Finding, FrameRecord, StepRecord

_PREVIEW = 160  # characters, which fill about a line of the page
_MARKUP = 400  # characters of HTML around a frame, roughly
_DEEPEST_INDENT = 16  # or deep nesting would multiply a page's size
_REPLIES = ("result", "error")
# A string, an empty object or list, the mark of a cut text, a number or word, or punctuation.
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]| \([\d,]+ characters\)$|[^\s"{}\[\],:]+|\S')


@dataclass
class TimelineEntry:
    frame: FrameRecord
    role: str  # request (or notification), reply, error, junk, or else the frame's kind
    gloss: str = ""
    answers: str = ""  # the request that it replies to, and how long that took
    preview: str = ""
    proves: Sequence[Finding] = ()
    left_out: int = 0  # frames just before it that are not shown
    left_out_after: int = 0

    @property
    def body(self) -> str:
        frame = self.frame
        if self.role in ("request", "reply", "error"):
            return indented(frame.text)
        head = "\n".join(f"{name}: {value}" for name, value in (frame.headers or {}).items())
        return "\n\n".join(filter(None, [head, frame.text]))


@dataclass
class TimelinePart:
    title: str
    step: StepRecord | None = None
    entries: list[TimelineEntry] = field(default_factory=list)


def room_for(frame: FrameRecord) -> int:
    """About how many characters it takes on the page."""
    return _MARKUP + 2 * len(frame.text) + sum(len(name + value) for name, value in (frame.headers or {}).items())


def timeline(case: CaseRecord, findings: Sequence[Finding], room: int) -> list[TimelinePart]:
    """If the frames need more room, the middle is left out. A case ends at its failure, so the end matters most."""
    proofs: dict[tuple[float, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.frames:
            proofs[finding.frames[-1].at_ms, finding.frames[-1].summary].append(finding)
    evidence = {(frame.at_ms, frame.summary) for finding in findings for frame in finding.frames}
    needed = sum(map(room_for, case.frames))
    reader, shown, before, left_out = _Reader(), [], 0, 0
    for frame in _by_step(case.frames):
        after = before + room_for(frame)
        proved = proofs.pop((frame.at_ms, frame.summary), [])
        is_evidence = (frame.at_ms, frame.summary) in evidence
        if needed <= room or after <= room / 4 or needed - before <= room * 3 / 4 or is_evidence:
            entry = reader.read(frame)
            entry.proves, entry.left_out, left_out = proved, left_out, 0
            shown.append(entry)
        else:
            reader.note_request(frame)
            left_out += 1
        before = after
    if shown:
        shown[-1].left_out_after = left_out

    steps = {step.number: step for step in case.steps}
    parts: list[TimelinePart] = []
    for number, group in groupby(shown, key=lambda entry: entry.frame.step):
        step = steps.pop(number or 0, None)
        parts.append(
            TimelinePart(f"Step {number}" if number else "Closing" if parts else "Connecting", step, list(group))
        )
    return parts


def _by_step(frames: Sequence[FrameRecord]) -> list[FrameRecord]:
    """Each step's frames together, as steps may overlap in time. Those of no step go to the two ends."""
    began = min((frame.at_ms for frame in frames if frame.step), default=math.inf)
    return sorted(frames, key=lambda frame: frame.step or (0 if frame.at_ms <= began else math.inf))


class _Reader:
    """Goes by each frame's summary, since the text of a long message has been cut and no longer parses."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[int, bool, str], FrameRecord] = {}
        self._explained: set[str] = set()

    def read(self, frame: FrameRecord) -> TimelineEntry:
        if frame.kind == "message":
            entry = self._message(frame)
        else:
            entry = TimelineEntry(frame, frame.kind, glosses.CARRIERS.get(frame.summary.partition(" ")[0], ""))
        if entry.gloss in self._explained:
            entry.gloss = ""
        self._explained.add(entry.gloss)
        return entry

    def note_request(self, frame: FrameRecord) -> None:
        """Remembers a request for its reply, which may be shown though the request is not."""
        _, has_id, number = frame.summary.rpartition(" #")
        if frame.kind == "message" and has_id and frame.summary.partition(" ")[0] not in _REPLIES:
            self._waiting[frame.connection, frame.direction == "sent", number] = frame

    def _message(self, frame: FrameRecord) -> TimelineEntry:
        if frame.summary == "not JSON-RPC":
            return TimelineEntry(frame, "junk", glosses.NOT_A_MESSAGE, preview=frame.text[:_PREVIEW])
        what, number = frame.summary.partition(" ")[0], frame.summary.rpartition(" #")[2]
        sent, is_reply = frame.direction == "sent", what in _REPLIES
        payload, preview = _payload(frame.text, what if is_reply else "params")
        if not is_reply:
            self.note_request(frame)
            return TimelineEntry(frame, "request", glosses.METHODS.get(what, ""), preview=preview)

        entry = TimelineEntry(frame, "reply", preview=preview)
        if request := self._waiting.pop((frame.connection, not sent, number), None):
            entry.answers = f"to {request.summary.rpartition(' #')[0]}, after {frame.at_ms - request.at_ms:,.1f} ms"
        if what == "error":
            entry.role, entry.gloss = "error", glosses.RPC_ERROR
        elif dig(payload, "isError") is True:
            entry.role, entry.gloss = "error", glosses.TOOL_ERROR
        elif dig(payload, "resultType") == "input_required":
            entry.gloss = glosses.INPUT_REQUIRED
        elif request and request.summary.startswith("initialize "):
            entry.gloss = glosses.HANDSHAKE_REPLY
        return entry


def _payload(text: str, key: str) -> tuple[Any, str]:
    """The part of a message that says something, and the start of it as text."""
    message = json_in(text)
    if not isinstance(message, dict):
        return None, text[:_PREVIEW]
    payload = message.get(key)
    if isinstance(payload, dict):
        payload = {name: value for name, value in payload.items() if name != "_meta"}
    return payload, show_json(payload, _PREVIEW) if payload else ""


def indented(text: str) -> str:
    """Changes white space only. Parsing would hide what a reader may be after: a repeated key, 1.0 for 1, an escape."""
    pieces, depth = [], 0
    for token in _TOKENS.findall(text):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        newline = "\n" + "  " * min(depth, _DEEPEST_INDENT)
        if token in ("{", "[", ","):
            pieces.append(token + newline)
        elif token in ("}", "]"):
            pieces.append(newline + token)
        else:
            pieces.append(": " if token == ":" else token)
    return "".join(pieces)
