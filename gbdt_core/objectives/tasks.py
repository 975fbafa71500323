"""Work out from a training table's target columns which task they set, and with what classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.inference.columns import InferredColumn, infer_column
from gbdt_core.data.inference.mixtures import PLAIN_DISTINCT, Mixture
from gbdt_core.data.options import TableOptions
from gbdt_core.data.parse.columns import parse, parse_complete, resolve
from gbdt_core.data.parse.durations import (
    DurationUnit,
    has_durations,
    holds_typed_durations,
    read_durations,
    seconds_by_row,
    spelt_unit,
    unit_of_time,
)
from gbdt_core.data.parse.levels import Levels
from gbdt_core.data.schema import Label, Target, TargetPart, Task
from gbdt_core.data.table.cells import (
    EXACT_INTEGERS,
    as_list,
    listed,
    map_texts,
    shown,
    take,
    text_of,
)
from gbdt_core.data.table.names import words_of
from gbdt_core.data.table.raw import RawColumn
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import Limits

FEW_VALUES = 10  # whole numbers up to this many may be codes for classes
_ROWS_TO_SHOW_CODES = 20  # in fewer, a quantity may take only two values by chance
# A few whole numbers are classes if their column's name ends in one of these words.
_CLASS_WORDS = frozenset(
    {"class", "label", "category", "type", "kind", "species", "variety", "cultivar", "genre"}
    | {"cluster", "segment", "digit", "code"}
)
_COUNT_LOSSES = ("poisson", "tweedie")  # under these, even 0 and 1 are counts

# The tasks whose target is one number. Each lists the further columns that give that number its
# meaning, by the name that they have as an option and as a field of `Target`.
NUMBER_TASKS: dict[Task, dict[str, str]] = {
    "regression": {},
    "forecast": {},
    "ranking": {"group": "says what query a row belongs to"},
    "survival": {"event": "says whether the duration has ended"},
}
# The tasks with several targets, and the task that each of those targets sets.
PART_TASKS: dict[Task, Task] = {"multioutput": "regression", "multilabel": "binary"}

Inferred = tuple[Target, Floats, list[Notice]]


def infer_target(
    columns: Sequence[RawColumn],
    options: TableOptions,
    are_categories: Sequence[bool],
    limits: Limits,
) -> Inferred:
    """Return the target that some columns make, its labels as in `Targets`, and any warnings.

    `are_categories` says of each column whether `types` declares it a category. A column whose
    numbers have a unit is given that `unit`.
    """
    task = options.task
    if options.event is not None:
        if options.targets or task not in (None, "survival"):
            message = "event applies to task=survival, with one target. Set that, or leave it out."
            raise GBDTError("invalid_option", message)
        task = "survival"
    elif options.event_value is not None:
        message = "event_value names a value of the column event. Set event, or leave it out."
        raise GBDTError("invalid_option", message)
    if options.targets:
        return _infer_several(columns, options, are_categories, limits)
    if task in PART_TASKS:
        message = f"task={task} predicts several columns. Name them in targets, not in target."
        raise GBDTError("invalid_option", message)
    return _infer_one(columns[0], task, options, are_categories[0], limits)


def number_target(name: str, task: Task, **columns: str | None) -> Target:
    """Return the target of one of `NUMBER_TASKS`, with those of the `columns` that it needs."""
    for role, purpose in NUMBER_TASKS[task].items():
        if columns.get(role) is None:
            message = f"task={task} needs {role}. Set {role} to the column that {purpose}."
            raise GBDTError("invalid_option", message)
    needed = {role: columns[role] for role in NUMBER_TASKS[task]}
    return Target(name, task, group=needed.get("group"), event=needed.get("event"))


def _infer_several(
    columns: Sequence[RawColumn],
    options: TableOptions,
    are_categories: Sequence[bool],
    limits: Limits,
) -> Inferred:
    """Infer each target from the rows that have it, and refuse targets of mixed kinds."""
    if options.task is not None and options.task not in PART_TASKS:
        message = (
            f"targets does not go with task={options.task}. Set task to "
            f"{' or '.join(PART_TASKS)}, or name one column as target."
        )
        raise GBDTError("invalid_option", message)
    limits.check("max_classes", len(columns), f"There are {len(columns):,} targets", "Give fewer")
    wanted = options.task and PART_TASKS[options.task]
    if wanted is None and not any(are_categories) and _are_quantities(columns, options):
        wanted = "regression"
    parts, warnings = list[Target](), list[Notice]()
    labels = np.full((columns[0].n_rows, len(columns)), np.nan)
    for k, (raw, is_category) in enumerate(zip(columns, are_categories, strict=True)):
        rows = np.flatnonzero(~np.isnan(infer_column(raw).values))
        if not len(rows):
            message = f"The target {shown(raw.name)} has no values. Take it out of targets."
            raise GBDTError("invalid_target", message, raw.name)
        known = raw.take(rows)
        part, labels[rows, k], notices = _infer_one(known, wanted, options, is_category, limits)
        raw.unit = known.unit
        parts.append(part)
        warnings += [notice for notice in notices if notice.code != "few_target_values"]
        if part.task not in PART_TASKS.values() or part.task != parts[0].task:
            raise _mixed_kinds(known, part, parts[0])
    check_some_label(columns[0], labels)
    task = next(task for task, each in PART_TASKS.items() if each == parts[0].task)
    name = ", ".join(part.name for part in parts)
    named = tuple(
        TargetPart(part.name, part.task, part.classes, part.positive_class) for part in parts
    )
    return Target(name, task, parts=named), labels, warnings


def _are_quantities(columns: Sequence[RawColumn], options: TableOptions) -> bool:
    """Say whether several targets are plain numbers, although some look like codes of classes."""
    n_coded = 0
    for raw in columns:
        column = infer_column(raw)
        labels = column.values[~np.isnan(column.values)]
        if column.type != "number" or _is_text(raw) or _are_zeros_and_ones(labels):
            return False
        n_coded += _are_two_codes(labels, len(labels))
    return n_coded < len(columns) and options.positive_class is None


def check_some_label(first: RawColumn, labels: Floats) -> None:
    """Refuse a row that lacks all of its `labels` [row, target]. `first` is the first target."""
    if (is_blank := np.isnan(labels).all(axis=1)).any():
        problem = "every target is missing. Give the row at least one, or remove all such rows."
        raise first.error("invalid_target", int(is_blank.argmax()), problem)


def _mixed_kinds(raw: RawColumn, target: Target, first: Target) -> GBDTError:
    def kind(each: Target) -> str:
        return f"{len(each.classes):,} classes" if each.classes else "numbers"

    other = "" if target is first else f", and {shown(first.name)} holds {kind(first)}"
    problem = (
        f"{{}} is of a target that holds {kind(target)}{other}. targets must be all numbers, or "
        "all of two classes. Train separate models or, if all are quantities, set task to "
        '"multioutput".'
    )
    return raw.error("mixed_targets", 0, problem)


def _infer_one(
    raw: RawColumn, task: Task | None, options: TableOptions, is_category: bool, limits: Limits
) -> Inferred:
    name = raw.name
    if task is not None and task in NUMBER_TASKS:
        if options.positive_class is not None:
            message = f"positive_class applies to classes, but task is {task}. Leave one out."
            raise GBDTError("invalid_option", message)
        target = number_target(name, task, group=options.group, event=options.event)
        if (flags := read_flags(raw)) is not None:
            return target, flags, []
        if unit := _duration_unit(raw, task, options):
            raw.unit = unit.removesuffix("s")
            return replace(target, duration_unit=unit), read_durations(raw, unit), []
        raw.unit = infer_column(raw, "number").raw.unit
        return target, parse_complete(raw, "target"), []
    wants_classes = bool(task or is_category) or options.positive_class is not None
    if not wants_classes and (options.duration_unit or _is_plainly_durations(raw)):
        return _infer_one(raw, "regression", options, is_category, limits)
    if options.duration_unit is not None:
        message = "duration_unit applies to a target of numbers, and not to classes. Leave it out."
        raise GBDTError("invalid_option", message)
    if is_category and len(parse(raw, "number").invalid):
        column = infer_column(raw, "category")  # in which a word among numbers is one more class
    else:
        column = _infer_type(raw, wants_classes=bool(task or is_category))
    labels = column.values
    raw.check_complete("target", labels)
    classes: list[Label]
    if column.type == "category":
        is_boolean = set(column.levels) <= {"false", "true"} and not _is_text(raw)
        classes, labels = _text_classes(column)
        classes = [level == "true" if is_boolean else level for level in classes]
    elif (
        task == "binary"
        and ((labels >= 0) & (labels <= 1)).all()
        and ((labels > 0) & (labels < 1)).any()
    ):
        classes = [0, 1]
    elif wants_classes or _stand_for_classes(raw, labels, options.loss):
        classes, labels = _number_classes(raw, labels)
    else:
        if options.loss is None and _are_few_whole_numbers(labels, raw.n_rows):
            column.warn(
                "few_target_values",
                "holds only a few whole numbers, and is predicted as a quantity. If they stand "
                'for classes, set task to "multiclass" or "binary".',
            )
        raw.unit = column.raw.unit
        return Target(name, "regression"), labels, column.warnings
    _check_classes(name, classes, task, limits)
    target = Target(name, task or ("binary" if len(classes) == 2 else "multiclass"), tuple(classes))
    if options.positive_class is not None:
        target, labels = _put_last(target, labels, options.positive_class)
    return target, labels, column.warnings


def _stand_for_classes(raw: RawColumn, labels: Floats, loss: str | None) -> bool:
    """Say whether a target's numbers are codes for classes, where no option gives the task."""
    if _are_zeros_and_ones(labels):
        return loss not in _COUNT_LOSSES
    if loss not in (None, "log_loss"):
        return False
    if _are_two_codes(labels, raw.n_rows):
        return True
    last_word = words_of(raw.name)[-1:]
    is_named_so = not _CLASS_WORDS.isdisjoint(last_word)
    return is_named_so and _are_few_whole_numbers(labels, raw.n_rows)


