"""The effect of an input that reads several columns, against Shapley values by brute force."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.shared_effects import brute_force
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.data import Encoded, as_table
from gbdt_core.features import Features
from gbdt_core.features.pairs import Pair
from gbdt_core.features.scores import LinearScore, RadialScore
from gbdt_core.model.explain import explain_rows, shap_values
from gbdt_core.model.explain.main_effects import main_effect
from gbdt_core.model.explain.shap import expected_given
from tests.core.fitting import fit
from tests.core.model.explain.forests import random_forest, random_rows

X = np.random.default_rng(0).uniform((45, 1.4), (110, 2.0), (600, 2))
COLUMNS = {"weight": X[:, 0], "height": X[:, 1]}


@pytest.fixture(scope="module")
def model():
    return fit(COLUMNS, X[:, 0] / X[:, 1], n_estimators=None)


def test_a_main_effect_is_the_mean_given_that_input():
    random = np.random.default_rng(0)
    forest, cells = random_forest(random, n_trees=6, n_outputs=2), random_rows(random, 60)[:, 0]
    assert [each.sources for each in forest.features.transforms].count((0,)) == 1
    expected = expected_given(forest, 0, cells) - forest.base
    assert_allclose(main_effect(forest, 0)(cells).T, expected, atol=1e-12)


@pytest.mark.parametrize("kind", Pair.kinds)
def test_a_pair_alone_gets_the_shapley_values_of_its_columns(kind):
    pair = Pair(0, 1, kind).with_typical(X.T * [[1], [30]])
    rows = X * [1, 30]
    value = pair.transform(rows.T.copy())
    curve = fit({"value": value}, np.sin(value / value.std()), n_estimators=40)
    alone = replace(curve, forest=replace(curve.forest, features=Features([pair])))
    exact = brute_force(alone, rows[:50], rows)
    error = np.abs(shap_values(alone.forest, Encoded(rows[:50]))[:, 0] - exact)
    assert error.mean() < 0.05 * np.abs(exact).mean()


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_a_score_alone_comes_near_the_shapley_values_of_its_columns(kind):
    rows = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    terms = np.array([(j, -1, -1, 1, 0, 0.5) for j in range(3)], float)
    if kind == "linear":
        score = LinearScore((0, 1, 2), terms, np.array([1.0, -2.0, 0.5]), 0)
    else:
        centres = rows[:40] * 0.5
        score = RadialScore((0, 1, 2), terms, np.ones(40), 0, centres)
    value = score.transform(rows.T.copy())
    curve = fit({"value": value}, value, n_estimators=40)
    alone = replace(curve, forest=replace(curve.forest, features=Features([score])))
    exact = brute_force(alone, rows[:50], rows)
    error = np.abs(shap_values(alone.forest, Encoded(rows[:50]))[:, 0] - exact)
    assert error.mean() < 0.25 * np.abs(exact).mean()


def test_a_taller_person_has_a_lower_ratio(model):
    assert "ratio" in {each["kind"] for each in model.report.chosen["derived"]}
    exact = brute_force(model, X[:100], X[-200:])
    ours = shap_values(model.forest, Encoded(X[:100]))[:, 0]
    matters = np.abs(exact[:, 1]) > 1
    assert (np.sign(ours[matters, 1]) == np.sign(exact[matters, 1])).all()
    assert np.abs(ours - exact).mean() < 0.15 * np.abs(exact).mean()
    shared = read_model(write_model(model, "json"), "json")
    assert_allclose(shap_values(shared.forest, Encoded(X[:100]))[:, 0], ours)


def test_a_pair_stored_without_typical_values_takes_them_from_the_sample(model):
    stored = [each | {"typical": None} for each in model.forest.features.to_stored()]
    older = replace(model, forest=replace(model.forest, features=Features.from_stored(stored)))
    rows = model.encode(as_table(COLUMNS))
    effects = explain_rows(model, rows).effects
    assert np.abs(explain_rows(older, rows).effects - effects).mean() < 0.03 * effects.std()
