"""Carry an estimator's keywords and columns through a model file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gbdt_core.data.parse.levels import Levels
from gbdt_core.data.table.cells import text_of
from gbdt_core.model import Model

# A model's own report holds all other keywords. These are listed with their defaults.
_ESTIMATOR_ONLY = {"n_jobs": None, "verbose": False}


def with_keywords(model: Model, given: Mapping[str, Any], columns: list[str]) -> Model:
    """Return a model whose provenance holds what only its estimator knows, if there is any such."""
    own = {key: given[key] for key, usual in _ESTIMATOR_ONLY.items() if given[key] != usual}
    own |= {key: None for key, value in keywords_of(model).items() if given.get(key, value) is None}
    if columns != columns_of(model):
        own["fitted_columns"] = columns
    provenance = model.report.provenance | ({"estimator": own} if own else {})
    if given["random_state"] is None:
        provenance["estimator"] = own | {"random_state": None}
    return replace(model, report=replace(model.report, provenance=provenance))


def keywords_of(model: Model) -> dict[str, Any]:
    """Return the keywords that would fit a model again, among other options of its training."""
    options = {k: v for k, v in _section(model, "options").items() if k != "params"}
    found = options | model.report.params | _section(model, "estimator")
    if model.schema.target.group == "group":  # the name that `qid` was given, and no column of X
        found.pop("group", None)
    found.pop("continue_from", None)
    found["threshold"] = model.objective.describe()["threshold"]
    if found["threshold"] == 0.5 and "threshold" not in options:
        del found["threshold"]
    if isinstance(weights := found.get("class_weight"), dict):  # JSON has made its keys text
        classes = model.schema.target.classes or ()
        positions = [Levels.of_classes(classes).position(text_of(key)) for key in weights]
        keys = [
            classes[int(at)] if at >= 0 else k for k, at in zip(weights, positions, strict=True)
        ]
        found["class_weight"] = dict(zip(keys, weights.values(), strict=True))
    return found


def columns_of(model: Model) -> list[str]:
    """Return the columns of the `X` that a model was fitted on, as far as they are known."""
    schema, saved = model.schema, _section(model, "estimator").get("fitted_columns")
    used = [column.name for column in schema.columns]
    if isinstance(saved, list) and set(used) <= set(map(str, saved)):
        return list(map(str, saved))
    columns = list(schema.offered or used)
    return [*columns, schema.offset] if schema.offset and schema.offset not in columns else columns


def _section(model: Model, key: str) -> dict[str, Any]:
    found = model.report.provenance.get(key)
    return found if isinstance(found, dict) else {}
