"""Example 8.2 of Li Hang, Statistical Learning Methods. The figures come from exact fractions."""

import numpy as np
import pytest

from gbdt_core.errors import GBDTError, LimitError
from tests.core.fitting import answer, fit, predict

X = {"x": np.arange(1.0, 11)}
Y = np.array([5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05])
STUMPS = {"n_estimators": 6, "learning_rate": 1, "max_depth": 1}
ROUNDS = [  # threshold, left, right, sum of squared errors, f(6)
    (6.5, 6.236666667, 8.912500000, 1.930008333, 6.236666667),
    (3.5, -0.513333333, 0.220000000, 0.800675000, 6.456666667),
    (6.5, 0.146666667, -0.220000000, 0.478008333, 6.603333333),
    (4.5, -0.160833333, 0.107222222, 0.305559259, 6.710555556),
    (6.5, 0.071481481, -0.107222222, 0.228915226, 6.782037037),
    (2.5, -0.150648148, 0.037662037, 0.172178065, 6.819699074),
]
FINAL = [5.63, 5.63, 5.818310185, 6.551643519, 6.819699074, 6.819699074, *[8.950162037] * 4]


def near(expected):
    return pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("init", "base"), [("zero", 0), ("mean", 7.307)])
def test_every_round(init, base):
    model = fit(X, Y, init=init, trace=True, **STUMPS)
    assert model.forest.base == near([base])
    before = np.full(10, base)
    for k, (threshold, left, right, sse, at_six) in enumerate(ROUNDS):
        tree, step = model.forest.tree(k), model.report.trace[k]
        assert tree["threshold"][0] == threshold
        assert tree["value"][1:] + (base if k == 0 else 0) == near([left, right])
        assert step["residuals"] == near(Y - before)
        assert [10 * step["mse"], step["predictions"][5]] == near([sse, at_six])
        assert min(step["candidates"], key=lambda c: c["sse"])["threshold"] == threshold
        before = np.array(step["predictions"])
    assert predict(model, X) == near(FINAL)


def test_the_first_rounds_candidates():
    candidates = fit(X, Y, init="zero", trace=True, **STUMPS).report.trace[0]["candidates"]
    assert [c["threshold"] for c in candidates] == [x + 0.5 for x in range(1, 10)]
    assert [c["sse"] for c in candidates] == near(
        [15.723089, 12.083388, 8.365638, 5.775475, 3.911320, 1.930008, 8.009810, 11.7354, 15.7386]
    )
    assert [c["mse_left"] + c["mse_right"] for c in candidates] == near(
        [1.747010, 1.514098, 1.206913, 0.996369, 0.782264, 0.327658, 1.157909, 1.467394, 1.748733]
    )


def test_a_value_at_the_threshold_goes_right():
    model = fit(X, Y, init="zero", **STUMPS)
    assert answer(model, {"x": [6.5]}, n_rounds=1).fields["predictions"] == near([8.9125])


def test_probabilities_under_squared_error_follow_the_same_recurrence():
    model = fit(X, Y / 10, task="binary", loss="squared_error", **STUMPS)
    assert model.objective.link.name == "identity"
    assert answer(model, X).fields["probabilities"][:, 1] == near(np.array(FINAL) / 10)


def test_a_trace_too_large_is_refused_with_its_limit():
    x = np.arange(1001.0)
    with pytest.raises(LimitError, match="1,000 rows"):
        fit({"x": x}, x, trace=True)
    with pytest.raises(LimitError, match="200,000"):
        fit(X, Y, trace=True, n_estimators=20_000)
    with pytest.raises(GBDTError, match="n_estimators"):
        fit(X, Y, trace=True, n_estimators=None)
