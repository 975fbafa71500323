"""Tables and comparisons for the tests against other libraries."""

import numpy as np
import pandas as pd

from gbdt_core.data import as_table
from gbdt_core.model.explain import expected_value, shap_values

N_ROWS = 600


def mixed_table():
    """Numbers with and without gaps, exact zeros, and a column of integer codes. Then a signal."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 5))
    X[:, 1] = rng.integers(-2, 3, N_ROWS)
    X[:, 2] = rng.integers(0, 40, N_ROWS)
    X[rng.random(N_ROWS) < 0.2, 3] = np.nan
    X[rng.random(N_ROWS) < 0.1, 2] = np.nan
    signal = X[:, 0] + np.sign(X[:, 1]) + 2 * np.isin(X[:, 2], [1, 7, 31, 32, 33, 39])
    return X, signal + 2 * np.isnan(X[:, 3]) + np.isnan(X[:, 2]) + rng.normal(0, 0.3, N_ROWS)


def named_table(cities=("Oslo", "St. Ives", "Bergen", "NA")):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(
        {
            "area": rng.normal(size=N_ROWS),
            "fixed": pd.Categorical(["same"] * N_ROWS),
            "city": pd.Categorical(rng.choice([*cities, None], N_ROWS)),
            "zone": pd.Categorical(rng.choice([30, 1, 20], N_ROWS), [30, 1, 20]),
            "lift": rng.random(N_ROWS) > 0.5,
        }
    )
    return X, X["area"] + 2 * (X["city"] == cities[1]) + (X["zone"] == 1) + X["lift"]


def target_for(objective, signal):
    if "multi" in objective:
        return np.digitize(signal, [0, 1.5])
    if any(word in objective for word in ("binary", "logistic", "entropy", "rank")):
        return (signal > 0.7).astype(int)
    return np.exp(signal / 3)


def probes(X, values_by_column):
    """Rows of X, with each of the values put in its column in several of them."""
    rows = [X[:200]]
    for column, values in values_by_column.items():
        rows.append(X[np.arange(8 * len(values)) % len(X)])
        rows[-1][:, column] = np.repeat(values, 8)
    return np.concatenate(rows)


def answers(model, X):
    """Shaped as the other libraries shape theirs."""
    result = model.predict(model.encode(as_table(X)))
    if "target_probabilities" in result.fields:
        return result.fields["target_probabilities"]
    if result.fields["probabilities"] is None:
        return result.fields["predictions"]
    return (
        result.fields["probabilities"][:, 1]
        if model.objective.link.name == "logit"
        else result.fields["probabilities"]
    )


def effects(model, X):
    """SHAP values, then the expected value, for each output in turn."""
    values = shap_values(model.forest, model.encode(as_table(X)))
    expected = np.broadcast_to(expected_value(model.forest)[:, None], (*values.shape[:2], 1))
    return np.concatenate([values, expected], axis=2).reshape(len(X), -1)
