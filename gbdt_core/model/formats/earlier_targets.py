"""Work out what a model of format version 1 or 2 did not store about its target."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_core.data.parse.durations import unit_of_time
from gbdt_core.metrics.classification import POSITIVE_CLASS
from gbdt_core.model import Model
from gbdt_core.objectives.positive import OneTarget, choose_positive_class
from gbdt_core.objectives.regression import Poisson

# A report comes from a file, and is free in its shape.
_UNEXPECTED_SHAPE = (TypeError, KeyError, ValueError, AttributeError, ZeroDivisionError)


def with_target_completed(model: Model) -> Model:
    """Return an earlier model with its positive classes, its unit of time and whole intervals."""
    target, report = model.schema.target, model.report
    if target.event is not None:
        target = replace(target, duration_unit=unit_of_time(model.schema.units.get(target.name)))
    with suppress(*_UNEXPECTED_SHAPE):
        train = report.metrics["train"]
        # A class that was named is the last already. So is that of an imported model.
        if train and POSITIVE_CLASS not in report.provenance.get("options", {}):
            chances = model.objective.response(model.forest.base[None]).ravel()
            parts = [
                _with_choice(part, train["by_target"][part.name], chances[k])
                for k, part in enumerate(target.parts)
            ]
            target = replace(_with_choice(target, train, chances[-1]), parts=tuple(parts))
    if target.classes is not None and len(target.classes) == 2:
        # The stored figures were taken of the last class, and now say so.
        metrics = dict(report.metrics)
        for name, figures in report.metrics.items():
            if isinstance(figures, dict):
                metrics[name] = figures | {POSITIVE_CLASS: target.classes[-1]}
        report = replace(report, metrics=metrics)
    intervals = model.intervals
    if intervals and isinstance(model.objective, Poisson) and report.held_out:
        labels = np.array(report.held_out.get("actual", [np.nan]))
        intervals = replace(intervals, has_whole_ends=model.objective.are_counts(labels))
    return replace(
        model,
        schema=replace(model.schema, target=target),
        objective=replace(model.objective, target=target),
        report=report,
        intervals=intervals,
    )


def _with_choice(target: OneTarget, metrics: dict[str, Any], base_chance: float) -> OneTarget:
    """Choose the positive class by the training rows that the confusion matrix counts.

    A copy with another threshold has no such matrix. For it, `base_chance` serves, which is the
    probability of the last class before any tree.
    """
    if target.classes is None or len(target.classes) != 2:
        return target
    share_of_last = base_chance
    if matrix := metrics["confusion_matrix"]:
        of_first, of_last = map(sum, matrix)
        share_of_last = of_last / (of_first + of_last)
    return replace(target, positive_class=choose_positive_class(target.classes, share_of_last))
