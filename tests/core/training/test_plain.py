"""Plain mode: beside LightGBM, and on inputs that other boosters have got wrong."""

import lightgbm
import numpy as np
import pytest

from gbdt_core.errors import GBDTError, LimitError
from tests.core.fitting import X, Y, answer, fit, mixed, predict, warning_codes


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_equals_lightgbm_where_both_split_exactly(task):
    random = np.random.default_rng(0)
    x = random.integers(8, size=(4000, 4)).astype(float)
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 20 + random.normal(size=4000)
    y = {"regression": y, "binary": y > 0.6, "multiclass": np.digitize(y, [0, 1])}[task]
    x[random.random(4000) < 0.1, 0] = np.nan
    weight = random.random(4000) + 0.5
    settings = {"objective": task, "num_leaves": 6, "lambda_l2": 2, "min_data_in_leaf": 1}
    settings |= {"verbose": -1, "num_threads": 1, "num_class": 3 if task == "multiclass" else 1}
    peer = lightgbm.train(settings, lightgbm.Dataset(x, y, weight=weight / weight.mean()), 10)
    columns = dict(zip("abcd", x.T, strict=True))
    same = {"n_estimators": 10, "max_leaves": 6, "l2_regularization": 2, "min_samples_leaf": 1}
    model = fit({**columns, "w": weight}, y, task=task, weight="w", **same)
    assert answer(model, columns).raw.squeeze() == pytest.approx(
        peer.predict(x, raw_score=True), abs=1e-5
    )


@pytest.mark.parametrize(
    ("n_rows", "options"),
    [
        (6_000, {"subsample": 0.7, "colsample": 0.6, "split_search": "exact"}),  # by features
        (40_000, {"subsample": 0.7, "max_leaves": 8, "split_search": "exact"}),  # by rows
        (40_000, {"subsample": 0.7, "colsample": 0.6}),
        (40_000, {"task": "multiclass", "max_leaves": 8}),
        (6_000, {"folds": 2}),
    ],
)
def test_the_same_bits_on_any_number_of_threads(n_rows, options, monkeypatch):
    monkeypatch.setattr("gbdt_core.tree.workspace._SCREENED_WORK_PER_THREAD", 10_000)
    monkeypatch.setattr("gbdt_core.compute.threads._LONGEST_PAUSE", 0)  # however busy the cores are
    columns, y = mixed(n_rows, n_levels=400)
    y = y.round().clip(-1, 1) if "task" in options else y
    reports = [fit(columns, y, n_estimators=4, n_threads=n, **options).report for n in (1, 2, 8)]
    assert reports[0] == reports[1] == reports[2]


@pytest.mark.parametrize(("n_rows", "search"), [(1_999, "exact"), (2_000, "screened")])
def test_a_small_table_is_searched_exactly(n_rows, search):
    assert fit(*mixed(n_rows), n_estimators=1).report.chosen["split_search"] == search


def test_provenance_tells_seeds_and_data_apart():
    first = fit({"x": X}, Y, subsample=0.5).report.provenance
    again = fit({"x": X}, Y, **first["options"]["params"]).report.provenance
    reseeded = fit({"x": X}, Y, subsample=0.5, random_state=1).report.provenance
    assert first == again
    assert first["fingerprint"] != reseeded["fingerprint"]
    assert first["data_sha256"] == reseeded["data_sha256"]
    assert first["data_sha256"] != fit({"x": X}, -Y).report.provenance["data_sha256"]


@pytest.mark.parametrize(("n_levels", "n_rows"), [(70, 200), (3000, 30_000)])
def test_single_levels_of_a_category_are_learnt(n_levels, n_rows):
    codes = np.arange(n_rows) % n_levels
    columns, y = {"c": [f"c{i}" for i in codes]}, np.isin(codes, [31, 32, 63, 64, 2999]) * 1.0
    model = fit(columns, y, task="regression", min_samples_leaf=4)
    assert np.abs(predict(model, columns) - y).max() < 0.2


def test_a_missing_value_unseen_in_training_follows_the_heavier_child():
    for cut, heavy in ((30, 1), (170, 0)):
        model = fit({"x": X}, (cut < X) * 1.0, task="regression", learning_rate=1)
        assert predict(model, {"x": [None]}) == pytest.approx([heavy], abs=1e-9)


def test_missing_can_be_split_from_every_number():
    x = np.where(X % 2 == 0, np.nan, X)
    model = fit({"x": x}, np.isnan(x) * 5.0, n_estimators=1, learning_rate=1, max_depth=1)
    assert predict(model, {"x": [np.nan, np.inf, -np.inf, 7]}) == pytest.approx([5, 0, 0, 0])


def test_neighbouring_large_integers_are_separated():
    x = 20180130 + X % 2
    assert predict(fit({"x": x}, X % 2), {"x": [20180130, 20180131]}).tolist() == [0, 1]


def test_the_scale_of_a_column_changes_nothing():
    tiny = {"x": X * 2.0**-170}
    assert (predict(fit(tiny, Y), tiny) == predict(fit({"x": X}, Y), {"x": X})).all()