def _are_zeros_and_ones(labels: Floats) -> bool:
    return bool(((labels == 0) | (labels == 1)).all())


def _are_two_codes(labels: Floats, n_rows: int) -> bool:
    """Say whether the labels take two values that are numbered as classes are, such as 1 and 2.

    Two amounts, such as 0 and 10, are not. Digits such as 2 and 4 are, once they fill many rows.
    """
    low, high = labels.min(), labels.max()
    is_two_valued = low < high and ((labels == low) | (labels == high)).all()
    if not (is_two_valued and low.is_integer() and high.is_integer()):
        return False
    if high - low == 1 or (low, high) == (-1, 1):
        return n_rows > 2
    return bool(low > 0 and high < 10 and n_rows >= _ROWS_TO_SHOW_CODES)


def _duration_unit(raw: RawColumn, task: Task, options: TableOptions) -> DurationUnit | None:
    """Return the unit in which a target of numbers is to be counted, if it holds durations."""
    if options.duration_unit is not None:
        return options.duration_unit
    if spelt := spelt_unit(raw):
        return unit_of_time(spelt)
    if not has_durations(raw):
        return None
    bare = parse(raw, "number").values
    is_bare = ~np.isnan(bare) & np.isnan(seconds_by_row(raw)) & (bare != 0)
    if is_bare.any():
        problem = "{} has no unit, unlike other durations. Set duration_unit to the unit it is in."
        raise raw.error("invalid_target", int(is_bare.argmax()), problem)
    # pandas writes durations to text files and workbooks in days, so all formats then agree.
    return "days" if task == "survival" else "seconds"


