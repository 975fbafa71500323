"""LightGBM's and XGBoost's Python interfaces, by their own names, over our booster.

A script imports `gbdt_core.compat.lightgbm` or `gbdt_core.compat.xgboost` in place of its library.
Those two packages are laid out as the libraries are, and say what their keywords mean. The modules
beside them hold what both share. The names that only one of the libraries has are also here.
"""

from typing import Any

from gbdt_core.compat import refusals
from gbdt_core.compat.lightgbm import (
    Dataset,
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from gbdt_core.compat.xgboost import DMatrix, XGBClassifier, XGBRanker, XGBRegressor
from gbdt_core.compat.xgboost.callback import EarlyStopping

__all__ = [
    "DMatrix",
    "Dataset",
    "EarlyStopping",
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]


def __getattr__(name: str) -> Any:
    if name in ("train", "cv", "Booster", "callback"):
        raise AttributeError(
            f"LightGBM and XGBoost each have their own {name}. Import gbdt_core.compat.lightgbm "
            "or gbdt_core.compat.xgboost in place of gbdt_core.compat."
        )
    return refusals.absent_function(__name__, name)
