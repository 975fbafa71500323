"""The queries of a ranking, and the metrics of an order: NDCG, MAP and MRR.

Rows with equal scores count as if they were in random order, so the order of a file never flatters
a model. A query with no relevant row has no metrics, and is left out of their means.
"""

from typing import NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Targets
from gbdt_core.metrics.base import Predictions

NAMES = ("ndcg_at_1", "ndcg_at_5", "ndcg_at_10", "map", "mrr")
LEADING_ROWS = 30  # LambdaMART counts a pair only if one of its rows ranks this high
_CUTOFFS = (1, 5, 10)
_RUN = 8  # rows that are sorted by insertion before they are merged


class Queries(NamedTuple):
    """What is fixed about the queries of some rows."""

    rows: Ints  # query by query
    starts: Ints  # [query + 1], into `rows`
    gains: Floats  # [row]: 2 ** relevance - 1, as a share of its query's greatest
    ideal: Floats  # [query, cutoff]: the best order's discounted gain; lastly at `n_leading`
    discounts: Floats  # [rank]
    weights: Floats  # [query]: the mean of its rows', or 0 if none of them is relevant
    loss_scale: float  # makes the weighted mean over rows that over queries
    longest: int
    n_orderable: int  # how many queries have rows that differ in relevance
    n_leading: int  # as in `LEADING_ROWS`

    @classmethod
    def of(cls, targets: Targets, n_leading: int = LEADING_ROWS) -> "Queries":
        """Return the queries of some rows, which are worked out once and kept with them."""
        key = f"queries with {n_leading} leading rows"
        if key not in targets.cache:
            targets.cache[key] = _find_queries(targets, n_leading)
        queries: Queries = targets.cache[key]
        return queries


def _find_queries(targets: Targets, n_leading: int) -> Queries:
    labels = targets.labels
    group = np.asarray(targets.group)
    rows = np.argsort(group, kind="stable")
    firsts = np.flatnonzero(np.diff(group[rows], prepend=-1))
    starts = np.append(firsts, len(rows))
    sizes = np.diff(starts)

    best_first = np.lexsort((-labels, group))
    highest = labels[best_first[firsts]]
    lowest = labels[best_first[starts[1:] - 1]]
    highest_by_row = np.repeat(highest, sizes)
    gains = np.empty(len(rows))
    # Dividing by the greatest gain of the query means that no relevance can overflow.
    gains[rows] = 2 ** (labels[rows] - highest_by_row) - 2**-highest_by_row

    discounts = 1 / np.log2(2 + np.arange(sizes.max()))
    ranks = np.arange(len(rows)) - np.repeat(firsts, sizes)
    discounted = gains[best_first] * discounts[ranks]
    cutoffs = (*_CUTOFFS, n_leading)
    ideal = np.column_stack([np.add.reduceat(discounted * (ranks < k), firsts) for k in cutoffs])
    weights = np.add.reduceat(targets.weights()[rows], firsts) / sizes * (ideal[:, 0] > 0)
    return Queries(
        rows,
        starts,
        gains,
        ideal,
        discounts,
        weights,
        loss_scale=float(targets.weights().sum() / (weights.sum() or 1)),
        longest=len(discounts),
        n_orderable=int(np.count_nonzero(highest > lowest)),
        n_leading=n_leading,
    )


def query_means(predictions: Predictions) -> dict[str, float | None]:
    """Return the weighted mean over the queries of each metric in `NAMES`."""
    queries = Queries.of(predictions.targets)
    if not queries.weights.any():
        return dict.fromkeys(NAMES)
    scores = np.array(predictions.predicted, float)
    is_relevant = (predictions.targets.labels > 0).astype(float)
    orders = np.empty((2, queries.longest), np.int64)
    buffers = np.empty((3, queries.longest))
    by_query = np.zeros((len(queries.ideal), len(NAMES)))
    _measure(queries, scores, is_relevant, orders, buffers, by_query)
    return dict(zip(NAMES, np.average(by_query, 0, queries.weights).tolist(), strict=True))


