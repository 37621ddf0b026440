"""Rate limiting, and the wait before a retry."""

import random
import threading
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic, sleep

RETRIES = 3  # 1, 2 and 4 s outlast a short overload
MAX_WAIT = 60.0  # seconds; providers count their limits by the minute


class Pace:
    """Spaces out the requests to one provider, across every thread and model that uses it."""

    def __init__(self) -> None:
        self._queue = threading.Lock()
        self._holding = threading.Lock()
        self._last_start = float("-inf")
        self._held_until = float("-inf")

    def take_turn(self, interval: float) -> None:
        with self._queue:
            while (wait := max(self._last_start + interval, self._held_until) - monotonic()) > 0:
                sleep(wait)
            self._last_start = monotonic()

    def hold(self, seconds: float) -> None:
        """Keep every request back, because a provider that refuses one is about to refuse the others."""
        with self._holding:
            self._held_until = max(self._held_until, monotonic() + seconds)


_paces: dict[str, Pace] = {}


def pace_of(base_url: str) -> Pace:
    return _paces.setdefault(base_url, Pace())


def retry_wait(retries_made: int, retry_after: str | None) -> float:
    """What Retry-After asks for, in seconds or as a date, up to the cap; else 1, 2, 4 s and jitter."""
    asked = _seconds(retry_after) if retry_after else None
    if asked is None:
        return float(2**retries_made * random.uniform(1, 1.25))
    return min(max(0.0, asked), MAX_WAIT)


def _seconds(retry_after: str) -> float | None:
    try:
        return float(retry_after)
    except ValueError:
        try:
            return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
        except (TypeError, ValueError):
            return None
