"""Frames as lines of text: `>` for what we sent, `<` for what the server did."""

from collections.abc import Callable, Iterator
from time import perf_counter

import click

from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import FrameRecord, record_frame

_ARROWS = {"sent": ">", "received": "<"}


def frame_lines(frame: FrameRecord, with_headers: bool = True) -> Iterator[str]:
    lead = f"{frame.at_ms:>9.1f} ms {_ARROWS[frame.direction]} "
    if frame.kind == "message":
        first, *rest = frame.text.split("\n")
    else:
        first = {"note": f"({frame.summary})", "event": f"event {frame.summary}"}.get(frame.kind, frame.summary)
        rest = [f"{name}: {value}" for name, value in (frame.headers or {}).items() if with_headers]
        rest += frame.text.splitlines()
    yield f"{lead}{first}{f'  (event id {frame.event_id})' if frame.event_id else ''}"
    yield from (f"{' ' * len(lead)}  {line}" for line in rest)


def trace_lines(frames: list[FrameRecord]) -> Iterator[str]:
    several = any(frame.connection > 1 for frame in frames)
    place: tuple[int, int | None] = (1, None)
    for frame in frames:
        if (frame.connection, frame.step) != place:
            place = (frame.connection, frame.step)
            words = [f"step {frame.step}" if frame.step else "", f"connection {frame.connection}" if several else ""]
            yield f"  -- {', '.join(filter(None, words)) or 'closing'}"
        yield from frame_lines(frame)


def live_trace() -> Callable[[Frame], None]:
    """Makes a function that shows each frame on standard error as it passes."""
    began = perf_counter()
    return lambda frame: click.echo("\n".join(frame_lines(record_frame(frame, began))), err=True)
