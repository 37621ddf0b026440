"""The charts of a load test, as geometry within WIDTH by HEIGHT. A template or the playground draws them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log10

from wirelab.reports.load.record import LoadCase, Point

WIDTH, HEIGHT = 480, 200
_STEPS = 4  # between the marks of an axis, roughly; more labels would crowd a chart of this size

Cases = Mapping[str, LoadCase]  # by label. A case keeps its place, and so its colour, in every chart.
Marks = list[tuple[float, str]]


@dataclass
class Line:
    label: str
    series: int
    pieces: list[list[tuple[float, float]]]  # an interval with no samples leaves a gap


@dataclass
class Dot:
    label: str
    series: int
    x: float
    y: float
    is_hollow: bool = False


@dataclass
class Band:
    """A shaded rectangle: a spell of time, or an interval."""

    label: str
    x: float
    y: float
    width: float
    height: float


@dataclass
class Guide:
    """A dashed line across the chart, such as a threshold."""

    label: str
    at: float
    is_vertical: bool = False


@dataclass
class Chart:
    title: str
    x_marks: Marks
    y_marks: Marks
    note: str = ""  # how to read it
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    guides: list[Guide] = field(default_factory=list)


class _Axis:
    """Runs between round numbers that enclose the values."""

    def __init__(self, length: int, values: Iterable[float], logarithmic: bool = False, unit: str = "") -> None:
        self._length, self._scale = length, log10 if logarithmic else float
        values = [value for value in values if value > 0 or not logarithmic] or [1.0]
        self._ticks = (_powers if logarithmic else _round_numbers)(min(values), max(values))
        self.marks = [(self(tick), f"{tick:,.10g}{unit}") for tick in self._ticks]

    def __call__(self, value: float) -> float:
        low, high, at = map(self._scale, (self._ticks[0], self._ticks[-1], max(value, self._ticks[0])))
        share = (at - low) / (high - low)
        return round(self._length * (1 - share if self._length == HEIGHT else share), 1)


def _round_numbers(lowest: float, highest: float) -> list[float]:
    highest = highest if highest > lowest else lowest + 1
    rough = (highest - lowest) / _STEPS
    unit = 10.0 ** floor(log10(rough))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= rough)
    first = floor(round(lowest / step, 9))
    return [index * step for index in range(first, ceil(round(highest / step, 9)) + 1)]


def _powers(lowest: float, highest: float) -> list[float]:
    first = floor(log10(lowest))
    return [10.0**power for power in range(first, max(ceil(log10(highest)), first + 1) + 1)]


def sections(cases: Cases) -> dict[str, list[Chart]]:
    """Every chart that the cases have figures for, under its heading."""
    found = {
        "Regression": [regression(label, cases) for label, case in cases.items() if case.regression],
        "Capacity": [capacity(label, cases) for label, case in cases.items() if case.trials],
        "Disruption": [
            chart for label, case in cases.items() if case.disruptions for chart in disruption(label, cases)
        ],
        "Memory growth": [memory(label, cases) for label, case in cases.items() if case.memory],
        "Over time": timelines(cases),
    }
    return {heading: charts for heading, charts in found.items() if charts}


def timelines(cases: Cases) -> list[Chart]:
    figures: dict[str, Callable[[Point], float | None]] = {
        "Calls a second": lambda point: point.calls_per_second,
        "Failures a second": lambda point: point.failures_per_second,
        "Latency p50, ms": lambda point: point.latency_ms.get("p50"),
        "Latency p95, ms": lambda point: point.latency_ms.get("p95"),
        "Server memory, MiB": lambda point: point.memory_mib,
        "Server CPU, % of a core": lambda point: point.cpu_percent,
    }
    charts = (_timeline(title, cases, list(cases), value, [0])[0] for title, value in figures.items())
    return [chart for chart in charts if any(line.pieces for line in chart.lines)]


def _timeline(
    title: str, cases: Cases, shown: Sequence[str], value: Callable[[Point], float | None], also: Sequence[float]
) -> tuple[Chart, _Axis, _Axis]:
    """Draws the cases that are `shown`. The vertical axis takes in `also`."""
    points = [point for label in shown for point in cases[label].timeline]
    x = _Axis(WIDTH, [0, *(point.seconds for point in points)], unit=" s")
    y = _Axis(HEIGHT, [*also, *(figure for figure in map(value, points) if figure is not None)])
    chart = Chart(title, x.marks, y.marks)
    for label in shown:
        pieces: list[list[tuple[float, float]]] = [[]]
        for point in cases[label].timeline:
            if (figure := value(point)) is None:
                pieces.append([])
            else:
                pieces[-1].append((x(point.seconds), y(figure)))
        chart.lines.append(Line(label, list(cases).index(label), [piece for piece in pieces if piece]))
    return chart, x, y


def regression(label: str, cases: Cases) -> Chart:
    found, series = cases[label].regression, list(cases).index(label)
    assert found
    limit, ratios = 1 + found.max_percent / 100, found.rounds or [found.ratio]
    # A spoilt round is drawn at the edge, or it would squash all the others.
    top = 2 * max(found.high, limit)
    x = _Axis(WIDTH, [0, max(len(ratios) + 1, 2)])
    y = _Axis(HEIGHT, [0.9, limit * 1.1, found.low, found.high, *(min(ratio, top) for ratio in ratios)], unit="×")
    dots = "Each dot is a round" if found.rounds else "The dot is the estimate"
    note = f"Against {found.against}; higher is slower. {dots}, and the band is the 95% interval."
    chart = Chart(f"Time per call of {label}", x.marks if found.rounds else [], y.marks, note)
    chart.bands = [Band("", 0, y(found.high), WIDTH, max(round(y(found.low) - y(found.high), 1), 1))]
    chart.guides = [Guide(f"limit, +{found.max_percent:g}%", y(limit))]
    chart.dots = [
        Dot(f"{ratio:.2f}×", series, x(number), y(min(ratio, top)), ratio > top)
        for number, ratio in enumerate(ratios, 1)
    ]
    return chart


def capacity(label: str, cases: Cases) -> Chart:
    case, series = cases[label], list(cases).index(label)
    trials = [(trial, p95) for trial in case.trials if (p95 := trial.latency_ms.get("p95")) is not None]
    x = _Axis(WIDTH, [trial.rate for trial in case.trials], logarithmic=True, unit="/s")
    y = _Axis(HEIGHT, [case.max_p95_ms or 0, *(p95 for _, p95 in trials)], logarithmic=True)
    note = "Each dot is a trial, and a hollow one broke a threshold. Both axes are logarithmic."
    chart = Chart(f"Latency p95 in ms against the rate, {label}", x.marks, y.marks, note)
    last_of_each = {trial.rate: p95 for trial, p95 in trials}
    chart.lines = [Line(label, series, [[(x(rate), y(p95)) for rate, p95 in sorted(last_of_each.items())]])]
    chart.dots = [
        Dot(f"{trial.rate:,g} a second: p95 {p95:,.2f} ms", series, x(trial.rate), y(p95), not trial.kept)
        for trial, p95 in trials
    ]
    if case.max_p95_ms:
        chart.guides.append(Guide(f"limit, {case.max_p95_ms:,g} ms", y(case.max_p95_ms)))
    if rate := case.capacity_per_second:
        chart.guides.append(Guide(f"capacity, {rate:,g}/s", x(rate), is_vertical=True))
    return chart


def memory(label: str, cases: Cases) -> Chart:
    growth = cases[label].memory
    assert growth
    around = [growth.warm_mib - 1, growth.warm_mib + 1]  # or a few stray pages would look like a leak
    chart, x, y = _timeline(f"Server memory in MiB, {label}", cases, [label], lambda point: point.memory_mib, around)
    trend = "was still growing" if growth.still_growing else "then held level"
    chart.note = f"Once warm it changed by {growth.growth_mib:+,.1f} MiB, and {trend}. The axis does not start at zero."
    chart.note += "" if growth.max_mib is None else f" The limit on growth is {growth.max_mib:g} MiB."
    chart.bands = [Band("warm-up", 0, 0, x(growth.warm_at_seconds), HEIGHT)]
    chart.guides = [Guide(f"warm, {growth.warm_mib:,.1f}", y(growth.warm_mib))]
    return chart


def disruption(label: str, cases: Cases) -> list[Chart]:
    case, charts = cases[label], []
    figures: dict[str, Callable[[Point], float | None]] = {
        "Calls answered a second": lambda point: max(point.calls_per_second - point.failures_per_second, 0),
        "Failures a second": lambda point: point.failures_per_second,
    }
    for title, value in figures.items():
        chart, x, _ = _timeline(f"{title}, {label}", cases, [label], value, [0])
        chart.note = "A band lasts from the disruption until its replica answered again."
        for event in case.disruptions:
            start = min(x(event.at_seconds), WIDTH)
            end = WIDTH if event.down_seconds is None else min(x(event.at_seconds + event.down_seconds), WIDTH)
            chart.bands.append(Band(f"{event.action} {event.replica}", start, 0, max(round(end - start, 1), 1), HEIGHT))
        charts.append(chart)
    return charts
