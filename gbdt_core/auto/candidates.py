"""The settings that automatic mode tries."""

from gbdt_core.params import Params
from gbdt_core.plain import given_settings
from gbdt_core.settings import Settings


def candidates(params: Params, n_rows: int) -> dict[str, Settings]:
    shared = {
        "n_estimators": 1000,
        "learning_rate": 0.05,
        "early_stopping_rounds": 60,
        "min_samples_leaf": min(max(n_rows // 50, 1), 5),
        "l2_regularization": 1.0,
        "subsample": 0.8,
        "colsample": 0.5,
    }
    shapes = {
        "symmetric": {"symmetric": True, "max_depth": 6, "max_leaves": 64},
        "deep": {"n_thresholds": 4},
    }
    return {
        name: Settings(**{**shared, **shape, **given_settings(params)})
        for name, shape in shapes.items()
    }
