"""Read the table, fit a forest in one of the two modes, and examine it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_core.boosting.progress import Monitor, Progress
from gbdt_core.compute.threads import ThreadPool, available_threads
from gbdt_core.data import Table, as_table, labelled, prepare
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.metrics import Judge
from gbdt_core.model.model import BACKGROUND_ROWS, Model, check_threshold
from gbdt_core.model.provenance import data_sha256
from gbdt_core.objectives import Labels, choose_loss
from gbdt_core.objectives.choice import check_labels
from gbdt_core.params import Params
from gbdt_core.training.assembly import HELD_OUT_ROWS, Findings, assemble, judge_of, pick_rows
from gbdt_core.training.auto import train_auto
from gbdt_core.training.cautions import cautions
from gbdt_core.training.options import TrainOptions
from gbdt_core.training.plain import train_plain
from gbdt_core.training.problem import (
    Outcome,
    Problem,
    class_weights,
    monotone_directions,
    raw_scores,
)
from gbdt_core.training.trace import check_trace, trace_rounds

_OUT_OF_TIME = Notice(
    "time_limit", None, "Training stopped at time_limit. More time may give a better model."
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
    with ThreadPool(n_threads or available_threads()) as pool:
        mode = train_auto if options.params.n_estimators is None else train_plain
        outcome = mode(problem, pool, monitor)
        findings = _examine(problem, options, outcome, pool)
    if monitor.cut_short:
        findings.warnings.append(_OUT_OF_TIME)
    return assemble(options, problem.loss, outcome, findings)


def warm_up() -> None:
    """Compile the training kernels, or load them from the cache."""
    x = np.arange(40.0)
    for y in (x, x % 2, np.array(["a", "b", "c", "d"] * 10)):
        table = as_table({"x": x, "y": y})
        train(table, TrainOptions(target="y", params=Params(n_estimators=1, folds=2)), n_threads=1)


def _pose(table: Table, options: TrainOptions, validation: Table | None, limits: Limits) -> Problem:
    data, params = prepare(table, options, limits), options.params
    check_threshold(options.threshold, data.schema)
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


def _examine(
    problem: Problem, options: TrainOptions, outcome: Outcome, pool: ThreadPool
) -> Findings:
    data, held_out = problem.data, outcome.held_out
    if held_out:
        picked = pick_rows(len(held_out.rows), HELD_OUT_ROWS)
        held_out = replace(held_out, rows=held_out.rows[picked], raw=held_out.raw[picked])
    return Findings(
        data.schema,
        len(data.y),
        _metrics(problem, outcome, judge_of(options, data.schema, problem.loss), pool),
        data_sha256(data, pool),
        [
            *data.warnings,
            *(problem.validation.warnings if problem.validation else ()),
            *cautions(problem),
        ],
        data.values[pick_rows(len(data.y), BACKGROUND_ROWS)],
        held_out,
        trace_rounds(problem, outcome.forest) if options.trace else None,
    )


def _metrics(problem: Problem, outcome: Outcome, judge: Judge, pool: ThreadPool) -> dict[str, Any]:
    data, loss, held_out = problem.data, problem.loss, outcome.held_out
    if (raw := outcome.train_raw) is None:
        raw = raw_scores(outcome.forest, data.values, data.offset, pool.size)
    metrics = {"train": judge.measure(Labels(data.y, data.weight), raw), "validation": None}
    if held_out:
        labels = Labels(held_out.data.y, held_out.data.weight, held_out.data.offset).take(
            held_out.rows
        )
        constant = np.tile(loss.best_constant(data.y, data.weight, data.offset), (len(labels), 1))
        constant += 0 if labels.offset is None else labels.offset[:, None]
        metrics["validation"] = {
            **judge.measure(labels, held_out.raw),
            "baseline": judge.measure(labels, constant),
            "method": held_out.method,
            "n_rows": len(labels),
        }
    return metrics
