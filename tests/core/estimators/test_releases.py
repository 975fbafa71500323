import json
import pickle

import joblib
import numpy as np
import pytest

from tests.core.estimators.releases import FROZEN, answer_of

PICKLES = sorted([*FROZEN.glob("*/*.pkl"), *FROZEN.glob("*/*.joblib")])


def has_shared(estimator):
    return estimator._fitted_model().describe()["explanations"] == "shared"


def test_every_estimator_is_frozen():
    kinds = {"classifier", "regressor", "ranker", "survival", "forecaster", "lightgbm", "xgboost"}
    assert {path.stem for path in PICKLES} >= kinds


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_earlier_releases_pickle_predicts_the_same(path):
    case = json.loads(path.with_name("answers.json").read_text())[path.name]
    estimator = joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())
    for name, value in case["params"].items():  # a keyword of another task was None, and is gone
        assert estimator.get_params().get(name) == value, name
    for method, expected in case["answers"].items():
        answer = answer_of(estimator, method, case["X"])
        if method == "shap_values" and has_shared(estimator):
            # The effect of a derived input is now divided otherwise among its columns.
            answer, expected = answer.sum(axis=-1), np.sum(expected, axis=-1)
        if answer.dtype.kind == "f":  # exp may differ in its last bit between CPUs
            np.testing.assert_allclose(answer, expected, rtol=1e-12, atol=1e-14)
        else:
            assert answer.tolist() == expected
