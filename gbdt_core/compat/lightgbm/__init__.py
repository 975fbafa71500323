"""Stands in for `lightgbm`: `import gbdt_core.compat.lightgbm as lgb`."""

from typing import Any

from gbdt_core.compat import refusals
from gbdt_core.compat.lightgbm import callback
from gbdt_core.compat.lightgbm.basic import Booster, Dataset
from gbdt_core.compat.lightgbm.callback import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from gbdt_core.compat.lightgbm.engine import CVBooster, cv, train
from gbdt_core.compat.lightgbm.sklearn import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor

__all__ = [
    "Booster",
    "CVBooster",
    "Dataset",
    "EarlyStopException",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
    "callback",
    "cv",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
    "train",
]


def __getattr__(name: str) -> Any:
    return refusals.absent_function(__name__, name)
