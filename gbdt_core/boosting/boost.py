"""Gradient boosting: the textbook loop."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from gbdt_core.compute.arrays import Floats
from gbdt_core.tree.nodes import Tree


class Workspace(Protocol):
    """The rows of a fit with their running scores, wherever they live."""

    def start_from(self, base: Floats) -> None: ...

    def take_gradients(self) -> tuple[float, float | None]:
        """Also returns the loss on the training rows, and on the validation rows if any."""

    def grow_tree(self, output: int) -> Tree: ...

    def set_leaves(self, tree: Tree, output: int) -> None: ...

    def add_tree(self, tree: Tree, output: int) -> None: ...


class Round(NamedTuple):
    trees: list[Tree]  # one for each output
    train_loss: float
    validation_loss: float | None


def boost(rows: Workspace, base: Floats) -> Iterator[Round]:
    """Rounds of boosting, for as long as the caller asks for them."""
    rows.start_from(base)
    rows.take_gradients()
    while True:
        trees = []
        for output in range(len(base)):
            tree = rows.grow_tree(output)
            rows.set_leaves(tree, output)
            rows.add_tree(tree, output)
            trees.append(tree)
        yield Round(trees, *rows.take_gradients())
