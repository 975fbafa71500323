"""Other libraries' files that leave out what it takes to predict as those libraries do."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from gbdt_core.any_model.exchange import read_model
from gbdt_core.errors import GBDTError
from gbdt_core.model.formats.importing import Names
from tests.core.fitting import answer

RANDOM = np.random.default_rng(0)
CODES, OTHER, NOISE = RANDOM.integers(3, size=300), RANDOM.integers(3, size=300), RANDOM.random(300)
Y = np.array([0, 5, 2])[CODES] + OTHER + NOISE
QUIET = {"verbose": -1, "min_data_per_group": 5}


def raw(model, columns):
    return answer(model, columns).raw.squeeze()


def test_levels_can_be_named_where_xgboost_has_only_codes():
    frame = pd.DataFrame({"c": pd.Categorical(10 + 10 * CODES)})
    booster = xgboost.train({}, rows := xgboost.DMatrix(frame, Y, enable_categorical=True), 5)
    file = json.loads(booster.save_raw("json"))
    file["learner"]["gradient_booster"]["model"].pop("cats", None)  # as before XGBoost 3.1
    data = json.dumps(file).encode()
    with pytest.raises(GBDTError, match=r'levels of "c".*level_order'):
        read_model(data, "xgboost")
    named = read_model(data, "xgboost", Names(level_order={"c": [10, 20, 30]}))
    np.testing.assert_allclose(raw(named, frame), booster.predict(rows), rtol=1e-5)


def test_an_ordered_category_beside_declared_codes_is_right_or_refused():
    levels = ["low", "mid", "high"]
    frame = pd.DataFrame({"g": pd.Categorical.from_codes(CODES, levels, ordered=True), "k": OTHER})
    booster = lightgbm.train(QUIET, lightgbm.Dataset(frame, Y, categorical_feature=["k"]), 5)
    data = booster.model_to_string().encode()
    with pytest.raises(GBDTError, match="level_order"):
        read_model(data, "lightgbm")
    named = read_model(data, "lightgbm", Names(level_order={"g": levels}))
    np.testing.assert_allclose(raw(named, frame), booster.predict(frame))


@pytest.mark.parametrize("levels", [["", "a", "b"], ["a", "a ", "b"]])
def test_blank_levels_are_told_apart_as_lightgbm_does(levels):
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(np.where(NOISE < 0.2, -1, CODES), levels)})
    booster = lightgbm.train(QUIET, lightgbm.Dataset(frame, Y), 5)
    model = read_model(booster.model_to_string().encode(), "lightgbm")
    expected = booster.predict(pd.DataFrame({"c": pd.Categorical([*levels, None], levels)}))
    np.testing.assert_allclose(raw(model, {"c": [*levels, None]}), expected)


def test_parallel_trees_after_an_early_stop_in_an_old_file(tmp_path):
    x = np.column_stack([CODES, NOISE])
    peer = xgboost.XGBRegressor(num_parallel_tree=3, early_stopping_rounds=3, subsample=0.7)
    peer.fit(x, Y, eval_set=[(x, Y / 2 + 1.5)], verbose=False).save_model(tmp_path / "m.json")
    file = json.loads((tmp_path / "m.json").read_text())
    del file["learner"]["gradient_booster"]["model"]["iteration_indptr"]  # as in XGBoost 1.7
    model = read_model(json.dumps(file).encode(), "xgboost")
    np.testing.assert_allclose(raw(model, x), peer.predict(x), rtol=1e-5)


def test_a_base_margin_is_given_as_an_offset():
    rows = xgboost.DMatrix(CODES[:, None], Y, base_margin=OTHER + 100.0)
    booster = xgboost.train({}, rows, 5)
    model = read_model(bytes(booster.save_raw("json")), "xgboost", Names(offset="m"))
    ours = raw(model, {"f0": CODES, "m": OTHER + 100.0})
    np.testing.assert_allclose(ours, booster.predict(rows), rtol=1e-5)


def test_several_outputs_under_a_custom_objective_give_raw_scores():
    def objective(scores, _):
        return scores - np.eye(3)[CODES], np.ones_like(scores)

    x = np.column_stack([Y, NOISE])
    params = QUIET | {"objective": objective, "num_class": 3}
    booster = lightgbm.train(params, lightgbm.Dataset(x, CODES), 4)
    model = read_model(booster.model_to_string().encode(), "lightgbm")
    np.testing.assert_allclose(answer(model, x).fields["predictions"], booster.predict(x))
