"""From a raw table to a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from gbdt_core.arrays import Floats, Ints
from gbdt_core.auto import train_auto
from gbdt_core.cautions import cautions
from gbdt_core.errors import GBDTError, Notice
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.links import answers
from gbdt_core.losses import Loss, choose_loss
from gbdt_core.losses.choice import check_labels
from gbdt_core.metrics import Judge
from gbdt_core.model import BACKGROUND_ROWS, Model, Report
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
from gbdt_core.table import Schema, Table, TableOptions, as_table, labelled, prepare
from gbdt_core.threads import Team, available_threads
from gbdt_core.trace import check_trace, trace_rounds

HELD_OUT_ROWS = 20_000  # intervals are learnt from this many at most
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


@dataclass(frozen=True)
class Findings:
    """What a model keeps of its tables, besides the trees."""

    schema: Schema
    n_rows: int
    metrics: dict[str, Any]
    data_sha256: str
    warnings: list[Notice]
    background: Floats  # the training rows that `pick_rows` gives for `BACKGROUND_ROWS`
    held_out: HeldOutScores | None  # likewise for `HELD_OUT_ROWS`
    trace: list[dict[str, Any]] | None = None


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
    with Team(n_threads or available_threads()) as team:
        mode = train_auto if options.params.n_estimators is None else train_plain
        outcome = mode(problem, team, monitor)
        findings = _examine(problem, options, outcome, team)
    if monitor.cut_short:
        findings.warnings.append(_OUT_OF_TIME)
    return assemble(options, problem.loss, outcome, findings)


def warm_up() -> None:
    """Compile the training kernels, or load them from the cache."""
    x = np.arange(40.0)
    for y in (x, x % 2, np.array(["a", "b", "c", "d"] * 10)):
        table = as_table({"x": x, "y": y})
        train(table, TrainOptions(target="y", params=Params(n_estimators=1, folds=2)), n_threads=1)


def check_threshold(options: TrainOptions, schema: Schema) -> None:
    if options.threshold and schema.target.task != "binary":
        raise GBDTError("invalid_option", "threshold applies to binary models only. Leave it out.")


def judge_of(options: TrainOptions, schema: Schema, loss: Loss) -> Judge:
    return Judge(loss, loss.link, bool(schema.target.classes), options.threshold or 0.5)


def pick_rows(n_rows: int, most: int) -> Ints:
    """Rising positions of some rows, which depend on the table's length alone."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def assemble(options: TrainOptions, loss: Loss, outcome: Outcome, findings: Findings) -> Model:
    params, schema, history = options.params, findings.schema, outcome.history
    predicts_one_number = schema.target.classes is None and loss.n_outputs == 1
    held_out = findings.held_out if predicts_one_number else None
    report = Report(
        mode="auto" if params.n_estimators is None else "plain",
        n_rows=findings.n_rows,
        params=params.model_dump(exclude_unset=True, exclude_none=True),
        chosen=outcome.chosen if params.loss else {"loss": loss.name, **outcome.chosen},
        metrics=findings.metrics,
        provenance={
            "version": VERSION,
            "data_sha256": findings.data_sha256,
            "options": options.model_dump(
                include=set(TrainOptions.model_fields), exclude_defaults=True
            ),
            "fingerprint": fingerprint(schema, outcome.forest, loss.link),
        },
        warnings=findings.warnings,
        history={
            "metric": loss.metric,
            "train": history.train,
            "validation": history.validation or None,
        },
        trace=findings.trace,
        held_out=_shown_rows(held_out, loss) if held_out else None,
    )
    return Model(
        schema,
        outcome.forest,
        loss.link,
        report,
        threshold=options.threshold or 0.5,
        loss=loss.name,
        huber_delta=loss.huber_delta,
        quantiles=loss.quantiles,
        intervals=fit_intervals(held_out, loss.link) if held_out else None,
        background=findings.background,
    )


def _pose(table: Table, options: TrainOptions, validation: Table | None, limits: Limits) -> Problem:
    data, params = prepare(table, options, limits), options.params
    check_threshold(options, data.schema)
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


def _examine(problem: Problem, options: TrainOptions, outcome: Outcome, team: Team) -> Findings:
    data, held_out = problem.data, outcome.held_out
    if held_out:
        picked = pick_rows(len(held_out.rows), HELD_OUT_ROWS)
        held_out = replace(held_out, rows=held_out.rows[picked], raw=held_out.raw[picked])
    return Findings(
        data.schema,
        len(data.y),
        _metrics(problem, outcome, judge_of(options, data.schema, problem.loss), team),
        data_sha256(data, team),
        [
            *data.warnings,
            *(problem.validation.warnings if problem.validation else ()),
            *cautions(problem),
        ],
        data.values[pick_rows(len(data.y), BACKGROUND_ROWS)],
        held_out,
        trace_rounds(problem, outcome.forest) if options.trace else None,
    )


def _metrics(problem: Problem, outcome: Outcome, judge: Judge, team: Team) -> dict[str, Any]:
    data, loss, held_out = problem.data, problem.loss, outcome.held_out
    raw = raw_scores(outcome.forest, data.values, data.offset, team.size)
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


def _shown_rows(held_out: HeldOutScores, loss: Loss) -> dict[str, list[float]]:
    picked = np.random.default_rng(0).permutation(len(held_out.rows))[:_SHOWN_ROWS]
    return {
        "actual": held_out.data.y[held_out.rows[picked]].tolist(),
        "predicted": answers(loss.link, held_out.raw[picked]).tolist(),
    }
