"""Stands in for `xgboost`: `import gbdt_core.compat.xgboost as xgb`."""

from typing import Any

from gbdt_core.compat import refusals
from gbdt_core.compat.xgboost import callback
from gbdt_core.compat.xgboost.core import Booster, DMatrix, QuantileDMatrix
from gbdt_core.compat.xgboost.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor
from gbdt_core.compat.xgboost.training import cv, train

__all__ = [
    "Booster",
    "DMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "cv",
    "train",
]


def __getattr__(name: str) -> Any:
    return refusals.absent_function(__name__, name)
