"""Our estimators and the peers', at equal settings or at their defaults."""

from typing import Any

import catboost
import lightgbm
import xgboost

from benchmarks.synthetic import Task
from gbdt_core import GBDTClassifier, GBDTRegressor

THREADS = 2
OURS = "Ours"
LEAST_ROWS = 20  # in a leaf of a regression
LEAST_HESSIAN = 1  # in a leaf of a classifier


def ours(task: Task, **params: Any) -> Any:
    return (GBDTRegressor if task == "regression" else GBDTClassifier)(n_jobs=THREADS, **params)


def lightgbm_model(task: Task, **params: Any) -> Any:
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    return kind(n_jobs=THREADS, verbose=-1, **params)


def xgboost_model(task: Task, **params: Any) -> Any:
    kind = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    return kind(n_jobs=THREADS, enable_categorical=True, **params)


def catboost_model(task: Task, **params: Any) -> Any:
    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    return kind(thread_count=THREADS, verbose=0, allow_writing_files=False, **params)


def at_equal_settings(task: Task, leaves: int) -> dict[str, Any]:
    """Return models of 100 rounds at a rate of 0.1, grown leaf by leaf over 255 bins.

    None has a penalty. XGBoost and hessboost cannot limit a leaf's rows, only its sum of hessians.
    Under squared loss the two are the same. For classes, all libraries limit the hessians alone.
    """
    least_rows = LEAST_ROWS if task == "regression" else 1
    shared = {
        "n_estimators": 100,
        "learning_rate": 0.1,
        "min_child_weight": 0 if task == "regression" else LEAST_HESSIAN,
    }
    return {
        OURS: ours(task, max_leaves=leaves, min_samples_leaf=least_rows, **shared),
        "LightGBM": lightgbm_model(task, num_leaves=leaves, min_child_samples=least_rows, **shared),
        "XGBoost": xgboost_model(task, **_in_xgboost_names(task, leaves)),
    }


def hessboost_at_equal_settings(task: Task, leaves: int) -> Any:
    """Return hessboost's model with the settings of `at_equal_settings`."""
    # It needs Python 3.12, which the benchmarks that do not call this can do without.
    from hessboost.sklearn import HessboostClassifier, HessboostRegressor

    kind = HessboostRegressor if task == "regression" else HessboostClassifier
    return kind(n_jobs=THREADS, **_in_xgboost_names(task, leaves))


def _in_xgboost_names(task: Task, leaves: int) -> dict[str, Any]:
    """Return the equal settings as XGBoost and hessboost take them."""
    return {
        "n_estimators": 100,
        "learning_rate": 0.1,
        "tree_method": "hist",
        "max_bin": 255,
        "grow_policy": "lossguide",
        "max_leaves": leaves,
        "max_depth": 0,
        "min_child_weight": LEAST_ROWS if task == "regression" else LEAST_HESSIAN,
        "reg_lambda": 0,
    }
