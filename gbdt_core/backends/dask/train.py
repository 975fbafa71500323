"""From a table in pieces to a model. This process sees samples and sums, never all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.errors import source_changed
from gbdt_core.backends.dask.pieces import Piece
from gbdt_core.backends.dask.schema import infer_schema
from gbdt_core.backends.dask.scope import check_scope
from gbdt_core.backends.dask.shard import TRAIN, VALIDATION
from gbdt_core.backends.dask.share import Recipe, take_sample
from gbdt_core.backends.dask.survey import Located, Sieve, survey_table
from gbdt_core.backends.dask.workspace import ClusterWorkspace
from gbdt_core.boosting.progress import Monitor, Progress
from gbdt_core.boosting.run import Run
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Schema, TableOptions
from gbdt_core.errors import GBDTError
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from gbdt_core.metrics import Judge
from gbdt_core.model.forest import Forest
from gbdt_core.model.model import BACKGROUND_ROWS, Model, check_threshold
from gbdt_core.objectives import choose_loss
from gbdt_core.objectives.base import AveragedLoss
from gbdt_core.training.assembly import HELD_OUT_ROWS, Findings, assemble, judge_of, pick_rows
from gbdt_core.training.cautions import cautions
from gbdt_core.training.options import TrainOptions
from gbdt_core.training.plain import BY_TABLE, check_size, chosen_settings, plain_settings
from gbdt_core.training.problem import HeldOutScores, Outcome, Problem, raw_scores
from gbdt_core.tree.bins import Bins, sample_rows


def train_on_cluster(
    cluster: Cluster,
    pieces: Sequence[Piece],
    options: TrainOptions,
    validation: Sequence[Piece] | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: Callable[[Progress], None] | None = None,
) -> Model:
    """The model that `train` gives for the pieces end to end, however many workers there are."""
    check_scope(options)
    params = options.params
    if params.early_stopping_rounds and validation is None:
        message = "early_stopping_rounds needs held-out rows. Add a validation table."
        raise GBDTError("needs_held_out_rows", message)
    table, survey = survey_table(cluster, pieces, Sieve(options), options, limits)
    typing = infer_schema(survey, options, limits)
    schema, settings = typing.schema, plain_settings(params, table.n_rows)
    check_threshold(options.threshold, schema)
    tables = [replace(table, sieve=Sieve(options, schema.notation))]
    if validation is not None:
        sieve = Sieve(TableOptions(weight=schema.weight), schema.notation)
        tables.append(survey_table(cluster, validation, sieve, None, limits)[0])

    sample, background = _sample(cluster, tables[TRAIN], schema)
    loss = choose_loss(params, schema.target, sample.y)
    assert isinstance(loss, AveragedLoss)
    check_size(settings, table.n_rows, loss.n_outputs, limits)
    problem = Problem(sample, None, loss, params, limits, (0,) * len(schema.columns), None)
    inputs, values = problem.own_inputs(), problem.own_sample(sample).values
    bins = Bins.choose(values, slice(None), typing.level_counts, settings.max_bins, ThreadPool(1))
    rows = ClusterWorkspace(cluster, tables, Recipe(schema, inputs, bins, loss), settings)
    if rows.receipts[TRAIN].flags:  # a cell that the survey did not foresee
        raise source_changed()

    moments = rows.moments[TRAIN]
    constant = loss.constant_for(moments)
    base = constant if settings.init == "mean" else np.zeros(loss.n_outputs)
    run = Run(rows, base, bins, inputs, settings)
    forest = run.finish(Monitor(progress, None))
    rows.keep_trees(forest.n_trees)

    held_out = (
        None if validation is None else _held_out(cluster, tables[VALIDATION], schema, forest)
    )
    warnings = typing.warnings(sample) + [w for each in rows.receipts for w in each.warnings]
    warnings += cautions(problem) if moments.low == moments.high else []
    metrics = _metrics(rows, tables, judge_of(options, schema, loss), constant)
    digest = rows.digests[TRAIN]
    findings = Findings(schema, table.n_rows, metrics, digest, warnings, background, held_out)
    outcome = Outcome(forest, run.history, chosen_settings(settings, params), held_out)
    return assemble(options, loss, outcome, findings)


def _sample(cluster: Cluster, table: Located, schema: Schema) -> tuple[Dataset, Floats]:
    """The rows that bin edges come from, and the model's background, in one pass."""
    for_edges = sample_rows(table.n_rows)
    if isinstance(for_edges, slice):
        for_edges = np.arange(table.n_rows)
    for_background = pick_rows(table.n_rows, BACKGROUND_ROWS)
    wanted = np.union1d(for_edges, for_background)
    both = take_sample(cluster, table, schema, wanted)
    edges, background = (np.searchsorted(wanted, rows) for rows in (for_edges, for_background))
    return Dataset(schema, both.values[edges], both.y[edges]), both.values[background]


def _held_out(
    cluster: Cluster, table: Located, schema: Schema, forest: Forest
) -> HeldOutScores | None:
    if schema.target.classes:  # only intervals need the rows themselves
        return None
    data = take_sample(cluster, table, schema, pick_rows(table.n_rows, HELD_OUT_ROWS))
    raw = raw_scores(forest, data.values, None, n_threads=1)
    return HeldOutScores(BY_TABLE, data, np.arange(len(raw)), raw)


def _metrics(
    rows: ClusterWorkspace, tables: Sequence[Located], judge: Judge, constant: Floats
) -> dict[str, Any]:
    metrics = {"train": rows.measure(judge, TRAIN), "validation": None}
    if len(tables) > VALIDATION:
        metrics["validation"] = {
            **rows.measure(judge, VALIDATION),
            "baseline": rows.measure(judge, VALIDATION, constant),
            "method": BY_TABLE,
            "n_rows": tables[VALIDATION].n_rows,
        }
    return metrics
