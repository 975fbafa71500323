"""Seeded tables of any size, with steps, curves, interactions and noise."""

from typing import Any, Literal

import numpy as np
import scipy.sparse

Array = np.ndarray[Any, Any]
Task = Literal["regression", "binary", "multiclass"]


def dense(n_rows: int, n_columns: int, task: Task, seed: int = 0) -> tuple[Array, Array]:
    random = np.random.default_rng(seed)
    x = random.standard_normal((n_rows, n_columns))
    signal = 2 * np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + (x[:, 3] > 0.5) + np.abs(x[:, 4])
    signal += x[:, 5:15] @ np.linspace(0.6, 0.1, 10)
    noisy = signal + random.standard_normal(n_rows)
    if task == "regression":
        return x, noisy
    return x, np.digitize(noisy, [1.1] if task == "binary" else [-1.3, -0.1, 0.7, 1.5, 2.3, 3.5])


def mostly_zeros(n_rows: int, n_columns: int, seed: int = 0) -> tuple[Array, Array]:
    """95% of the cells are zero."""
    random = np.random.default_rng(seed)
    x = random.exponential(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < 0.05)
    return x, x[:, :100] @ np.linspace(1, -1, 100) + random.standard_normal(n_rows)


def sparse(n_rows: int, n_columns: int, seed: int = 0) -> tuple[Any, Array]:
    """A CSR matrix in which one cell in a thousand is stored."""
    random = np.random.default_rng(seed)
    x = scipy.sparse.random(n_rows, n_columns, density=0.001, format="csr", random_state=random)
    slopes = random.standard_normal(n_columns) / np.sqrt(np.arange(1, n_columns + 1))
    return x, 20 * (x @ slopes) + random.standard_normal(n_rows)
