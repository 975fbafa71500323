"""Automatic mode, its held-out figures and its intervals."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

from gbdt_core.data import TableOptions, Target, Targets, as_table
from gbdt_core.data.folds import make_folds
from gbdt_core.errors import GBDTError
from gbdt_core.objectives.classification import BinaryLogLoss
from gbdt_core.training.auto.calibration import calibrate
from tests.core.data.learning import prepare
from tests.core.fitting import answer, fit, mixed, predict, warning_codes


def auto(*table, **options):
    return fit(*table, n_estimators=None, **options)


def rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


@pytest.fixture(scope="module")
def model():
    return auto(*mixed(1500, n_levels=100))


def test_it_beats_lightgbms_defaults_and_knows_its_own_error(model):
    (columns, y), (test, test_y) = mixed(1500, n_levels=100), mixed(5000, seed=1, n_levels=100)
    frames = [pd.DataFrame(part).astype({"shop": "category"}) for part in (columns, test)]
    frames = [f.assign(day=pd.to_datetime(f["day"]).dt.day_of_week) for f in frames]
    peer = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(frames[0], y)
    error = rmse(predict(model, test), test_y)
    assert error < rmse(peer.predict(frames[1]), test_y)
    assert model.report.metrics["uses"]["familiar"]["rmse"] == pytest.approx(error, rel=0.12)


def test_it_is_one_additive_forest_whose_rounds_keep_their_meaning(model):
    columns, y = mixed(500, seed=1, n_levels=100)
    result, n = answer(model, columns, contributions=True), model.forest.n_rounds
    assert n <= 3000
    assert result.fields["predictions"] == pytest.approx(
        model.forest.base + result.contributions.sum(axis=1)
    )
    errors = [
        rmse(answer(model, columns, n_rounds=k).fields["predictions"], y)
        for k in (0, n // 20, n // 4, n)
    ]
    assert errors == sorted(errors, reverse=True)


@pytest.mark.heavy
def test_threads_change_nothing():
    table = mixed(300)
    assert auto(*table).report == auto(*table, n_threads=2).report
    table = mixed(9000)
    quick = {"effort": "fast", "learning_rate": 0.7}
    assert auto(*table, **quick).report == auto(*table, n_threads=3, **quick).report


def test_given_params_are_respected():
    given = {"max_depth": 2, "min_samples_leaf": 40, "learning_rate": 0.3, "subsample": 1}
    model = auto(*mixed(600), folds=3, holdout="random", **given)
    assert np.diff(model.forest.tree_starts).max() <= 7
    assert model.forest.nodes["cover"].min() >= 40
    assert model.report.metrics["validation"]["method"].startswith("3 folds")
    assert not given.keys() & model.report.chosen.keys()
    assert np.diff(auto(*mixed(600), max_leaves=3, holdout="random").forest.tree_starts).max() <= 5


def test_noise_earns_no_skill_even_with_many_levels():
    columns, noise = mixed(2000, n_levels=500)[0], np.random.default_rng(5).normal(size=2000)
    assert auto(columns, noise).report.metrics["validation"]["r2"] < 0.005
    figures = auto(columns, noise > 0).report.metrics["validation"]
    assert figures["log_loss"] > 0.995 * figures["baseline"]["log_loss"]
    assert figures["auc"] < 0.55


def test_twenty_rows_are_enough():
    x = np.arange(20.0)
    assert auto({"x": x}, x).report.metrics["train"]["r2"] > 0.9


@pytest.mark.parametrize("n_rows", [2, 3])
def test_the_smallest_tables_train(n_rows):
    x = np.arange(n_rows) + 0.5
    assert np.isfinite(predict(auto({"x": x}, x), {"x": x})).all()


def test_a_class_of_one_row():
    model = auto({"x": np.arange(201.0)}, ["a"] * 100 + ["b"] * 100 + ["c"])
    result = answer(model, {"x": [5, 150]})
    assert result.fields["predictions"].tolist() == ["a", "b"]
    assert result.fields["probabilities"].shape == (2, 3)


def test_a_validation_table_is_what_judges():
    columns, y = mixed(300, seed=1)
    model = auto(*mixed(400), validation=(columns, y), effort="fast")
    assert model.report.metrics["validation"]["rmse"] == pytest.approx(
        rmse(predict(model, columns), y)
    )


def test_a_time_limit_returns_a_model_and_says_so():
    model = auto(*mixed(2000), time_limit=1e-6)
    assert "time_limit" in warning_codes(model)
    assert 1 <= model.forest.n_rounds < 20


@pytest.mark.heavy
def test_the_best_effort_judges_on_every_row():
    seen = auto(*mixed(200), effort="best").report
    assert seen.metrics["validation"]["n_rows"] == 200
    assert seen.metrics["validation"]["r2"] > 0.5
    assert "effort" not in seen.chosen


def test_progress_rises_to_the_end():
    seen = []
    auto(*mixed(300), progress=seen.append)
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)
    assert 0.9 < fractions[-1] <= 1


def folds_of(columns, **options):
    return make_folds(
        prepare(as_table(columns), TableOptions(target="y", **options)).targets, 5, seed=0
    ).folds


def test_folds_are_stratified_grouped_or_forward_in_time():
    random = np.random.default_rng(0)
    y, who, when = np.arange(500) < 50, random.integers(40, size=500), random.integers(30, size=500)
    columns = {"who": who, "when": when, "y": y}
    assert [y[fold.held_out].sum() for fold in folds_of(columns)] == [10] * 5
    grouped = folds_of(columns, group="who")
    assert sorted(np.concatenate([fold.held_out for fold in grouped])) == list(range(500))
    assert not any(set(who[fold.train]) & set(who[fold.held_out]) for fold in grouped)
    forward = folds_of(columns, time="when")
    assert len(forward) == 5
    assert all(when[fold.train].max() < when[fold.held_out].min() for fold in forward)


def test_with_time_the_model_still_learns_from_the_latest_rows():
    when = np.arange(600.0)
    model = auto({"when": when}, when, time="when", effort="fast")
    assert predict(model, {"when": [595]}) == pytest.approx([595], abs=20)
    assert model.report.metrics["validation"]["rmse"] > 20  # trees cannot extrapolate


def test_folds_that_would_flatter_are_warned_of():
    columns, y = mixed(100)
    twice = {name: np.tile(column, 2) for name, column in columns.items()}, np.tile(y, 2)
    assert "dates_without_time" in warning_codes(fit(*twice, folds=2))
    assert not warning_codes(fit(*twice, folds=2, time="day"))


def test_calibration_undoes_overconfidence_and_leaves_good_scores_alone():
    random = np.random.default_rng(0)
    raw = random.normal(0, 2, (20_000, 1))
    objective = BinaryLogLoss(Target("y", "binary", (0, 1)))
    labels = Targets((random.random(20_000) < 1 / (1 + np.exp(-raw[:, 0]))) * 1.0)
    mended = calibrate(1.5 * raw + 0.6, 0 * raw, objective, labels)
    assert [mended.scale, *mended.shift] == pytest.approx([1 / 1.5, -0.4], abs=0.04)
    assert calibrate(raw, 0 * raw, objective, labels).scale == 1


def test_intervals_cover_and_are_wider_where_the_noise_is():
    random = np.random.default_rng(0)
    x = random.random(9000)
    y = np.sin(6 * x) + random.normal(size=9000) * np.where(x > 0.5, 1, 0.2)
    model = auto({"x": x[:3000]}, y[:3000], effort="fast")
    low, high = answer(model, {"x": x[3000:]}, interval=0.9).intervals.T
    inside, noisy = (low <= y[3000:]) & (y[3000:] <= high), x[3000:] > 0.5
    assert [inside[noisy].mean(), inside[~noisy].mean()] == pytest.approx([0.9, 0.9], abs=0.04)
    assert (high - low)[noisy].mean() > 3 * (high - low)[~noisy].mean()
    with pytest.raises(GBDTError, match="held-out rows support"):
        answer(model, {"x": [0.5]}, interval=0.99999)
    with pytest.raises(GBDTError, match="folds=5"):
        answer(fit({"x": x}, y), {"x": [0.5]}, interval=0.9)


@pytest.mark.parametrize("given", [{}, {"subsample": 1, "colsample": 1}])
@pytest.mark.parametrize("n_rows", [40, 400])
def test_a_perfectly_balanced_xor_is_learnt(n_rows, given):
    a, b = np.arange(n_rows) % 2, np.arange(n_rows) // 2 % 2
    model = auto({"a": a, "b": b}, a ^ b, effort="fast", derived="none", **given)
    assert predict(model, {"a": a, "b": b}).tolist() == (a ^ b).tolist()


def test_a_balanced_interaction_beside_a_main_effect_is_learnt():
    a, b, c = (np.arange(800) // step % 2 for step in (1, 2, 4))
    columns, y = {"a": a, "b": b, "c": c}, (a ^ b) + 2.0 * c
    model = auto(columns, y, effort="fast", derived="none", task="regression")
    assert rmse(predict(model, columns), y) < 0.05


@pytest.mark.parametrize("bound", [{"max_depth": 15}, {"max_leaves": 4096}])
def test_a_generous_size_is_only_an_upper_bound(bound):
    model = auto(*mixed(400), learning_rate=0.5, derived="none", **bound)
    assert model.forest.max_tree_nodes < 2 * 64
    assert all(part["max_leaves"] <= 64 for part in model.report.chosen["blend"])
