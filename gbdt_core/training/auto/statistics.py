"""Turn categories into numbers: what each level says about the target, and how common it is."""

from collections.abc import Iterator

import numpy as np

from gbdt_core.boosting.scores import Scores
from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.inputs import Input, derive
from gbdt_core.objectives import Labels
from gbdt_core.training.folds import deal
from gbdt_core.training.problem import Problem
from gbdt_core.tree.bins import LEVELS_PER_FEATURE

MANY_LEVELS = 10
INNER_FOLDS = 10
_MAX_OUTPUTS = 8  # with more classes, only the commonest get a statistic


def learn_inputs(problem: Problem, rows: Ints) -> tuple[list[Input], Floats]:
    """The inputs for a fit on `rows`, and the matrix [row, input] to train it on.

    Where levels are many, a row's own target would show through its level's statistic. The matrix
    then holds statistics from the other rows; later rows get those of all.
    """
    data = problem.data
    values, labels = data.values[rows], problem.labels_of(data).take(rows)
    own = problem.own_inputs()
    inputs = [item for item in own if item.n_levels <= LEVELS_PER_FEATURE]
    stand_ins: dict[int, Floats] = {}
    categories = [item for item in own if item.kind == "category"]
    if categories:
        derivatives = _derivatives(problem, labels)
        group = None if data.group is None else data.group[rows]
        inner = deal(np.zeros(len(rows)), group, INNER_FOLDS, problem.params.random_state)
    for item in categories:
        codes = np.nan_to_num(values[:, item.source], nan=item.n_levels).astype(np.int64)
        for lookup, stand_in in _statistics(codes, item.n_levels, derivatives, inner):
            if stand_in is not None:
                stand_ins[len(inputs)] = stand_in
            inputs.append(Input(item.source, "lookup", item.n_levels, lookup))
    matrix = derive(inputs, values)
    for index, stand_in in stand_ins.items():
        matrix[:, index] = stand_in
    return inputs, matrix


def _derivatives(problem: Problem, labels: Labels) -> list[tuple[Floats, Floats]]:
    """Gradients and hessians at the best constant, which make one statistic fit every loss."""
    base = problem.loss.best_constant(labels.y, labels.weight, labels.offset)
    scores = Scores(labels, problem.loss, base, ThreadPool(1))
    scores.derive()
    outputs = np.sort(np.argsort(-base, kind="stable")[:_MAX_OUTPUTS])
    return [(each["gradient"], each["hessian"]) for each in scores.derivatives[outputs]]


def _statistics(
    codes: Ints, n_levels: int, derivatives: list[tuple[Floats, Floats]], inner: Ints
) -> Iterator[tuple[Floats, Floats | None]]:
    """Lookups for one category, each with what stands in for it on the training rows."""
    counts = np.bincount(codes, minlength=n_levels + 1)
    if n_levels <= 2:
        yield np.append(np.arange(n_levels), np.nan), None
        return
    cells = inner * (n_levels + 1) + codes
    for gradients, hessians in derivatives:
        g, h = (
            np.bincount(cells, part, INNER_FOLDS * (n_levels + 1)).reshape(INNER_FOLDS, -1)
            for part in (gradients, hessians)
        )
        all_g, all_h = g.sum(axis=0), h.sum(axis=0)
        prior = _prior(all_g, all_h, gradients, hessians)
        others = (g - all_g) / (all_h - h + prior)
        yield -all_g / (all_h + prior), others.ravel()[cells] if n_levels > MANY_LEVELS else None
    if n_levels > MANY_LEVELS:
        yield counts.astype(float), None


def _prior(g: Floats, h: Floats, gradients: Floats, hessians: Floats) -> float:
    """How far to shrink levels toward zero: the variance within them over that between them.

    It is estimated by the method of moments, and kept between 1 and 100 average rows.
    """
    seen, total = h > 0, h.sum()
    between = (g[seen] ** 2 / h[seen]).sum()
    spread = (gradients**2).sum() / (total or 1) * len(gradients)
    within = max(spread - between, 0) / max(len(gradients) - seen.sum(), 1)
    excess = between - (seen.sum() - 1) * within
    row = hessians.mean() or 1.0
    ratio = within * (total - (h**2).sum() / total) / excess if excess > 0 else np.inf
    return float(np.clip(ratio, row, 100 * row))
