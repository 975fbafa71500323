"""Turn grown trees, which split on bins, into a forest, which splits on the inputs' values."""

from collections.abc import Sequence

import numpy as np

from gbdt_core.compute.arrays import Bytes, Floats, Records
from gbdt_core.features import Features
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.tree.bins import MISSING, Bins
from gbdt_core.tree.nodes import NODE as GROWN_NODE
from gbdt_core.tree.nodes import Tree


def build_forest(trees: Sequence[Tree], bins: Bins, features: Features, base: Floats) -> Forest:
    """Return the forest of `trees` that were grown on `bins`, with base values `base` [output].

    The trees come round by round, with one for each output in a round.
    """
    sizes = [len(tree.nodes) for tree in trees]
    # Joined as bytes: NumPy would compare the record type field by field for every tree.
    grown = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), GROWN_NODE)
    nodes = np.zeros(len(grown), NODE)
    nodes["value"] = np.concatenate([np.zeros(0), *(tree.values for tree in trees)])
    # The lowest bits of a grown node's hessian count its rows.
    count_mask = (1 << trees[0].count_bits) - 1 if trees else 0
    nodes["cover"] = grown["hessian"] & count_mask
    nodes["input"] = nodes["left"] = nodes["right"] = nodes["category_start"] = -1

    at = np.flatnonzero(grown["left"])
    splits = grown[at]
    feature = splits["feature"]
    last_left_bin = splits["bin"]
    nodes["input"][at] = np.array([f.input for f in bins.features], int)[feature]
    nodes["left"][at] = splits["left"]
    nodes["right"][at] = splits["left"] + 1
    nodes["gain"][at] = splits["gain"] * np.repeat([tree.gain_scale for tree in trees], sizes)[at]
    nodes["missing_left"][at] = splits["left_bins"][:, 0] >> MISSING & 1
    thresholds = np.where(last_left_bin == MISSING, -np.inf, bins.edges[feature, last_left_bin - 1])
    nodes["threshold"][at] = np.where(bins.is_category[feature], 0.0, thresholds)
    nodes["category_start"][at], category_bits = _category_sets(splits, bins)
    _mirror_splits_above_all(nodes)
    return Forest(features, base, nodes, np.cumsum([0, *sizes]), category_bits)


def _mirror_splits_above_all(nodes: Records) -> None:
    """Swap the sides of the splits that send all numbers left, as only `peer_split` makes them.

    They have no edge for a threshold, and become splits that send only missing values left.
    """
    at = np.flatnonzero(np.isnan(nodes["threshold"]))
    nodes["threshold"][at] = -np.inf
    nodes["missing_left"][at] = True
    nodes["left"][at], nodes["right"][at] = nodes["right"][at], nodes["left"][at]


def _category_sets(splits: Records, bins: Bins) -> tuple[Records, Bytes]:
    """Return where each split's set of levels starts, or -1, and the bits of all the sets.

    The starts [split] are in bytes. Equal sets are stored once.
    """
    starts = np.full(len(splits), -1)
    bits = bytearray()
    known: dict[tuple[int, bytes], int] = {}
    for at in np.flatnonzero(bins.is_category[splits["feature"]]):
        feature = int(splits["feature"][at])
        left_bins = splits["left_bins"][at]
        key = (feature, left_bins.tobytes())
        if key not in known:
            known[key] = len(bits)
            goes_left = np.unpackbits(left_bins.view(np.uint8), bitorder="little")
            levels = goes_left[bins.features[feature].level_bins]
            bits += np.packbits(levels, bitorder="little").tobytes()
        starts[at] = known[key]
    return starts, np.array(bits, np.uint8)
