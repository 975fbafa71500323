"""Restate a forest's trees as LightGBM has them.

There, `x <= threshold` goes left, a category split sends missing values right, and the first
round's leaves include the base value. Splits and leaves are numbered apart.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Bools, Floats, Ints, Records
from gbdt_core.model.forest import Forest
from gbdt_core.model.formats.lightgbm import DEFAULT_LEFT, IS_CATEGORY, NAN_IS_MISSING, TINY
from gbdt_core.model.formats.lightgbm_writer.categories import Codes
from gbdt_core.model.formats.lightgbm_writer.refusals import check_set_size

_SCALED_COUNT = 2**30  # LightGBM counts rows in 32 bits

Fields = dict[str, Any]  # a block's lines, each a number or a sequence of them


class TreeWriter:
    """Gives the fields of each tree of a forest. `codes` has each category's, by its column."""

    def __init__(self, forest: Forest, codes: Mapping[int, Codes]) -> None:
        self._forest = forest
        transforms = forest.features.transforms
        self._columns = np.array([each.sources[0] for each in transforms], np.int64)  # [input]
        # For each input that reads a category: its value [code], and lastly that for a gap.
        self._by_code: dict[int, Floats] = {}
        for position, column in enumerate(self._columns.tolist()):
            if column in codes:
                by_level = transforms[position].by_level(codes[column].n_levels)
                self._by_code[position] = by_level[np.append(codes[column].positions, -1)]
        inputs = forest.nodes["input"]
        n_splits = np.bincount(inputs[inputs >= 0], minlength=len(transforms))
        check_set_size(sum(int(n_splits[i]) * len(each) for i, each in self._by_code.items()))

    def fields(self, index: int) -> Fields:
        """Return the lines of one tree."""
        forest = self._forest
        nodes = forest.tree(index)
        is_leaf = nodes["input"] < 0
        start = forest.tree_starts[index]
        weights = forest.node_weights[start : start + len(nodes)]
        counts = _counts(nodes, weights)
        base = forest.base[index] if index < forest.n_outputs else 0.0
        values = _sums_of_leaves(nodes, nodes["value"] * counts) / counts + base

        splits = nodes[~is_leaf]
        thresholds, kinds, is_swapped = _number_splits(splits)
        sets: list[NDArray[np.uint32]] = []
        for k in np.flatnonzero(np.isin(splits["input"], list(self._by_code))):
            goes_left = self._goes_left(splits[k])
            is_swapped[k] = goes_left[-1]
            thresholds[k] = len(sets)
            kinds[k] = IS_CATEGORY | NAN_IS_MISSING
            sets.append(_bit_set(goes_left[:-1] != is_swapped[k]))

        # As a child, leaf number k is written as ~k.
        numbers = np.where(is_leaf, ~(np.cumsum(is_leaf) - 1), np.cumsum(~is_leaf) - 1)
        left, right = numbers[splits["left"]], numbers[splits["right"]]
        fields = {
            "num_leaves": np.count_nonzero(is_leaf),
            "num_cat": len(sets),
            "split_feature": self._columns[splits["input"]],
            "split_gain": splits["gain"],
            "threshold": thresholds,
            "decision_type": kinds,
            "left_child": np.where(is_swapped, right, left),
            "right_child": np.where(is_swapped, left, right),
            "leaf_value": nodes["value"][is_leaf] + base,
            "leaf_weight": weights[is_leaf],
            "leaf_count": counts[is_leaf],
            "internal_value": values[~is_leaf],
            "internal_weight": weights[~is_leaf],
            "internal_count": counts[~is_leaf],
        }
        if sets:
            fields["cat_boundaries"] = np.cumsum([0, *map(len, sets)])
            fields["cat_threshold"] = np.concatenate(sets)
        return fields | {"is_linear": 0, "shrinkage": 1}

    def _goes_left(self, split: np.void) -> Bools:
        """Return whether a split on a category sends each code left, and lastly a missing value."""
        values = self._by_code[split["input"]]
        is_missing = np.isnan(values)
        if self._forest.features.n_levels[split["input"]] < 0:
            goes_left = values < split["threshold"]
        else:
            left_levels = np.flatnonzero(self._forest.left_levels(split))
            goes_left = np.isin(values, left_levels)
        return np.asarray(np.where(is_missing, split["missing_left"], goes_left))


def _number_splits(splits: Records) -> tuple[Floats, Ints, Bools]:
    """Turn `x < threshold` into `x <= threshold`.

    Return each split's threshold, its decision type, and whether its children change places.
    """
    ours = splits["threshold"]
    thresholds = np.nextafter(ours, -np.inf)
    # LightGBM reads all within `TINY` of zero as zero, and warns of a number too small to parse.
    is_tiny = np.abs(ours) < TINY
    thresholds[is_tiny] = np.where(ours[is_tiny] > 0, TINY, -TINY)
    # Nothing lies below minus infinity, so `x < -inf` has to become `not x <= inf`.
    is_swapped = ours == -np.inf
    thresholds[is_swapped] = np.inf
    missing_left = splits["missing_left"] != is_swapped
    kinds = np.where(missing_left, NAN_IS_MISSING | DEFAULT_LEFT, NAN_IS_MISSING)
    return thresholds, kinds, is_swapped


def _bit_set(is_listed: Bools) -> NDArray[np.uint32]:
    """Pack a flag [code] into words of 32 bits, up to the last word that has one set."""
    highest = np.flatnonzero(is_listed).max(initial=0)
    bits = np.zeros(32 * (highest // 32 + 1), bool)
    bits[: highest + 1] = is_listed[: highest + 1]
    return np.packbits(bits, bitorder="little").view("<u4")


def _counts(nodes: Records, weights: Floats) -> Ints:
    """Return whole numbers [node] in the proportions of the `weights` [node].

    LightGBM's SHAP values take their shares from these counts, and divide by them. So unless the
    weights are counts already, they are scaled up before they are rounded, and none is left at 0.
    """
    in_leaves = np.where(nodes["input"] < 0, weights, 0.0)
    counts = in_leaves.round().clip(1)
    are_counts = (counts == weights)[nodes["input"] < 0].all()
    total = in_leaves.sum()
    if total > _SCALED_COUNT or (total > 0 and not are_counts):
        counts = (in_leaves / total * _SCALED_COUNT).round().clip(1)
    return _sums_of_leaves(nodes, counts).astype(np.int64)


def _sums_of_leaves(nodes: Records, amounts: Floats) -> Floats:
    """Return the sum [node] of the `amounts` [node] of the leaves under each node."""
    sums = amounts.tolist()
    left, right = nodes["left"].tolist(), nodes["right"].tolist()
    for node in np.flatnonzero(nodes["input"] >= 0)[::-1].tolist():
        sums[node] = sums[left[node]] + sums[right[node]]
    return np.array(sums)