def _is_plainly_durations(raw: RawColumn) -> bool:
    """Say whether a target holds durations, and not a few classes such as "1 year" or "08:00"."""
    if holds_typed_durations(raw):
        return True
    first_cells = raw.take(np.arange(min(len(raw.cells), 1_000)))
    seconds = seconds_by_row(first_cells)
    return not np.isnan(seconds).any() and len(np.unique(seconds)) > PLAIN_DISTINCT


def read_flags(raw: RawColumn) -> Floats | None:
    """Return a column of booleans, such as clicks, as 1 and 0. Return None for any other column."""
    cells = raw.cells
    if not len(cells) or text_of(cells[0]).lower() not in ("true", "false"):
        return None
    # A format without types, such as CSV, spells its booleans out.
    words = map_texts(cells, str.lower)
    is_true = words == "true"
    if not (is_true | (words == "false")).all():
        return None
    return np.asarray(is_true, np.float64)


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
        are_mostly_values = raw.count(column.mixed.invalid) < 0.25 * n_rows
        mixture = Mixture(column.mixed)
        if are_mostly_values or (mixture.has_many_values and mixture.has_only_words):
            raise column.mixed.invalid_error('If it is a class, set task to "multiclass".')
    if column.parsed is None:
        return column
    if column.raw.unit and (wants_classes or len(np.unique(column.values)) <= PLAIN_DISTINCT):
        return infer_column(raw, "category")  # such as "1 star" to "5 stars"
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


