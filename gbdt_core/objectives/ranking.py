"""Ranking: LambdaMART, which raises the NDCG of each query (Burges 2010)."""

from dataclasses import dataclass, field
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
from gbdt_core.metrics.queries import LEADING_ROWS, Queries, sort_by_score, tied_gain
from gbdt_core.objectives.loss import GRADIENTS
from gbdt_core.objectives.meanings import Meaning
from gbdt_core.objectives.regression import Regression, refuse_labels
from gbdt_core.params import Params

_CUTOFF = 10  # of the NDCG that is reported for each round

# The kernels' buffers, each of which holds a number for every rank of one query.
_N_BUFFERS = 7
_SCORES, _GAINS, _ODDS, _GRADIENTS, _HESSIANS, _PAIR_GRADIENTS, _PAIR_HESSIANS = range(_N_BUFFERS)


@dataclass(frozen=True, eq=False)
class LambdaRank(Regression):
    """Scores rows so that, within a query, the more relevant come first.

    Each pair of rows that differ in relevance pulls its two scores apart, by the logistic loss of
    their order times the change in NDCG if they swapped places.
    """

    # A pair counts only if one of its rows ranks this high, so the cost stays linear.
    n_leading: int = field(default=LEADING_ROWS, kw_only=True)

    loss = "lambdarank"
    metric = "ndcg_at_10"
    rows_are_independent = False
    min_hessian = 1e-3
    max_step = 10.0
    has_intervals = False

    def check_targets(self, data: Dataset) -> None:
        refuse_labels(data, data.targets.labels < 0, "is a negative relevance. Count it from 0")

    def configured(self, params: Params, targets: Targets) -> Self:
        if not Queries.of(targets).n_orderable:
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
        """A query's loss is 1 less its NDCG. Its rows share that, so all queries count alike."""
        queries = Queries.of(targets, self.n_leading)

        def compute(first: int, stop: int) -> None:
            orders = np.empty((2, queries.longest), np.int64)
            buffers = np.empty((_N_BUFFERS, queries.longest))
            _lambdas(queries, first, stop, scores[0], orders, buffers, out[0], losses)

        pool.run_in_chunks(compute, len(queries.ideal), min_chunk=16)

    def first_gradients(self, targets: Targets, base: Floats) -> Records:
        """Compare each row with the mean of its query, since equal scores give pairs no order."""
        _, group, sizes = np.unique(
            np.asarray(targets.group), return_inverse=True, return_counts=True
        )
        gradients = np.ones((1, len(targets)), GRADIENTS)
        gradients["gradient"] = (np.bincount(group, targets.labels) / sizes)[group] - targets.labels
        return gradients

    @property
    def meanings(self) -> list[Meaning]:
        note = "Within a query, a row with a higher score ranks first."
        return [Meaning(self.target.name, "ranking score", "ranking score", note)]

    def table_fields(self, table: Table, raw: Floats) -> dict[str, Any]:
        """Add each row's rank within its query, if the table has the queries."""
        [position] = table.locate([str(self.target.group)])
        if position is None or table.n_rows != len(raw):
            return {}
        group = read_groups(table.raw_column(position))
        order = np.lexsort((-raw[:, 0], group))
        ranks = np.empty(len(raw), np.int64)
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
    buffers: Floats,
    out: Records,
    losses: Floats,
) -> None:
    """Write the gradients and losses of the rows of some queries. The buffers fit the longest."""
    ranked = buffers[_SCORES]
    gains = buffers[_GAINS]
    odds = buffers[_ODDS]
    gradients = buffers[_GRADIENTS]
    hessians = buffers[_HESSIANS]
    for query in range(first, stop):
        rows = queries.rows[queries.starts[query] : queries.starts[query + 1]]
        n_rows = len(rows)
        order = orders[sort_by_score(rows, scores, orders)]
        for rank in range(n_rows):
            ranked[rank] = scores[order[rank]]
            gains[rank] = queries.gains[order[rank]]
            odds[rank] = np.exp(max(ranked[rank] - ranked[0], -300.0))
            gradients[rank] = hessians[rank] = 0.0

        ideal = queries.ideal[query, -1]  # of the leading rows
        is_spread = ranked[0] > ranked[n_rows - 1]
        total = 0.0
        for rank in range(min(n_rows, queries.n_leading) if ideal else 0):
            total += _add_pairs(rank, n_rows, is_spread, queries.discounts, buffers)
        total /= ideal or 1.0
        # A query with many wrong pairs counts for more, but only by the logarithm.
        scale = np.log2(1 + total) / total / ideal if total > 0 else 0.0

        loss = 0.0
        ideal_at_cutoff = queries.ideal[query, 2]
        if ideal_at_cutoff:
            gain = tied_gain(ranked[:n_rows], gains, queries.discounts, _CUTOFF)
            loss = max(1 - gain / ideal_at_cutoff, 0.0)
        for rank in range(n_rows):
            row = order[rank]
            out[row]["gradient"] = scale * gradients[rank]
            out[row]["hessian"] = scale * hessians[rank]
            losses[row] = loss * queries.loss_scale / n_rows


@kernel
def _add_pairs(
    rank: int, n_rows: int, is_spread: bool, discounts: Floats, buffers: Floats
) -> float:
    """Add the pairs of the row at a rank with those below it. Return the size of their gradients.

    The change in NDCG is divided by the gap between the two scores, so that pairs which are close
    count most. The first loop has no sums, so that it vectorises.
    """
    score = buffers[_SCORES, rank]
    gain = buffers[_GAINS, rank]
    odds = buffers[_ODDS, rank]
    discount = discounts[rank]
    below = slice(rank + 1, n_rows)
    lower_scores = buffers[_SCORES][below]
    lower_gains = buffers[_GAINS][below]
    lower_odds = buffers[_ODDS][below]
    lower_discounts = discounts[below]
    pair_gradients = buffers[_PAIR_GRADIENTS]
    pair_hessians = buffers[_PAIR_HESSIANS]
    for j in range(len(lower_scores)):
        gap = 0.01 + score - lower_scores[j] if is_spread else 1.0
        both = odds + lower_odds[j]
        change = (gain - lower_gains[j]) * (discount - lower_discounts[j]) / (gap * both * both)
        pair_gradients[j] = change * both * (lower_odds[j] if change > 0 else odds)
        pair_hessians[j] = abs(change) * odds * lower_odds[j]

    lower_gradients = buffers[_GRADIENTS][below]
    lower_hessians = buffers[_HESSIANS][below]
    gradient = hessian = size = 0.0
    for j in range(len(lower_scores)):
        gradient += pair_gradients[j]
        hessian += pair_hessians[j]
        size += abs(pair_gradients[j])
        lower_gradients[j] += pair_gradients[j]
        lower_hessians[j] += pair_hessians[j]
    buffers[_GRADIENTS, rank] -= gradient
    buffers[_HESSIANS, rank] += hessian
    return 2 * size
