"""SHAP values beside LightGBM's and XGBoost's, on the very trees that each of them trained.

python -m benchmarks.shap
"""

from collections.abc import Callable

import lightgbm
import numpy as np
import xgboost

from benchmarks.report import publish, race, table
from benchmarks.synthetic import dense
from gbdt_core.any_model import tree_model
from gbdt_core.any_model.exchange import read_model
from gbdt_core.compute.arrays import Floats
from gbdt_core.compute.threads import available_threads
from gbdt_core.data import Encoded
from gbdt_core.model import Model
from gbdt_core.model.explain import shap_values

N_TREES, N_LEAVES, N_COLUMNS = 100, 63, 28


def compare(name: str, theirs: Callable[[], Floats], model: Model, rows: Floats) -> list[str]:
    def ours() -> Floats:
        return shap_values(model.forest, Encoded(rows), available_threads())[:, 0]

    difference = np.abs(ours() - theirs()[:, :-1]).max()
    peer, own = map(np.median, race({name: theirs, "ours": ours}, repeats=3).values())
    return [name, f"{peer:.2f} s", f"{own:.3f} s", f"{peer / own:.1f}×", f"{difference:.0e}"]


def main() -> None:
    x, y = dense(50_000, N_COLUMNS, "regression")
    rows, _ = dense(10_000, N_COLUMNS, "regression", seed=1)
    n_threads = available_threads()

    settings = {"num_leaves": N_LEAVES, "num_threads": n_threads, "verbose": -1}
    light = lightgbm.train(settings, lightgbm.Dataset(x, y), N_TREES)
    leaf_wise = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": N_LEAVES, "eta": 0.1}
    extreme = xgboost.train(leaf_wise | {"nthread": n_threads}, xgboost.DMatrix(x, y), N_TREES)
    matrix = xgboost.DMatrix(rows)

    results = [
        compare(
            f"LightGBM {lightgbm.__version__}",
            lambda: light.predict(rows, pred_contrib=True, num_threads=n_threads),
            tree_model(read_model(light.model_to_string().encode(), "lightgbm")),
            rows,
        ),
        compare(
            f"XGBoost {xgboost.__version__}",
            lambda: extreme.predict(matrix, pred_contribs=True),
            tree_model(read_model(bytes(extreme.save_raw("json")), "xgboost")),
            rows,
        ),
    ]
    header = ["Peer", "Its time", "Ours", "Ratio", "Largest difference"]
    publish("speed.md", "shap", table(header, results))


if __name__ == "__main__":
    main()
