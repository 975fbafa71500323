"""The rounds of a traced fit: those of a stored model, or of a fit that is made for one answer."""

from typing import Any

from app.requests.bodies import Upload
from app.scoring.explain import tree_rules
from gbdt_core.backends.local import LocalBackend
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits, excess_length
from gbdt_core.model import Model
from gbdt_core.model.explain.rules import decode
from gbdt_core.training import TrainOptions, train

_MAX_CELLS, _MAX_ROUNDS = 20_000, 200  # it runs in the serving process, so it must be small


def traced_rounds(model: Model, limits: Limits) -> list[dict[str, Any]]:
    """Return each round of a model's trace, with its tree."""
    rules = tree_rules(model, limits)
    trace = model.report.trace or []
    names = (each.get("feature") for steps in trace for each in steps["candidates"])
    rules.budget.spend(sum(map(excess_length, names)))
    return [{**steps, "tree": rules.tree(k)} for k, steps in enumerate(trace)]


def trace_upload(upload: Upload[TrainOptions], limits: Limits) -> dict[str, Any]:
    """Fit a model to an upload, and return its trace."""
    table = upload.training_table()
    options = upload.options.model_copy(update={"trace": True})
    if options.params.continue_from or options.params.folds:
        raise GBDTError(
            "invalid_option", "/trace follows one new fit. Leave continue_from and folds out."
        )
    if (
        table.n_rows * len(table.names) > _MAX_CELLS
        or (options.params.n_estimators or 0) > _MAX_ROUNDS
    ):
        message = f"/trace is limited to {_MAX_CELLS:,} cells and {_MAX_ROUNDS} rounds. Use fewer."
        raise LimitError("trace_too_large", message)
    backend = LocalBackend(table, n_threads=1)
    model = train(backend, options, limits=limits)
    data = backend.examples(model.objective)
    schema = model.schema
    leaves = model.predictor.leaves(data.encoded)
    by_round = zip(traced_rounds(model, limits), leaves.T, strict=True)
    features = []
    for column, encoded in zip(schema.columns, data.values.T, strict=True):
        style = schema.date_style(column.name)
        cells = [decode(column, cell, style) for cell in encoded]
        features.append(column.describe() | {"cells": cells})
    return {
        "model_id": None,
        "base_value": model.base_value,
        "classes": schema.target.classes,
        "features": features,
        "actual": data.targets.labels,
        "rounds": [steps | {"leaves": leaves} for steps, leaves in by_round],
        "warnings": model.report.warnings,
    }
