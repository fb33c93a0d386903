"""Charts for HTML documents, as inline SVG. Colours are attributes, since some CI servers strip style sheets."""

import html
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tracelens.cli.terminal import printable

# Okabe and Ito's colours, which colour-blind people tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#2f7fc1", "#e69f00", "#009e73", "#d55e00", "#a5adb9"

_WIDTH = 960
_ROW = 22
_LEGEND = 26
_PLOT_HEIGHT = 200
_AXIS = 90
_LETTER = 7
_LABEL_LETTERS = 48
_ROWS_AS_BARS = 32
_POINTS_MARKED = 100
_TICKS = 4


@dataclass(frozen=True)
class Series:
    name: str
    values: Sequence[float | None]
    colour: str = BLUE


@dataclass(frozen=True)
class Chart:
    title: str
    labels: Sequence[str]
    series: Sequence[Series]
    show: Callable[[float], str]


class Bars(Chart):
    """The series are stacked. Up to 32 labels are rows; more become columns."""


class Lines(Chart):
    """A series may be shorter than `labels`."""


def as_svg(chart: Chart) -> str:
    """Empty unless there are two values to compare."""
    if sum(bool(value and value > 0) for series in chart.series for value in series.values) < 2:
        return ""
    height = _LEGEND + _PLOT_HEIGHT + _ROW
    if isinstance(chart, Lines):
        parts = _lines(chart)
    elif len(chart.labels) > _ROWS_AS_BARS:
        parts = _columns(chart)
    else:
        parts, height = _rows(chart), _LEGEND + _ROW * len(chart.labels)
    return (
        f'<svg viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img" aria-label="{_escaped(chart.title)}" '
        f'font-size="12" fill="currentColor">{"".join([*_legend(chart), *parts])}</svg>'
    )


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}">{_escaped(text)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str, tip: str) -> str:
    place = f'x="{x:.2f}" y="{y:.2f}" width="{width:.2f}" height="{height:.2f}"'
    return f'<rect {place} fill="{colour}" shape-rendering="crispEdges"><title>{_escaped(tip)}</title></rect>'


def _legend(chart: Chart) -> Iterator[str]:
    x = 0.0
    for series in chart.series:
        yield _box(x, 4, 10, 10, series.colour, series.name) + _text(x + 15, 9, series.name)
        x += 36 + _LETTER * len(series.name)


def _pieces(chart: Chart, index: int) -> Iterator[tuple[float, float, str, str]]:
    """Where each piece of a bar begins, its length, its colour and its tip."""
    done = 0.0
    for series in chart.series:
        if (value := series.values[index] or 0) > 0:
            yield done, value, series.colour, f"{chart.labels[index]}. {series.name}: {chart.show(value)}"
            done += value


def _totals(chart: Chart) -> list[float]:
    return [sum(max(series.values[index] or 0, 0) for series in chart.series) for index in range(len(chart.labels))]


def _rows(chart: Chart) -> Iterator[str]:
    labels = [label if len(label) <= _LABEL_LETTERS else label[: _LABEL_LETTERS - 3] + "..." for label in chart.labels]
    left, totals = 16 + _LETTER * max(map(len, labels)), _totals(chart)
    scale = (_WIDTH - left - 120) / max(totals)
    for index, label in enumerate(labels):
        middle = _LEGEND + _ROW * (index + 0.5)
        yield _text(0, middle, label)
        for start, length, colour, tip in _pieces(chart, index):
            yield _box(left + start * scale, middle - 7, length * scale, 14, colour, tip)
        if any(series.values[index] is not None for series in chart.series):
            yield _text(left + totals[index] * scale + 6, middle, chart.show(totals[index]))


def _x(chart: Chart, index: float) -> float:
    return _AXIS + (index + 0.5) * (_WIDTH - _AXIS - 20) / len(chart.labels)


def _y(value: float, top: float) -> float:
    return _LEGEND + _PLOT_HEIGHT * (1 - value / top)


def _axes(chart: Chart, top: float) -> Iterator[str]:
    for tick in range(_TICKS + 1):
        y = _y(tick, _TICKS)
        yield f'<path d="M{_AXIS},{y:.1f}H{_WIDTH}" stroke="{GREY}" stroke-opacity="0.35"/>'
        yield _text(_AXIS - 8, y, chart.show(top * tick / _TICKS), "end")
    for index in range(0, len(chart.labels), math.ceil(len(chart.labels) / 8)):
        yield _text(_x(chart, index), _LEGEND + _PLOT_HEIGHT + 12, chart.labels[index][:14], "middle")


def _round_top(largest: float) -> float:
    """The least height above `largest` whose ticks are round numbers."""
    decade = 10.0 ** math.floor(math.log10(largest / _TICKS))
    return next(top for step in (1, 1.5, 2, 2.5, 3, 4, 5, 8, 10, 20) if (top := step * decade * _TICKS) >= largest)


def _columns(chart: Chart) -> Iterator[str]:
    top, width = _round_top(max(_totals(chart))), _x(chart, 1) - _x(chart, 0)
    yield from _axes(chart, top)
    for index in range(len(chart.labels)):
        for start, length, colour, tip in _pieces(chart, index):
            drawn = width - 1 if width > 4 else width
            yield _box(_x(chart, index - 0.5), _y(start + length, top), drawn, _PLOT_HEIGHT * length / top, colour, tip)


def _lines(chart: Lines) -> Iterator[str]:
    top = _round_top(max(value or 0 for series in chart.series for value in series.values))
    yield from _axes(chart, top)
    for series in chart.series:
        known = [(index, value) for index, value in enumerate(series.values) if value is not None]
        points = " ".join(f"{_x(chart, index):.1f},{_y(value, top):.1f}" for index, value in known)
        yield f'<polyline points="{points}" fill="none" stroke="{series.colour}" stroke-width="1.5"/>'
        for index, value in known if len(known) <= _POINTS_MARKED else ():
            tip = f"{chart.labels[index]}. {series.name}: {chart.show(value)}"
            yield _box(_x(chart, index) - 2.5, _y(value, top) - 2.5, 5, 5, series.colour, tip)
