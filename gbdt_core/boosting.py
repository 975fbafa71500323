"""Gradient boosting, as the textbook has it (Friedman 2001).

A row's score starts at the constant with the least loss. Each round fits a tree to the gradient of
the loss at the current scores, and adds a small part of that tree to them.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.tree.nodes import Tree
from gbdt_core.tree.params import GradientSums


def boost(state: "BoostingState", params: BoostingParams) -> Iterator["Round"]:
    """Yield up to `n_estimators` rounds. A caller stops early by asking for no more."""
    n_outputs = state.objective.n_outputs
    base_value = state.base_value() if params.init == "mean" else np.zeros(n_outputs)
    state.set_scores(base_value)  # F = base value
    gradients = state.gradients()  # g = dL/dF and h = d²L/dF², for every row
    for _ in range(params.n_estimators):
        trees = []
        for output in range(n_outputs):
            tree = state.grow_tree(gradients, output)  # a leaf is -sum(g) / (sum(h) + l2)
            tree = tree.scaled(params.learning_rate)
            state.add_to_scores(tree, output)  # F += learning_rate * tree(x)
            trees.append(tree)
        gradients = state.gradients()
        yield Round(base_value, trees, gradients.train_loss, gradients.validation_loss)


class Round(NamedTuple):
    """The trees of one round, and the losses once they are added."""

    base_value: Floats  # [output]
    trees: list[Tree]  # [output]
    train_loss: float
    validation_loss: float | None


class Gradients(NamedTuple):
    """What the loop sees of the gradients. Those of single rows stay where the rows are."""

    sums: list[GradientSums]  # [output]
    train_loss: float
    validation_loss: float | None


class BoostingState(Protocol):
    """The binned training rows with their scores so far. Each backend keeps its own."""

    objective: Objective

    def base_value(self) -> Floats:
        """Return the objective's best constant [output] for these rows."""

    def set_scores(self, base_value: Floats) -> None:
        """Start every row's score at the base value, plus the row's offset."""

    def gradients(self) -> Gradients:
        """Have the objective compute each row's gradient, hessian and loss at its score."""

    def grow_tree(self, gradients: Gradients, output: int) -> Tree:
        """Fit a tree to the gradients of one output."""

    def add_to_scores(self, tree: Tree, output: int) -> None:
        """Add the tree that was grown last to the scores of one output."""
