"""How far the SHAP values of a model with derived inputs lie from Shapley values by brute force.

python -m benchmarks.shared_effects
"""

from collections.abc import Callable
from itertools import product
from math import comb

import numpy as np

from benchmarks.report import publish, table
from gbdt_core.backends.local import LocalBackend
from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded, as_table
from gbdt_core.model import Model
from gbdt_core.model.explain import shap_values
from gbdt_core.training import TrainOptions, train

N_ROWS, N_EXPLAINED, N_REFERENCE = 2_000, 100, 300
LOWS, HIGHS = (45, 1.4, 0, 0), (110, 2.0, 4, 4)  # of the columns a, b, c and d
TARGETS: dict[str, Callable[[Floats, Floats, Floats, Floats], Floats]] = {
    "a / b": lambda a, b, c, d: a / b,
    "c * d": lambda a, b, c, d: c * d,
    "sin(c - d)": lambda a, b, c, d: np.sin(c - d),
    "tanh(a / 20 + c - d - 4)": lambda a, b, c, d: np.tanh(a / 20 + c - d - 4),
    "1 / (1 + (a / 20 - 4)² + (c - 2)² + (d - 2)²)": lambda a, b, c, d: (
        1 / (1 + (a / 20 - 4) ** 2 + (c - 2) ** 2 + (d - 2) ** 2)
    ),
}


def brute_force(model: Model, rows: Floats, reference: Floats) -> Floats:
    """Return Shapley values [row, column], where unknown cells come from each reference row."""
    n_columns = rows.shape[1]
    effects = np.zeros(rows.shape)
    for is_known in product([False, True], repeat=n_columns):
        mixed = np.where(is_known, rows[:, None], reference).reshape(-1, n_columns)
        worth = model.predictor.score(Encoded(mixed))[0].reshape(len(rows), -1).mean(axis=1)
        for j in range(n_columns):
            n_others = sum(is_known) - is_known[j]
            weight = 1 / (n_columns * comb(n_columns - 1, n_others))
            effects[:, j] += weight * worth if is_known[j] else -weight * worth
    return effects


def train_on(x: Floats, y: Floats, params: dict[str, str]) -> Model:
    columns = as_table({**dict(zip("abcd", x.T, strict=True)), "y": y})
    options = TrainOptions.model_validate({"target": "y", "params": params})
    return train(LocalBackend(columns), options)


def errors(model: Model, x: Floats) -> list[str]:
    """Return the error as a share of the mean effect, and the share of wrong signs."""
    rows = x[:N_EXPLAINED]
    exact = brute_force(model, rows, x[-N_REFERENCE:])
    ours = shap_values(model.forest, Encoded(rows))[:, 0]
    size = np.abs(exact).mean()
    is_large = np.abs(exact) > size / 2
    wrong_signs = np.mean(ours[is_large] * exact[is_large] < 0)
    return [f"{np.abs(ours - exact).mean() / size:.0%}", f"{wrong_signs:.1%}"]


def main() -> None:
    random = np.random.default_rng(0)
    x = random.uniform(LOWS, HIGHS, (N_ROWS, len(LOWS)))
    results = []
    for name, target in TARGETS.items():
        y = target(*x.T)
        y += random.normal(0, y.std() / 20, N_ROWS)
        default = train_on(x, y, {})
        plain = train_on(x, y, {"derived": "none"})
        kinds = sorted({each["kind"] for each in default.report.chosen["derived"]})
        results.append([f"`{name}`", ", ".join(kinds), *errors(default, x), *errors(plain, x)])
    header = ["Target", "Derived inputs", "Error", "Wrong signs"]
    header += ["Error with `derived=none`", "Its wrong signs"]
    publish("accuracy.md", "shared_effects", table(header, results))


if __name__ == "__main__":
    main()
