"""`gbdt_core.compat` beside LightGBM and XGBoost, with the same keywords, on real tables.

python -m benchmarks.switching
"""

import warnings
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import lightgbm
import xgboost

from benchmarks import real
from benchmarks.peers import THREADS
from benchmarks.report import publish, race, table
from gbdt_core import compat, training

TABLES = ("puma", "abalone", "satellite", "diamonds", "ames", "flights", "credit_data", "hpc_data")
SEEDS = range(3)
SHARED = {"n_estimators": 200, "learning_rate": 0.05, "colsample_bytree": 0.8, "n_jobs": THREADS}
# The prefix of a library's estimators, the library, and the keywords that only it has.
LIBRARIES: dict[str, tuple[Any, dict[str, Any]]] = {
    "LGBM": (lightgbm, {"num_leaves": 31, "verbose": -1}),
    "XGB": (xgboost, {"max_depth": 6, "enable_categorical": True}),
}


def compare(name: str, prefix: str) -> tuple[float, float]:
    """Return our test loss as a share of the original's, and how many times as fast we train."""
    task = real.TABLES[name].task
    library, keywords = LIBRARIES[prefix]
    kind = prefix + ("Regressor" if task == "regression" else "Classifier")
    losses = []
    leads = []
    for seed in SEEDS:
        split = real.with_categories(real.load(name, seed))
        own, peer = (getattr(each, kind)(**SHARED, **keywords) for each in (compat, library))
        fits = {"own": partial(own.fit, *split[:2]), "peer": partial(peer.fit, *split[:2])}
        seconds = race(fits, repeats=1)
        leads.append(seconds["peer"][0] / seconds["own"][0])
        losses.append(real.held_out_loss(own, split, task) / real.held_out_loss(peer, split, task))
    return geometric_mean(losses), median(leads)


def main() -> None:
    warnings.simplefilter("ignore")
    training.warm_up()
    found = {name: [x for each in LIBRARIES for x in compare(name, each)] for name in TABLES}
    found["**Geometric mean**"] = [geometric_mean(c) for c in zip(*found.values(), strict=True)]
    rows = [
        [n, f"{a:.3f}", f"{b:.1f}×", f"{c:.3f}", f"{d:.1f}×"] for n, (a, b, c, d) in found.items()
    ]
    header = ["Table", "Loss ÷ LightGBM's", "Speed", "Loss ÷ XGBoost's", "Speed"]
    publish("speed.md", "switching", table(header, rows), "lightgbm", "xgboost-cpu")


if __name__ == "__main__":
    main()
