"""What one model has served on some days, and the figures that follow from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np

from app.cache import LoadedModel
from app.monitoring.periods import Days
from app.store import Store
from app.store.predictions import Pairs
from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Targets
from gbdt_core.model import Model
from gbdt_core.model.table_drift import drift_of
from gbdt_core.monitoring.drift import Drift

_MOST_SCORES = 1_000_000  # of a model's latest rows, from which the live metrics are taken


@dataclass(frozen=True, eq=False)
class Activity:
    """A model's histograms [histogram, bin] by day, and its predictions that have an outcome."""

    loaded: LoadedModel
    counts: dict[date, Ints]
    pairs: Pairs | None

    @classmethod
    def read(cls, store: Store, loaded: LoadedModel, spans: Sequence[Days]) -> Self:
        """Read what a model has served within these spans of days, which come in order."""
        since = spans[0].first
        until = spans[-1].last
        stored = store.served.counts(loaded.id, since, until)
        counts = {date.fromisoformat(day): histograms for day, histograms in stored}
        most = _MOST_SCORES // loaded.model.forest.n_outputs
        whole = cls(loaded, counts, store.predictions.pairs(loaded.id, since, until, most))
        return whole._on(lambda day: any(span.holds(day) for span in spans))

    def within(self, span: Days) -> Self:
        """Return the part that falls in a span of days."""
        return self._on(span.holds)

    @cached_property
    def days(self) -> set[date]:
        """The days on which rows were counted, or predictions made that now have an outcome."""
        if self.pairs is None:
            return set(self.counts)
        return {*self.counts, *np.unique(self.pairs.days).tolist()}

    @cached_property
    def drift(self) -> Drift | None:
        """The drift of all the rows, or None if the model has no profile."""
        model = self.loaded.model
        if model.profile is None:
            return None
        return drift_of(model, sum(self.counts.values(), np.zeros_like(model.profile.counts)))

    @cached_property
    def accuracy(self) -> dict[str, Any]:
        """The figures that `measure` gives for this model's pairs."""
        return measure(self.loaded.model, self.pairs)

    def _on(self, is_wanted: Callable[[date], bool]) -> Self:
        days = set(filter(is_wanted, self.days))
        if days == self.days:
            return self
        counts = {day: histograms for day, histograms in self.counts.items() if day in days}
        if self.pairs is None:
            return type(self)(self.loaded, counts, None)
        rows = np.flatnonzero(np.isin(self.pairs.days, np.array(list(days), "datetime64[D]")))
        return type(self)(self.loaded, counts, self.pairs.take(rows) if len(rows) else None)


def pooled_accuracy(activities: Sequence[Activity]) -> dict[str, Any]:
    """Measure the pairs of the last model that has any, with those of the models that are like it.

    The raw scores of a model with another loss, target or threshold mean something else.
    """
    measured = [each for each in activities if each.pairs is not None]
    if not measured:
        return activities[-1].accuracy
    model = measured[-1].loaded.model
    alike = [each for each in measured if _meaning(each.loaded.model) == _meaning(model)]
    if len(alike) == 1:
        return alike[0].accuracy
    return measure(model, Pairs.concatenate([each.pairs for each in alike if each.pairs]))


def measure(model: Model, pairs: Pairs | None) -> dict[str, Any]:
    """Return the number of pairs, their metrics, and how often their intervals held the outcome."""
    figures: dict[str, Any] = {"n_outcomes": 0, "metrics": None, "coverage": None, "interval": None}
    if pairs is None:
        return figures
    arrays: dict[str, Any] = dict(pairs.outcomes)
    if "group" in arrays:
        arrays["group"] = np.unique(arrays["group"], return_inverse=True)[1]
    targets = Targets(**arrays)
    figures["n_outcomes"] = len(targets)
    figures["metrics"] = model.objective.evaluator.metrics(targets, pairs.raw)
    has_interval = ~np.isnan(pairs.intervals[:, 0])
    if has_interval.any():
        asked, low, high = pairs.intervals[has_interval].T
        actual = targets.labels[has_interval]
        figures["coverage"] = float(np.mean((low <= actual) & (actual <= high)))
        figures["interval"] = round(float(asked.mean()), 6)
    return figures


def _meaning(model: Model) -> tuple[object, ...]:
    """Return all that decides how a model's raw scores are read."""
    objective = model.objective
    return model.schema.target, objective.loss, objective.params, objective.describe()
