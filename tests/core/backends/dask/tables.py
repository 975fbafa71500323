"""Tables of several blocks of rows, and the check that two models are the same."""

import numpy as np
import polars as pl
import pytest

from gbdt_core.backends.dask.backend import DaskBackend
from gbdt_core.backends.dask.pieces import SentPiece
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.model.formats.stored import to_stored
from gbdt_core.training import TrainOptions, train

TARGETS = ("price", "kind", "sold", "visits")


def frame(n_rows, seed=0):
    random = np.random.default_rng(seed)
    x, shop = random.standard_normal((3, n_rows)), random.zipf(1.3, n_rows) % 300
    signal = np.sin(2 * x[0]) + x[1] * x[2] + (shop % 7 == 0) + random.standard_normal(n_rows) / 2
    holes = random.random((2, n_rows)) < 0.1
    return pl.DataFrame(
        {
            "a": x[0],
            "b": np.where(holes[0], np.nan, x[1]),
            "c": x[2].astype(np.float32),
            "shop": [None if hole else f"shop {s}" for s, hole in zip(shop, holes[1], strict=True)],
            "day": np.datetime64("2024-01-01") + random.integers(0, 700, n_rows),
            "w": random.exponential(size=n_rows) * (random.random(n_rows) > 0.05),
            "price": 1e6 + signal,
            "kind": np.array(["low", "mid", "high"])[np.digitize(signal, [-0.5, 0.7])],
            "sold": signal > 0.3,
            "visits": random.poisson(np.exp(np.tanh(signal))),
        }
    )


def options_for(target, weight=None, offset=None, **params):
    ignore = [name for name in TARGETS if name != target] + ([] if weight else ["w"])
    params = {"n_estimators": 6} | params
    return TrainOptions(target=target, weight=weight, offset=offset, ignore=ignore, params=params)


def in_pieces(data, *cuts):
    table = as_table(data)
    bounds = zip((0, *cuts), (*cuts, table.n_rows), strict=True)
    return [SentPiece(table.take(slice(start, stop))) for start, stop in bounds]


def train_on_cluster(cluster, pieces, options, validation=None, progress=None):
    return train(DaskBackend(cluster, pieces, validation), options, listener=progress)


def train_locally(table, options, validation=None, n_threads=None):
    return train(LocalBackend(table, validation, n_threads), options)


def assert_same(ours, theirs):
    """All that is stored is equal to the bit, but for the last digits of the metrics."""
    ours, theirs = to_stored(ours), to_stored(theirs)
    metrics = [stored["report"].pop("metrics") for stored in (ours, theirs)]
    np.testing.assert_equal(ours, theirs)
    _assert_close(*metrics, 0)


def _assert_close(ours, theirs, tolerance):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        for key in theirs:
            is_from_curve = key in ("auc", "average_precision", "ks")  # which workers send binned
            _assert_close(ours[key], theirs[key], 5e-4 if is_from_curve else 1e-8)
    elif isinstance(theirs, list) and theirs and isinstance(theirs[0], dict):
        for our_row, their_row in zip(ours, theirs, strict=True):
            _assert_close(our_row, their_row, tolerance)
    elif isinstance(theirs, list):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    else:
        assert ours == (
            pytest.approx(theirs, 1e-12, tolerance) if type(theirs) is float else theirs
        )
