"""The options and the answer of `/outcomes`."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.exc import SQLAlchemyError

from app.errors import Problem, as_problem
from app.store.predictions import BATCH_ROWS, Outcome, Predictions
from gbdt_core.data import Table, labelled
from gbdt_core.data.table.cells import distinct_texts, listed
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model


class OutcomeOptions(BaseModel):
    """The options of a table of outcomes."""

    model_config = ConfigDict(extra="forbid")

    row_id: str | None = Field(None, description="The column of ids, if there are other columns.")


def id_column(table: Table, options: OutcomeOptions, model: Model) -> str:
    """Return the name of the column of ids: the given one, or the only one with no other role."""
    if options.row_id is not None:
        return options.row_id
    taken = set(table.locate(model.schema.names))
    others = [name for position, name in enumerate(table.names) if position not in taken]
    if len(others) != 1:
        message = (
            f"Say which column holds the rows' ids: set row_id to one of {listed(table.names, 20)}."
        )
        raise GBDTError("invalid_option", message)
    return others[0]


def rows_by_model(
    ids: Sequence[str], model_ids: Sequence[str], predictions: Predictions
) -> dict[str, list[int]]:
    """Return, for those of these models that get outcomes, the positions in `ids` of theirs."""
    rows = defaultdict(list)
    for row, match in enumerate(predictions.match(model_ids, ids)):
        if match is not None:
            rows[match.model_id].append(row)
    return rows


def join_outcomes(
    table: Table,
    ids: Sequence[str],
    rows: Mapping[str, list[int]],
    models: Mapping[str, Model],
    predictions: Predictions,
) -> dict[str, Any]:
    """Store the outcomes in a table, and count what became of them.

    `ids` holds each row's id. `rows` and `models` are by model id, as `rows_by_model` gives them.
    """
    # Every row is read before any is stored, so that a refusal changes nothing.
    outcomes: list[Outcome | None] = [None] * len(ids)
    for model_id, positions in rows.items():
        read = _outcomes(models[model_id], table.take(np.array(positions)))
        for row, fields in zip(positions, read, strict=True):
            outcomes[row] = Outcome(model_id, ids[row], fields)
    by_model: Counter[str] = Counter()
    n_repeated = 0
    for start in range(0, len(ids), BATCH_ROWS):
        batch = list(filter(None, outcomes[start : start + BATCH_ROWS]))
        try:
            matches = predictions.join(batch)
        except SQLAlchemyError as error:
            if not by_model:
                raise
            raise _partly_stored(error, start) from error
        by_model.update(match.model_id for match in matches)
        n_repeated += sum(match.has_outcome for match in matches)
    return {
        "n_rows": len(ids),
        "matched": by_model.total() - n_repeated,
        "repeated": n_repeated,
        "unknown": len(ids) - by_model.total(),
        "models": dict(by_model),
    }


def _partly_stored(error: SQLAlchemyError, n_rows: int) -> Problem:
    """Return the problem for a table whose first rows were stored before the database failed."""
    cause = as_problem(error)
    detail = (
        f"The first {n_rows:,} outcomes were stored, and then the database failed ({cause.code}). "
        "Once it works again, send only the rows after those."
    )
    return Problem(cause.status, cause.code, detail, headers=cause.headers)


def _outcomes(model: Model, table: Table) -> list[dict[str, Any]]:
    """Return each row's fields of `Targets`. A query is kept as a checksum of its name."""
    schema = replace(model.schema, columns=(), offered=(), weight=None, offset=None)
    data = labelled(schema, table, model.objective.read_labels)
    model.objective.check_targets(data)
    fields = {name: array.tolist() for name, array in data.targets.arrays().items()}
    if schema.target.group is not None:
        texts, codes = distinct_texts(table.column(table.require([schema.target.group], "")[0]))
        fields["group"] = [
            zlib.crc32(texts[code].encode(errors="replace")) for code in codes.tolist()
        ]
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
