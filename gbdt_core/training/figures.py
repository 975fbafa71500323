"""The figures of a training: on its own rows, and on those that were held out for each use."""

from typing import cast

from gbdt_core.model.report import Figures, Metrics, ValidationFigures
from gbdt_core.objectives import Objective
from gbdt_core.training.problem import FittedForest, Validation

_FEWEST_ROWS_FOR_LIFT = 50  # with fewer, the mean of a tenth would give single targets away


def metrics_of(fitted: FittedForest, objective: Objective) -> Metrics:
    """Return a model's metrics. Those under `validation` are for its hardest use."""
    train = cast(Figures, fitted.train.metrics(objective))
    if fitted.validation is None:
        return Metrics(train=train, validation=None)
    familiar = _validation_figures(fitted, fitted.validation, objective)
    if not fitted.uses:
        return Metrics(train=train, validation=familiar)
    by_use = {"familiar": familiar}
    for each in fitted.uses:
        by_use[each.name] = _validation_figures(fitted, each.validation, objective)
    return Metrics(train=train, validation=by_use[fitted.uses[0].name], uses=by_use)


def _validation_figures(
    fitted: FittedForest, validation: Validation, objective: Objective
) -> ValidationFigures:
    """Return the metrics of all held-out rows, and tables, such as of calibration, of a sample."""
    held_out = validation.rows
    sample, raw = validation.sample
    figures = {
        **held_out.metrics(objective),
        "baseline": held_out.metrics(objective, fitted.train.base_value()),
        "method": validation.method,
        "n_rows": held_out.n_rows,
        **objective.evaluator.review_tables(sample.targets, raw),
    }
    if objective.has_intervals and len(sample) < _FEWEST_ROWS_FOR_LIFT:
        del figures["lift"]
    if validation.folds:
        figures["by_fold"] = [
            description | _single_numbers(rows.metrics(objective))
            for description, rows in validation.folds
        ]
    return cast(ValidationFigures, figures)


def _single_numbers(metrics: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in metrics.items() if not isinstance(value, list | dict)}
