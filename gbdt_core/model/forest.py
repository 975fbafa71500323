"""The trained forest as flat arrays. It owes nothing to the bins it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gbdt_core.compute.arrays import Bools, Bytes, Floats, Ints, Records
from gbdt_core.data import Column
from gbdt_core.errors import malformed
from gbdt_core.features import Features

NODE = np.dtype(
    [
        ("threshold", "<f8"),  # x < threshold goes left; -inf parts the missing from the rest
        ("value", "<f8"),  # what a leaf adds to the raw score, learning rate included
        ("cover", "<f8"),  # how many training rows came through
        ("gain", "<f8"),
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

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @property
    def n_trees(self) -> int:
        return len(self.tree_starts) - 1

    @property
    def n_rounds(self) -> int:
        return self.n_trees // self.n_outputs

    def tree(self, index: int) -> Records:
        """Return one tree's nodes, with its root first."""
        return self.nodes[self.tree_starts[index] : self.tree_starts[index + 1]]

    def left_levels(self, node: np.void) -> Bools:
        """Say for each level of a category split's input whether it goes left."""
        n_levels = self.features.n_levels[node["input"]]
        bits = self.category_bits[node["category_start"] :]
        return np.unpackbits(bits, count=n_levels, bitorder="little").view(np.bool_)

    def without_unused_inputs(self) -> Self:
        """Return the same forest with only those inputs that some split reads."""
        nodes, is_split = self.nodes.copy(), self.nodes["input"] >= 0
        used, nodes["input"][is_split] = np.unique(nodes["input"][is_split], return_inverse=True)
        return replace(self, features=Features(self.features[i] for i in used), nodes=nodes)

    def validate(self, columns: Sequence[Column]) -> None:
        """Refuse a forest from outside that would lead a kernel astray: they check no bounds."""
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
        self._validate_splits()
        self._validate_links()

    def _validate_splits(self) -> None:
        splits = self.nodes[self.nodes["input"] >= 0]
        _require((splits["input"] < len(self.features)).all(), "a split has no input")
        _require(not np.isnan(splits["threshold"]).any(), "a threshold is not a number")
        n_levels = self.features.n_levels[splits["input"]]
        first, sizes = splits["category_start"][n_levels >= 0], (n_levels[n_levels >= 0] + 7) // 8
        inside = (first >= 0) & (first <= len(self.category_bits) - sizes)
        _require(inside.all(), "a set of categories is out of range")

    def _validate_links(self) -> None:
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
