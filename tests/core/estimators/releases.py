"""Freeze pickled estimators that every later release must load.

At a release, run: python -m tests.core.estimators.releases
"""

import json
import pickle
from importlib.metadata import version
from pathlib import Path

import joblib

from gbdt_core import (
    GBDTClassifier,
    GBDTForecaster,
    GBDTRanker,
    GBDTRegressor,
    GBDTSurvival,
    compat,
)

FROZEN = Path(__file__).with_name("frozen")

X = {
    "size": [None if i % 11 == 0 else i * 37 % 50 / 4 for i in range(60)],
    "shop": ["abcde"[i * 7 % 5] for i in range(60)],
    "day": [f"2024-{i % 12 + 1:02}-{i % 27 + 1:02}" for i in range(60)],
}
MATRIX = [[i * 37 % 50 / 4, i % 12] for i in range(60)]
AMOUNT = [i * 37 % 50 / 8 + i * 7 % 5 + i % 12 / 3 + 0.5 for i in range(60)]
SERIES = {"week": list(range(60)), "amount": AMOUNT}
METHODS = ("predict", "predict_proba", "predict_interval", "shap_values")


def answer_of(estimator, method, rows):
    if method == "forecast":
        return estimator.forecast(rows)["prediction"].to_numpy()
    return getattr(estimator, method)(rows)


def fitted_estimators():
    """Each with its file name and the rows that it was fitted on."""
    automatic = GBDTRegressor(effort="fast", learning_rate=0.9, max_leaves=4, time="day")
    yield "regressor.pkl", automatic.fit(X, AMOUNT), X
    plain = GBDTRegressor(n_estimators=3, max_leaves=4, folds=2, loss="poisson")
    yield "regressor.joblib", plain.fit(MATRIX, AMOUNT), MATRIX
    binary = GBDTClassifier(n_estimators=3, max_leaves=4, positive_class="no", threshold=0.4)
    yield "classifier.pkl", binary.fit(X, ["yes" if y > 7 else "no" for y in AMOUNT]), X
    multiclass = GBDTClassifier(n_estimators=2, max_leaves=4)
    yield "classifier.joblib", multiclass.fit(MATRIX, [y // 5 for y in AMOUNT]), MATRIX

    visits = {"customer_id": [i % 30 for i in range(240)], "x": [i * 7 % 11 for i in range(240)]}
    spent = [10 * (i % 30 * 13 % 7) + i * 7 % 11 + i * 37 % 23 for i in range(240)]
    short_search = {"effort": "fast", "learning_rate": 0.9, "early_stopping_rounds": 1}
    by_entity = GBDTRegressor(**short_search, max_leaves=4).fit(visits, spent)
    assert "new_entities" in by_entity.metrics_["uses"]
    yield "entities.pkl", by_entity, visits | {"customer_id": [0, 1, 2, 40, 41, 42]}

    small = {"n_estimators": 3, "max_leaves": 4}
    grades, queries = [int(y // 5) for y in AMOUNT], [i // 10 for i in range(60)]
    yield "ranker.pkl", GBDTRanker(**small).fit(X, grades, qid=queries), X
    ended = [i % 4 > 0 for i in range(60)]
    yield "survival.pkl", GBDTSurvival(**small).fit(X, AMOUNT, event=ended), X
    forecaster = GBDTForecaster(target="amount", time="week", horizon=2, season=5, **small)
    yield "forecaster.pkl", forecaster.fit(SERIES), None
    like_lightgbm = compat.LGBMClassifier(n_estimators=2, min_child_samples=5)
    yield "lightgbm.pkl", like_lightgbm.fit(MATRIX, grades), MATRIX
    like_xgboost = compat.XGBRegressor(n_estimators=3, max_depth=2, missing=-1)
    yield "xgboost.pkl", like_xgboost.fit(MATRIX, AMOUNT), MATRIX


def freeze(folder):
    folder.mkdir(parents=True)
    cases = {}
    for name, estimator, rows in fitted_estimators():
        if name.endswith(".joblib"):
            joblib.dump(estimator, folder / name)
        else:
            (folder / name).write_bytes(pickle.dumps(estimator))
        is_named = isinstance(rows, dict)
        few = {key: cells[:6] for key, cells in rows.items()} if is_named else rows and rows[:6]
        methods = [m for m in METHODS if hasattr(estimator, m)] if rows else ["forecast"]
        answers = {method: answer_of(estimator, method, few).tolist() for method in methods}
        cases[name] = {"X": few, "params": estimator.get_params(), "answers": answers}
    (folder / "answers.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    freeze(FROZEN / version("gbdt-service"))