def _text_classes(column: InferredColumn) -> tuple[list[Label], Floats]:
    """Return a category's sorted levels as classes, and each row's position among them.

    A level is in Unicode's composed form, but a class is spelt as its first cell spells it.
    """
    order = sorted(range(len(column.levels)), key=column.levels.__getitem__)
    labels = np.argsort(order)[column.values.astype(np.int64)].astype(np.float64)
    levels = [column.levels[i] for i in order]
    if all(level.isascii() for level in levels):
        return list(levels), labels
    cells = as_list(take(column.raw.cells, np.unique(labels, return_index=True)[1]))
    pairs = zip(cells, levels, strict=True)
    return [cell.strip() if isinstance(cell, str) else level for cell, level in pairs], labels


def _number_classes(raw: RawColumn, labels: Floats) -> tuple[list[Label], Floats]:
    """Return the distinct numbers as classes, and each row's position among them."""
    is_whole = (labels == np.floor(labels)).all() and np.abs(labels).max() < 2**64
    if is_whole and np.abs(labels).max() >= EXACT_INTEGERS:  # floats would merge neighbours
        digits = map_texts(raw.cells, lambda text: text if text.lstrip("-").isdecimal() else "")
        pairs = zip(digits.tolist(), labels.tolist(), strict=True)
        exact = np.array([int(text or number) for text, number in pairs], object)
        is_whole = exact.min() >= -(2**63)
        labels = exact if is_whole else labels
    values = np.unique(labels)
    classes: list[Label] = [int(value) if is_whole else value for value in values.tolist()]
    return classes, np.searchsorted(values, labels).astype(np.float64)


def _check_classes(name: str, classes: list[Label], task: str | None, limits: Limits) -> None:
    if len(classes) == 1:
        message = (
            f"The target {shown(name)} has only one class, {shown(classes[0])}. Add rows of "
            "another class, or set target to another column."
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
    if len(classes) == 2:
        target = replace(target, positive_class=classes[int(found)])
    if found == len(classes) - 1:
        return target, labels
    classes.append(classes.pop(int(found)))
    moved = np.where(labels == found, len(classes) - 1, labels - (labels > found))
    # Of two classes, a label may be a probability.
    return replace(target, classes=tuple(classes)), 1 - labels if len(classes) == 2 else moved
