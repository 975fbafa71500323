"""Take the training rows out of a model, so that it can be shown to people who may not see them."""

import re
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from typing import get_args

import numpy as np

from gbdt_core.data import Column, Schema
from gbdt_core.data.schema import ColumnType
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import Notice
from gbdt_core.model.model import Model
from gbdt_core.model.report import Metrics

MIN_LEVEL_ROWS = 5
_FEW_LEVELS = 20
# An e-mail or web address, or six digits and more, as in a phone, card or account number.
_IDENTIFIER = re.compile(r"\S@\S|://|(\d[\s().-]{0,2}){6}")
_IDENTIFYING_NAMES = {
    "account", "address", "client", "customer", "email", "employee", "id", "key", "mail", "member",
    "name", "patient", "person", "phone", "surname", "user", "username",
}  # fmt: skip


def without_rows(model: Model) -> Model:
    """Return a model that predicts the same, but holds no more of its table than that takes.

    It loses its sample of rows, its held-out targets, its trace, its profile, each column's
    extremes, its folds' dates, and the cells that its warnings quote.
    """
    warnings = [without_cells(notice) for notice in model.report.warnings]
    metrics = without_fold_dates(model.report.metrics)
    report = replace(model.report, held_out=None, trace=None, warnings=warnings, metrics=metrics)
    return replace(
        model,
        schema=without_extremes(model.schema),
        report=report,
        background=None,
        profile=None,
    )


def without_fold_dates(metrics: Metrics) -> Metrics:
    """Return metrics without the dates at which the folds begin and end, since each is a cell."""
    metrics = deepcopy(metrics)
    for figures in (metrics["validation"], *metrics.get("uses", {}).values()):
        for fold in figures.get("by_fold", []) if figures else []:
            fold.pop("train_end", None)
            fold.pop("start", None)
            fold.pop("end", None)
    return metrics


def without_cells(notice: Notice) -> Notice:
    """Return a training's warning in words that quote no cell. Its code and its column stay."""
    quoted = set(re.findall(r'"([^"]*)"', notice.message))
    if quoted <= {notice.column, *get_args(ColumnType)}:
        return notice
    about = "" if notice.column is None else f" for the column {shown(notice.column)}"
    message = (
        f"Training gave the warning {notice.code}{about}. Its full text quotes the table, so "
        "only the trained model's own document has it."
    )
    return replace(notice, message=message)


def nameable_levels(model: Model, position: int) -> set[str]:
    """Return the levels of the category at `position` that may be named in a report.

    Those are known to have had `MIN_LEVEL_ROWS` training rows, and are not like an identifier.
    """
    column = model.schema.columns[position]
    if _holds_identifiers(column):
        return set()
    n_rows: Counter[int] = Counter()
    if model.profile is not None:
        n_rows |= Counter(model.profile.level_counts(position))
    if model.background is not None:
        # A heavy row is drawn many times, but counts once.
        distinct_rows = np.unique(model.background.values, axis=0)
        cells = distinct_rows[:, position]
        n_rows |= Counter(cells[~np.isnan(cells)].astype(int).tolist())
    common = [level for j, level in enumerate(column.levels) if n_rows[j] >= MIN_LEVEL_ROWS]
    return {level for level in common if not _IDENTIFIER.search(level)}


def _holds_identifiers(column: Column) -> bool:
    """Say whether a category's levels seem to stand for people or things, one each."""
    if len(column.levels) <= _FEW_LEVELS:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower()
    if _IDENTIFYING_NAMES.intersection(re.findall(r"[a-z]+", words)):
        return True
    n_numbered = sum(any(map(str.isdigit, level)) for level in column.levels)
    return n_numbered > len(column.levels) / 2


def without_extremes(schema: Schema) -> Schema:
    """Return a schema without the least and the greatest value of each column."""
    columns = tuple(replace(column, low=None, high=None) for column in schema.columns)
    return replace(schema, columns=columns)
