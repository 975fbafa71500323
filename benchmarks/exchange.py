"""A LightGBM model, scored by LightGBM and, once imported, by our estimator.

python -m benchmarks.exchange
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
from scipy.special import ndtr

from benchmarks.report import publish, race, table
from benchmarks.synthetic import dense
from gbdt_core import GBDTRegressor
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import available_threads

N_TREES, N_LEAVES, N_COLUMNS, N_LEVELS = 100, 63, 28, 50
N_TRAINED, N_SCORED, N_SINGLES = 50_000, 200_000, 2_000


def one_by_one(predict: Callable[[Floats], object], rows: Floats) -> None:
    for row in range(N_SINGLES):
        predict(rows[row : row + 1])


def compare(n_categories: int) -> Iterator[list[str]]:
    x, y = dense(N_TRAINED + N_SCORED, N_COLUMNS, "regression")
    x[:, :n_categories] = np.floor(N_LEVELS * ndtr(x[:, :n_categories]))  # equally frequent
    data = lightgbm.Dataset(
        x[:N_TRAINED], y[:N_TRAINED], categorical_feature=[*range(n_categories)]
    )
    settings = {"num_leaves": N_LEAVES, "num_threads": available_threads(), "verbose": -1}
    booster = lightgbm.train(settings, data, N_TREES)
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(path := Path(folder, "model.txt"))
        model = GBDTRegressor.load(path, "lightgbm")
    rows = x[N_TRAINED:]
    sides = {"LightGBM": booster.predict, "ours": model.predict}
    difference = np.abs(model.predict(rows) - booster.predict(rows)).max()
    batch = race({name: partial(predict, rows) for name, predict in sides.items()}, 7)
    singly = race({name: partial(one_by_one, predict, rows) for name, predict in sides.items()}, 7)
    for n_rows, seconds, scale, unit in (
        (N_SCORED, batch, 1e3, "ms"),
        (1, singly, 1e6 / N_SINGLES, "µs"),
    ):
        peer, own = (scale * np.median(each) for each in seconds.values())
        times = [f"{peer:.0f} {unit}", f"{own:.0f} {unit}", f"{peer / own:.1f}×"]
        yield [str(n_categories), f"{n_rows:,}", *times, f"{difference:.0g}"]


def main() -> None:
    header = ["Category columns", "Rows", "LightGBM", "Ours", "Ratio", "Largest difference"]
    results = table(header, [*compare(n_categories=0), *compare(n_categories=4)])
    publish("speed.md", "imported", results, "lightgbm")


if __name__ == "__main__":
    main()
