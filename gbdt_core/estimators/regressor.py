"""The scikit-learn regressor. Released pickles name this module, so it must keep its path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from gbdt_core.compute.arrays import Floats
from gbdt_core.estimators.partitioned import by_partition
from gbdt_core.estimators.tables import Array, Data
from gbdt_core.estimators.tabular import TabularEstimator


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRegressor(RegressorMixin, TabularEstimator):  # type: ignore[misc]
    """Boosted trees that predict a number, or several quantiles of it.

    With `n_estimators` it boosts that many rounds. Without, it chooses every setting that was not
    given by cross-validation. `X` may hold numbers, text, dates and missing values.
    """

    quantiles: Sequence[float] | None = None
    huber_delta: float | None = None
    tweedie_power: float | None = None
    holdout: Literal["auto", "random"] | None = None

    _tasks = ("regression", "multioutput")

    @classmethod
    def _imported_task(cls) -> dict[str, Any]:
        return {"task": "regression"}

    @by_partition
    def predict(self, X: Data) -> Floats:
        """Return the predictions [row], [row, quantile] or [row, target]."""
        return self._predict(X).response

    @by_partition
    def predict_interval(self, X: Data, coverage: float = 0.9) -> Floats:
        """Return conformal intervals [row, (low, high)], from the errors on held-out rows."""
        bounds = self._predict(X, interval=coverage).intervals
        assert bounds is not None
        return bounds

    def _task(self, y: Array) -> str:
        return "regression" if y.ndim == 1 else "multioutput"

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
