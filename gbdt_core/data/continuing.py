"""Read a training table by an earlier model's schema, so that boosting can go on from it."""

from dataclasses import replace

import numpy as np

from gbdt_core.data.dataset import (
    Dataset,
    LabelReader,
    infer_time,
    labelled,
    read_groups,
    read_times,
    training_rows,
)
from gbdt_core.data.options import TableOptions
from gbdt_core.data.parse.events import with_event_values
from gbdt_core.data.schema import Schema
from gbdt_core.data.table.cells import listed
from gbdt_core.data.table.raw import Table
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits


def read_as_before(
    table: Table, options: TableOptions, earlier: Schema, read_labels: LabelReader, limits: Limits
) -> Dataset:
    """Encode a table as the earlier model does, or refuse it if it has other columns."""
    target = earlier.target
    if not (options.target or options.targets or table.target):
        named = {"targets": target.columns} if target.parts else {"target": target.name}
        options = options.model_copy(update=named)
    roles = {"group": target.group, "event": target.event, "offset": earlier.offset}
    options = options.model_copy(update={k: getattr(options, k) or v for k, v in roles.items()})
    if options.task not in (None, target.task) and not (
        target.classes and options.task == "binary"
    ):
        message = f"continue_from names a {target.task} model, but task is {options.task}."
        raise GBDTError("invalid_option", f"{message} Leave task out.")
    if options.duration_unit not in (None, target.duration_unit):
        message = "With continue_from, the earlier model says what unit the target is counted in."
        raise GBDTError("invalid_option", f"{message} Leave duration_unit out.")
    table, found = training_rows(table, options, limits)
    if options.event_value is not None and "event" in found.special:
        events = table.raw_column(found.special["event"])
        target = with_event_values(target, events, options.event_value)
    needed = [column.name for column in earlier.columns]
    known = list(earlier.offered or needed)
    if table.n_unnamed == len(known):
        table = replace(table, names=[*known, *table.names[len(known) :]], n_unnamed=0)
    absent = [name for name, at in zip(needed, table.locate(needed), strict=True) if at is None]
    others = sorted(set(found.features) - set(table.locate(known)))
    if absent or others:
        fault = (
            f"lacks {listed(absent)}"
            if absent
            else f"also has {listed([table.names[p] for p in others])}"
        )
        message = f"continue_from needs the columns of that model, but this table {fault}."
        raise GBDTError("other_columns", f"{message} Send the same columns, or ignore the others.")
    if not target.parts:
        target = replace(target, name=table.names[found.targets[0]])
    schema = replace(earlier, target=target, weight=options.weight, offset=options.offset)
    table = table.numbered()
    data = labelled(schema, table, read_labels)
    table = table.take(np.searchsorted(np.asarray(table.row_numbers), np.asarray(data.row_numbers)))
    columns = {role: table.raw_column(at) for role, at in found.special.items()}
    group = read_groups(columns["group"]) if "group" in columns else None
    time = time_column = None
    if "time" in columns:
        time, time_column = read_times(infer_time(columns["time"]))
    targets = replace(data.targets, group=group, time=time)
    return replace(data, targets=targets, time_column=time_column)