def test_the_scale_and_shift_of_the_target_change_nothing():
    y = (Y * 1024).round() / 1024
    usual = predict(fit({"x": X}, y), {"x": X})
    for scale in (2.0**40, 2.0**-40):
        assert (predict(fit({"x": X}, y * scale), {"x": X}) == usual * scale).all()
    assert predict(fit({"x": X}, y + 1e12), {"x": X}) - 1e12 == pytest.approx(usual, abs=2**-12)


def test_infinity_acts_as_the_largest_number():
    model = fit({"x": X}, Y)
    assert (predict(model, {"x": [np.inf, -np.inf]}) == predict(model, {"x": [200, 1]})).all()


@pytest.mark.parametrize("n_estimators", [20, None])
def test_nothing_to_learn_gives_the_mean_and_a_warning(n_estimators):
    model = fit({"x": X}, np.full(200, 5.0), n_estimators=n_estimators)
    assert predict(model, {"x": [3]}).tolist() == [5]
    assert "constant_target" in warning_codes(model)
    model = fit({"x": np.ones(200)}, Y, n_estimators=n_estimators)
    assert predict(model, {"x": [3]}) == pytest.approx([Y.mean()], abs=0.01)
    assert model.report.warnings


def test_the_figures_of_a_model_that_was_cut_short_are_its_own():
    def stop(progress):
        return progress.stage == "training" and progress.round == 2

    cut = fit({"x": X}, Y, folds=3, progress=stop)
    assert cut.forest.n_rounds == 3
    short = fit({"x": X}, Y, folds=3, n_estimators=3)
    assert cut.report.metrics["validation"] == short.report.metrics["validation"]


def test_rows_of_weight_zero_are_absent_and_weights_are_relative():
    weight = 1 + X % 3
    usual = predict(fit({"x": X, "w": weight}, Y, weight="w", l2_regularization=1), {"x": X})
    padded = {"x": np.append(X, X + 0.3), "w": np.append(weight, 0 * X)}
    tables = [(padded, np.append(Y, X * 1e9))]
    tables += [({"x": X, "w": weight * scale}, Y) for scale in (2.0**20, 2.0**-20)]
    for table in tables:
        assert (predict(fit(*table, weight="w", l2_regularization=1), {"x": X}) == usual).all()


def test_early_stopping_keeps_the_best_round():
    held_out = mixed(300, seed=1)
    model = fit(
        *mixed(300),
        validation=held_out,
        n_estimators=500,
        early_stopping_rounds=7,
        learning_rate=0.5,
    )
    losses = model.report.history["validation"]
    assert model.forest.n_rounds == np.argmin(losses) + 1 == len(losses) - 7
    error = np.sqrt(np.mean((predict(model, held_out[0]) - held_out[1]) ** 2))
    assert [min(losses), model.report.metrics["validation"]["rmse"]] == pytest.approx([error] * 2)


def test_rows_left_out_of_a_tree_are_still_scored_by_it():
    model = fit(*mixed(1000), subsample=0.5)
    assert model.report.history["train"][-1] == pytest.approx(model.report.metrics["train"]["rmse"])


def test_folds_add_figures_and_leave_the_model_alone():
    alone, judged = fit(*mixed(600)).report, fit(*mixed(600), folds=3).report
    assert alone.metrics["validation"] is None
    assert alone.provenance["fingerprint"] == judged.provenance["fingerprint"]
    figures = judged.metrics["validation"]
    assert judged.metrics["train"]["rmse"] < figures["rmse"] < figures["baseline"]["rmse"]


def test_separable_classes_keep_finite_scores():
    model = fit({"x": X}, X > 100, n_estimators=300, learning_rate=1)
    assert 5 < np.abs(answer(model, {"x": X}).raw).max() < 100


def test_an_error_from_the_listener_cancels():
    def cancel(progress):
        raise TimeoutError(progress.round)

    with pytest.raises(TimeoutError, match="0"):
        fit({"x": X}, Y, progress=cancel)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"early_stopping_rounds": 5}, "validation table"),
        ({"effort": "best"}, "automatic mode"),
        ({"loss": "log_loss"}, "needs classes"),
        ({"loss": "poisson"}, r'"y", row \d+'),
        ({"quantiles": [0.5], "loss": "huber"}, "quantiles"),
        ({"monotone": {"z": 1}}, '"z"'),
        ({"class_weight": "balanced"}, "applies to task=binary or multiclass"),
        ({"threshold": 0.3}, "binary"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, cause):
    with pytest.raises(GBDTError, match=cause):
        fit({"x": X}, Y, **options)


def test_one_class_and_too_many_trees_are_refused():
    with pytest.raises(GBDTError, match="one class"):
        fit({"x": X}, ["a"] * 200)
    with pytest.raises(LimitError, match="max_trees"):
        fit({"x": X}, Y, n_estimators=10**6)


@pytest.mark.parametrize("stopping", [None, 2])
def test_training_figures_are_those_of_the_models_predictions(stopping):
    (columns, y), options = mixed(400), {"learning_rate": 0.9, "early_stopping_rounds": stopping}
    model = fit(
        columns, y + 1000, validation=(mixed(200, 1)[0], mixed(200, 1)[1] + 1000), **options
    )
    assert (model.forest.n_rounds < 18) == bool(stopping)
    error = np.abs(predict(model, columns) - y - 1000).mean()
    assert model.report.metrics["train"]["mae"] == pytest.approx(error)
