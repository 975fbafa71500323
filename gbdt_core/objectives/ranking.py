"""Ranking: LambdaMART, which raises the NDCG of each query (Burges 2010)."""

from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.data import Dataset, Table, Targets
from gbdt_core.data.dataset import read_groups
from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError
from gbdt_core.metrics.evaluators import Evaluator, RankingEvaluator
from gbdt_core.metrics.queries import Queries, sort_by_score, tied_gain
from gbdt_core.objectives.base import GRADIENTS
from gbdt_core.objectives.regression import Regression, refuse_labels
from gbdt_core.params import Params

_LEADING_ROWS = 30  # a pair counts only if one of its rows ranks this high, so cost stays linear
_CUTOFF = 10  # of the NDCG that is reported for each round


class LambdaRank(Regression):
    """Scores rows so that, within a query, the more relevant come first.

    Each pair of rows that differ in relevance pulls its two scores apart, by the logistic loss of
    their order times the change in NDCG if they swapped places.
    """

    loss = "lambdarank"
    metric = "ndcg_at_10"
    rows_are_independent = False
    min_hessian = 1e-3
    max_step = 10.0
    has_intervals = False

    def check_targets(self, data: Dataset) -> None:
        refuse_labels(data, data.targets.labels < 0, "is a negative relevance. Count it from 0")

    def configured(self, params: Params, targets: Targets) -> Self:
        if params.is_strict and not Queries.of(targets).n_orderable:
            message = (
                f"No query in {shown(self.target.group)} has rows of different relevance, so there "
                "is no order to learn. Set group to a column that a query's rows have in common."
            )
            raise GBDTError("nothing_to_rank", message, self.target.group)
        return super().configured(params, targets)

    def base_value(self, targets: Targets) -> Floats:
        return np.zeros(1)

    def gradients(
        self, targets: Targets, scores: Floats, start: int, out: Records, losses: Floats
    ) -> None:
        self.gradients_of_all(targets, scores, out, losses, ThreadPool(1))

    def gradients_of_all(
        self, targets: Targets, scores: Floats, out: Records, losses: Floats, pool: ThreadPool
    ) -> None:
        """A query's loss is 1 less its NDCG.

        Its rows share that, so that all queries count alike.
        """
        queries = Queries.of(targets)

        def compute(first: int, stop: int) -> None:
            buffers = np.empty((2, queries.longest), np.int64), np.empty((8, queries.longest))
            _lambdas(queries, first, stop, scores[0], *buffers, out[0], losses)

        pool.run_in_chunks(compute, len(queries.ideal), min_chunk=16)

    def first_gradients(self, targets: Targets, base: Floats) -> Records:
        """Compare each row with the mean of its query, since equal scores give pairs no order."""
        _, group, sizes = np.unique(
            np.asarray(targets.group), return_inverse=True, return_counts=True
        )
        gradients = np.ones((1, len(targets)), GRADIENTS)
        gradients["gradient"] = (np.bincount(group, targets.labels) / sizes)[group] - targets.labels
        return gradients

    def table_fields(self, table: Table, raw: Floats) -> dict[str, Any]:
        """Add each row's rank within its query, if the table has the queries."""
        [position] = table.locate([str(self.target.group)])
        if position is None or table.n_rows != len(raw):
            return {}
        group = read_groups(table.raw_column(position))
        order, ranks = np.lexsort((-raw[:, 0], group)), np.empty(len(raw), np.int64)
        ranks[order] = np.arange(len(raw)) - np.searchsorted(group[order], group[order]) + 1
        return {"ranks": ranks}

    @property
    def evaluator(self) -> Evaluator:
        return RankingEvaluator(self.metric, self.row_losses)


@kernel
def _lambdas(
    queries: Queries,
    first: int,
    stop: int,
    scores: Floats,
    orders: Ints,
    floats: Floats,
    out: Records,
    losses: Floats,
) -> None:
    """Write the gradients and losses of the rows of some queries. The buffers fit the longest."""
    ranked, gains, odds, pulls, bends = floats[0], floats[1], floats[2], floats[3], floats[4]
    for q in range(first, stop):
        rows = queries.rows[queries.starts[q] : queries.starts[q + 1]]
        n, order = len(rows), orders[sort_by_score(rows, scores, orders)]
        for i in range(n):
            ranked[i], gains[i] = scores[order[i]], queries.gains[order[i]]
            odds[i] = np.exp(max(ranked[i] - ranked[0], -300.0))
            pulls[i] = bends[i] = 0.0
        total, ideal = 0.0, queries.ideal[q]
        for i in range(min(n, _LEADING_ROWS) if ideal[-1] else 0):
            total += _pull_apart(i, n, ranked[0] > ranked[n - 1], queries.discounts, floats)
        total /= ideal[-1] or 1.0
        # A query with many wrong pairs counts for more, but only by the logarithm.
        scale = np.log2(1 + total) / total / ideal[-1] if total > 0 else 0.0
        missed = (
            1 - tied_gain(ranked[:n], gains, queries.discounts, _CUTOFF) / ideal[2]
            if ideal[2]
            else 0.0
        )
        for i in range(n):
            out[order[i]]["gradient"], out[order[i]]["hessian"] = scale * pulls[i], scale * bends[i]
            losses[order[i]] = max(missed, 0.0) * queries.loss_scale / n


@kernel
def _pull_apart(i: int, n: int, is_spread: bool, discounts: Floats, floats: Floats) -> float:
    """Add the pairs of the row at rank `i` with those below it. Return the size of their pulls.

    The change in NDCG is divided by the gap between the two scores, so that pairs which are close
    count most. The first loop has no sums, so that it vectorises.
    """
    score, gain, own_odds, discount = floats[0, i], floats[1, i], floats[2, i], discounts[i]
    below = slice(i + 1, n)
    scores, gains, odds, lower = (
        floats[0][below],
        floats[1][below],
        floats[2][below],
        discounts[below],
    )
    pulls, bends, pair_pulls, pair_bends = floats[3][below], floats[4][below], floats[5], floats[6]
    for j in range(len(scores)):
        gap = 0.01 + score - scores[j] if is_spread else 1.0
        both = own_odds + odds[j]
        change = (gain - gains[j]) * (discount - lower[j]) / (gap * both * both)
        pair_pulls[j] = change * both * (odds[j] if change > 0 else own_odds)
        pair_bends[j] = abs(change) * own_odds * odds[j]
    pull = bend = size = 0.0
    for j in range(len(scores)):
        pull, bend, size = pull + pair_pulls[j], bend + pair_bends[j], size + abs(pair_pulls[j])
        pulls[j] += pair_pulls[j]
        bends[j] += pair_bends[j]
    floats[3, i] -= pull
    floats[4, i] += bend
    return 2 * size
