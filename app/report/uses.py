"""Say in plain words which columns of time and entities a model has, and how good each use is.

The model's document carries these sentences, so the page and the command line repeat the report's.
"""

from collections.abc import Mapping
from typing import Any

from app.report.text import as_text
from gbdt_core.training.problem import VALIDATION_TABLE

# Of these, the first that a task has stands for its quality.
_MAIN_METRICS = {"rmse": "RMSE", "auc": "AUC", "accuracy": "accuracy", "concordance": "concordance"}
_SHUFFLED = (
    "The model was measured on shuffled rows, as asked. "
    "Its figures say nothing of later dates or new entities."
)


def use_sentences(described: Mapping[str, Any]) -> list[str]:
    """Return the sentences for a model's description. A table of plain rows gets none."""
    metrics = described.get("metrics") or {}
    validation = metrics.get("validation")
    if not validation or described["task"] in ("forecast", "ranking"):
        return []
    if validation["method"] == VALIDATION_TABLE:
        return []

    chosen = described.get("chosen") or {}
    given = (described.get("provenance") or {}).get("options", {})
    time = given.get("time") or chosen.get("time")
    group = given.get("group") or chosen.get("group")
    if not (time or group):
        is_shuffled = (described.get("params") or {}).get("holdout") == "random"
        return [_SHUFFLED] if is_shuffled else []

    sentences = []
    for role, column, meaning in (("time", time, "time"), ("group", group, "entities")):
        if column:
            origin = "given as" if given.get(role) else "found to be"
            sentences.append(f"{_quoted(column)} was {origin} the column of {meaning}.")

    later = f"later dates in {_quoted(time)}"
    new_values = f"new values of {_quoted(group)}"
    rows_by_use = {"familiar": "rows like those of training", "later": later}
    if given.get("group"):  # then every fold holds out whole entities
        rows_by_use = {"familiar": new_values, "later": f"{later} with {new_values}"}
    rows_by_use["new_entities"] = new_values

    by_use = metrics.get("uses") or {"later" if given.get("time") else "familiar": validation}
    for use, rows in rows_by_use.items():
        if use in by_use:
            sentences.append(f"On {rows}, {_quality(by_use[use])}.")
    if time and "later" not in by_use:
        sentences.append(_no_harder(later))
    if group and not given.get("group") and "new_entities" not in by_use:
        sentences.append(_no_harder(new_values))
    return sentences


def _quality(figures: Mapping[str, Any]) -> str:
    """Return a clause that gives the main metric, beside that of the best constant."""
    measured = [name for name, value in figures.items() if isinstance(value, float)]
    preferred = [name for name in _MAIN_METRICS if name in measured]
    name = next(iter(preferred or measured), None)
    if name is None:
        return "no metric could be measured"
    label = _MAIN_METRICS.get(name, name.replace("_", " "))
    clause = f"the {label} is {as_text(figures[name])}"
    baseline = figures.get("baseline", {}).get(name)
    if baseline is not None:
        clause += f", against {as_text(baseline)} for a constant answer"
    return clause


def _no_harder(rows: str) -> str:
    return f"Rows with {rows} were not found to be harder, so they have no figure of their own."


def _quoted(column: object) -> str:
    return f'"{as_text(column, max_length=80)}"'
