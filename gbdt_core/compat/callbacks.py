"""The results of a round, from which both libraries' callbacks learn how a fit is going."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    """One metric of one set. LightGBM's own callbacks read these names, and pickles name it."""

    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool

    @property
    def metric_std_dev(self) -> None:
        """Only a mean over folds has one."""

    def is_cv_result(self) -> bool:
        """Say that it is no mean over folds."""
        return False


class MeanResult(NamedTuple):
    """One metric of one set, as a mean over the folds of a cross-validation."""

    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool
    metric_std_dev: float

    def is_cv_result(self) -> bool:
        """Say that it is a mean over folds."""
        return True


def mean_over_folds(by_fold: Sequence[Sequence[Result]]) -> list[MeanResult]:
    """Return the mean and the standard deviation of each of the results that all folds have."""
    means = []
    for results in zip(*by_fold, strict=True):
        set_name, metric_name, _, maximize = results[0]
        values = np.array([each.metric_value for each in results])
        mean, deviation = float(values.mean()), float(values.std())
        means.append(MeanResult(set_name, metric_name, mean, maximize, deviation))
    return means
