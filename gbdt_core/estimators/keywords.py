"""Carry an estimator's keywords and columns through a model file.

A model's provenance holds the options of its training. Its section "estimator" holds the rest.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gbdt_core.data.parse.levels import Levels
from gbdt_core.data.table.cells import text_of
from gbdt_core.model import Model

# The keywords that are no options of a training, with their defaults.
_ESTIMATOR_ONLY = {"n_jobs": None, "verbose": False}


def with_keywords(model: Model, keywords: Mapping[str, Any], columns: list[str]) -> Model:
    """Return a model whose provenance also holds what only its estimator knows.

    `keywords` are the estimator's, and `columns` those of the `X` that it was fitted on.
    """
    section: dict[str, Any] = {}
    for name, default in _ESTIMATOR_ONLY.items():
        if keywords[name] != default:
            section[name] = keywords[name]
    for name, stored in keywords_of(model).items():
        if keywords.get(name, stored) is None:
            section[name] = None
    if columns != columns_of(model):
        section["fitted_columns"] = columns
    if keywords["random_state"] is None:
        section["random_state"] = None
    if not section:
        return model
    return replace(model, report=model.report.with_provenance(estimator=section))


def keywords_of(model: Model) -> dict[str, Any]:
    """Return the keywords that would fit a model again, among other options of its training."""
    options = _section(model, "options")
    keywords = options | model.report.params | _section(model, "estimator")
    keywords.pop("params", None)
    keywords.pop("continue_from", None)
    if model.schema.target.group == "group":  # the name that `qid` was given, and no column of X
        keywords.pop("group", None)
    keywords["threshold"] = model.objective.describe()["threshold"]
    if keywords["threshold"] == 0.5 and "threshold" not in options:
        del keywords["threshold"]
    if isinstance(keywords.get("class_weight"), dict):
        keywords["class_weight"] = _keyed_by_class(keywords["class_weight"], model)
    return keywords


def columns_of(model: Model) -> list[str]:
    """Return the columns of the `X` that a model was fitted on, as far as they are known."""
    schema = model.schema
    used = [column.name for column in schema.columns]
    saved = _section(model, "estimator").get("fitted_columns")
    if isinstance(saved, list) and set(used) <= set(map(str, saved)):
        return list(map(str, saved))
    columns = list(schema.offered or used)
    if schema.offset and schema.offset not in columns:
        columns.append(schema.offset)
    return columns


def _keyed_by_class(weights: dict[str, float], model: Model) -> dict[Any, float]:
    """Give class weights the model's classes as keys again, since JSON has made them text."""
    classes = model.schema.target.classes or ()
    levels = Levels.of_classes(classes)
    by_class = {}
    for key, weight in weights.items():
        position = levels.position(text_of(key))
        by_class[classes[int(position)] if position >= 0 else key] = weight
    return by_class


def _section(model: Model, key: str) -> dict[str, Any]:
    section = model.report.provenance.get(key)
    return section if isinstance(section, dict) else {}
