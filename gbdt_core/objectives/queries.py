"""The queries of a ranking, and the metrics of an order: NDCG, MAP and MRR.

Rows with equal scores count as if they were in random order, so the order of a file never flatters
a model. A query with no relevant row has no metrics, and is left out of their means.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.compute.jit import kernel
from gbdt_core.data import Targets

_NAMES = ("ndcg_at_1", "ndcg_at_5", "ndcg_at_10", "map", "mrr")
_CUTOFFS = (1, 5, 10, 30)
_RUN = 8  # rows that are sorted by insertion before they are merged


class Queries(NamedTuple):
    """What is fixed about the queries of some rows."""

    rows: Ints  # query by query
    starts: Ints  # [query + 1], into `rows`
    gains: Floats  # [row]: 2 ** relevance - 1, as a share of its query's greatest
    ideal: Floats  # [query, cutoff]: the discounted gain of the best order
    discounts: Floats  # [rank]
    weights: Floats  # [query]: the mean of its rows', or 0 if none of them is relevant
    loss_scale: float  # makes the weighted mean over rows that over queries
    longest: int
    n_orderable: int  # how many queries have rows that differ in relevance

    @classmethod
    def of(cls, targets: Targets) -> "Queries":
        """Return the queries of some rows, which are worked out once and kept with them."""
        if "queries" not in targets.cache:
            targets.cache["queries"] = _find_queries(targets)
        found: Queries = targets.cache["queries"]
        return found


def _find_queries(targets: Targets) -> Queries:
    labels, group = targets.labels, np.asarray(targets.group)
    rows = np.argsort(group, kind="stable")
    firsts = np.flatnonzero(np.diff(group[rows], prepend=-1))
    starts = np.append(firsts, len(rows))
    sizes, best_first = np.diff(starts), np.lexsort((-labels, group))
    highest, gains = np.repeat(labels[best_first[firsts]], sizes), np.empty(len(rows))
    gains[rows] = 2 ** (labels[rows] - highest) - 2**-highest  # no relevance can overflow this
    discounts = 1 / np.log2(2 + np.arange(sizes.max()))
    ranks = np.arange(len(rows)) - np.repeat(firsts, sizes)
    discounted = gains[best_first] * discounts[ranks]
    ideal = np.column_stack([np.add.reduceat(discounted * (ranks < k), firsts) for k in _CUTOFFS])
    weights = np.add.reduceat(targets.weights()[rows], firsts) / sizes * (ideal[:, 0] > 0)
    scale = float(targets.weights().sum() / (weights.sum() or 1))
    n_orderable = np.count_nonzero(labels[best_first[firsts]] > labels[best_first[starts[1:] - 1]])
    return Queries(
        rows, starts, gains, ideal, discounts, weights, scale, len(discounts), int(n_orderable)
    )


def query_metrics(targets: Targets, scores: Floats) -> dict[str, Any]:
    """Return the weighted mean of each metric over the queries, given the rows' scores."""
    queries = Queries.of(targets)
    by_query = np.zeros((len(queries.ideal), len(_NAMES)))
    buffers = np.empty((2, queries.longest), np.int64), np.empty((3, queries.longest))
    is_relevant = (targets.labels > 0).astype(float)
    _measure(queries, np.array(scores, float), is_relevant, *buffers, by_query)
    if not queries.weights.any():
        return dict.fromkeys(_NAMES)
    return dict(zip(_NAMES, np.average(by_query, 0, queries.weights).tolist(), strict=True))


@kernel
def sort_by_score(rows: Ints, scores: Floats, buffers: Ints) -> int:
    """Merge-sort `rows` by falling score, and return which of two `buffers` holds the result.

    Ties keep their order.
    """
    n, side, source = len(rows), 0, buffers[0]
    for i in range(n):
        at = i
        while at % _RUN and scores[source[at - 1]] < scores[rows[i]]:
            source[at] = source[at - 1]
            at -= 1
        source[at] = rows[i]
    width = _RUN
    while width < n:
        source, target = buffers[side], buffers[1 - side]
        for start in range(0, n, 2 * width):
            middle, stop = min(start + width, n), min(start + 2 * width, n)
            a, b = start, middle
            for at in range(start, stop):
                takes_b = b < stop and (a == middle or scores[source[b]] > scores[source[a]])
                target[at] = source[b if takes_b else a]
                a, b = a + (not takes_b), b + takes_b
        side, width = 1 - side, 2 * width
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
    total, start = 0.0, 0
    while start < min(len(ranked), cutoff):
        stop, gain = _end_of_tie(ranked, start), 0.0
        for i in range(start, stop):
            gain += gains[i]
        for i in range(start, min(stop, cutoff)):
            total += gain / (stop - start) * discounts[i]
        start = stop
    return total


@kernel
def _precision_and_reciprocal_rank(ranked: Floats, is_relevant: Floats) -> tuple[float, float]:
    """Return the average precision and the reciprocal rank (McSherry and Najork 2008)."""
    precision = reciprocal = found = 0.0
    start, none_yet = 0, 1.0  # the chance that no relevant row has come so far
    while start < len(ranked):
        stop, hits = _end_of_tie(ranked, start), 0.0
        for i in range(start, stop):
            hits += is_relevant[i]
        size = stop - start
        for k in range(size):
            before = found + k * (hits - 1) / max(size - 1, 1)
            precision += hits / size * (before + 1) / (start + k + 1)
            chance = min(hits / (size - k), 1.0)
            reciprocal += none_yet * chance / (start + k + 1)
            none_yet *= 1 - chance
        start, found = stop, found + hits
    return precision / found, reciprocal


@kernel
def _measure(
    queries: Queries, scores: Floats, is_relevant: Floats, orders: Ints, floats: Floats, out: Floats
) -> None:
    for q in range(len(out)):
        if queries.ideal[q, 0] > 0:
            rows = queries.rows[queries.starts[q] : queries.starts[q + 1]]
            ranked, gains, hits = floats[0][: len(rows)], floats[1], floats[2]
            for i, row in enumerate(orders[sort_by_score(rows, scores, orders)][: len(rows)]):
                ranked[i], gains[i], hits[i] = scores[row], queries.gains[row], is_relevant[row]
            for k in range(3):
                out[q, k] = tied_gain(ranked, gains, queries.discounts, _CUTOFFS[k])
                out[q, k] /= queries.ideal[q, k]
            out[q, 3], out[q, 4] = _precision_and_reciprocal_rank(ranked, hits)
