"""The sections of a report that say what a model is, and what it was made of."""

from app.report.elements import BulletList, Element, Table
from app.store.records import Record
from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.compute.rounding import rounded_outwards
from gbdt_core.data import Column
from gbdt_core.data.parse.dates import iso_date
from gbdt_core.errors import summarise
from gbdt_core.model import Report
from gbdt_core.model.sharing import without_cells

_SUMMARY_KEYS = (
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
)
_FORECAST_KEYS = (
    "time",
    "series",
    "n_series",
    "horizon",
    "known_ahead",
    "past_only",
    "fixed",
    "gaps",
    "holidays",
)


def summary(model: AnyModel, record: Record) -> list[Element]:
    """List the main facts of a stored model."""
    facts = {"id": record.id, "created": record.created_at, "tags": record.description.get("tags")}
    described = model.describe()
    facts |= {key: described.get(key) for key in _SUMMARY_KEYS}
    if forecast := described.get("forecast"):
        facts |= {key: forecast[key] for key in _FORECAST_KEYS}
    return [Table([(key, value) for key, value in facts.items() if value])]


def data(model: AnyModel) -> list[Element]:
    """List the columns of the training table, and the warnings of its training."""
    columns = [
        (column.name, column.type, _values(column), column.has_missing)
        for column in model.schema.columns
    ]
    warnings = summarise(map(without_cells, tree_model(model).report.warnings))
    return [
        Table(columns, header=("Column", "Type", "Values", "Has gaps")),
        BulletList("Warnings", warnings or ["There were none."]),
    ]


def settings(report: Report) -> list[Element]:
    """List the constraints, the params that were given, and what was chosen for the rest."""
    constraints = [
        (name, report.params.get(name, "not set")) for name in ("monotone", "interactions")
    ]
    nested = ("blend", "derived", "new_entities")
    chosen = [entry for entry in report.chosen.items() if entry[0] not in nested]
    elements: list[Element] = [
        Table(constraints),
        Table(list(report.params.items()), title="Given"),
        Table(chosen, title="Chosen"),
    ]
    if blend := report.chosen.get("blend"):
        members = [
            (member["kind"], member["weight"], member["n_estimators"], member["learning_rate"])
            for member in blend
        ]
        header = ("kind", "weight", "n_estimators", "learning_rate")
        elements.append(Table(members, header, "Members of the blend"))
    if derived := report.chosen.get("derived"):
        inputs = [(each["kind"], each["input"]) for each in derived]
        elements.append(Table(inputs, ("kind", "input"), "Derived inputs"))
    return elements


def provenance(report: Report) -> list[Element]:
    """List where a model came from."""
    return [Table(list(report.provenance.items()))]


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
