"""Draw a small problem with keywords and callbacks, as a script that any library can run.

The columns have few distinct values, so that all libraries' bins agree. Labels and weights are
continuous where they can be, since two splits of equal gain are told apart only by rounding.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

N_ROWS = 480
QUERY_ROWS = 12


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def happens(self, chance):
        return self.random.random() < chance

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def some_of(self, names, most):
        count = self.random.integers(min(most, len(names)) + 1)
        return [str(name) for name in self.random.choice(names, count, replace=False)]

    def keywords(self, choices, chance=0.25):
        return {name: self.one_of(*each) for name, each in choices.items() if self.happens(chance)}


@dataclass
class Rows:
    X: object
    y: np.ndarray
    weight: np.ndarray | None
    margin: np.ndarray | None
    group: np.ndarray | None


def draw_sets(draw, kind, forms=("matrix", "matrix", "gaps", "frame", "sparse")):
    """Return rows to train on, and the same rows in another order and with other labels."""
    random = draw.random
    X = np.column_stack([random.integers(n, size=N_ROWS) for n in (4, 6, 9, 5, 7, 3)]).astype(float)
    X[:, 1] -= 2
    effects = random.normal(size=(3, 7))
    signals = np.column_stack(
        [
            0.4 * X[:, 0] - 0.2 * X[:, 1] * (X[:, 2] > 3) + 0.6 * effects[0, X[:, 4].astype(int)],
            np.sin(X[:, 2]) + 0.5 * effects[1, X[:, 5].astype(int)],
            0.3 * X[:, 3] + 0.4 * effects[2, X[:, 4].astype(int)],
        ]
    )
    form = draw.one_of(*forms)
    if form in ("gaps", "frame"):
        X[random.random(N_ROWS) < 0.3, 3] = np.nan
    has_weight, has_margin = draw.happens(0.5), draw.happens(0.25)

    def rows(order):
        return Rows(
            _in_form(X[order], form),
            _labels(kind, signals[order] + random.normal(size=signals.shape)),
            random.uniform(0.5, 3, N_ROWS).round(3) if has_weight else None,
            _margin(kind, random) if has_margin else None,
            np.full(N_ROWS // QUERY_ROWS, QUERY_ROWS) if kind == "ranking" else None,
        )

    return rows(np.arange(N_ROWS)), rows(random.permutation(N_ROWS))


def _in_form(X, form):
    if form == "sparse":
        return sparse.csr_matrix(X)
    if form != "frame":
        return X
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame["e"] = pd.Categorical.from_codes(X[:, 4].astype(int), ["NA", *"pqrstu"])
    frame["f"] = pd.Categorical.from_codes(X[:, 5].astype(int), ["low", "mid", "top"])
    return frame


def _labels(kind, noisy):
    total = noisy.sum(axis=1)
    labels = {
        "number": total,
        "positive": np.exp(total / 3),
        "share": 1 / (1 + np.exp(-total / 2)),
        "binary": total > 1.8,
        "classes": noisy.argmax(axis=1),
        "ranking": np.digitize(total, [3, 4, 5]),
    }[kind]
    return labels.astype(np.float32).astype(float)  # the libraries keep no more digits


def _margin(kind, random):
    return random.uniform(0.1, 0.7, (N_ROWS, 3) if kind == "classes" else N_ROWS).round(3)


def squared_error(labels, raw, sample_weight=None):
    weight = np.ones(len(raw)) if sample_weight is None else sample_weight
    return (raw - labels) * weight, weight


def flattened(answers, prefix=""):
    """Return nested dicts of numbers as one dict of arrays."""
    if not isinstance(answers, dict):
        return {prefix: np.asarray(answers, float)}
    flat = {}
    for name, value in answers.items():
        flat |= flattened(value, f"{prefix}/{name}")
    return flat


def assert_same(ours, theirs, tolerance, note=""):
    ours, theirs = flattened(ours), flattened(theirs)
    assert list(ours) == list(theirs), note
    for name, expected in theirs.items():
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-2)
        message = f"{name} {note}"
        assert ours[name].shape == expected.shape, message
        np.testing.assert_allclose(ours[name], expected, 0, tolerance * scale, err_msg=message)
