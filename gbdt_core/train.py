"""From a raw table to a model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from gbdt_core.arrays import Floats, Ints
from gbdt_core.auto import train_auto
from gbdt_core.cautions import cautions
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.links import answers
from gbdt_core.losses import choose_loss
from gbdt_core.losses.choice import check_labels
from gbdt_core.metrics import measure
from gbdt_core.model import Model, Report
from gbdt_core.params import Params, Probability
from gbdt_core.plain import train_plain
from gbdt_core.problem import (
    HeldOutScores,
    Outcome,
    Problem,
    class_weights,
    monotone_directions,
    raw_scores,
)
from gbdt_core.progress import Monitor, Progress
from gbdt_core.provenance import VERSION, data_sha256, fingerprint
from gbdt_core.scores import Labels
from gbdt_core.spread import fit_intervals
from gbdt_core.table import Table, TableOptions, as_table, labelled, prepare
from gbdt_core.threads import Team, available_threads
from gbdt_core.trace import check_trace, trace_rounds

_BACKGROUND_ROWS = 256
_SHOWN_ROWS = 500
_OUT_OF_TIME = Notice(
    "time_limit", None, "Training stopped at time_limit. More time may give a better model."
)


class TrainOptions(TableOptions):
    params: Params = Params()
    trace: bool = Field(False, description="Keep every round's residuals and candidate splits.")
    threshold: Probability | None = Field(
        None, description="The probability above which a binary model answers the positive class."
    )


def train(
    table: Table,
    options: TrainOptions,
    validation: Table | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    n_threads: int | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Model:
    """The same table and options give the same model on any number of threads."""
    monitor = Monitor(progress, options.params.time_limit)
    problem = _pose(table, options, validation, limits)
    data, loss = problem.data, problem.loss
    with Team(n_threads or available_threads()) as team:
        mode = train_auto if options.params.n_estimators is None else train_plain
        outcome = mode(problem, team, monitor)
        report = _report(problem, options, outcome, team)
    if monitor.cut_short:
        report.warnings.append(_OUT_OF_TIME)
    held_out = outcome.held_out if _predicts_one_number(problem) else None
    return Model(
        data.schema,
        outcome.forest,
        loss.link,
        report,
        threshold=options.threshold or 0.5,
        loss=loss.name,
        huber_delta=loss.huber_delta,
        quantiles=loss.quantiles,
        intervals=fit_intervals(held_out, loss.link) if held_out else None,
        background=data.values[background_rows(len(data.y))],
    )


def warm_up() -> None:
    """Compile the training kernels, or load them from the cache."""
    x = np.arange(40.0)
    for y in (x, x % 2, np.array(["a", "b", "c", "d"] * 10)):
        table = as_table({"x": x, "y": y})
        train(table, TrainOptions(target="y", params=Params(n_estimators=1, folds=2)), n_threads=1)


def _pose(table: Table, options: TrainOptions, validation: Table | None, limits: Limits) -> Problem:
    data, params = prepare(table, options, limits), options.params
    if options.threshold and data.schema.target.task != "binary":
        raise GBDTError("invalid_option", "threshold applies to binary models only. Leave it out.")
    if validation is not None and params.folds:
        raise GBDTError("invalid_option", "Give folds or a validation table, but not both.")
    held_out = None if validation is None else labelled(data.schema, validation)
    loss = choose_loss(params, data.schema.target, data.y)
    for part in filter(None, (data, held_out)):
        check_labels(loss, part)
    directions = monotone_directions(params, data.schema)
    problem = Problem(data, held_out, loss, params, limits, directions, class_weights(params, data))
    if options.trace:
        check_trace(problem)
    return problem


def _report(problem: Problem, options: TrainOptions, outcome: Outcome, team: Team) -> Report:
    data, loss, params, history = problem.data, problem.loss, problem.params, outcome.history
    held_out = outcome.held_out
    return Report(
        mode="auto" if params.n_estimators is None else "plain",
        n_rows=len(data.y),
        params=params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=outcome.chosen if params.loss else {"loss": loss.name, **outcome.chosen},
        metrics=_metrics(problem, outcome, options.threshold or 0.5, team),
        provenance={
            "version": VERSION,
            "data_sha256": data_sha256(data, team),
            "options": options.model_dump(
                include=set(TrainOptions.model_fields), exclude_defaults=True
            ),
            "fingerprint": fingerprint(data.schema, outcome.forest, loss.link),
        },
        warnings=[
            *data.warnings,
            *(problem.validation.warnings if problem.validation else ()),
            *cautions(problem),
        ],
        history={
            "metric": loss.metric,
            "train": history.train,
            "validation": history.validation or None,
        },
        trace=trace_rounds(problem, outcome.forest) if options.trace else None,
        held_out=_shown_rows(problem, held_out)
        if held_out and _predicts_one_number(problem)
        else None,
    )


def _metrics(problem: Problem, outcome: Outcome, threshold: float, team: Team) -> dict[str, Any]:
    data, loss, held_out = problem.data, problem.loss, outcome.held_out

    def figures(labels: Labels, raw: Floats) -> dict[str, Any]:
        return measure(loss, loss.link, bool(data.schema.target.classes), labels, raw, threshold)

    raw = raw_scores(outcome.forest, data.values, data.offset, team.size)
    metrics = {"train": figures(Labels(data.y, data.weight), raw), "validation": None}
    if held_out:
        labels = Labels(held_out.data.y, held_out.data.weight, held_out.data.offset).take(
            held_out.rows
        )
        constant = np.tile(loss.best_constant(data.y, data.weight, data.offset), (len(labels), 1))
        constant += 0 if labels.offset is None else labels.offset[:, None]
        metrics["validation"] = {
            **figures(labels, held_out.raw),
            "baseline": figures(labels, constant),
            "method": held_out.method,
            "n_rows": len(labels),
        }
    return metrics


def _predicts_one_number(problem: Problem) -> bool:
    return problem.data.schema.target.classes is None and problem.loss.n_outputs == 1


def _shown_rows(problem: Problem, held_out: HeldOutScores) -> dict[str, list[float]]:
    picked = np.random.default_rng(0).permutation(len(held_out.rows))[:_SHOWN_ROWS]
    return {
        "actual": held_out.data.y[held_out.rows[picked]].tolist(),
        "predicted": answers(problem.loss.link, held_out.raw[picked]).tolist(),
    }


def background_rows(n_rows: int) -> Ints:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, _BACKGROUND_ROWS), False))
