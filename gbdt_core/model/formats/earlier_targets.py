"""Work out what a model of format version 1 or 2 did not store about its target."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from gbdt_core.data.parse.durations import unit_of_time
from gbdt_core.data.schema import Target
from gbdt_core.metrics.classification import POSITIVE_CLASS
from gbdt_core.model import Model
from gbdt_core.model.report import Figures
from gbdt_core.objectives.positive import OneTarget, choose_positive_class
from gbdt_core.objectives.regression import Poisson


def with_target_completed(model: Model) -> Model:
    """Return an earlier model with its positive classes, its unit of time and whole intervals."""
    target = _with_positive_classes(model)
    if target.event is not None:
        target = replace(target, duration_unit=unit_of_time(model.schema.units.get(target.name)))
    report = model.report
    if target.classes is not None and len(target.classes) == 2:
        # The stored figures were taken of the last class, and now say so.
        metrics = deepcopy(report.metrics)
        for figures in (metrics["train"], metrics["validation"]):
            if figures is not None:
                figures["positive_class"] = target.classes[-1]
        report = replace(report, metrics=metrics)
    intervals = model.intervals
    if intervals and isinstance(model.objective, Poisson) and report.held_out:
        labels = np.array(report.held_out["actual"], float)
        intervals = replace(intervals, has_whole_ends=model.objective.are_counts(labels))
    return replace(
        model,
        schema=replace(model.schema, target=target),
        objective=replace(model.objective, target=target),
        report=report,
        intervals=intervals,
    )


def _with_positive_classes(model: Model) -> Target:
    """Return a model's target, with the positive class that training would choose today."""
    target = model.schema.target
    train = model.report.metrics["train"]
    # A class that was named is the last already. So is that of an imported model.
    if not train or POSITIVE_CLASS in model.report.provenance.get("options", {}):
        return target
    chances = model.objective.response(model.forest.base[None]).ravel()
    by_target = train.get("by_target", {})
    parts = [
        _with_choice(part, by_target.get(part.name, Figures()), chance)
        for part, chance in zip(target.parts, chances, strict=False)
    ]
    return replace(_with_choice(target, train, chances[-1]), parts=tuple(parts))


def _with_choice(target: OneTarget, figures: Figures, base_chance: float) -> OneTarget:
    """Choose the positive class by the training rows that the confusion matrix counts.

    A copy with another threshold has no such matrix. For it, `base_chance` serves, which is the
    probability of the last class before any tree.
    """
    if target.classes is None or len(target.classes) != 2:
        return target
    by_class = [sum(row) for row in figures.get("confusion_matrix") or []]
    share_of_last = by_class[-1] / sum(by_class) if sum(by_class) else base_chance
    return replace(target, positive_class=choose_positive_class(target.classes, share_of_last))
