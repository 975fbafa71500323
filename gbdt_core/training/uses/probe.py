"""Find out, by two quick fits, whether later rows or new entities are harder than familiar ones.

The rows of the latest dates, or of some entities, are split in two halves, and two forests score
the first half. One forest has seen neither half. The other has seen the second half, in place of
as many other rows. If that clearly lowers the loss, unfamiliar rows are harder.
"""

from functools import partial

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data.folds import pick_rows
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.features.columns import fit_columns
from gbdt_core.features.target_statistics import MANY_LEVELS, fit_target_statistics
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.training.boosting_params import default_min_samples_leaf
from gbdt_core.training.problem import TrainingProblem, raw_scores
from gbdt_core.training.run import fit_forest
from gbdt_core.training.uses.columns import entity_numbers

PROBE_ROWS = 10_000  # at most
_FEWEST_ROWS = 60
_UNFAMILIAR_SHARE = 0.3  # of the rows
_LEAST_EXCESS = 0.05  # a smaller share of extra loss does not matter
_STANDARD_ERRORS = 1.645  # the extra loss must exceed so many: a one-sided test at the level of 5%
_TREES = 40
_FITTERS = (partial(fit_columns, max_levels=MANY_LEVELS), fit_calendar_parts, fit_target_statistics)


def later_dates_differ(problem: TrainingProblem, times: Floats) -> bool:
    """Say whether the loss is clearly greater on dates past the last, given the `times` [row]."""
    rows = pick_rows(len(times), PROBE_ROWS)
    return _last_rows_differ(problem, rows, times[rows])


def new_entities_differ(problem: TrainingProblem, ids: Floats) -> bool:
    """Say whether the loss is clearly greater on unseen entities, given the `ids` [row]."""
    numbers = entity_numbers(ids)
    ranks = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers]
    # Whole entities are sampled, since a sample of rows would leave a small entity with just one.
    rows = np.argsort(ranks, kind="stable")[:PROBE_ROWS]
    return _last_rows_differ(problem, rows, ranks[rows].astype(np.float64))


def quick_forest(problem: TrainingProblem, rows: Ints) -> Forest:
    """Return a small forest of the examples at `rows`."""
    params = BoostingParams(
        n_estimators=max(8, _TREES // problem.objective.n_outputs),
        learning_rate=0.25,
        max_leaves=12,
        min_samples_leaf=default_min_samples_leaf(len(rows)),
        l2_regularization=problem.objective.typical_hessian(problem.data.targets),
        colsample=0.7,
        split_search="screened",
        max_set_levels=MANY_LEVELS,
        cautious_leaves=True,
    )
    matrix = problem.fit_features(_FITTERS, rows)
    return fit_forest(matrix, problem.objective, params, ThreadPool(1))


def _last_rows_differ(problem: TrainingProblem, rows: Ints, keys: Floats) -> bool:
    """Say whether the `rows` with the greatest `keys` are harder if training has none of them."""
    if len(rows) < _FEWEST_ROWS:
        return False
    cut = np.quantile(keys, 1 - _UNFAMILIAR_SHARE, method="higher")
    is_last = keys >= cut if cut > keys.min() else keys > cut
    random = np.random.default_rng(0)
    earlier = random.permutation(rows[~is_last])
    scored, shown = _halves(problem, rows[is_last], random)
    shown = shown[: len(earlier) // 2]
    if min(len(scored), len(shown)) < 2:
        return False

    held_out = problem.weighted.take(scored)

    def losses_if_trained_on(train_rows: Ints) -> Floats:
        raw = raw_scores(quick_forest(problem, np.sort(train_rows)), held_out)
        targets = held_out.targets
        return problem.objective.row_losses(targets, raw) * targets.weights()

    familiar = losses_if_trained_on(np.concatenate([earlier[len(shown) :], shown]))
    excess = losses_if_trained_on(earlier) - familiar
    standard_error = excess.std() / np.sqrt(len(excess))
    least = max(_LEAST_EXCESS * abs(familiar.mean()), _STANDARD_ERRORS * standard_error)
    return bool(excess.mean() > least)


def _halves(problem: TrainingProblem, rows: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Divide some rows at random. A row stays with its group, or else with its copies."""
    groups = problem.data.targets.group
    if groups is None:
        groups = problem.copies
    numbers = np.arange(len(rows)) if groups is None else groups[rows]
    is_first = random.permutation(numbers.max(initial=0) + 1)[numbers] % 2 == 0
    return rows[is_first], random.permutation(rows[~is_first])
