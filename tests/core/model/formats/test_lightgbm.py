import re

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gbdt_core import GBDTClassifier, GBDTError
from gbdt_core.any_model.exchange import read_model
from gbdt_core.data import as_table
from gbdt_core.model.formats.importing import Names
from gbdt_core.model.formats.lightgbm import LINKS
from tests.core.model.formats.peers import (
    answers,
    effects,
    mixed_table,
    named_table,
    probes,
    target_for,
)

X, SIGNAL = mixed_table()
QUIET = {"verbose": -1, "num_threads": 1, "num_leaves": 12, "min_data_in_leaf": 5}
QUIET |= {"min_data_per_group": 5, "cat_smooth": 1}


def fit(objective="regression", table=X, signal=SIGNAL, categories=(2,), rounds=8, **params):
    if objective.startswith("multi"):
        params["num_class"] = 3
    data = lightgbm.Dataset(
        table,
        target_for(objective, signal),
        group=[50] * 12 if "rank" in objective else None,
        categorical_feature=categories if categories == "auto" else list(categories),
    )
    return lightgbm.train(QUIET | {"objective": objective} | params, data, rounds)


def imported(booster, names=None):
    return read_model(booster.model_to_string().encode(), "lightgbm", names)


def awkward_rows(booster):
    """At and beside every threshold and zero; missing, infinite and unseen."""
    splits = booster.trees_to_dataframe().query("decision_type == '<='")
    values = {2: [np.nan, -1, 39, 40, 1000]}
    for column in (0, 1, 3, 4):
        at = splits["threshold"][splits["split_feature"] == f"Column_{column}"].to_numpy(float)
        at = np.append(at, [0, 1e-36, -1e-36, np.inf, -np.inf, np.nan])
        values[column] = np.concatenate([at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)])
    return probes(X, values)


@pytest.mark.parametrize("objective", [name for name in LINKS if name != "custom"])
def test_predictions_and_shap_are_lightgbms(objective):
    booster = fit(objective)
    model, rows = imported(booster), awkward_rows(booster)
    assert model.schema.columns[2].type == "category"
    assert_allclose(answers(model, rows), booster.predict(rows), 0, 1e-9)
    assert_allclose(answers(model, rows[-9:]), booster.predict(rows[-9:]), 0, 1e-9)
    assert_allclose(effects(model, rows), booster.predict(rows, pred_contrib=True), 0, 1e-9)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary", "sigmoid": 0.7},
        {"boosting": "dart"},
        {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1, "objective": "multiclass"},
        {"use_missing": False},
        {"min_gain_to_split": 1e9},
        {"num_leaves": 400, "min_data_in_leaf": 1},
    ],
    ids=str,
)
def test_other_ways_of_training(params):
    booster = fit(**params)
    rows = awkward_rows(fit())
    assert_allclose(answers(imported(booster), rows), booster.predict(rows), 0, 1e-9)


@pytest.mark.parametrize("threshold", ["inf", "-inf", "0", "-1e-36"])
def test_thresholds_at_the_edges(threshold):
    text = re.sub(
        r"(?m)^threshold=.*",
        f"threshold={threshold}",
        fit(categories=(), num_leaves=2).model_to_string(),
    )
    booster = lightgbm.Booster(model_str=re.sub(r"tree_sizes=.*\n", "", text))
    rows = awkward_rows(fit())
    assert_allclose(answers(imported(booster), rows), booster.predict(rows), 0, 1e-9)


def test_each_trees_contribution_is_lightgbms():
    booster = fit()
    model = imported(booster)
    parts = model.predict(model.encode(as_table(X)), contributions=True).contributions
    by_tree = [booster.predict(X, start_iteration=k, num_iteration=1) for k in range(8)]
    assert_allclose(parts, np.transpose(by_tree), 0, 1e-12)


def test_pandas_categories_are_known_by_name():
    frame, signal = named_table(("Oslo", "Tromsø", "价格", "NA"))
    booster = fit(table=frame, signal=signal, categories="auto")
    model = imported(booster)
    assert model.schema.columns[3].levels == ("30", "1", "20")
    as_text = frame.astype({"city": object, "zone": int})
    assert_allclose(answers(model, as_text), booster.predict(frame), 0, 1e-9)
    assert_allclose(effects(model, as_text), booster.predict(frame, pred_contrib=True), 0, 1e-9)


def test_levels_that_cannot_be_placed_are_refused_and_the_remedy_works():
    frame, signal = named_table()
    frame["zone"] = frame["zone"].cat.as_ordered()
    booster = fit(table=frame, signal=signal, categories="auto")
    with pytest.raises(GBDTError, match="ordered pandas categories"):
        imported(booster)
    model = read_model(booster.model_to_string().split("pandas_categ")[0].encode(), "lightgbm")
    codes = frame.assign(**{name: frame[name].cat.codes for name in ("fixed", "city", "zone")})
    assert_allclose(answers(model, codes), booster.predict(frame), 0, 1e-9)


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"zero_as_missing": True}, "zero_as_missing"),
        ({"linear_tree": True}, "linear_tree"),
        ({"reg_sqrt": True}, "reg_sqrt"),
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
)
def test_what_we_cannot_represent_is_refused_by_name(params, name):
    with pytest.raises(GBDTError, match=name) as refusal:
        imported(fit(**params))
    assert refusal.value.code == "unsupported_model"


@pytest.mark.parametrize(
    "names",
    [
        Names(feature_names=["a"]),
        Names(feature_names=list("aabcd")),
        Names("Column_0"),
        Names(classes=["a"]),
    ],
)
def test_names_that_do_not_fit_are_refused(names):
    with pytest.raises(GBDTError) as refusal:
        imported(fit("binary"), names)
    assert refusal.value.code == "invalid_option"


def test_an_estimator_opens_a_file_with_windows_line_ends(tmp_path):
    y = np.where(SIGNAL > 0.7, "high", "low")
    theirs = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(X, y)
    (tmp_path / "model.txt").write_text(theirs.booster_.model_to_string(), newline="\r\n")
    ours = GBDTClassifier.load(tmp_path / "model.txt", "lightgbm", classes=theirs.classes_)
    expected = theirs.booster_.predict(X)
    assert_allclose(ours.predict_proba(X)[:, 1], expected, 0, 1e-9)
    assert (ours.predict(X) == np.where(expected > 0.5, "low", "high")).all()