@kernel
def sort_by_score(rows: Ints, scores: Floats, buffers: Ints) -> int:
    """Merge-sort `rows` by falling score, and return which of two `buffers` holds the result.

    Ties keep their order.
    """
    n_rows = len(rows)
    source = buffers[0]
    for i in range(n_rows):
        place = i
        while place % _RUN and scores[source[place - 1]] < scores[rows[i]]:
            source[place] = source[place - 1]
            place -= 1
        source[place] = rows[i]
    side = 0
    width = _RUN
    while width < n_rows:
        source = buffers[side]
        merged = buffers[1 - side]
        for start in range(0, n_rows, 2 * width):
            middle = min(start + width, n_rows)
            stop = min(start + 2 * width, n_rows)
            left, right = start, middle
            for place in range(start, stop):
                takes_right = right < stop and (
                    left == middle or scores[source[right]] > scores[source[left]]
                )
                merged[place] = source[right if takes_right else left]
                left += not takes_right
                right += takes_right
        side = 1 - side
        width *= 2
    return side


@kernel
def _end_of_tie(ranked: Floats, start: int) -> int:
    stop = start + 1
    while stop < len(ranked) and ranked[stop] == ranked[start]:
        stop += 1
    return stop


@kernel
def tied_gain(ranked: Floats, gains: Floats, discounts: Floats, cutoff: int) -> float:
    """Return the discounted gain of the first ranks, given scores and gains in ranked order."""
    total = 0.0
    start = 0
    while start < min(len(ranked), cutoff):
        stop = _end_of_tie(ranked, start)
        gain = 0.0
        for i in range(start, stop):
            gain += gains[i]
        for i in range(start, min(stop, cutoff)):
            total += gain / (stop - start) * discounts[i]
        start = stop
    return total


@kernel
def _precision_and_reciprocal_rank(ranked: Floats, is_relevant: Floats) -> tuple[float, float]:
    """Return the average precision and the reciprocal rank (McSherry and Najork 2008)."""
    precision = reciprocal = earlier_hits = 0.0
    none_yet = 1.0  # the chance that no relevant row has come so far
    start = 0
    while start < len(ranked):
        stop = _end_of_tie(ranked, start)
        hits = 0.0
        for i in range(start, stop):
            hits += is_relevant[i]
        size = stop - start
        for k in range(size):
            before = earlier_hits + k * (hits - 1) / max(size - 1, 1)
            precision += hits / size * (before + 1) / (start + k + 1)
            chance = min(hits / (size - k), 1.0)
            reciprocal += none_yet * chance / (start + k + 1)
            none_yet *= 1 - chance
        earlier_hits += hits
        start = stop
    return precision / earlier_hits, reciprocal


@kernel
def _measure(
    queries: Queries,
    scores: Floats,
    is_relevant: Floats,
    orders: Ints,
    buffers: Floats,
    out: Floats,
) -> None:
    """Write each query's metrics to `out` [query, name]. The buffers fit the longest query."""
    gains = buffers[1]
    hits = buffers[2]
    for query in range(len(out)):
        if queries.ideal[query, 0] == 0:
            continue
        rows = queries.rows[queries.starts[query] : queries.starts[query + 1]]
        order = orders[sort_by_score(rows, scores, orders)][: len(rows)]
        ranked = buffers[0][: len(rows)]
        for rank, row in enumerate(order):
            ranked[rank] = scores[row]
            gains[rank] = queries.gains[row]
            hits[rank] = is_relevant[row]
        for k in range(3):
            gain = tied_gain(ranked, gains, queries.discounts, _CUTOFFS[k])
            out[query, k] = gain / queries.ideal[query, k]
        out[query, 3], out[query, 4] = _precision_and_reciprocal_rank(ranked, hits)
