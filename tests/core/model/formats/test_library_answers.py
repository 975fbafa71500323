"""An imported model does the job that it did in its library, on the rows that it took there."""

import io
import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse

from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.compat import xgboost as compat
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.estimators import GBDTClassifier, GBDTRegressor
from gbdt_core.model.evaluate import evaluate
from gbdt_core.model.formats.importing import Names
from tests.core.fitting import predict

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 4, (300, 3)).astype(float)
Y = 10.0 * (X[:, 0] == 0) + X[:, 0] + X[:, 1] + RANDOM.random(300) + 1
SHARES = Y / 20
QUIET = {"verbose": -1, "min_data_per_group": 5}


def trained(objective="reg:squarederror", y=Y, x=X, **more):
    booster = xgboost.train({"objective": objective, "nthread": 1}, xgboost.DMatrix(x, y, **more))
    return booster, bytes(booster.save_raw("ubj"))


def test_a_cox_model_is_a_survival_model_unasked():
    model = read_model(trained("survival:cox")[1], "xgboost")
    table = {"f0": X[:, 0], "f1": X[:, 1], "f2": X[:, 2], "target": Y, "event": np.ones(300)}
    assert evaluate(model, as_table(table))["metrics"]["concordance"] > 0.8


def test_a_feature_is_never_taken_for_the_events():
    model = read_model(trained("survival:cox")[1], "xgboost", Names(None, ["a", "b", "event"]))
    assert model.schema.target.event == "event_"


@pytest.mark.parametrize("objective", ["survival:aft", "count:poisson"])
def test_a_model_of_durations_is_not_taken_for_one_of_risks(objective):
    booster, data = trained(objective, label_lower_bound=Y, label_upper_bound=Y)
    assert_allclose(predict(read_model(data, "xgboost"), X), booster.inplace_predict(X), 1e-5)
    with pytest.raises(GBDTError, match="needs a Cox model"):
        read_model(data, "xgboost", Names(task="survival", event="e"))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_regression_of_shares_answers_shares(library):
    if library == "xgboost":
        booster, data = trained("reg:logistic", SHARES)
        expected = booster.inplace_predict(X)
    else:
        params = QUIET | {"objective": "cross_entropy"}
        booster = lightgbm.train(params, lightgbm.Dataset(X, SHARES), 10)
        data, expected = booster.model_to_string().encode(), booster.predict(X)
    model = read_model(data, library, Names("y", list("abc")))
    model = read_model(write_model(model, "json"), "json")
    assert_allclose(predict(model, X), expected, 1e-5)
    metrics = evaluate(model, as_table(np.column_stack([X, SHARES]), list("abcy")))["metrics"]
    assert metrics["mae"] == pytest.approx(np.abs(expected - SHARES).mean(), 1e-4)
    classifier = read_model(data, library, Names(classes=["no", "yes"]))
    assert list(predict(classifier, X)) == list(np.where(expected > 0.5, "yes", "no"))


def test_the_estimator_that_saved_or_loads_a_file_settles_its_task(tmp_path):
    path = tmp_path / "model.json"
    theirs = xgboost.XGBClassifier(objective="reg:logistic", n_estimators=3).fit(X, Y > 8)
    theirs.save_model(path)
    assert list(predict(read_model(path.read_bytes(), "xgboost"), X)) == list(theirs.predict(X))
    booster, _ = trained("reg:logistic", Y > 8)
    booster.save_model(path)
    expected = booster.inplace_predict(X)
    assert_allclose(GBDTClassifier.load(path, "xgboost").predict_proba(X)[:, 1], expected, 1e-5)
    assert_allclose(GBDTRegressor.load(path, "xgboost").predict(X), expected, 1e-5)


def test_a_name_with_blanks_matches_the_one_that_lightgbm_stored():
    frame = pd.DataFrame(X, columns=["a b", "c  d", "e_f"])
    booster = lightgbm.train(QUIET, lightgbm.Dataset(frame, Y), 5)
    model = read_model(booster.model_to_string().encode(), "lightgbm")
    for rows in (frame, frame.to_dict("records")):
        assert_allclose(predict(model, rows), booster.predict(frame))


