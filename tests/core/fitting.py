"""Shorthand for training and scoring in tests."""

import numpy as np

from gbdt_core.any_model.training import train
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.training import TrainOptions, TrainParams

X = np.arange(1.0, 201)
Y = np.sin(X / 20) + (X > 100)


def fit(columns, y, *, validation=None, n_threads=1, progress=None, **options):
    """Keywords are params or options. `n_estimators` is 20 unless given; None means automatic."""
    options = {"n_estimators": 20, **options}
    params = TrainParams(
        **{k: options.pop(k) for k in list(options) if k in TrainParams.model_fields}
    )
    held_out = validation and as_table({**validation[0], "y": validation[1]})
    options = TrainOptions(target="y", params=params, **options)
    table = as_table({**columns, "y": y})
    return train(LocalBackend(table, held_out, n_threads), options, listener=progress)


def answer(model, columns, **options):
    return model.predict(model.encode(as_table(columns)), **options)


def predict(model, columns):
    return answer(model, columns).fields["predictions"]


def warning_codes(model):
    return {notice.code for notice in model.report.warnings}


def mixed(n_rows, seed=0, n_levels=30):
    """Numbers with gaps, a category and a date; and a noisy signal from all of them."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows))
    level, day = random.integers(n_levels, size=n_rows), random.integers(700, size=n_rows)
    signal = np.sin(2 * a) + b + np.cos(level) + (day % 7 == 2) + 0.3 * random.normal(size=n_rows)
    columns = {
        "a": a,
        "b": np.where(random.random(n_rows) < 0.1, np.nan, b),
        "shop": [f"s{i}" for i in level],
        "day": (np.datetime64("2023-01-01") + day).astype(str).tolist(),
    }
    return columns, signal


def smooth(n_rows, seed=0):
    """An oblique trend, a ratio and a category, beside a column of noise."""
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, n_rows))
    weight, height = random.uniform(45, 100, n_rows), random.uniform(1, 2.2, n_rows)
    shop = random.integers(4, size=n_rows)
    y = 3 * np.tanh((a + b - c) / 2) + np.sin(weight / height / 6) + shop / 2
    columns = {"a": a, "b": b, "c": c, "weight": weight, "height": height, "noise": noise}
    return columns | {"shop": [f"s{k}" for k in shop]}, y + 0.1 * random.normal(size=n_rows)
