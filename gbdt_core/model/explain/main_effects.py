"""A forest's mean score as a function of one number input, when nothing else is known."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from gbdt_core.compute.arrays import Floats, Ints, Records
from gbdt_core.compute.jit import kernel
from gbdt_core.model.forest import Forest

# What the splits above a node let through: the steps from `first` to before `stop`, and perhaps
# NaN. `reach` is the probability of passing the splits on other inputs.
_PATH = np.dtype(
    [("reach", np.float64), ("first", np.int64), ("stop", np.int64), ("has_missing", np.bool_)],
    align=True,
)


@dataclass(frozen=True)
class StepFunction:
    """A function that is level between its `thresholds`.

    `heights` [output, step] has one step more than there are thresholds, and lastly one for NaN.
    """

    thresholds: Floats
    heights: Floats

    def __call__(self, values: Floats) -> Floats:
        """Return the heights [output, row] at some values [row]."""
        steps = np.searchsorted(self.thresholds, values, side="right")
        steps[np.isnan(values)] = -1
        return self.heights[:, steps]


# Finding a main effect takes a pass over all nodes, so it is kept for as long as its forest lives.
_FOUND: WeakKeyDictionary[Forest, dict[int, StepFunction]] = WeakKeyDictionary()


def main_effect(forest: Forest, position: int) -> StepFunction:
    """Return the sum of the trees' means, given only the input at `position`."""
    found = _FOUND.setdefault(forest, {})
    if position not in found:
        found[position] = _find_main_effect(forest, position)
    return found[position]


def _find_main_effect(forest: Forest, position: int) -> StepFunction:
    nodes, starts, weights = forest.nodes, forest.tree_starts, forest.node_weights
    thresholds = np.unique(nodes["threshold"][nodes["input"] == position])
    paths = np.zeros(forest.max_tree_nodes, _PATH)
    paths[0] = (1.0, 0, len(thresholds) + 1, True)
    changes = np.zeros((forest.n_outputs, len(thresholds) + 2))
    if_missing = np.zeros(forest.n_outputs)
    _add_leaves(nodes, starts, weights, position, thresholds, paths, changes, if_missing)
    heights = changes.cumsum(axis=1)
    heights[:, -1] = if_missing
    return StepFunction(thresholds, heights)


@kernel
def _add_leaves(
    nodes: Records,
    starts: Ints,
    weights: Floats,
    position: int,
    thresholds: Floats,
    paths: Records,
    changes: Floats,
    if_missing: Floats,
) -> None:
    """Add each leaf's value, times the probability of reaching it, to the steps that can reach it.

    `paths` [node of a tree] is a buffer whose first entry describes a root. `changes`
    [output, step] gets the differences between neighbouring steps, and `if_missing` [output] the
    height for NaN.
    """
    for t in range(len(starts) - 1):
        root = starts[t]
        output = t % len(changes)
        for k in range(starts[t + 1] - root):  # a parent comes before its children
            node = nodes[root + k]
            path = paths[k]
            if node["input"] < 0:
                value = path["reach"] * node["value"]
                changes[output, path["first"]] += value
                changes[output, path["stop"]] -= value
                if path["has_missing"]:
                    if_missing[output] += value
                continue
            paths[node["left"]] = path
            paths[node["right"]] = path
            left, right = paths[node["left"]], paths[node["right"]]
            if node["input"] == position:
                cut = np.searchsorted(thresholds, node["threshold"]) + 1
                cut = min(max(cut, path["first"]), path["stop"])
                left["stop"] = cut
                right["first"] = cut
                if node["missing_left"]:
                    right["has_missing"] = False
                else:
                    left["has_missing"] = False
            else:
                total = weights[root + node["left"]] + weights[root + node["right"]]
                share = weights[root + node["left"]] / total if total > 0 else 0.5
                left["reach"] *= share
                right["reach"] *= 1 - share
