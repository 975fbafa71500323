"""Lay out the plots of a report. The templates draw them as SVG.

Positions are in SVG's units, in which y grows downwards.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.rounding import rounded_outwards

WIDTH = 420
_LARGEST_VALUE = 1e300  # the distance between greater ones could overflow

# A line plot, and the edges of the area within its axes.
_HEIGHT = 240
_LEFT, _RIGHT = 60, 390
_TOP, _BOTTOM = 10, 204
_MAX_POINTS = 1_000  # of one curve
_LEGEND_SPACING = 120

# A bar plot has names to the left of its bars, and values to their right.
_BARS_LEFT, _BARS_RIGHT = 150, 360
_ROW_HEIGHT = 18


class Label(NamedTuple):
    """A value that is written at a position."""

    x: float
    y: float
    value: object
    anchor: Literal["start", "middle", "end"]


class Curve(NamedTuple):
    """Some values to be plotted. Points that lack a finite x or y are left out."""

    x: Sequence[float | None]
    y: Sequence[float | None]


class PlacedCurve(NamedTuple):
    """The positions of a curve's points, and its entry in the legend."""

    points: list[list[float]]  # [point, (x, y)]
    legend: Label


@dataclass(frozen=True)
class LinePlot:
    """One or two curves, drawn as lines or as separate points."""

    template: ClassVar[str] = "line_plot.html"
    height: ClassVar[int] = _HEIGHT
    axes: ClassVar[str] = f"M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}"  # as an SVG path

    title: str
    ticks: list[Label]
    curves: list[PlacedCurve]
    as_points: bool


class Bar(NamedTuple):
    """One bar, with its name and its value."""

    x: float
    y: float
    width: float
    name: Label
    value: Label


@dataclass(frozen=True)
class BarPlot:
    """Horizontal bars, one below the other."""

    template: ClassVar[str] = "bar_plot.html"

    title: str
    height: int
    bars: list[Bar]


def line_plot(title: str, curves: Mapping[str, Curve], as_points: bool = False) -> LinePlot:
    """Lay out named curves on common axes. Without any point, the plot is not drawn."""
    points = {name: _points_to_draw(curve) for name, curve in curves.items()}
    if not any(len(each) for each in points.values()):
        return LinePlot(title, [], [], as_points)

    # The ends of the axes are rounded, so that they give away no training row's value.
    all_points = np.vstack(list(points.values()))
    low, high = np.transpose([rounded_outwards(axis.min(), axis.max()) for axis in all_points.T])
    span = np.where(high > low, high - low, 1)
    origin = np.array([_LEFT, _BOTTOM])
    size = np.array([_RIGHT - _LEFT, _TOP - _BOTTOM])

    ticks = []
    for share in (0.0, 0.5, 1.0):
        x_value, y_value = (low + share * (high - low)).tolist()
        x, y = origin + share * size
        ticks.append(Label(x, _BOTTOM + 14, x_value, "middle"))
        ticks.append(Label(_LEFT - 4, y + 4, y_value, "end"))

    placed = []
    for k, (name, values) in enumerate(points.items()):
        positions = origin + (values - low) / span * size
        legend = Label(_LEFT + _LEGEND_SPACING * k, _HEIGHT - 4, name, "start")
        placed.append(PlacedCurve(positions.tolist(), legend))
    return LinePlot(title, ticks, placed, as_points)


def _points_to_draw(curve: Curve) -> Floats:
    """Return a curve's finite points [point, (x, y)], thinned out if there are many."""
    points = np.array([curve.x, curve.y], float).T
    is_finite = (np.abs(points) < _LARGEST_VALUE).all(axis=1)
    stride = len(points) // _MAX_POINTS + 1
    drawn: Floats = points[is_finite][::stride]
    return drawn


def bar_plot(title: str, values: Mapping[Any, float | None]) -> BarPlot:
    """Lay out one bar for each named value. One that is not finite gets a bar of no length."""
    lengths = [value if value and math.isfinite(value) else 0.0 for value in values.values()]
    low = min([0, *lengths])
    high = max([0, *lengths])
    scale = (_BARS_RIGHT - _BARS_LEFT) / ((high - low) or 1)
    bars = []
    for k, (name, length) in enumerate(zip(values, lengths, strict=True)):
        x = _BARS_LEFT + (min(length, 0) - low) * scale
        width = abs(length) * scale
        top = _ROW_HEIGHT * k + 3
        baseline = top + 10
        name_label = Label(_BARS_LEFT - 4, baseline, name, "end")
        value_label = Label(x + width + 4, baseline, values[name], "start")
        bars.append(Bar(x, top, width, name_label, value_label))
    return BarPlot(title, _ROW_HEIGHT * len(bars) + 4, bars)
