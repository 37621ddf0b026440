"""--max-memory-growth: tells a leak from a cache that levels off, by the timeline of the server's memory."""

from itertools import accumulate, pairwise

from wirelab.protocol.revisions import STDIO
from wirelab.reports.load.record import LoadCase, MemoryGrowth
from wirelab.reports.record import Finding

RULE = "max-memory-growth"

_WARM_SHARE = 0.2  # of the test
_WINDOWS = 8
_RECENT_WINDOWS = 2
_STRAY_MIB = 1.0  # less than this is not called growth, unless the threshold is lower
_STILL_GROWING = 1 / 3  # of the growth per call over the whole test


def judge(case: LoadCase, most: float | None) -> list[Finding]:
    """Fills in `case.memory`, and holds it to `most` MiB."""
    if most is None:
        return []
    if case.transport == STDIO and case.connections > case.users:
        return [Finding(RULE, "fail", "the memory cannot be judged, as servers were started anew during the test")]
    case.memory = growth = _growth(case, min(most, _STRAY_MIB))
    if not growth:
        why = "the server's memory was read too seldom, or too few calls were made; give a longer --duration"
        return [Finding(RULE, "fail", f"--max-memory-growth has nothing to judge: {why}")]
    if growth.growth_mib <= most or not growth.still_growing:
        return []
    each, advice = f"{growth.kib_per_call:,.3g} KiB a call", "each user kept its connection, so the calls leak"
    if growth.kib_per_session is not None:
        each += f", or {growth.kib_per_session:,.1f} KiB a session"
        advice = "if it stops without --reconnect, the sessions leak and not the calls" if case.reconnect else ""
    message = (
        f"once warm, the server's memory grew by {growth.growth_mib:,.1f} MiB ({each}) and was still growing, "
        f"and --max-memory-growth is {most:g} MiB"
    )
    return [Finding(RULE, "fail", "; ".join(filter(None, [message, advice])))]


def _growth(case: LoadCase, negligible: float) -> MemoryGrowth | None:
    points = case.timeline
    widths = [end - start for start, end in pairwise([0.0, *(point.seconds for point in points)])]
    calls_so_far = accumulate(point.calls_per_second * width for point, width in zip(points, widths, strict=True))
    first_warm = int(len(points) * _WARM_SHARE)
    readings = [(point.memory_mib, calls) for point, calls in zip(points, calls_so_far, strict=True)][first_warm:]
    warm = [(memory, calls) for memory, calls in readings if memory]
    if len(warm) < _WINDOWS:
        return None
    # The lowest reading of each window, since a collector's memory rises and falls like a saw.
    edges = [round(len(warm) * number / _WINDOWS) for number in range(_WINDOWS + 1)]
    floors = [min(warm[start:end], key=lambda reading: reading[0]) for start, end in pairwise(edges)]
    (start, start_calls), (recent, recent_calls), (end, end_calls) = floors[0], floors[-1 - _RECENT_WINDOWS], floors[-1]
    if end_calls <= recent_calls:
        return None
    per_call = (end - start) / (end_calls - start_calls)
    recent_per_call = (end - recent) / (end_calls - recent_calls)
    still_growing = end - start > negligible and recent_per_call > _STILL_GROWING * per_call
    growth = MemoryGrowth(points[first_warm].seconds, start, end, round(end - start, 2), still_growing)
    growth.kib_per_call = round(per_call * 1024, 3)
    if (reconnections := case.connections - case.users) > 0:
        growth.kib_per_session = round(per_call * 1024 * case.calls / reconnections, 3)
    return growth
