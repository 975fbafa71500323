"""The sections of a report that say how well a model predicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.report.elements import Element, Paragraph, Table
from app.report.plots import Curve, LinePlot, bar_plot, line_plot
from app.report.text import as_text
from app.report.uses import use_sentences
from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.forecasting import ForecastModel
from gbdt_core.model import Report
from gbdt_core.model.report import Figures, FoldFigures, History, StepFigures, ValidationFigures


def validation(model: AnyModel) -> list[Element]:
    """Say how a model was validated, and list its figures beside the baseline's."""
    metrics = tree_model(model).report.metrics
    train = metrics["train"] or Figures()
    held_out = metrics["validation"]
    elements: list[Element] = [Paragraph(text) for text in use_sentences(model.describe())]
    elements += [_method(held_out), _comparison(train, held_out)]
    if isinstance(model, ForecastModel):
        elements.append(Paragraph("The baseline repeats the last season."))
    else:
        elements.append(Paragraph("The baseline is the best constant."))
    positive_class = (held_out or train).get("positive_class")
    if positive_class is not None:
        elements.append(
            Paragraph(
                "Precision, recall, calibration and lift speak of the class "
                f"{as_text(positive_class)}. A threshold applies to the probability of the last "
                "class."
            )
        )
    if held_out:
        elements += detail_tables(held_out, model.schema.target.classes or ())
    return elements


def plots(report: Report) -> list[Element]:
    """Plot the metric by round, and whatever the task records of the held-out rows."""
    elements: list[Element] = []
    if report.history:
        elements.append(_history_plot(report.history, is_blend="blend" in report.chosen))
    if sample := report.held_out:
        rows = Curve(sample["predicted"], sample["actual"])
        elements.append(line_plot("Actual against predicted", {"rows": rows}, as_points=True))
    held_out = report.metrics["validation"]
    if not held_out:
        return elements
    if bins := held_out.get("calibration"):
        curves = {
            "model": Curve([row["predicted"] for row in bins], [row["observed"] for row in bins]),
            "ideal": Curve([0, 1], [0, 1]),
        }
        elements.append(line_plot("Observed rate against probability", curves))
    if deciles := held_out.get("lift"):
        elements.append(bar_plot("Lift by decile", {row["decile"]: row["lift"] for row in deciles}))
    if steps := held_out.get("by_step"):
        naive_steps = held_out.get("baseline", Figures()).get("by_step", [])
        curves = {"model": _mase_curve(steps), "seasonal naive": _mase_curve(naive_steps)}
        elements.append(line_plot("MASE by step ahead", curves))
    return elements


def number_names(figures: Mapping[str, object]) -> list[str]:
    """Return the names of the metrics that are single numbers."""
    return [
        name
        for name, value in figures.items()
        if isinstance(value, float) and name != "positive_class"
    ]


def _method(held_out: ValidationFigures | None) -> Paragraph:
    if held_out:
        return Paragraph(f"Method: {held_out['method']}, on {held_out['n_rows']} rows.")
    return Paragraph("The model was not validated. Figures on its training rows flatter it.")


def _comparison(train: Figures, held_out: ValidationFigures | None) -> Table:
    """Return a table with a row for each metric that is a single number."""
    baseline = held_out.get("baseline") if held_out else None
    columns: list[Mapping[str, object]] = [held_out or {}, baseline or {}, train]
    names = number_names(held_out or train)
    rows = [[name, *(figures.get(name) for figures in columns)] for name in names]
    return Table(rows, header=("Metric", "Held-out rows", "Baseline", "Training rows"))


def detail_tables(held_out: Mapping[str, Any], classes: Sequence[object]) -> list[Table]:
    """Return the held-out figures that are tables, as far as the task has any."""
    tables = []
    if matrix := held_out.get("confusion_matrix"):
        rows = [[label, *counts] for label, counts in zip(classes, matrix, strict=False)]
        tables.append(Table(rows, ("Actual, then predicted", *classes), "Confusion matrix"))
    by_target = held_out.get("by_target", {})
    records_by_title: dict[str, Sequence[Mapping[str, object]] | None] = {
        "By fold": [_to_the_month(fold) for fold in held_out.get("by_fold", [])],
        "By target": [{"target": name, **figures} for name, figures in by_target.items()],
        "By step": held_out.get("by_step"),
        "Calibration": held_out.get("calibration"),
        "Lift": held_out.get("lift"),
        "Thresholds": held_out.get("thresholds"),
    }
    for title, records in records_by_title.items():
        if records:
            tables.append(Table.of_records(title, records))
    return tables


def _to_the_month(fold: FoldFigures) -> dict[str, object]:
    """Return a fold's figures with its dates cut to months, since each is some row's value."""
    shortened: dict[str, object] = dict(fold)
    for key in ("train_end", "start", "end"):
        if isinstance(date := shortened.get(key), str):
            shortened[key] = date[: len("2024-01")]
    return shortened


def _history_plot(history: History, is_blend: bool) -> LinePlot:
    title = f"{history['metric']} by round"
    if is_blend:
        title += ", of the leading member"
    by_name = {"train": history["train"], "validation": history["validation"]}
    curves = {
        name: Curve(range(1, len(values) + 1), values) for name, values in by_name.items() if values
    }
    return line_plot(title, curves)


def _mase_curve(steps: Sequence[StepFigures]) -> Curve:
    return Curve([row["step"] for row in steps], [row["mase"] for row in steps])
