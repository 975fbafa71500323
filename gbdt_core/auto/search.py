"""Try a few kinds of tree on held-out rows, refit those that help on all rows, and blend them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbdt_core.arrays import Ints
from gbdt_core.auto.blend import blend_weights, calibrate, interleave
from gbdt_core.auto.candidates import candidates
from gbdt_core.auto.statistics import learn_inputs
from gbdt_core.folds import describe_folds, make_folds
from gbdt_core.forest import Forest
from gbdt_core.inputs import derive
from gbdt_core.plain import check_size
from gbdt_core.problem import HeldOutScores, Outcome, Problem
from gbdt_core.progress import Monitor
from gbdt_core.table import Dataset
from gbdt_core.threads import Team
from gbdt_core.trial import Bench, Trial, run_trials
from gbdt_core.workspace import Sample, bin_samples

# Folds are added until this many rows are held out, so a large table is judged on one hold-out.
_ROWS_TO_JUDGE = {"fast": 1_000, "balanced": 8_000, "best": 50_000}
_FOLDS = 5


def train_auto(problem: Problem, team: Team, monitor: Monitor) -> Outcome:
    data, loss, everything = problem.data, problem.loss, np.arange(len(problem.data.y))
    options = candidates(problem.params, len(everything))
    for settings in options.values():
        check_size(settings, len(everything), loss.n_outputs, problem.limits)
    max_bins = next(iter(options.values())).max_bins
    judge = problem.validation or data
    if problem.validation:
        method, splits = "validation table", [(everything, np.arange(len(judge.y)))]
    else:
        method, splits = _splits(problem)

    monitor.begin("searching", until=1 if problem.validation else 1 - 1 / (len(splits) + 1.2))
    benches = [_bench(problem, train, judge, held, max_bins, team) for train, held in splits]
    trials = run_trials(benches, loss, list(options.values()), team.size, monitor)
    rows = np.concatenate([held for _, held in splits])
    labels = problem.labels_of(judge).take(rows)
    scores = [trial.held_out_scores() for trial in trials]
    weights = blend_weights(scores, loss, labels)
    raw = sum(weight * part for weight, part in zip(weights, scores, strict=True))
    centre = np.concatenate(
        [
            np.tile(run.base, (len(held), 1))
            for run, (_, held) in zip(trials[0].runs, splits, strict=True)
        ]
    )
    centre += 0 if labels.offset is None else labels.offset[:, None]
    calibration = calibrate(raw, centre, loss, labels)
    raw = centre + calibration.shift + calibration.scale * (raw - centre)

    kept = [trial for trial, weight in zip(trials, weights, strict=True) if weight]
    if problem.validation:
        forests = [trial.runs[0].forest(trial.n_rounds) for trial in kept]
    else:
        growth = len(everything) / np.mean([len(train) for train, _ in splits])
        monitor.begin("refitting", until=1)
        forests = _refit(problem, kept, growth, team, monitor)
    forest = interleave(forests, weights[weights > 0], calibration)
    return Outcome(
        forest, trials[int(weights.argmax())].history, {}, HeldOutScores(method, judge, rows, raw)
    )


def _splits(problem: Problem) -> tuple[str, list[tuple[Ints, Ints]]]:
    params = problem.params
    folds = make_folds(problem.data, params.folds or _FOLDS, params.random_state)
    if not params.folds:
        held_out = np.cumsum([len(fold.held_out) for fold in folds])
        folds = folds[: 1 + np.searchsorted(held_out, _ROWS_TO_JUDGE[params.effort or "balanced"])]
    return describe_folds(problem.data, folds), [(fold.train, fold.held_out) for fold in folds]


def _bench(
    problem: Problem, rows: Ints, judge: Dataset, held: Ints, max_bins: int, team: Team
) -> Bench:
    inputs, matrix = learn_inputs(problem, rows)
    train = Sample(matrix, problem.labels_of(problem.data).take(rows))
    values = judge.values[held]
    held_out = Sample(derive(inputs, values), problem.labels_of(judge).take(held))
    binned = bin_samples(
        inputs, train, held_out if len(held) else None, problem.directions, max_bins, team
    )
    return Bench(binned, values, held_out.labels.offset)


def _refit(
    problem: Problem, trials: Sequence[Trial], growth: float, team: Team, monitor: Monitor
) -> list[Forest]:
    data = problem.data
    bench = _bench(
        problem, np.arange(len(data.y)), data, np.arange(0), trials[0].settings.max_bins, team
    )
    settings = [
        replace(
            t.settings, n_estimators=min(t.settings.n_estimators, round(t.n_rounds * growth**0.5))
        )
        for t in trials
    ]
    return [
        t.runs[0].forest(t.n_rounds)
        for t in run_trials([bench], problem.loss, settings, team.size, monitor)
    ]
