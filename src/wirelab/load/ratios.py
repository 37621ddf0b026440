"""Estimates how many times slower one thing is than another, with a 95% interval.

Both estimates are Hodges and Lehmann's, on logarithms. They go by ranks, so a few rounds that something else on the
machine spoilt move neither the ratio nor its interval much.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement, product
from math import exp, floor, log, sqrt
from statistics import median
from typing import NamedTuple

FEWEST_SAMPLES = 6  # with fewer, ranks cannot give 95%
_Z = 1.96


class Estimate(NamedTuple):
    ratio: float
    low: float
    high: float


def of_pairs(ratios: Sequence[float]) -> Estimate:
    """From the ratios of rounds that ran side by side. The interval is that of Wilcoxon's signed-rank test."""
    size, logs = len(ratios), [log(ratio) for ratio in ratios]
    averages = [(one + other) / 2 for one, other in combinations_with_replacement(logs, 2)]
    return _estimate(averages, sqrt(size * (size + 1) * (2 * size + 1) / 24))


def of_samples(times: Sequence[float], reference: Sequence[float]) -> Estimate:
    """From times that were not taken together. The interval is that of the Mann-Whitney test."""
    shifts = [log(one / other) for one, other in product(times, reference)]
    return _estimate(shifts, sqrt(len(shifts) * (len(times) + len(reference) + 1) / 12))


def _estimate(logs: list[float], deviation: float) -> Estimate:
    logs.sort()
    outside = max(0, floor(len(logs) / 2 - _Z * deviation - 0.5))
    return Estimate(exp(median(logs)), exp(logs[outside]), exp(logs[-1 - outside]))
