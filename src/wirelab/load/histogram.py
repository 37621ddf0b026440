"""Durations counted in buckets, so that memory is flat and the counts of several workers add up exactly."""

from dataclasses import dataclass, field
from math import ceil

from wirelab.reports.load.record import Summary

_TICKS_PER_MS = 100
_EXACT_TICKS = 10_000  # from 100 ms on, a bucket keeps four significant digits


@dataclass(slots=True)
class Histogram:
    counts: dict[int, int] = field(default_factory=dict)  # by hundredths of a millisecond

    def add(self, seconds: float, times: int = 1) -> None:
        ticks = round(seconds * (1000 * _TICKS_PER_MS))
        if ticks > _EXACT_TICKS:
            ticks = round(ticks, 4 - len(str(ticks)))
        self.counts[ticks] = self.counts.get(ticks, 0) + times

    def merge(self, other: "Histogram") -> None:
        for ticks, times in other.counts.items():
            self.counts[ticks] = self.counts.get(ticks, 0) + times

    @property
    def samples(self) -> int:
        return sum(self.counts.values())

    def seconds(self) -> list[tuple[float, int]]:
        """Each duration, with how often it was counted."""
        return [(ticks / (1000 * _TICKS_PER_MS), times) for ticks, times in self.counts.items()]

    def mean(self) -> float | None:
        """In milliseconds."""
        total, samples = sum(ticks * times for ticks, times in self.counts.items()), self.samples
        return round(total / samples / _TICKS_PER_MS, 4) if samples else None

    def summary(self) -> Summary:
        """The percentiles in ms, by nearest rank. With no samples they are None, as zero passes any threshold."""
        samples, seen = self.samples, 0
        ranks = {name: ceil(samples * share / 100) for name, share in (("p50", 50), ("p95", 95), ("p99", 99))}
        ranks["max"] = samples
        found: Summary = dict.fromkeys(ranks)
        for ticks in sorted(self.counts):
            seen += self.counts[ticks]
            for name, rank in ranks.items():
                if seen >= rank and found[name] is None:
                    found[name] = ticks / _TICKS_PER_MS
        return found
