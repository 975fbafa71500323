"""A LightGBM model, scored by LightGBM and, once imported, by our estimator.

python -m benchmarks.exchange [--rows 200000] [--threads 2]
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np

from gbdt_core import GBDTRegressor

N_TREES, N_LEAVES, N_COLUMNS = 100, 63, 28


def compare(
    name: str, theirs: Callable[[], object], ours: Callable[[], object], calls: int
) -> None:
    """The best of five turns each, taken alternately."""
    turns = [[timeit.timeit(f, number=calls) / calls for f in (theirs, ours)] for _ in range(5)]
    peer, own = np.min(turns, axis=0) * 1e3
    print(f"{name}: LightGBM {peer:.4g} ms, ours {own:.4g} ms, {peer / own:.1f} times as fast")


def run(n_rows: int, n_threads: int, n_categories: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50_000 + n_rows, N_COLUMNS))
    x[:, :n_categories] = rng.integers(0, 50, (len(x), n_categories))
    y = np.sin(x[:, :14] * x[:, 14:]).sum(axis=1) + np.sin(x[:, :8]).sum(axis=1)
    data = lightgbm.Dataset(x[:50_000], y[:50_000], categorical_feature=list(range(n_categories)))
    settings = {"num_leaves": N_LEAVES, "num_threads": n_threads, "verbose": -1}
    booster = lightgbm.train(settings, data, N_TREES)
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(path := Path(folder, "model.txt"))
        model = GBDTRegressor.load(path, "lightgbm").set_params(n_jobs=n_threads)
    rows, row = x[50_000:], x[-1:]
    difference = np.abs(model.predict(rows) - booster.predict(rows)).max()
    print(
        f"{n_categories} of {N_COLUMNS} columns are categories; largest difference {difference:.0e}"
    )
    compare(
        f"  {n_rows:,} rows",
        lambda: booster.predict(rows, num_threads=n_threads),
        lambda: model.predict(rows),
        calls=1,
    )
    compare("  one row", lambda: booster.predict(row), lambda: model.predict(row), calls=2000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print(f"LightGBM {lightgbm.__version__}, {N_TREES} trees of {N_LEAVES} leaves")
    for n_categories in (0, 4):
        run(arguments.rows, arguments.threads, n_categories)


if __name__ == "__main__":
    main()
