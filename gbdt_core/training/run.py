"""One boosting run: its history of losses, its early stop, and the forest of its trees."""

from dataclasses import dataclass, field

from gbdt_core.backends.base import BackendState, TrainingMatrix
from gbdt_core.backends.local import BinnedMatrix, LocalState
from gbdt_core.boosting import boost
from gbdt_core.compute.threads import ThreadPool
from gbdt_core.model.forest import Forest
from gbdt_core.model.from_grown import build_forest
from gbdt_core.objectives import Objective
from gbdt_core.params import BoostingParams
from gbdt_core.training.progress import Progress
from gbdt_core.tree.nodes import Tree


@dataclass
class Losses:
    """The losses after each round of a run with these params. Less is always better."""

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
    def latest(self) -> float:
        """The last round's loss on the held-out rows or, without any, on the training rows."""
        return self.validation[-1] if self.validation else self.train[-1]

    @property
    def is_over(self) -> bool:
        """Whether the run has made all its rounds, or should stop early."""
        patience = self.params.early_stopping_rounds if self.validation else None
        has_stalled = patience is not None and len(self) - self.best_rounds >= patience
        return has_stalled or len(self) >= self.params.n_estimators

    @property
    def share_done(self) -> float:
        """How far the run has come, from 0 to 1."""
        return 1.0 if self.is_over else len(self) / self.params.n_estimators

    @property
    def kept_rounds(self) -> int:
        """How many rounds the forest keeps: with early stopping, those up to the best."""
        stops_early = self.params.early_stopping_rounds and self.validation
        return self.best_rounds if stops_early else len(self)


class Run:
    """Takes rounds from the boosting loop, and keeps their trees and losses."""

    def __init__(self, rows: BackendState, params: BoostingParams) -> None:
        self.history = Losses(params)
        self._bins = rows.bins
        self._features = rows.features
        self._rounds = boost(rows, params)
        self._trees: list[Tree] = []

    def advance(self) -> None:
        """Boost one more round."""
        latest = next(self._rounds)
        self._base_value = latest.base_value
        self._trees += latest.trees
        self.history.record(latest.train_loss, latest.validation_loss)

    def finish(self, progress: Progress) -> Forest:
        """Boost to the last round, to an early stop or to the time limit, and return the forest."""
        history = self.history
        while True:
            self.advance()
            validation_loss = history.validation[-1] if history.validation else None
            share_done = len(history) / history.params.n_estimators
            progress.report(share_done, len(history) - 1, history.train[-1], validation_loss)
            if history.is_over or progress.out_of_time():
                return self.forest(history.kept_rounds)

    def forest(self, n_rounds: int) -> Forest:
        """Return the forest of the first `n_rounds` rounds."""
        n_outputs = len(self._base_value)
        trees = self._trees[: n_rounds * n_outputs]
        return build_forest(trees, self._bins, self._features, self._base_value)


def fit_forest(
    matrix: TrainingMatrix, objective: Objective, params: BoostingParams, pool: ThreadPool
) -> Forest:
    """Boost a small forest in this process, with no validation, time limit or report."""
    binned = BinnedMatrix.of(matrix, None, params.max_bins, pool)
    return Run(LocalState(binned, objective, params, pool), params).finish(Progress())
