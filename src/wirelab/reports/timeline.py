"""A case's frames as a story: a part for each step, and each reply tied to its request."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from wirelab.record import CaseRecord, Finding, FrameRecord, StepRecord
from wirelab.reports import glosses
from wirelab.text import show_json
from wirelab.wire.codec import decode, dig

_PREVIEW = 160
_DEEPEST_INDENT = 16
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[^\s"{}\[\],:]+|\S')


@dataclass
class Entry:
    frame: FrameRecord
    role: str  # request, notification, reply, error, junk, or else the frame's kind
    gloss: str = ""
    answers: str = ""  # the request that it replies to, and how long that took
    preview: str = ""
    rules: Sequence[str] = ()  # those that it is the proof against
    left_out: int = 0  # frames just before it that are not shown

    @property
    def body(self) -> str:
        frame = self.frame
        if self.role in ("request", "notification", "reply", "error"):
            return indented(frame.text)
        head = "\n".join(f"{name}: {value}" for name, value in (frame.headers or {}).items())
        return "\n\n".join(filter(None, [head, frame.text]))


@dataclass
class Part:
    title: str
    step: StepRecord | None = None
    entries: list[Entry] = field(default_factory=list)


def timeline(case: CaseRecord, findings: Sequence[Finding], most: int) -> list[Part]:
    """Beyond `most` frames, the middle is left out. A case ends at its failure, so the end matters most."""
    entries = list(_entries(case.frames, findings))
    first_of_end = len(entries) - (most - most // 4)
    shown, previous = [], -1
    for index, entry in enumerate(entries):
        if index < most // 4 or index >= first_of_end or entry.rules:
            entry.left_out, previous = index - previous - 1, index
            shown.append(entry)

    steps = {step.number: step for step in case.steps}
    parts, connections = [], set()
    for number, group in groupby(shown, key=lambda entry: entry.frame.step):
        part = Part(f"Step {number}", steps.get(number or 0), list(group))
        if number is None:
            part.title = "Closing" if part.entries[0].frame.connection in connections else "Connecting"
        connections |= {entry.frame.connection for entry in part.entries}
        parts.append(part)
    return parts


def _entries(frames: Sequence[FrameRecord], findings: Sequence[Finding]) -> Iterator[Entry]:
    proofs: dict[tuple[float, str], list[str]] = {}
    for finding in findings:
        if finding.frames:
            proofs.setdefault((finding.frames[-1].at_ms, finding.frames[-1].summary), []).append(finding.rule)
    waiting: dict[tuple[int, bool, str], FrameRecord] = {}
    explained: set[str] = set()
    for frame in frames:
        entry = _message(frame, waiting) if frame.kind == "message" else Entry(frame, frame.kind)
        entry.rules = proofs.get((frame.at_ms, frame.summary), ())
        if entry.gloss in explained:
            entry.gloss = ""
        explained.add(entry.gloss)
        yield entry


def _message(frame: FrameRecord, waiting: dict[tuple[int, bool, str], FrameRecord]) -> Entry:
    """Reads the summary, since the text of a long message has been cut and no longer parses."""
    if frame.summary in ("a batch", "not JSON-RPC"):
        gloss = glosses.NOT_A_MESSAGE if frame.summary == "not JSON-RPC" else ""
        return Entry(frame, "junk" if gloss else "request", gloss, preview=frame.text[:_PREVIEW])
    what, (_, has_id, number) = frame.summary.partition(" ")[0], frame.summary.rpartition(" #")
    message, sent = decode(frame.text), frame.direction == "sent"
    payload = dig(message, what if what in ("result", "error") else "params")
    if isinstance(payload, dict):
        payload = {key: value for key, value in payload.items() if key != "_meta"}
    preview = show_json(payload, _PREVIEW) if payload else "" if isinstance(message, dict) else frame.text[:_PREVIEW]
    if what not in ("result", "error"):
        if has_id:
            waiting[frame.connection, sent, number] = frame
        return Entry(frame, "request" if has_id else "notification", glosses.METHODS.get(what, ""), preview=preview)

    entry = Entry(frame, "reply", preview=preview)
    if request := waiting.pop((frame.connection, not sent, number), None):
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
