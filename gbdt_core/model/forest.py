"""The trained forest as flat arrays, and the checks of one that comes from outside.

Its splits are on the inputs' values, so it does not depend on the bins that it was trained on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints, Records
from gbdt_core.data import Column
from gbdt_core.errors import malformed
from gbdt_core.features import Features, Transform

NODE = np.dtype(
    [
        ("threshold", "<f8"),  # x < threshold goes left; -inf separates missing values from others
        ("value", "<f8"),  # what a leaf adds to the raw score, learning rate included
        ("cover", "<f8"),  # how many training rows came through
        ("gain", "<f8"),  # how much the split lowered the loss
        ("category_start", "<i8"),  # a category split's first byte in `category_bits`
        ("input", "<i4"),  # position in `features`; -1 in a leaf
        ("left", "<i4"),  # children count from their tree's root, and come after their parent
        ("right", "<i4"),
        ("missing_left", "?"),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Forest:
    """A base value plus trees. Tree `t` adds to output `t % n_outputs` in round `t // n_outputs`.

    A split on a category sends left the levels whose bit is set: one bit for each level,
    lowest bit first, padded to whole bytes.
    """

    features: Features  # turns encoded rows into the inputs that the trees split on
    base: Floats  # [output]
    nodes: Records
    tree_starts: Ints  # where each tree's root lies in `nodes`, and lastly `len(nodes)`
    category_bits: Bytes
    # The weight [node] of all the training rows that the forest sends there, with a mean of 1 a
    # row. It is None where the covers say the same, or are all that is known.
    weights: Floats | None = None

    @classmethod
    def from_trees(
        cls, features: Features, base: Floats, trees: Sequence[Records], category_bits: Bytes
    ) -> Self:
        """Join the trees' nodes, which come round by round, into a forest."""
        starts = np.cumsum([0, *map(len, trees)], dtype=np.int64)
        nodes = np.zeros(starts[-1], NODE)
        for start, tree in zip(starts, trees, strict=False):
            nodes[start : start + len(tree)] = tree
        return cls(features, base, nodes, starts, category_bits)

    @classmethod
    def join(cls, forests: Sequence["Forest"], base: Floats, order: Ints | None = None) -> Self:
        """Return one forest with the trees of several: end to end, or else in this `order` [tree].

        It has only the inputs that some split reads. Those that the forests share are kept once.
        """
        nodes = np.zeros(sum(len(each.nodes) for each in forests), NODE)
        positions: dict[Transform, int] = {}  # of the inputs in the joined forest
        n_nodes = n_bytes = 0
        for forest in forests:
            copied = nodes[n_nodes : n_nodes + len(forest.nodes)]
            copied[:] = forest.nodes
            transforms = forest.features.transforms
            new_inputs = [positions.setdefault(each, len(positions)) for each in transforms]
            copied["input"] = np.append(new_inputs, -1)[copied["input"].clip(-1)]
            copied["category_start"][copied["category_start"] >= 0] += n_bytes
            n_nodes += len(copied)
            n_bytes += len(forest.category_bits)

        # Put the trees in order. A tree's nodes all move by as much as its root does.
        sizes = np.concatenate([np.diff(each.tree_starts) for each in forests])
        order = np.arange(len(sizes)) if order is None else order
        old_starts = sizes.cumsum() - sizes
        starts = np.append(0, sizes[order].cumsum())
        moves = np.repeat(old_starts[order] - starts[:-1], sizes[order])
        taken = np.arange(len(nodes)) + moves
        weights = np.concatenate([each.node_weights for each in forests])[taken]
        bits = np.concatenate([each.category_bits for each in forests])
        joined = cls(Features(positions), base, nodes[taken], starts, bits, weights)
        return joined.without_unused_inputs()

    @classmethod
    def interleave(cls, forests: Sequence["Forest"], base: Floats) -> Self:
        """Return one forest whose first rounds hold the first rounds of each of several."""
        positions = []  # of each tree within its own forest, from 0 to 1
        for forest in forests:
            rounds = np.arange(forest.n_trees) // forest.n_outputs
            positions.append((rounds + 0.5) / forest.n_rounds)
        return cls.join(forests, base, np.argsort(np.concatenate(positions), kind="stable"))

    def scaled(self, factor: float) -> Self:
        """Return the forest with its trees' values and gains multiplied by a factor."""
        nodes = self.nodes.copy()
        nodes["value"] *= factor
        nodes["gain"] *= factor
        return replace(self, nodes=nodes)

    def first_rounds(self, n_rounds: int) -> Self:
        """Return the forest of the first rounds."""
        starts = self.tree_starts[: n_rounds * self.n_outputs + 1]
        weights = None if self.weights is None else self.weights[: starts[-1]]
        return replace(self, nodes=self.nodes[: starts[-1]], tree_starts=starts, weights=weights)

    @property
    def n_outputs(self) -> int:
        """How many raw scores a row has."""
        return len(self.base)

    @property
    def n_trees(self) -> int:
        """How many trees there are, over all outputs."""
        return len(self.tree_starts) - 1

    @property
    def n_rounds(self) -> int:
        """How many boosting rounds there are. Each has one tree for each output."""
        return self.n_trees // self.n_outputs

    @property
    def max_tree_nodes(self) -> int:
        """How many nodes the largest tree has, or 1 if there is no tree."""
        return int(np.diff(self.tree_starts).max(initial=1))

    @cached_property
    def node_weights(self) -> Floats:
        """The `weights` [node], or else the covers."""
        return self.nodes["cover"].copy() if self.weights is None else self.weights

    def tree(self, index: int) -> Records:
        """Return one tree's nodes, with its root first."""
        return self.nodes[self.tree_starts[index] : self.tree_starts[index + 1]]

    def left_levels(self, node: np.void) -> Bools:
        """Return whether each level [level] of a category split's input goes left."""
        n_levels = self.features.n_levels[node["input"]]
        bits = self.category_bits[node["category_start"] :]
        return np.unpackbits(bits, count=n_levels, bitorder="little").view(np.bool_)

    def without_unused_inputs(self) -> Self:
        """Return the same forest with only those inputs that some split reads."""
        nodes = self.nodes.copy()
        is_split = self.nodes["input"] >= 0
        used, nodes["input"][is_split] = np.unique(nodes["input"][is_split], return_inverse=True)
        return replace(self, features=Features(self.features[i] for i in used), nodes=nodes)

    def validate(self, columns: Sequence[Column]) -> None:
        """Refuse a forest from outside that is unsafe for the kernels, which check no bounds."""
        self.features.validate(columns)
        _require(self.base.ndim == 1 and self.n_outputs > 0, "there is no base value")
        starts, nodes = self.tree_starts, self.nodes
        _require(
            starts.ndim == 1 and len(starts) > 0 and starts[0] == 0 and starts[-1] == len(nodes),
            "the trees do not cover the nodes",
        )
        _require((starts[1:] > starts[:-1]).all(), "a tree is empty")
        _require(self.n_trees % self.n_outputs == 0, "the last round lacks trees")
        numbers = (self.base, nodes["value"], nodes["cover"], nodes["gain"])
        _require(all(np.isfinite(part).all() for part in numbers), "a value is not finite")
        _require((nodes["cover"] >= 0).all(), "a cover is negative")
        weights = self.node_weights
        _require(weights.shape == nodes.shape, "the weights do not match the nodes")
        _require(((weights >= 0) & (weights < 1e300)).all(), "a node's weight is out of range")
        self._validate_splits()
        self._validate_children()

    def _validate_splits(self) -> None:
        splits = self.nodes[self.nodes["input"] >= 0]
        _require((splits["input"] < len(self.features)).all(), "a split has no input")
        _require(not np.isnan(splits["threshold"]).any(), "a threshold is not a number")
        n_levels = self.features.n_levels[splits["input"]]
        on_category = n_levels >= 0
        first_bytes = splits["category_start"][on_category]
        n_bytes = (n_levels[on_category] + 7) // 8
        inside = (first_bytes >= 0) & (first_bytes <= len(self.category_bits) - n_bytes)
        _require(inside.all(), "a set of categories is out of range")

    def _validate_children(self) -> None:
        starts = self.tree_starts
        parents = np.flatnonzero(self.nodes["input"] >= 0)
        trees = np.searchsorted(starts, parents, side="right") - 1
        children = np.stack([self.nodes[side][parents] for side in ("left", "right")])
        children = children + starts[trees]
        inside = (children > parents) & (children < starts[trees + 1])
        _require(inside.all(), "a child comes before its parent, or lies outside its tree")
        reached = np.concatenate([starts[:-1], children.ravel()])
        once = np.bincount(reached, minlength=len(self.nodes)) == 1
        _require(once.all(), "a node has no parent, or two")


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise malformed(fault)
