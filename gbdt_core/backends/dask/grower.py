"""Grow one tree from the workers' histograms, leaf by leaf, in few round trips.

One machine splits the best leaf, sums a child's rows, and looks again. Here that would take a
round trip for every leaf. So when the best leaf's children are needed, those of the next best are
fetched with them. Splits are still made strictly in the order of their gains.
"""

import math
from itertools import islice

import numpy as np

from gbdt_core.backends.dask.cluster import Cluster
from gbdt_core.backends.dask.shard import GrownTree, Shard, Splits
from gbdt_core.compute.arrays import Ints, Records
from gbdt_core.tree.grid import coarsen
from gbdt_core.tree.histogram import subtract_histogram
from gbdt_core.tree.nodes import NODE, Tree, add_children, best_leaf, start_node
from gbdt_core.tree.params import TreeParams, count_of
from gbdt_core.tree.screening import needs_refining, refine
from gbdt_core.tree.split import can_split, find_split

# Of the splits still to be made, this share is expected to go to current leaves, not to their
# descendants. A higher guess takes fewer trips, and sums more rows in vain.
_PREFETCH_SHARE = 0.5
_TRIP_BYTES = 128 << 20  # the most that one round trip fetches from all workers together


class ClusterGrower:
    """Grows one tree on the client, from rows that stay on the workers.

    `features` [feature] are the `FEATURE` records of the workers' histograms, and `searched` are
    those of the split search.
    """

    def __init__(
        self, cluster: Cluster, features: Records, searched: Records, params: TreeParams
    ) -> None:
        self._cluster = cluster
        self._features = features
        self._searched = searched
        self._searched_histogram = np.empty((searched["n_bins"].sum(), 2), np.int64)
        self._tree_params, self._params = params, params.array
        self._nodes = np.zeros(2 * params.max_leaves - 1, NODE)
        self._span_ids = np.zeros(len(self._nodes), np.int64)
        self._n_nodes = 1
        self._histograms: dict[int, Ints] = {}  # of each leaf
        # For some leaves, the side of the smaller child and its histogram.
        self._prefetched: dict[int, tuple[int, Ints]] = {}

    def grow(self, last: GrownTree | None, output: int) -> GrownTree:
        """Grow the tree for one `output`, once the workers have added the `last` tree."""
        nodes = self._nodes
        params = self._params[0]
        unsent = []  # the nodes that have been split here, but not yet on the workers
        [root] = self._cluster.add_up(Shard.start_tree, last, output, self._params)
        start_node(nodes[0], root[-1, 0], root[-1, 1], -params["max_step"], params["max_step"])
        self._find_split(0, root)
        while self._n_splits_left and (index := best_leaf(nodes[: self._n_nodes], params)) >= 0:
            may_split_again = self._n_splits_left > 1 and self._smaller_child(index) is not None
            if may_split_again and index not in self._prefetched:
                self._prefetch_best_leaves()
            if index not in self._prefetched:
                unsent.append(index)
            left = self._n_nodes
            add_children(nodes, index, left, self._features, params)
            self._span_ids[left : left + 2] = 2 * index + 1, 2 * index + 2
            self._n_nodes += 2
            if may_split_again:
                side, smaller = self._prefetched.pop(index)
                larger = self._histograms.pop(index)  # the parent's, until the next line
                subtract_histogram(larger, smaller, self._features)
                self._find_split(left + side, smaller)
                self._find_split(left + 1 - side, larger)
        tree = Tree.from_nodes(nodes[: self._n_nodes], self._tree_params)
        return GrownTree(tree, output, self._span_ids[: self._n_nodes], self._splits(unsent))

    @property
    def _n_splits_left(self) -> int:
        return (len(self._nodes) - self._n_nodes) // 2

    def _find_split(self, index: int, histogram: Ints) -> None:
        """Give a leaf the split that one machine would, from its `histogram` of all bins."""
        searched = self._searched
        params = self._params[0]
        node = self._nodes[index]
        coarsen(histogram, self._features, searched, params, self._searched_histogram)
        find_split(self._searched_histogram, searched, 0, len(searched), index, params, node)
        if node["gain"] and needs_refining(searched, params, node):
            feature = self._features[node["feature"]]
            refine(histogram[feature["first_bin"] :][: feature["n_bins"]], searched, params, node)
        self._histograms[index] = histogram

    def _smaller_child(self, index: int) -> int | None:
        """Return 0 for the left child or 1 for the right, or None if neither could be split."""
        params = self._params[0]
        family = self._nodes[[index] * 3]  # a copy of the node, with room for its two children
        add_children(family, 0, 1, self._features, params)
        if not (can_split(family[1], params) or can_split(family[2], params)):
            return None
        return int(count_of(family[2]["hessian"], params) < count_of(family[1]["hessian"], params))

    def _prefetch_best_leaves(self) -> None:
        """Split the best leaves on the workers, and fetch their smaller children's histograms."""
        nodes = self._nodes[: self._n_nodes]
        gains = np.where(nodes["left"] == 0, nodes["priority"], 0.0)
        n_likely = min(np.count_nonzero(gains), math.ceil(_PREFETCH_SHARE * self._n_splits_left))
        likely = np.argsort(-gains, kind="stable")[:n_likely].tolist()
        most = 1 + _TRIP_BYTES // (self._cluster.n_workers * self._histograms[likely[0]].nbytes)
        missing = ((i, self._smaller_child(i)) for i in likely if i not in self._prefetched)
        sides = dict(islice(((i, side) for i, side in missing if side is not None), most))
        summed = [2 * index + 1 + side for index, side in sides.items()]
        histograms = self._cluster.add_up(Shard.split, self._splits(list(sides)), summed)
        for (index, side), histogram in zip(sides.items(), histograms, strict=True):
            self._prefetched[index] = side, histogram

    def _splits(self, indices: list[int]) -> Splits:
        return Splits(np.array(indices, np.int64), self._span_ids[indices], self._nodes[indices])
