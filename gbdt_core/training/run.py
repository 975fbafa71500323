"""One boosting run: its history of losses, its early stop, and the forest of its trees."""

from dataclasses import dataclass, field

from gbdt_core.backends.base import BackendState
from gbdt_core.boosting import boost
from gbdt_core.model.forest import Forest, build_forest
from gbdt_core.params import BoostingParams
from gbdt_core.training.progress import Progress
from gbdt_core.tree.nodes import Tree


@dataclass
class History:
    """The losses after each round of a run with these params."""

    params: BoostingParams
    train: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best_rounds: int = 0  # how many rounds gave the least validation loss

    def __len__(self) -> int:
        return len(self.train)

    def record(self, train: float, validation: float | None) -> None:
        """Add the losses of one more round."""
        self.train.append(train)
        if validation is not None:
            self.validation.append(validation)
            if not self.best_rounds or validation < self.validation[self.best_rounds - 1]:
                self.best_rounds = len(self)

    @property
    def is_over(self) -> bool:
        """Whether the run has made all its rounds, or should stop early."""
        patience = self.params.early_stopping_rounds if self.validation else None
        stalled = patience is not None and len(self) - self.best_rounds >= patience
        return stalled or len(self) >= self.params.n_estimators

    @property
    def kept_rounds(self) -> int:
        """How many rounds the forest keeps: with early stopping, those up to the best."""
        stops_early = self.params.early_stopping_rounds and self.validation
        return self.best_rounds if stops_early else len(self)


class Run:
    """Takes rounds from the boosting loop, and keeps their trees and losses."""

    def __init__(self, rows: BackendState, params: BoostingParams) -> None:
        self.history = History(params)
        self._bins, self._features, self._rounds = rows.bins, rows.features, boost(rows, params)
        self._trees: list[Tree] = []

    def advance(self) -> None:
        """Boost one more round."""
        self._base, trees, train_loss, validation_loss = next(self._rounds)
        self._trees += trees
        self.history.record(train_loss, validation_loss)

    def finish(self, progress: Progress) -> Forest:
        """Boost to the last round, to an early stop or to the time limit, and return the forest."""
        history = self.history
        while True:
            self.advance()
            validation = history.validation[-1] if history.validation else None
            done = len(history) / history.params.n_estimators
            progress.report(done, len(history) - 1, history.train[-1], validation)
            if history.is_over or progress.out_of_time():
                return self.forest(history.kept_rounds)

    def forest(self, n_rounds: int) -> Forest:
        """Return the forest of the first rounds."""
        trees = self._trees[: n_rounds * len(self._base)]
        return build_forest(trees, self._bins, self._features, self._base)
