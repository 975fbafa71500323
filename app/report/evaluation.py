"""The sections of a report that its author adds: notes, and the figures on a test table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.report.elements import BulletList, Element, Paragraph, Section, Table, Verbatim
from app.report.plots import Curve, line_plot
from app.report.quality import detail_tables, number_names
from app.report.text import as_text
from gbdt_core.errors import Notice, summarise
from gbdt_core.model.sharing import without_cells

_MIN_SEGMENT_ROWS = 5  # a smaller segment could give away a person's name and outcome
_MEANS = {"mean_actual": "Mean actual", "mean_predicted": "Mean predicted"}
_RATES = {
    "selection_rate": "Selection rate",
    "false_positive_rate": "False positive rate",
    "false_negative_rate": "False negative rate",
}
_FAVOURED = {"this": "This model", "other": "The other", None: "Not shown"}

Segment = Mapping[str, Any]


@dataclass(frozen=True)
class Evidence:
    """What a model scored on a test table, with the notes of the report's author."""

    evaluation: Mapping[str, Any]  # as `/evaluate` answers
    segments: Mapping[str, Sequence[Segment]]  # by the column that divides the rows
    threshold: float | None  # at which a model of two classes decided, if not at its own
    notes: str | None


def notes_sections(evidence: Evidence) -> list[Section]:
    """Return the section of the author's notes, if there are any."""
    return [Section("The author's notes", [Verbatim(evidence.notes)])] if evidence.notes else []


def table_sections(evidence: Evidence, classes: Sequence[object]) -> list[Section]:
    """Return the sections on the test table: as a whole, beside another model, and by segment."""
    sections = [Section("The test table", _whole_table(evidence, classes))]
    if against := evidence.evaluation["against"]:
        sections.append(Section("Against another model", _comparison(against)))
    for column, segments in evidence.segments.items():
        sections.append(Section(f"By {as_text(column)}", _by_segment(column, segments)))
    return sections


def _whole_table(evidence: Evidence, classes: Sequence[object]) -> list[Element]:
    evaluation = evidence.evaluation
    metrics = evaluation["metrics"]
    elements: list[Element] = [
        Paragraph(
            f"The model was measured on {evaluation['n_rows']:,} rows that the author supplied. "
            "The figures flatter it if it was trained on any of them."
        )
    ]
    if evidence.threshold is not None:
        elements.append(Paragraph(f"Decisions are made at the threshold {evidence.threshold}."))
    if (positive_class := metrics.get("positive_class")) is not None:
        elements.append(Paragraph(f"The positive class is {as_text(positive_class)}."))
    rows = [(name, metrics[name]) for name in number_names(metrics)]
    elements.append(Table(rows, header=("Metric", "Test rows")))
    elements += _actual_against_predicted(metrics)
    elements += detail_tables({**metrics, "thresholds": evaluation["thresholds"]}, classes)
    notices = [without_cells(Notice(**warning)) for warning in evaluation["warnings"]]
    if notices:
        elements.append(BulletList("Warnings about the test table", summarise(notices)))
    return elements


def _actual_against_predicted(metrics: Mapping[str, Any]) -> list[Element]:
    """Plot the deciles of a regression, or the calibration of a model of two classes."""
    deciles = metrics.get("lift")
    if deciles and "actual" in deciles[0]:
        numbers = [row["decile"] for row in deciles]
        curves = {
            name: Curve(numbers, [row[name] for row in deciles]) for name in ("actual", "predicted")
        }
        return [line_plot("Actual against predicted, by decile", curves)]
    if bins := metrics.get("calibration"):
        curves = {
            "model": Curve([row["predicted"] for row in bins], [row["observed"] for row in bins]),
            "ideal": Curve([0, 1], [0, 1]),
        }
        return [line_plot("Observed rate against probability, on the test rows", curves)]
    return []


def _comparison(against: Mapping[str, Any]) -> list[Element]:
    rows = []
    for name, metric in against["metrics"].items():
        difference = _with_interval(metric["difference"], metric["interval"])
        better = _FAVOURED[metric["better"]]
        rows.append((name, metric["value"], metric["against_value"], difference, better))
    header = ("Metric", "This model", "The other", "Difference (95% interval)", "Better")
    return [
        Paragraph(f"The other model is {against['model_id']}. {against['verdict']}"),
        Table(rows, header),
    ]


def _by_segment(column: str, segments: Sequence[Segment]) -> list[Element]:
    shown = [segment for segment in segments if segment["n_rows"] >= _MIN_SEGMENT_ROWS]
    elements: list[Element] = []
    for title, labels in (("Actual against predicted", _MEANS), ("Decisions", _RATES)):
        if any(segment.get(name) is not None for segment in shown for name in labels):
            elements.append(_figures_table(f"{title}, with 95% intervals", column, shown, labels))
    if shown:
        elements.append(_metrics_table(column, shown))
    if n_hidden := len(segments) - len(shown):
        elements.append(
            Paragraph(f"Segments left out for having under {_MIN_SEGMENT_ROWS} rows: {n_hidden:,}.")
        )
    return elements


def _figures_table(
    title: str, column: str, segments: Sequence[Segment], labels: Mapping[str, str]
) -> Table:
    """Return a row for each segment, with the figures that `labels` names and their intervals."""
    rows = []
    for segment in segments:
        figures = [_with_interval(segment[name], segment["intervals"][name]) for name in labels]
        rows.append([*_name_and_size(segment), *figures])
    return Table(rows, (column, "Rows", *labels.values()), title)


def _metrics_table(column: str, segments: Sequence[Segment]) -> Table:
    # A metric may be undefined in some segments, as AUC is in one that has a single class.
    names = dict.fromkeys(name for segment in segments for name in number_names(segment["metrics"]))
    rows = [[*_name_and_size(segment), *map(segment["metrics"].get, names)] for segment in segments]
    return Table(rows, (column, "Rows", *names), "Metrics")


def _name_and_size(segment: Segment) -> tuple[str, int]:
    return segment["value"] or "(missing)", segment["n_rows"]


def _with_interval(value: float | None, interval: Sequence[float | None] | None) -> str:
    if interval is None:
        return as_text(value)
    low, high = interval
    return f"{as_text(value)} ({as_text(low)} to {as_text(high)})"
