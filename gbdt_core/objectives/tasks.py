"""Work out from a training table's target column which task it sets, and what its classes are."""

from dataclasses import replace

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.cells import listed, shown, text_of
from gbdt_core.data.inference import Typed, infer
from gbdt_core.data.levels import Levels
from gbdt_core.data.options import TableOptions
from gbdt_core.data.parsing import (
    check_complete,
    read_complete,
    settle,
    unreadable,
)
from gbdt_core.data.schema import Label, Target
from gbdt_core.data.table import Table
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits

FEW_VALUES = 10  # whole numbers up to this many may be codes for classes


def infer_target(
    table: Table, position: int, options: TableOptions, is_category: bool, limits: Limits
) -> tuple[Target, Floats, list[Notice]]:
    """Return the target that a column is, its labels [row], and any warnings about it.

    `is_category` says that `types` declares the column a category.
    """
    name, task = table.names[position], options.task
    if task == "regression":
        if options.positive_class is not None:
            message = "positive_class applies to classes, but task is regression. Leave one out."
            raise GBDTError("invalid_option", message)
        return Target(name, task), read_complete(table, position, "target", {}), []
    typed = _read(table, position, wants_classes=bool(task or is_category))
    labels = typed.values
    check_complete(table, position, "target", labels)
    classes: list[Label]
    if typed.type == "category":
        is_boolean = set(typed.levels) <= {"false", "true"} and not _is_text(table, position)
        classes = [level == "true" if is_boolean else level for level in typed.levels]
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
        if _are_few_whole_numbers(labels):
            typed.warn(
                "few_target_values",
                "holds only a few whole numbers, and is predicted as a quantity. If they stand "
                'for classes, set task to "multiclass" or "binary".',
            )
        return Target(name, "regression"), labels, typed.warnings
    _check_classes(name, classes, task, limits)
    target = Target(name, task or ("binary" if len(classes) == 2 else "multiclass"), tuple(classes))
    if options.positive_class is not None:
        target, labels = _put_last(target, labels, options.positive_class)
    return target, labels, typed.warnings


def _read(table: Table, position: int, wants_classes: bool) -> Typed:
    typed = infer(table, position, None)
    if typed.type == "datetime":
        if wants_classes:
            return infer(table, position, "category")
        message = (
            f"The target {shown(typed.name)} holds dates. Predict a number, such as the days "
            'until that date, or set task to "multiclass".'
        )
        raise GBDTError("invalid_target", message, typed.name)
    if typed.mixed is not None and not wants_classes:
        n_rows = table.count(np.arange(table.n_rows))
        if table.count(typed.mixed.unread) < 0.25 * n_rows:
            raise unreadable(table, typed.mixed, 'Fix the cell, or set task to "multiclass".')
    if typed.reading is None:
        return typed
    settle(table, [typed.reading], {})
    if _is_text(table, position):  # "0" and "1" in quotes are labels; "5.56" is still a number
        is_whole = (typed.values == np.floor(typed.values)).all()
        if is_whole and (wants_classes or _are_few_whole_numbers(typed.values)):
            return infer(table, position, "category")
    return typed


def _is_text(table: Table, position: int) -> bool:
    """Whether the cells are strings in a format that could have held numbers or booleans."""
    cells = table.column(position)
    if table.is_text or isinstance(cells, np.ndarray):
        return False
    if isinstance(cells, pl.Series):
        return cells.dtype == pl.String
    return all(isinstance(cell, str) for cell in cells)


def _are_few_whole_numbers(labels: Floats) -> bool:
    if len(np.unique(labels[:1000])) > FEW_VALUES:
        return False
    values = np.unique(labels)
    is_few = 1 < len(values) <= min(FEW_VALUES, max(len(labels) // 2, 3))
    return is_few and bool((values == np.floor(values)).all())


def _number_classes(labels: Floats) -> tuple[list[Label], Floats]:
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
    moved = (
        1 - labels
        if len(classes) == 2
        else np.where(labels == found, len(classes) - 1, labels - (labels > found))
    )
    return replace(target, classes=tuple(classes)), moved
