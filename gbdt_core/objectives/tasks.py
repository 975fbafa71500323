"""Work out from a training table's target column which task it sets, and what its classes are."""

from dataclasses import replace

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.cells import listed, shown, text_of
from gbdt_core.data.inference import InferredColumn, infer_column
from gbdt_core.data.levels import Levels
from gbdt_core.data.options import TableOptions
from gbdt_core.data.parsing import parse_complete, resolve
from gbdt_core.data.schema import Label, Target
from gbdt_core.data.table import RawColumn
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits

FEW_VALUES = 10  # whole numbers up to this many may be codes for classes


def infer_target(
    raw: RawColumn, options: TableOptions, is_category: bool, limits: Limits
) -> tuple[Target, Floats, list[Notice]]:
    """Return the target that a column is, its labels [row], and any warnings about it.

    `is_category` says that `types` declares the column a category.
    """
    name, task = raw.name, options.task
    if task == "regression":
        if options.positive_class is not None:
            message = "positive_class applies to classes, but task is regression. Leave one out."
            raise GBDTError("invalid_option", message)
        return Target(name, task), parse_complete(raw, "target"), []
    column = _infer_type(raw, wants_classes=bool(task or is_category))
    labels = column.values
    raw.check_complete("target", labels)
    classes: list[Label]
    if column.type == "category":
        is_boolean = set(column.levels) <= {"false", "true"} and not _is_text(raw)
        classes = [level == "true" if is_boolean else level for level in column.levels]
    elif (
        task == "binary"
        and ((labels >= 0) & (labels <= 1)).all()
        and ((labels > 0) & (labels < 1)).any()
    ):
        classes = [0, 1]
    elif (
        task
        or is_category
        or options.positive_class is not None
        or ((labels == 0) | (labels == 1)).all()
    ):
        classes, labels = _number_classes(labels)
    else:
        if _are_few_whole_numbers(labels, raw.n_rows):
            column.warn(
                "few_target_values",
                "holds only a few whole numbers, and is predicted as a quantity. If they stand "
                'for classes, set task to "multiclass" or "binary".',
            )
        return Target(name, "regression"), labels, column.warnings
    _check_classes(name, classes, task, limits)
    target = Target(name, task or ("binary" if len(classes) == 2 else "multiclass"), tuple(classes))
    if options.positive_class is not None:
        target, labels = _put_last(target, labels, options.positive_class)
    return target, labels, column.warnings


def _infer_type(raw: RawColumn, wants_classes: bool) -> InferredColumn:
    """Infer the target's type as for any column, and then decide whether it holds classes."""
    column = infer_column(raw)
    if column.type == "datetime":
        if wants_classes:
            return infer_column(raw, "category")
        message = (
            f"The target {shown(raw.name)} holds dates. Predict a number, such as the days "
            'until that date, or set task to "multiclass".'
        )
        raise GBDTError("invalid_target", message, raw.name)
    if column.mixed is not None and not wants_classes:
        n_rows = raw.count(np.arange(len(raw.cells)))
        if raw.count(column.mixed.invalid) < 0.25 * n_rows:
            raise column.mixed.invalid_error('Fix the cell, or set task to "multiclass".')
    if column.parsed is None:
        return column
    resolve([column.parsed])
    if _is_text(raw):  # "0" and "1" in quotes are labels; "5.56" is still a number
        is_whole = (column.values == np.floor(column.values)).all()
        if is_whole and (wants_classes or _are_few_whole_numbers(column.values, raw.n_rows)):
            return infer_column(raw, "category")
    return column


def _is_text(raw: RawColumn) -> bool:
    """Return whether the cells are strings in a format that could have held numbers or booleans."""
    cells = raw.cells
    if raw.is_text or isinstance(cells, np.ndarray):
        return False
    if isinstance(cells, pl.Series):
        return cells.dtype == pl.String
    return all(isinstance(cell, str) for cell in cells)


def _are_few_whole_numbers(labels: Floats, n_rows: int) -> bool:
    if len(np.unique(labels[:1000])) > FEW_VALUES:
        return False
    values = np.unique(labels)
    is_few = 1 < len(values) <= min(FEW_VALUES, max(n_rows // 2, 3))
    return is_few and bool((values == np.floor(values)).all())


def _number_classes(labels: Floats) -> tuple[list[Label], Floats]:
    """Return the distinct numbers as classes, and each row's position among them."""
    values = np.unique(labels)
    is_whole = (values == np.floor(values)).all() and np.abs(values).max() < 2**63
    classes: list[Label] = (values.astype(np.int64) if is_whole else values).tolist()
    return classes, np.searchsorted(values, labels).astype(np.float64)


def _check_classes(name: str, classes: list[Label], task: str | None, limits: Limits) -> None:
    if len(classes) == 1:
        message = (
            f"The target {shown(name)} has only one class, {shown(classes[0])}. Add rows of "
            'another class, or set task to "regression" if it is a quantity.'
        )
        raise GBDTError("one_class", message, name)
    if task == "binary" and len(classes) > 2:
        message = (
            f"task is binary, but the target {shown(name)} has {len(classes):,} classes: "
            f'{listed(classes)}. Set task to "multiclass", or give probabilities from 0 to 1.'
        )
        raise GBDTError("invalid_target", message, name)
    what = f"The target {shown(name)} has {len(classes):,} classes"
    limits.check("max_classes", len(classes), what, "Merge rare classes")


def _put_last(target: Target, labels: Floats, positive: Label) -> tuple[Target, Floats]:
    """Make the positive class the last one, and renumber the labels [row] to match."""
    classes = list(target.classes or ())
    found = Levels.of_classes(classes).position(text_of(positive))
    if not found >= 0:
        message = (
            f"positive_class is {shown(positive)}, but the classes of {shown(target.name)} are "
            f"{listed(classes, 20)}. Name one of them."
        )
        raise GBDTError("invalid_option", message, target.name)
    if found == len(classes) - 1:
        return target, labels
    classes.append(classes.pop(int(found)))
    moved = np.where(labels == found, len(classes) - 1, labels - (labels > found))
    # Of two classes, a label may be a probability.
    return replace(target, classes=tuple(classes)), 1 - labels if len(classes) == 2 else moved
