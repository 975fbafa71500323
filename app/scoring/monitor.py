"""The options and the answers of `/monitor` and `/outcomes`."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import date
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.scoring.cache import LoadedModel
from app.scoring.recorder import read_row_ids
from app.store.served import Kept, Served
from gbdt_core.data import Table, Targets, labelled
from gbdt_core.data.cells import distinct_texts, listed
from gbdt_core.errors import GBDTError
from gbdt_core.model import Model
from gbdt_core.model.drift import compare, require_profile

_MOST_SCORES = 1_000_000  # of the latest rows, from which the live metrics are taken


class OutcomeOptions(BaseModel):
    """The options of a table of outcomes."""

    model_config = ConfigDict(extra="forbid")

    row_id: str | None = Field(None, description="The column of ids, if there are other columns.")


def monitor_answer(loaded: LoadedModel, served: Served, since: date, until: date) -> dict[str, Any]:
    """Return the drift of the rows that a model served between two days, and its live metrics."""
    model, metrics = loaded.model, _live_metrics(loaded, served, since, until)
    if model.profile is None and metrics:  # outcomes need no profile
        nothing = {"psi": None, "drifted": False}
        return {
            "n_rows": 0,
            "drifted": [],
            "columns": [],
            "prediction": nothing,
            "days": [],
            "metrics": metrics,
        }
    total, days = np.zeros_like(require_profile(model).counts), []
    for day, counts in served.counts(loaded.id, since, until):
        drift, total = compare(model, counts), total + counts
        psi = max((column.psi or 0.0 for column in drift.columns), default=None)
        days.append(
            {
                "day": day,
                "n_rows": drift.n_rows,
                "drifted": drift.drifted,
                "max_psi": psi,
                "prediction": asdict(drift.prediction),
            }
        )
    return asdict(compare(model, total)) | {"days": days, "metrics": metrics}


def _live_metrics(
    loaded: LoadedModel, served: Served, since: date, until: date
) -> dict[str, Any] | None:
    model = loaded.model
    if not (
        rows := served.outcomes(loaded.id, since, until, _MOST_SCORES // model.forest.n_outputs)
    ):
        return None
    raw, outcomes = zip(*rows, strict=True)
    arrays: dict[str, Any] = {
        name: np.array([each[name] for each in outcomes], float) for name in outcomes[0]
    }
    if "group" in arrays:
        arrays["group"] = np.unique(arrays["group"], return_inverse=True)[1]
    live = model.objective.metrics(Targets(**arrays), np.array(raw, float))
    return {"n_rows": len(rows), "live": live, "validation": model.report.metrics.get("validation")}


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


def join_outcomes(
    table: Table, name: str, found: Mapping[str, Kept], models: Mapping[str, Model], served: Served
) -> dict[str, Any]:
    """Store each row's outcome with the model that has `found` its id, and count the rows."""
    ids, rows_by_model = read_row_ids(table, name), dict[str, list[int]]()
    for row, row_id in enumerate(ids):
        if row_id in found:
            rows_by_model.setdefault(found[row_id].model_id, []).append(row)
    # Every row is read before any is stored, so that a refusal changes nothing.
    read = {
        key: _outcomes(models[key], table.take(np.array(rows)))
        for key, rows in rows_by_model.items()
    }
    for key, rows in rows_by_model.items():
        served.set_outcomes(
            key, {ids[row]: each for row, each in zip(rows, read[key], strict=True)}
        )
    n_known, n_new = (
        sum(map(len, rows_by_model.values())),
        sum(not each.has_outcome for each in found.values()),
    )
    by_model = {key: len(rows) for key, rows in rows_by_model.items()}
    return {
        "n_rows": len(ids),
        "matched": n_new,
        "repeated": n_known - n_new,
        "unknown": len(ids) - n_known,
        "models": by_model,
    }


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
