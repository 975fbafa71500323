"""SHAP values beside LightGBM's and XGBoost's, on the very trees that each of them trained.

python -m benchmarks.shap [--rows 10000] [--threads 2]
"""

import argparse
import time
from collections.abc import Callable

import lightgbm
import numpy as np
import xgboost

from gbdt_core.arrays import Floats
from gbdt_core.explain import shap_values, warm_up
from gbdt_core.forest import Forest
from gbdt_core.formats.exchange import read_model

N_TREES, N_LEAVES, N_COLUMNS = 100, 63, 28


def timed(compute: Callable[[], Floats]) -> tuple[float, Floats]:
    """The better of two runs."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = compute()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(
    name: str, peer: Callable[[], Floats], forest: Forest, rows: Floats, n_threads: int
) -> None:
    peer_seconds, theirs = timed(peer)
    seconds, ours = timed(lambda: shap_values(forest, rows, n_threads))
    print(
        f"{name}: {peer_seconds:.2f} s, ours {seconds:.3f} s, {peer_seconds / seconds:.1f} times "
        f"as fast; largest difference {np.abs(ours[:, 0] - theirs[:, :-1]).max():.0e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    n_threads = arguments.threads
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50_000, N_COLUMNS))
    y = np.sin(x[:, :14] * x[:, 14:]).sum(axis=1) + x[:, :8].sum(axis=1) + rng.normal(size=len(x))
    rows = rng.normal(size=(arguments.rows, N_COLUMNS))
    warm_up()

    settings = {"num_leaves": N_LEAVES, "num_threads": n_threads, "verbose": -1}
    light = lightgbm.train(settings, lightgbm.Dataset(x, y), N_TREES)
    compare(
        f"LightGBM {lightgbm.__version__}",
        lambda: light.predict(rows, pred_contrib=True, num_threads=n_threads),
        read_model(light.model_to_string().encode(), "lightgbm").forest,
        rows,
        n_threads,
    )

    leaf_wise = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": N_LEAVES, "eta": 0.1}
    extreme = xgboost.train(leaf_wise | {"nthread": n_threads}, xgboost.DMatrix(x, y), N_TREES)
    matrix = xgboost.DMatrix(rows)
    compare(
        f"XGBoost {xgboost.__version__}",
        lambda: extreme.predict(matrix, pred_contribs=True),
        read_model(bytes(extreme.save_raw("json")), "xgboost").forest,
        rows,
        n_threads,
    )


if __name__ == "__main__":
    main()
