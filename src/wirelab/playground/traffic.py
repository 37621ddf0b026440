"""The frames of one request, as they come."""

from wirelab._util import limits
from wirelab.protocol.wire.frames import Frame
from wirelab.reports.record import FrameRecord, record_frame


class Traffic:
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
