"""The sections of a report that show how each column moves a model's predictions."""

from typing import Any

import numpy as np

from app.report.elements import Element, Table
from app.report.plots import Curve, bar_plot, line_plot
from gbdt_core.compute.arrays import Floats
from gbdt_core.model import Model, explain
from gbdt_core.model.sharing import nameable_levels

_MAX_BARS = 20
_MAX_DEPENDENCE_PLOTS = 6
_MAX_TARGETS = 10


def scales(model: Model) -> list[Element]:
    """Say what the model's predictions and its raw scores measure."""
    rows = [[each.name, each.prediction, each.raw_score] for each in model.objective.meanings]
    return [Table(rows, header=("Output", "Prediction", "Raw score, in which SHAP values add up"))]


def importance(ranked_columns: list[dict[str, Any]]) -> list[Element]:
    """Plot the most important columns, given the rows of the core's `importance`."""
    top = ranked_columns[:_MAX_BARS]
    if top and top[0]["mean_abs_shap"] is not None:
        shap = {row["feature"]: row["mean_abs_shap"] for row in top}
        return [bar_plot("Mean absolute SHAP value", shap)]
    return [bar_plot("Share of the gain", {row["feature"]: row["gain_share"] for row in top})]


def dependence(model: Model, ranked_columns: list[dict[str, Any]]) -> list[Element]:
    """Plot the mean prediction against each of the most important columns that allow it."""
    columns = model.schema.columns
    position_of = {column.name: position for position, column in enumerate(columns)}
    ranked = [position_of[row["feature"]] for row in ranked_columns]
    plottable = [
        position
        for position in ranked
        if columns[position].type != "text" and not explain.needs_background(model, position)
    ]
    plotted = plottable[:_MAX_DEPENDENCE_PLOTS]
    return [plot for position in plotted for plot in _dependence_plots(model, position)]


def _dependence_plots(model: Model, position: int) -> list[Element]:
    """Plot one column's curve: for each of several targets, or else for the last output."""
    column = model.schema.columns[position]
    curve = explain.dependence(model, column.name, _MAX_BARS)
    means = np.asarray(curve["predictions"])
    title = f"Mean prediction by {column.name}"
    if means.ndim == 1:
        return [_curve_plot(model, position, title, curve["grid"], means)]
    n_targets = len(model.schema.target.parts)
    outputs = list(range(min(n_targets, _MAX_TARGETS))) or [-1]
    meanings = model.objective.meanings
    plots = []
    for output in outputs:
        of_output = f"{title}: {meanings[output].prediction}"
        plots.append(_curve_plot(model, position, of_output, curve["grid"], means[:, output]))
    return plots


def _curve_plot(model: Model, position: int, title: str, grid: list[Any], means: Floats) -> Element:
    column = model.schema.columns[position]
    points = dict(zip(grid, means.tolist(), strict=True))
    if column.type == "number":
        points.pop(None, None)  # a missing value has no place on the axis
        return line_plot(title, {"": Curve(list(points), list(points.values()))})
    if column.type == "datetime":  # the day is shown without its time
        return bar_plot(title, {date and date[:10]: mean for date, mean in points.items()})
    nameable = nameable_levels(model, position)
    shown = {level: mean for level, mean in points.items() if level is None or level in nameable}
    if len(shown) < len(points):
        title += ", without rare levels and identifiers"
    return bar_plot(title, shown)
