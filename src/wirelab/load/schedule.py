"""When iterations are due at a fixed arrival rate, whatever the server does."""

from collections.abc import Iterator
from math import ceil

_MOST_GROUPS = 1000


class Schedule:
    """One worker's share: of the arrivals of all workers in turn, each that is its own. Times count from the start."""

    def __init__(self, rate: float, duration: float, worker: int = 0, workers: int = 1) -> None:
        self._first = worker / rate
        self._gap = workers / rate
        self._total = self._due_before(duration)
        self._taken = 0

    def take(self) -> float | None:
        """When the next iteration is due, or None if all have been taken."""
        if self._taken >= self._total:
            return None
        self._taken += 1
        return self._first + (self._taken - 1) * self._gap

    def missed(self, now: float) -> Iterator[tuple[float, int]]:
        """How long those that nobody took have waited by `now`, with how many waited at least that long."""
        end = min(self._total, self._due_before(now))
        size = max(1, ceil((end - self._taken) / _MOST_GROUPS))
        for start in range(self._taken, end, size):
            after = min(start + size, end)
            yield now - (self._first + (after - 1) * self._gap), after - start

    def _due_before(self, moment: float) -> int:
        return max(0, ceil(round((moment - self._first) / self._gap, 9)))
