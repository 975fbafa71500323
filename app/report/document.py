"""A model's report: one HTML file with no script, which needs nothing from anywhere else.

Every piece of text goes through `as_html`, which escapes it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from app.report.plots import as_html, bars, lines
from app.store.records import Record
from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.compute.rounding import rounded_outwards
from gbdt_core.data import Column
from gbdt_core.data.parse.dates import iso_date
from gbdt_core.errors import summarise
from gbdt_core.forecasting import ForecastModel
from gbdt_core.model import Model
from gbdt_core.model.explain import effects
from gbdt_core.model.sharing import nameable_levels, without_cells

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MOST_ROWS, _MOST_BARS, _MOST_CURVES = 200, 20, 6
_STYLE = """
body { font: 14px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 60rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccd; margin-top: 2rem } h2, h3 { break-after: avoid }
table { border-collapse: collapse; margin: .5rem 0 }
th, td { border-bottom: 1px solid #dde; padding: .15rem .8rem .15rem 0; text-align: left;
  vertical-align: top }
figure { display: inline-block; margin: .5rem; width: 27rem; max-width: 100%; vertical-align: top }
figure, tr { break-inside: avoid } figcaption { font-weight: 600 } svg text { font-size: 11px }
@media print { body { margin: 0; font-size: 11px } figure { width: 45% } }
"""


def write_report(whole: AnyModel, record: Record, n_threads: int) -> str:
    """Return the report of a stored model."""
    title, parts = as_html(record.name or f"Model {record.id}"), []
    model = tree_model(whole)
    importance = effects.importance(model, n_threads)
    for heading, section in (
        ("The model", _summary(whole, record)),
        ("The data", _data(whole)),
        ("Validation", _validation(whole)),
        ("Plots", _plots(model)),
        ("Importance", _importance(importance)),
        ("Dependence", _dependence(model, importance)),
        ("Constraints and settings", _settings(model)),
        ("Provenance", _provenance(model)),
    ):
        parts.append(f"<h2>{heading}</h2>")
        # An imported report is free in its shape, so a section ends at what it cannot show.
        with suppress(TypeError, KeyError, ValueError, AttributeError, IndexError):
            parts.extend(section)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{''.join(parts)}</html>"
    )


def _table(header: Sequence[Any], rows: Iterable[Iterable[Any]]) -> str:
    listed = list(rows)
    cells = ["".join(f"<td>{as_html(cell)}</td>" for cell in row) for row in listed[:_MOST_ROWS]]
    head = "".join(f"<th>{as_html(cell)}</th>" for cell in header)
    rest = f"<p>And {len(listed) - _MOST_ROWS:,} more.</p>" if listed[_MOST_ROWS:] else ""
    return (
        f"<table>{''.join(f'<tr>{row}</tr>' for row in filter(None, [head, *cells]))}</table>{rest}"
    )


def _records(title: str, rows: Sequence[Mapping[str, Any]] | None) -> str:
    return (
        f"<h3>{title}</h3>{_table(list(rows[0]), (row.values() for row in rows))}" if rows else ""
    )


def _summary(model: AnyModel, record: Record) -> Iterator[str]:
    facts = {"id": record.id, "created": record.created_at, "tags": record.description.get("tags")}
    described = model.describe()
    keys = (
        "task",
        "target",
        "classes",
        "threshold",
        "event",
        "event_value",
        "duration_unit",
        "follow_up",
        "mode",
        "n_rows",
        "n_trees",
        "explanations",
        "forecast",
    )
    facts |= {key: described.get(key) for key in keys}
    yield _table((), ((key, value) for key, value in facts.items() if value))


def _data(whole: AnyModel) -> Iterator[str]:
    schema, model = whole.schema, tree_model(whole)
    rows = [(each.name, each.type, _values(each), each.has_missing) for each in schema.columns]
    yield _table(("Column", "Type", "Values", "Has gaps"), rows)
    notices = [without_cells(notice) for notice in model.report.warnings]
    warnings = "".join(f"<li>{as_html(each)}</li>" for each in summarise(notices)[:_MOST_ROWS])
    yield f"<h3>Warnings</h3><ul>{warnings or '<li>There were none.</li>'}</ul>"


def _values(column: Column) -> str | None:
    """Say what a column held in training, without giving any row's value."""
    if column.type == "category":
        return f"{len(column.levels):,} levels"
    if column.low is None or column.high is None:
        return None
    if column.type == "datetime":
        return f"{_month(column.low)} to {_month(column.high)}"
    low, high = rounded_outwards(column.low, column.high)
    return f"within {low:.15g} to {high:.15g}"


def _month(seconds: float) -> str:
    return iso_date(seconds)[: len("2024-01")]


