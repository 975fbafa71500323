"""A boosting run in progress, and the rule for stopping early."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gbdt_core.boosting.boost import Workspace, boost
from gbdt_core.boosting.progress import Monitor
from gbdt_core.compute.arrays import Floats
from gbdt_core.inputs import Input
from gbdt_core.model.build import build_forest
from gbdt_core.model.forest import Forest
from gbdt_core.params import BoostingParams
from gbdt_core.tree.bins import Bins
from gbdt_core.tree.nodes import Tree


@dataclass
class History:
    """The loss after each round."""

    train: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best_rounds: int = 0  # how many rounds gave the least validation loss

    def __len__(self) -> int:
        return len(self.train)

    def record(self, train: float, validation: float | None) -> None:
        self.train.append(train)
        if validation is not None:
            self.validation.append(validation)
            if not self.best_rounds or validation < self.validation[self.best_rounds - 1]:
                self.best_rounds = len(self)

    def is_over(self, settings: BoostingParams) -> bool:
        patience = settings.early_stopping_rounds if self.validation else None
        stalled = patience is not None and len(self) - self.best_rounds >= patience
        return stalled or len(self) >= settings.n_estimators

    def kept_rounds(self, settings: BoostingParams) -> int:
        return self.best_rounds if settings.early_stopping_rounds and self.validation else len(self)


class Run:
    def __init__(
        self,
        rows: Workspace,
        base: Floats,
        bins: Bins,
        inputs: Sequence[Input],
        settings: BoostingParams,
    ) -> None:
        self.settings, self.history = settings, History()
        self._base, self._bins, self._inputs = base, bins, inputs
        self._rounds = boost(rows, base)
        self._trees: list[Tree] = []

    def advance(self) -> None:
        trees, train_loss, validation_loss = next(self._rounds)
        self._trees += trees
        self.history.record(train_loss, validation_loss)

    def finish(self, monitor: Monitor) -> Forest:
        """Run to the last round, to an early stop or to the time limit."""
        history = self.history
        while True:
            self.advance()
            validation = history.validation[-1] if history.validation else None
            done = len(history) / self.settings.n_estimators
            monitor.report(done, len(history) - 1, history.train[-1], validation)
            if history.is_over(self.settings) or monitor.out_of_time():
                return self.forest(history.kept_rounds(self.settings))

    def forest(self, n_rounds: int) -> Forest:
        trees = self._trees[: n_rounds * len(self._base)]
        return build_forest(trees, self._bins, self._inputs, self._base)