@pytest.mark.parametrize("levels", [["a", "b", "c", "d"], [1, 2, 3, 4]])
def test_levels_that_may_be_another_columns_are_never_misread(levels):
    grades = pd.Categorical.from_codes(X[:, 0].astype(int), levels, ordered=True)
    frame = pd.DataFrame({"grade": grades, "kind": X[:, 1].astype(int)})
    booster = lightgbm.train(QUIET, lightgbm.Dataset(frame, Y, categorical_feature=["kind"]), 5)
    data = booster.model_to_string().encode()
    with pytest.raises(GBDTError):
        predict(read_model(data, "lightgbm"), frame)
    named = read_model(data, "lightgbm", Names(level_order={"grade": levels}))
    assert_allclose(predict(named, frame), booster.predict(frame))


def test_absent_entries_are_missing_to_xgboost_and_zeros_to_lightgbm(tmp_path):
    rows = sparse.csr_matrix(X)
    booster, _ = trained(x=rows)
    booster.save_model(tmp_path / "xgboost.json")
    GBDTRegressor.load(tmp_path / "xgboost.json", "xgboost").save(tmp_path / "ours.json")
    ours = GBDTRegressor.load(tmp_path / "ours.json")
    assert_allclose(ours.predict(rows), booster.inplace_predict(rows), 1e-5)
    assert_allclose(ours.predict(X), booster.inplace_predict(X), 1e-5)
    other = lightgbm.train(QUIET, lightgbm.Dataset(rows, Y), 5).save_model(tmp_path / "m.txt")
    ours = GBDTRegressor.load(tmp_path / "m.txt", "lightgbm")
    assert_allclose(ours.predict(rows), other.predict(rows))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_value_for_missing_is_given_at_import_and_kept_by_save_model(form, tmp_path):
    rows, path = form(np.where(X == 3, -999, X)), tmp_path / "model.json"
    y = Y + 20 * (X[:, 1] == 3)
    theirs = xgboost.XGBRegressor(n_estimators=5, missing=-999).fit(rows, y)
    theirs.save_model(path)
    loaded = GBDTRegressor.load(path, "xgboost", missing_values=[-999])
    assert_allclose(loaded.predict(rows), theirs.predict(rows), 1e-5)
    ours = compat.XGBRegressor(n_estimators=5, missing=-999).fit(rows, y)
    ours.save_model(path)
    assert_allclose(GBDTRegressor.load(path).predict(rows), ours.predict(rows))


def test_the_value_for_missing_is_read_from_a_file_that_has_it():
    file = json.loads(trained()[0].save_raw("json"))
    for missing, expected in ((-999.0, ("-999",)), (np.nan, ())):
        file["learner"]["attributes"]["scikit_learn"] = json.dumps({"missing": missing})
        assert read_model(json.dumps(file).encode(), "xgboost").schema.missing_values == expected


@pytest.mark.parametrize("value", [b"Hi\x0b1e999999999", b"[Hi\x0b1e999999999]"])
@pytest.mark.parametrize("key", [b"num_feature", b"tree_info"])
def test_a_high_precision_number_is_refused_before_it_is_converted(key, value):
    file = io.BytesIO()
    for name in (b"learner", b"learner_model_param", key):
        file.write(b"{i" + bytes([len(name)]) + name)
    with pytest.raises(GBDTError, match="UBJSON is damaged"):
        read_model(file.getvalue() + value + b"}}}", "xgboost")


def test_a_word_is_refused_where_xgboost_knows_only_codes():
    _, data = trained(feature_types=["c", "q", "q"], enable_categorical=True)
    with pytest.raises(GBDTError, match='row 2: "Oslo" is not a code'):
        predict(read_model(data, "xgboost"), [[1, 0, 0], ["Oslo", 0, 0]])
