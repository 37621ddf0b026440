"""The geometry of the HTML report's charts. The template turns it into SVG."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil, floor, log10

from wirelab.reports.load.record import LoadCase, Point

WIDTH, HEIGHT = 480, 200
_STEPS = 4


@dataclass
class Line:
    label: str
    series: int  # a case keeps its number, and so its colour, in every chart
    pieces: list[list[tuple[float, float]]]  # an interval with no samples leaves a gap


@dataclass
class Chart:
    title: str
    lines: list[Line]
    x_marks: list[tuple[float, str]]
    y_marks: list[tuple[float, str]]


def over_time(title: str, cases: Mapping[str, LoadCase], value: Callable[[Point], float | None]) -> Chart:
    points = [point for case in cases.values() for point in case.timeline]
    x_marks = _marks(max((point.seconds for point in points), default=0))
    y_marks = _marks(max((value(point) or 0 for point in points), default=0))

    def x(seconds: float) -> float:
        return round(seconds / x_marks[-1] * WIDTH, 1)

    def y(figure: float) -> float:
        return round(HEIGHT - figure / y_marks[-1] * HEIGHT, 1)

    lines = []
    for series, (label, case) in enumerate(cases.items()):
        pieces: list[list[tuple[float, float]]] = [[]]
        for point in case.timeline:
            if (figure := value(point)) is None:
                pieces.append([])
            else:
                pieces[-1].append((x(point.seconds), y(figure)))
        lines.append(Line(label, series, [piece for piece in pieces if piece]))
    return Chart(
        title, lines, [(x(mark), f"{mark:,g} s") for mark in x_marks], [(y(mark), f"{mark:,g}") for mark in y_marks]
    )


def _marks(highest: float) -> list[float]:
    """Round numbers from zero to at least `highest`."""
    rough = (highest or 1) / _STEPS
    unit = 10.0 ** floor(log10(rough))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= rough)
    return [index * step for index in range(ceil(round((highest or 1) / step, 9)) + 1)]
