"""Our estimators and the peers', at equal settings or at their defaults."""

from typing import Any

import catboost
import lightgbm
import xgboost

from benchmarks.synthetic import Task
from gbdt_core import GBDTClassifier, GBDTRegressor

THREADS = 2
OURS = "Ours"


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
    """100 rounds at a rate of 0.1, grown leaf by leaf over 255 bins."""
    return {
        OURS: ours(task, n_estimators=100, max_leaves=leaves),
        "LightGBM": lightgbm_model(task, n_estimators=100, num_leaves=leaves),
        "XGBoost": xgboost_model(
            task,
            n_estimators=100,
            learning_rate=0.1,
            tree_method="hist",
            grow_policy="lossguide",
            max_leaves=leaves,
            max_depth=0,
        ),
    }
