"""The estimator for times to an event. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.estimators.base import Estimator
from gbdt_core.estimators.rows import Rows
from gbdt_core.estimators.tables import Array, Data, to_column
from gbdt_core.objectives.durations import concordance
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTSurvival(Estimator):
    """Boosted trees for right-censored durations, under Cox's proportional hazards."""

    _tasks = ("survival",)

    def fit(
        self,
        X: Data,
        duration: Data,
        sample_weight: Data = None,
        *,
        event: Data = None,
        validation: tuple[Data, ...] | None = None,
        callbacks: Sequence[Listener] | None = None,
    ) -> Self:
        """Fit a model to durations [row]. `event` [row] is 1 or true where one has ended.

        `validation` is `(X, duration, event)`.
        """
        held_out = Rows.of_tuple(validation, "event")
        return self._fit(Rows(X, duration, sample_weight, event=event), held_out, callbacks)

    def predict(self, X: Data) -> Floats:
        """Return the risks [row]. Higher is sooner."""
        return self._predict(X).response

    def predict_survival(self, X: Data, times: Sequence[float]) -> Floats:
        """Return the chance [row, time] of lasting past each of these times."""
        wanted = np.atleast_1d(times).astype(float).tolist()
        return np.asarray(self._predict(X, times=wanted).fields["survival"])

    def score(self, X: Data, duration: Data, event: Data) -> float:
        """Return the concordance of the risks with the durations."""
        targets = Targets(to_column(duration).astype(float), event=to_column(event).astype(float))
        found = concordance(targets, self.predict(X))
        return 0.5 if found is None else found

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        return {"task": "survival", "event": "event"}

    def _task(self, y: Array) -> str:
        return "survival"
