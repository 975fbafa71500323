"""Small models of every kind, on a table with every type of column."""

from functools import cache

import numpy as np

from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.training import TrainOptions, train

N_ROWS = 1200
RECIPES = {
    "regression": ("amount", {"params": {"folds": 2}}),
    "poisson with an offset": ("count", {"offset": "exposure", "params": {"loss": "poisson"}}),
    "one quantile": ("amount", {"params": {"quantiles": [0.8]}}),
    "quantiles": ("amount", {"params": {"quantiles": [0.45, 0.5, 0.55]}}),
    "binary with a threshold": ("flag", {"threshold": 0.3}),
    "binary by squared error": ("bit", {"params": {"loss": "squared_error", "learning_rate": 0.5}}),
    "multiclass": ("size", {"positive_class": "large"}),
    "auto regression": ("amount", {"params": {"n_estimators": None}}),
    "auto multiclass": ("size", {"params": {"n_estimators": None, "effort": "fast"}}),
}


@cache
def columns():
    """Features, then outcomes."""
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=N_ROWS), rng.integers(0, 150, N_ROWS)
    day, city = rng.integers(20180130, 20180132, N_ROWS), rng.choice(["Oslo", "价格", ""], N_ROWS)
    when = rng.integers(-3e8, 2e9, N_ROWS).astype("datetime64[s]")
    month = when.astype("datetime64[M]").astype(int) % 12
    hour = when.astype("datetime64[h]").astype(int) % 24
    gap = rng.random(N_ROWS) < 0.15
    signal = np.where(gap, 3, x) + np.sin(shop) + day % 2 + (city == "") + (month > 5) + (hour > 9)
    signal += rng.normal(0, 1, N_ROWS)
    features = {
        "x [cm]": np.where(gap, np.nan, x),
        "prediction": day,
        "city": city,
        "shop": [f"shop {i}" for i in shop],
        "when": when,
    }
    return features, {
        "amount": signal,
        "count": rng.poisson(np.exp(signal / 4)),
        "flag": signal > 2,
        "bit": (signal > 2).astype(int),
        "size": np.array(["small", "large", "huge"])[np.digitize(signal, [1, 3])],
        "exposure": rng.normal(0, 0.2, N_ROWS),
    }


@cache
def trained(kind):
    target, options = RECIPES[kind]
    features, outcomes = columns()
    params = {"n_estimators": 12} | options.get("params", {})
    options = options | {"target": target, "columns": list(features), "params": params}
    return train(LocalBackend(as_table(features | outcomes), None, 1), TrainOptions(**options))


def new_rows():
    """With missing, unseen and infinite cells, and dates far from those of training."""
    features, outcomes = columns()
    rng = np.random.default_rng(1)
    rows = {name: rng.permutation(np.array(cells)) for name, cells in features.items()}
    rows["exposure"] = outcomes["exposure"]
    rows["x [cm]"][:2] = np.inf, -np.inf
    rows["prediction"] = np.where(rng.random(N_ROWS) < 0.1, np.nan, rows["prediction"])
    rows["city"][::7] = "Bodø"
    rows["shop"][::9], rows["shop"][1::9] = "new", ""
    rows["when"][::5] = rng.integers(-9e9, 9e9, N_ROWS // 5).astype("datetime64[s]")
    rows["when"][1::11] = np.datetime64("NaT", "s")
    return rows
