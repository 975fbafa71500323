"""New entities: a second forest that does not know the id, and the split that chooses between them.

Every tree gets a new root, the gate, which asks whether the id is known. One side leads to the old
tree, and the other to a leaf of 0. So one forest answers each row, and the other adds nothing.
"""

from dataclasses import replace

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.features import Features, Transform
from gbdt_core.features.columns import Identity
from gbdt_core.features.known import IsKnown
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.uses import NewEntities
from gbdt_core.training.problem import TrainingProblem
from gbdt_core.training.uses.columns import entity_numbers, without_column

_NEGLIGIBLE_SHARE = 2.0**-60  # not 0, so that the weights that it scales keep their ratios


def new_entities_of(problem: TrainingProblem, column: int) -> NewEntities:
    """Return the use whose rows have none of the ids that the training rows have in a column."""
    if problem.data.schema.columns[column].type == "category":
        return NewEntities(column, known=None)
    ids = problem.data.values[:, column]
    return NewEntities(column, known=np.unique(ids[np.isfinite(ids)]))


def by_entity(problem: TrainingProblem, column: int) -> TrainingProblem:
    """Return the problem whose folds hold out whole entities."""
    return problem.with_targets(group=entity_numbers(problem.data.values[:, column]))


def without_id(problem: TrainingProblem, column: int) -> TrainingProblem:
    """Return the problem in which the column of ids is missing throughout."""
    return replace(problem, data=without_column(problem.data, column))


def join_known_and_new(for_known: Forest, for_new: Forest, use: NewEntities) -> Forest:
    """Return one forest that scores known entities by `for_known`, and new ones by `for_new`."""
    if use.known is None:  # a level's position is at least 0, and a missing value goes left
        gate: Transform = Identity(use.column)
        threshold = -0.5
    else:
        gate = IsKnown(use.column, use.known)
        threshold = 0.5
    for_new = _with_base(for_new, for_known.base)
    forests = [
        _gated(for_known, gate, threshold, is_for_known=True),
        _gated(for_new, gate, threshold, is_for_known=False),
    ]
    return Forest.interleave(forests, for_known.base)


def _with_base(forest: Forest, base: Floats) -> Forest:
    """Return a forest that scores the same from another base. Its first round makes up the gap."""
    nodes = forest.nodes.copy()
    for output, gap in enumerate(forest.base - base):
        tree = nodes[forest.tree_starts[output] : forest.tree_starts[output + 1]]
        tree["value"] += gap
    return replace(forest, nodes=nodes, base=base)


def _gated(forest: Forest, gate: Transform, threshold: float, is_for_known: bool) -> Forest:
    """Put two nodes before each tree: a root that sends new entities left, and a leaf of 0."""
    old_roots = forest.tree_starts[:-1]
    nodes = forest.nodes.copy()
    is_split = nodes["input"] >= 0
    nodes["left"][is_split] += 2
    nodes["right"][is_split] += 2

    added = np.zeros((forest.n_trees, 2), NODE)
    added["input"] = added["left"] = added["right"] = added["category_start"] = -1
    roots = added[:, 0]
    roots["input"] = len(forest.features)
    roots["threshold"] = threshold
    roots["missing_left"] = True
    roots["left"], roots["right"] = (1, 2) if is_for_known else (2, 1)
    roots["cover"] = nodes["cover"][old_roots]

    # SHAP values average over the nodes' weights. Every training row is a known entity's, so all
    # the weight goes to the gate's right. The nodes on its left keep only their ratios.
    weights = forest.node_weights
    added_weights = np.zeros(added.shape)
    added_weights[:, 0] = weights[old_roots]
    if not is_for_known:
        added_weights[:, 1] = weights[old_roots]
        weights = weights * _NEGLIGIBLE_SHARE

    places = np.repeat(old_roots, 2)
    return replace(
        forest,
        features=Features([*forest.features.transforms, gate]),
        nodes=np.insert(nodes, places, added.ravel()),
        tree_starts=forest.tree_starts + 2 * np.arange(forest.n_trees + 1),
        weights=np.insert(weights, places, added_weights.ravel()),
    )
