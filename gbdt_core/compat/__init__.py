"""LightGBM's and XGBoost's scikit-learn estimators, by their own names, over our booster.

A script that uses those libraries runs here once its import is changed. A keyword that we cannot
honour is an error that names it.
"""

from gbdt_core.compat.callbacks import early_stopping, log_evaluation
from gbdt_core.compat.lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from gbdt_core.compat.xgboost import XGBClassifier, XGBRanker, XGBRegressor

__all__ = [
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
    "early_stopping",
    "log_evaluation",
]
