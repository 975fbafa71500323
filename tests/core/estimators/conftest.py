from datetime import date, timedelta

import numpy as np
import pytest

N_ROWS = 300


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 700, N_ROWS)
    X = {
        "area": rng.uniform(20, 200, N_ROWS).tolist(),
        "city": rng.choice(["Oslo", "Bergen", "Tromsø"], N_ROWS).tolist(),
        "sold": [date(2022, 1, 3) + timedelta(int(day)) for day in days],
    }
    y = np.array(X["area"]) / 50 + 2 * (np.array(X["city"]) == "Oslo") + 2 * (days % 7 >= 5)
    return X, y + rng.normal(0, 0.5, N_ROWS)


@pytest.fixture(scope="module")
def numbers():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N_ROWS, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 2]) + rng.normal(0, 0.5, N_ROWS)
