"""The keywords that both estimators take, and the options of training that they stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from gbdt_core.compute.threads import available_threads
from gbdt_core.errors import GBDTError
from gbdt_core.params import Params
from gbdt_core.training import TrainOptions
from gbdt_core.training.options import TrainParams


@dataclass(kw_only=True, repr=False, eq=False)
class Keywords(BaseEstimator):  # type: ignore[misc]
    """The fields are the service's `params`, then its table options. None means "choose"."""

    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: int | None = None
    l2_regularization: float | None = None
    subsample: float | None = None
    colsample: float | None = None
    max_bins: int | None = None
    init: Literal["mean", "zero"] | None = None
    early_stopping_rounds: int | None = None
    random_state: int | None = 0
    monotone: Mapping[str, int] | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    quantiles: Sequence[float] | None = None
    folds: int | None = None
    effort: Literal["fast", "balanced", "best"] | None = None
    time_limit: float | None = None
    loss: str | None = None

    columns: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    types: Mapping[str, str] | None = None
    offset: str | None = None
    group: str | None = None
    time: str | None = None
    date_order: str | None = None
    decimal: str | None = None

    n_jobs: int | None = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _options(self, **more: Any) -> TrainOptions:
        given = {key: value for key, value in vars(self).items() if value is not None}
        for key in given.keys() & {"columns", "ignore", "quantiles"}:
            given[key] = [given[key]] if np.isscalar(given[key]) else given[key]
        if isinstance(self.class_weight, Mapping):
            given["class_weight"] = {str(label): w for label, w in self.class_weight.items()}
        options = {key: given[key] for key in TrainOptions.model_fields if key in given}
        params = {key: given[key] for key in Params.model_fields if key in given}
        try:
            return TrainOptions(params=TrainParams(**params), **options, **more)
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"{fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}."
            raise GBDTError("invalid_option", message) from None

    def _n_threads(self) -> int:
        if not self.n_jobs:
            return available_threads()
        return self.n_jobs if self.n_jobs > 0 else max(1, available_threads() + 1 + self.n_jobs)
