"""A call that was sent from the page, with its frames and what it made the server do."""

import difflib
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

from wirelab._util import limits
from wirelab.interactive.live_call import LiveCall
from wirelab.lab.opening import OpenTarget
from wirelab.playground.job import BackgroundJob
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import FrameRecord, record_frame


class FrameLog:
    """The frames of one request, as they come."""

    def __init__(self) -> None:
        self.left_out = 0
        self._frames: list[Frame] = []
        self._records: dict[Frame, FrameRecord] = {}

    def add(self, frame: Frame) -> None:
        if len(self._frames) >= limits.PLAYGROUND_FRAMES:
            # From the middle, as the request and its reply matter most.
            del self._frames[limits.PLAYGROUND_FRAMES // 2]
            self.left_out += 1
        self._frames.append(frame)

    def records(self) -> list[FrameRecord]:
        frames, known = [*self._frames], self._records
        records = {frame: known.get(frame) or record_frame(frame, frames[0].at) for frame in frames}
        # A message may be large, and never changes. An HTTP head may yet gain its body.
        self._records = {frame: record for frame, record in records.items() if frame.kind == "message"}
        return [*records.values()]


class SideEffect(NamedTuple):
    summary: str
    detail: str


class Effects(NamedTuple):
    changes: list[SideEffect]
    log: str = ""  # the end of what the server has logged, if the call failed
    excuse: str = ""  # if disposable files may be why it failed


@dataclass(frozen=True)
class SentCall:
    number: int
    call: LiveCall
    frames: FrameLog
    effects: BackgroundJob[Effects]  # done last, so the page takes it for the end of the call


def take_effects(opened: OpenTarget) -> list[SideEffect]:
    """The requests that the server has sent upstream, and the files that it has changed, since the last time."""
    effects = []
    for name, relay in list(opened.lab.relays.running.items()):
        for request in relay.take_requests():
            query = f"?{urlencode(request['query'], doseq=True)}" if request["query"] else ""
            response = request.get("response", {"status": "no answer", "text": ""})
            parts = {"sent": request["text"], "received": response["text"], "problem": request.get("problem")}
            summary = f"upstream {name}: {request['method']} {request['path']}{query} → {response['status']}"
            effects.append(SideEffect(summary, "\n".join(f"{word}: {text}" for word, text in parts.items() if text)))
    if files := opened.files:
        for path, change, before, after, is_folder in files.changes():
            # Before the comparison, which is quadratic at worst.
            old, new = (
                (raw or b"")[: limits.PLAYGROUND_CHARACTERS].decode(errors="replace") for raw in (before, after)
            )
            diff = [*difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")][2:]
            summary = f"{'folder' if is_folder else 'file'} {change}: {files.short_name(path)}"
            effects.append(SideEffect(summary, "(not text)" if "\0" in old + new else "\n".join(diff)))
    return effects
