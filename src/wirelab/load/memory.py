"""--max-memory-growth: tells a leak from a cache that levels off, by the timeline of the server's memory."""

from collections.abc import Collection
from itertools import accumulate, pairwise

from wirelab.load.case_load import CaseLoad
from wirelab.protocol.revisions import STDIO
from wirelab.reports.load.record import LoadCase, MemoryGrowth, Point
from wirelab.reports.record import Finding, Gap

RULE = "max-memory-growth"

_WARM_SHARE = 0.2  # of the test; imports, pools and compilers grow at first
_WINDOWS = 8  # the shortest test has ten readings, and eight of them are warm
_RECENT_WINDOWS = 2  # one alone may fall between two steps of a leak
_STRAY_MIB = 1.0  # less than this is not called growth, unless the threshold is lower
_STILL_GROWING = 1 / 3  # of the growth per call over the whole test
_FEWEST_CALLS = 100  # even a leak of 10 KiB a call needs so many to reach a MiB
_EXTENSION, _LONGEST_EXTENDED_SECONDS = 3, 60  # times the duration; a test that long has had its time already
# These runtimes let garbage pile up while memory is plentiful. A sound Node server gains up to about 100 MiB so.
_LAZY_COLLECTORS = {"node", "bun", "deno", "java", "dotnet"}
_UNCOLLECTED_MIB = 128


def play(load: CaseLoad, most: float) -> None:
    """Plays one round. If it ends on what looks like a leak it goes on, so that a cache or a heap can level off."""
    duration, end = load.shape.duration, 0.0

    def is_over() -> bool:
        nonlocal end
        measured = load.rounds[-1]
        if not end and measured.seconds >= duration:
            growth = _growth(measured.points, most)
            is_suspect = growth and growth.growth_mib > most and growth.still_growing
            end = min(duration * _EXTENSION, _LONGEST_EXTENDED_SECONDS) if is_suspect else duration
        return 0 < end <= measured.seconds

    load.play(load.shape, until=is_over)


def judge_server(load: CaseLoad, case: LoadCase, most: float) -> list[Finding | Gap]:
    """As `judge`, if what was measured is known to be the server."""
    usage = load.usage
    remedy = "Give the server's own command as the target, or its `image` in lab.yaml."
    if usage.forwarder:
        return [Gap(f"the server's memory cannot be read, as it runs behind `{usage.forwarder}`", remedy)]
    found = judge(case, most, usage.programs)
    if usage.onward_address and not found:
        cause = f"the process at this URL connects to {usage.onward_address}, so it may be a proxy and not the server"
        return [Gap(f"no leak was seen, but {cause}", remedy)]
    return found


def judge(case: LoadCase, most: float, programs: Collection[str] = ()) -> list[Finding | Gap]:
    """Fills in `case.memory`, and holds it to `most` MiB. `programs` are those that the server runs as."""
    longer = "Give a longer --duration, or more load."
    if case.transport == STDIO and case.connections > case.users:
        cause = "the memory cannot be judged, as servers were started anew during the test"
        return [Gap(cause, "Use a scenario that keeps its connection, or load the server over HTTP.")]
    case.memory = growth = _growth(case.timeline, most)
    if growth and (reconnections := case.connections - case.users) > 0:
        growth.kib_per_session = round(growth.kib_per_call * case.calls / reconnections, 3)
    if not growth or growth.growth_mib <= most or not growth.still_growing:
        if growth and case.calls >= _FEWEST_CALLS:
            return []
        return [Gap(f"--max-memory-growth needs {_FEWEST_CALLS} calls, with the memory read all through them", longer)]
    servers = case.users if case.transport == STDIO else 1
    if (runtimes := _LAZY_COLLECTORS.intersection(programs)) and growth.growth_mib < _UNCOLLECTED_MIB * servers:
        cause = f"the memory grew by {growth.growth_mib:,.1f} MiB, which may be garbage that {min(runtimes)} has kept"
        return [Gap(cause, longer)]
    each, advice = f"{growth.kib_per_call:,.3g} KiB a call", "each user kept its connection, so the calls leak"
    if growth.kib_per_session is not None:
        each += f", or {growth.kib_per_session:,.1f} KiB a session"
        advice = "if it stops without --reconnect, the sessions leak and not the calls" if case.reconnect else ""
    message = (
        f"once warm, the server's memory grew by {growth.growth_mib:,.1f} MiB ({each}) and was still growing, "
        f"and --max-memory-growth is {most:g} MiB"
    )
    return [Finding(RULE, "fail", "; ".join(filter(None, [message, advice])))]


def _growth(points: list[Point], most: float) -> MemoryGrowth | None:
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
    still_growing = end - start > min(most, _STRAY_MIB) and recent_per_call > _STILL_GROWING * per_call
    warm_at, kib_per_call = points[first_warm].seconds, round(per_call * 1024, 3)
    return MemoryGrowth(warm_at, start, end, round(end - start, 2), still_growing, kib_per_call, max_mib=most)
