"""The estimator for times to an event. Pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Targets
from gbdt_core.data.parse.durations import DurationUnit, Time
from gbdt_core.data.parse.events import check_event_name, read_events
from gbdt_core.data.table.build import from_columns
from gbdt_core.estimators.arguments import FitArguments
from gbdt_core.estimators.tables import Array, Data, to_column
from gbdt_core.estimators.tabular import TabularEstimator
from gbdt_core.metrics.durations import concordance
from gbdt_core.training.progress import Listener


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTSurvival(TabularEstimator):
    """Boosted trees for right-censored durations, under Cox's proportional hazards."""

    event_value: Any = None
    duration_unit: DurationUnit | None = None
    holdout: Literal["auto", "random"] | None = None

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
        """Fit a model to durations [row].

        `event` [row] is `event_value`, or else 1 or true, where a duration has ended. `validation`
        is `(X, duration, event)`.
        """
        if self.event_value is None:
            check_event_name(str(getattr(event, "name", "")))
        held_out = FitArguments.of_validation(validation, "event")
        return self._fit(FitArguments(X, duration, sample_weight, event=event), held_out, callbacks)

    def predict(self, X: Data) -> Floats:
        """Return the risks [row]. Higher is sooner."""
        return self._predict(X).response

    def predict_survival(self, X: Data, times: Sequence[Time]) -> Floats:
        """Return the chance [row, time] of lasting past each of these times.

        A time is a timedelta, or a number in `duration_unit_`. Past the longest duration of
        training, the chance is NaN.
        """
        wanted = list(times if isinstance(times, list | tuple) else np.asarray(times).ravel())
        return np.asarray(self._predict(X, times=wanted).fields["survival"])

    def score(self, X: Data, duration: Data, event: Data) -> float:
        """Return the concordance of the risks with the durations."""
        model = self._fitted_model()
        table = from_columns(["duration", "event"], [to_column(duration), to_column(event)])
        durations = model.schema.raw_column(table, 0, model.schema.target.name)
        events = read_events(table.raw_column(1), model.schema.target)
        targets = Targets(model.objective.read_labels(durations), event=events)
        index = concordance(targets, self.predict(X))
        return 0.5 if index is None else index

    @property
    def duration_unit_(self) -> DurationUnit | None:
        """The unit in which the model counts durations, if it knows one."""
        return self._fitted_model().schema.target.duration_unit

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        return {"task": "survival", "event": "event"}

    def _task(self, y: Array) -> str:
        return "survival"