def _validation(whole: AnyModel) -> Iterator[str]:
    model = tree_model(whole)
    train, held_out = (model.report.metrics.get(key) or {} for key in ("train", "validation"))
    if held_out:
        yield (
            f"<p>Method: {as_html(held_out['method'])}, on {as_html(held_out['n_rows'])} rows.</p>"
        )
    else:
        yield "<p>The model was not validated. Figures on its training rows flatter it.</p>"
    figures = dict(held_out or train)
    positive = figures.pop("positive_class", None)
    names = [name for name, value in figures.items() if isinstance(value, float)]
    baseline = held_out.get("baseline") or {}
    rows = ((name, held_out.get(name), baseline.get(name), train.get(name)) for name in names)
    yield _table(("Metric", "Held-out rows", "Baseline", "Training rows"), rows)
    yield (
        "<p>The baseline repeats the last season.</p>"
        if isinstance(whole, ForecastModel)
        else "<p>The baseline is the best constant.</p>"
    )
    if positive is not None:
        yield (
            f"<p>Precision, recall, calibration and lift speak of the class {as_html(positive)}. "
            "A threshold applies to the probability of the last class.</p>"
        )
    if matrix := held_out.get("confusion_matrix"):
        classes = model.schema.target.classes or ()
        rows_by_class = ([label, *row] for label, row in zip(classes, matrix, strict=True))
        yield "<h3>Confusion matrix</h3>" + _table(
            ("Actual, then predicted", *classes), rows_by_class
        )
    by_target = (held_out.get("by_target") or {}).items()
    yield _records("By target", [{"target": name, **each} for name, each in by_target])
    for key in ("by_step", "calibration", "lift", "thresholds"):
        yield _records(key.replace("_", " ").capitalize(), held_out.get(key))


def _plots(model: Model) -> Iterator[str]:
    report, held_out = model.report, model.report.metrics.get("validation") or {}
    if history := report.history:
        curves = {
            key: (range(1, len(history[key]) + 1), history[key])
            for key in ("train", "validation")
            if history[key]
        }
        yield lines(
            f"{history['metric']} by round" + ", of the leading part" * ("blend" in report.chosen),
            curves,
        )
    if shown := report.held_out:
        yield lines(
            "Actual against predicted",
            {"rows": (shown["predicted"], shown["actual"])},
            as_points=True,
        )
    if table := held_out.get("calibration"):
        curve = [row["predicted"] for row in table], [row["observed"] for row in table]
        yield lines(
            "Observed rate against probability", {"model": curve, "ideal": ([0, 1], [0, 1])}
        )
    if table := held_out.get("lift"):
        yield bars("Lift by decile", {row["decile"]: row["lift"] for row in table})
    if table := held_out.get("by_step"):
        both = {"model": table, "seasonal naive": held_out["baseline"]["by_step"]}
        yield lines(
            "MASE by step ahead",
            {k: ([r["step"] for r in v], [r["mase"] for r in v]) for k, v in both.items()},
        )


def _importance(importance: list[dict[str, Any]]) -> Iterator[str]:
    has_shap = bool(importance) and importance[0]["mean_abs_shap"] is not None
    key, title = (
        ("mean_abs_shap", "Mean absolute SHAP value")
        if has_shap
        else ("gain_share", "Share of the gain")
    )
    yield bars(title, {row["feature"]: row[key] for row in importance[:_MOST_BARS]})


def _dependence(model: Model, importance: list[dict[str, Any]]) -> Iterator[str]:
    columns = model.schema.columns
    position_of = {column.name: position for position, column in enumerate(columns)}
    ranked = [position_of[row["feature"]] for row in importance]
    with_curves = [
        position
        for position in ranked
        if columns[position].type != "text" and not effects.needs_background(model, position)
    ]
    for position in with_curves[:_MOST_CURVES]:
        yield _dependence_figure(model, position)


def _dependence_figure(model: Model, position: int) -> str:
    column = model.schema.columns[position]
    curve = effects.dependence(model, column.name, _MOST_BARS)
    means = np.asarray(curve["predictions"])
    title = f"Mean prediction by {column.name}"
    if means.ndim > 1:
        means = means[:, -1]
        title = f"{title}, for {model.objective.output_names[-1]}"
    points = dict(zip(curve["grid"], means.tolist(), strict=True))
    if column.type == "number":
        points.pop(None, None)
        return lines(title, {"": (list(points), list(points.values()))})
    if column.type == "datetime":  # the day is shown without its time
        return bars(title, {date and date[:10]: mean for date, mean in points.items()})
    nameable = nameable_levels(model, position)
    shown = {level: mean for level, mean in points.items() if level is None or level in nameable}
    if len(shown) < len(points):
        title += ", without rare levels and identifiers"
    return bars(title, shown)


def _settings(model: Model) -> Iterator[str]:
    params, chosen = model.report.params, model.report.chosen
    yield _table((), ((name, params.get(name, "not set")) for name in ("monotone", "interactions")))
    yield "<h3>Given</h3>" + _table((), params.items())
    yield "<h3>Chosen</h3>" + _table(
        (), ((k, v) for k, v in chosen.items() if k not in ("blend", "derived"))
    )
    keys = "kind", "weight", "n_estimators", "learning_rate"
    yield _records(
        "Parts of the blend", [{key: part[key] for key in keys} for part in chosen.get("blend", ())]
    )
    yield _records(
        "Derived inputs",
        [{"kind": each["kind"], "input": each["input"]} for each in chosen.get("derived", ())],
    )


def _provenance(model: Model) -> Iterator[str]:
    yield _table((), model.report.provenance.items())
