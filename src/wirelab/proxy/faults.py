"""Delays, drops, repeats or cuts the Nth reply on its way to the client."""

import re
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import sleep

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab._util.text import one_line
from wirelab.protocol.transports.base import spawn
from wirelab.protocol.wire.frames import Frame

_CHOICE = re.compile(r"(?:(?P<method>[^=\s]+):)?(?P<number>[1-9][0-9]{0,8})(?:=(?P<seconds>[0-9]*\.?[0-9]+))?")


@dataclass(frozen=True)
class ReplyFault:
    kind: str  # delay, drop, repeat or cut
    reply: str  # N, or METHOD:N
    seconds: float = 0.0

    def __str__(self) -> str:
        return f"--{self.kind} {self.reply}" + (f"={self.seconds:g}" if self.kind == "delay" else "")


class Faults:
    """The faults that have yet to fire. Replies are counted over all connections, so that a retry gets through."""

    def __init__(self, chosen: Mapping[str, Sequence[str]]) -> None:
        """`chosen` has the values of each kind's flag."""
        self.waiting: dict[str, ReplyFault] = {}
        self._replies: Counter[str] = Counter()
        self._total = 0
        self._lock = threading.Lock()
        for fault in (_parsed(kind, text) for kind, texts in chosen.items() for text in texts):
            if other := self.waiting.get(fault.reply):
                raise InputError(f"{other} and {fault} name the same reply")
            self.waiting[fault.reply] = fault

    def count(self, method: str) -> tuple[str, ReplyFault | None]:
        """Counts a reply, and returns its two names and its fault."""
        with self._lock:
            self._total += 1
            self._replies[method] += 1
            overall, own = str(self._total), f"{method}:{self._replies[method]}"
            return f"reply {overall}, {own}", self.waiting.pop(own, None) or self.waiting.pop(overall, None)


def _parsed(kind: str, text: str) -> ReplyFault:
    found, is_delay = _CHOICE.fullmatch(text), kind == "delay"
    if not found or bool(found["seconds"]) != is_delay:
        form = "N=SECONDS or METHOD:N=SECONDS, such as tools/call:1=2.5" if is_delay else "N or METHOD:N"
        raise InputError(f"--{kind} takes {form}, where the first reply is 1; not '{one_line(text, 60)}'")
    if (seconds := float(found["seconds"] or 0)) > limits.SECONDS:
        raise InputError(f"--delay is longer than the limit of {limits.SECONDS:,} seconds")
    return ReplyFault(kind, text.partition("=")[0], seconds)


class ClientStream(ABC):
    """Where the client reads: our stdout, or one HTTP response. Never raises because the client has left."""

    def __init__(self) -> None:
        self.delayed: list[threading.Thread] = []
        self.has_dropped = False

    @abstractmethod
    def send(self, frame: Frame, copies: int = 1) -> None: ...

    @abstractmethod
    def cut(self, frame: Frame) -> None:
        """Sends the first half, and drops the connection."""

    def pass_on(self, frame: Frame, fault: ReplyFault | None) -> None:
        if fault is None:
            self.send(frame)
        elif fault.kind == "delay":
            self.delayed.append(spawn(self._send_late, frame, fault.seconds))  # later messages overtake it
        elif fault.kind == "repeat":
            self.send(frame, copies=2)
        elif fault.kind == "cut":
            self.cut(frame)
        else:
            self.has_dropped = True

    def _send_late(self, frame: Frame, seconds: float) -> None:
        sleep(seconds)
        self.send(frame)

    def wait_for_delayed(self) -> None:
        for thread in self.delayed:
            thread.join()
