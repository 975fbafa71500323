import json

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

from gbdt_core import GBDTError
from gbdt_core.any_model.exchange import read_model
from gbdt_core.model.formats.xgboost import LINKS
from tests.core.model.formats.peers import (
    answers,
    effects,
    mixed_table,
    named_table,
    probes,
    target_for,
)

X, SIGNAL = mixed_table()
pytestmark = pytest.mark.filterwarnings("ignore:.*booster=(dart|gblinear).* is deprecated")


def matrix(table, **more):
    types = ["q", "q", "c", "q", "q"] if isinstance(table, np.ndarray) else None
    return xgboost.DMatrix(table, feature_types=types, enable_categorical=True, nthread=1, **more)


def fit(objective="reg:squarederror", table=X, signal=SIGNAL, **params):
    y = target_for(objective, signal)
    params = {"objective": objective, "nthread": 1, "max_depth": 4} | params
    if objective.startswith("multi"):
        params["num_class"] = 3
    if objective == "reg:quantileerror":
        params.setdefault("quantile_alpha", 0.7)
    bounds = {"label_lower_bound": y, "label_upper_bound": y} if "aft" in objective else {}
    return xgboost.train(params, matrix(table, label=y, **bounds), 6)


def imported(booster):
    return read_model(bytes(booster.save_raw("json")), "xgboost")


def awkward_rows(booster):
    """At every threshold, and on both sides of where float64 starts to round to it."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    splits = {
        pair for t in trees for pair in zip(t["split_indices"], t["split_conditions"], strict=True)
    }
    values = {2: [np.nan, *range(45)]}
    for column in (0, 1, 3, 4):
        at = np.array(sorted(value for i, value in splits if i == column)[::3], np.float32)
        edge = (at.astype(float) + np.nextafter(at, np.float32(-np.inf))) / 2
        beside = [np.nextafter(edge, np.inf), np.nextafter(edge, -np.inf)]
        values[column] = np.concatenate([at, edge, *beside, [np.nan, 0, 1e30]])
    return probes(X, values)


@pytest.mark.parametrize("objective", LINKS)
def test_predictions_and_shap_are_xgboosts(objective):
    booster = fit(objective)
    model, rows = imported(booster), awkward_rows(booster)
    ours = answers(model, rows)
    ours = ours.argmax(axis=1) if objective == "multi:softmax" else ours
    assert_allclose(ours, booster.predict(matrix(rows)), 1e-5, 1e-5)
    theirs = booster.predict(matrix(rows), pred_contribs=True).reshape(len(rows), -1)
    assert_allclose(effects(model, rows), theirs, 0, 1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.6, "objective": "multi:softprob"},
        {"max_cat_to_onehot": 100},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 200},
        {"base_score": 0.2, "objective": "binary:logistic"},
        {"gamma": 1e9},
    ],
    ids=str,
)
def test_other_ways_of_training(params):
    booster, rows = fit(**params), awkward_rows(fit())
    assert_allclose(answers(imported(booster), rows), booster.predict(matrix(rows)), 0, 1e-5)


@pytest.mark.parametrize("merged", [False, True], ids=["before 3.3", "since 3.3"])
def test_dropout_weights_are_found_in_either_layout(merged):
    booster = fit(booster="dart", rate_drop=0.5)
    file = json.loads(booster.save_raw("json"))
    saved = file["learner"]["gradient_booster"]
    model = saved.get("gbtree", saved)["model"]
    weights = {"weight_drop": saved.get("weight_drop") or model.pop("weight_drop")}
    assert min(weights["weight_drop"]) < 0.9
    file["learner"]["gradient_booster"] = (
        {"name": "gbtree", "model": model | weights}
        if merged
        else {"name": "dart", "gbtree": {"model": model}} | weights
    )
    ours = answers(read_model(json.dumps(file).encode(), "xgboost"), X)
    assert_allclose(ours, booster.predict(matrix(X)), 0, 1e-5)


def test_nodes_that_pruning_left_behind_are_dropped():
    data = xgboost.DMatrix(X, SIGNAL)
    booster = xgboost.train({"tree_method": "exact", "gamma": 5, "nthread": 1}, data, 4)
    assert b'"num_deleted":"0"' not in booster.save_raw("json")
    assert_allclose(answers(imported(booster), X), booster.predict(data), 0, 1e-5)


def test_pandas_categories_are_known_by_name():
    frame, signal = named_table()
    booster = fit(table=frame, signal=signal)
    model, as_text = imported(booster), frame.astype({"city": object, "zone": int})
    assert model.schema.columns[3].levels == ("30", "1", "20")
    assert_allclose(answers(model, as_text), booster.predict(matrix(frame)), 0, 1e-5)
    theirs = booster.predict(matrix(frame), pred_contribs=True)
    assert_allclose(effects(model, as_text), theirs, 0, 1e-5)


def test_early_stopping_means_what_it_meant_to_whoever_saved_the_file(tmp_path):
    theirs = xgboost.XGBRegressor(early_stopping_rounds=4, learning_rate=1, n_jobs=1)
    theirs.fit(X[:300], SIGNAL[:300], eval_set=[(X[300:], SIGNAL[300:])], verbose=False)
    theirs.save_model(tmp_path / "model.json")
    best = read_model((tmp_path / "model.json").read_bytes(), "xgboost")
    assert_allclose(answers(best, X), theirs.predict(X), 0, 1e-5)
    whole = imported(theirs.get_booster())
    assert_allclose(answers(whole, X), theirs.get_booster().predict(xgboost.DMatrix(X)), 0, 1e-5)
    assert f"n_rounds={best.forest.n_rounds} " in whole.report.warnings[0].message


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"booster": "gblinear"}, "gblinear"),
        ({"objective": "binary:hinge"}, "binary:hinge"),
        (
            {"objective": "multi:softprob", "num_class": 2, "multi_strategy": "multi_output_tree"},
            "multi_output_tree",
        ),
    ],
)
def test_what_we_cannot_represent_is_refused_by_name(params, name):
    booster = xgboost.train({"nthread": 1} | params, xgboost.DMatrix(X, SIGNAL > 0.7), 2)
    with pytest.raises(GBDTError, match=name) as refusal:
        imported(booster)
    assert refusal.value.code == "unsupported_model"


def test_garbled_category_names_are_refused():
    frame, signal = named_table(("Oslo", "Bodø", "Bergen", "Alta"))
    with pytest.raises(GBDTError, match="outside ASCII"):
        imported(fit(table=frame, signal=signal))


def test_several_quantiles_are_imported_as_several_targets():
    params = {"nthread": 1, "objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}
    booster = xgboost.train(params, xgboost.DMatrix(X, SIGNAL), 2)
    assert_allclose(answers(imported(booster), X), booster.predict(xgboost.DMatrix(X)), 0, 1e-5)
