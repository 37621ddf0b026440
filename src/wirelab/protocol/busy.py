"""What every command does when a server says that it is busy: it waits a little, and asks again."""

from collections.abc import Callable, Iterable
from time import sleep
from typing import TypeVar

from wirelab.protocol.wire.frames import Exchange

Tried = TypeVar("Tried")

THROTTLED = 429
_TRIES, _PAUSE = 3, 1.0  # enough for a limit by the second, which is the usual kind
_LONGEST_PAUSE = 5  # seconds of Retry-After that are obeyed, as the user is waiting


def until_not_busy(attempt: Callable[[], Tried], refusals: Callable[[Tried], Iterable[Exchange]]) -> Tried:
    """Gives the first attempt in which `refusals` finds no busy answer, or else the last."""
    for _ in range(_TRIES - 1):
        if not (refusal := next(iter(refusals(tried := attempt())), None)):
            return tried
        told = refusal.response_headers.get("retry-after", "")
        sleep(int(told) if told.isdecimal() and len(told) < 3 and int(told) <= _LONGEST_PAUSE else _PAUSE)
    return attempt()


def throttled(exchanges: Iterable[Exchange | None]) -> list[Exchange]:
    return [exchange for exchange in exchanges if exchange and exchange.status == THROTTLED]
