"""Tables on which a model could be wrong without a word. Each is learnt or warned of."""

import numpy as np
import pytest

from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.model.evaluate import evaluate
from gbdt_core.model.explain import expected_value
from tests.core.fitting import X, Y, answer, fit, predict, warning_codes

FAST = {"n_estimators": None, "effort": "fast"}


@pytest.mark.parametrize("labels", ["TFN", "YNT", ["y", "n", "f", "t"]])
def test_spellings_of_true_and_false_never_cost_a_level(labels):
    cells = [labels[i % len(labels)] for i in range(200)]
    assert sorted(fit({"x": X}, cells).schema.target.classes) == sorted(labels)
    model = fit({"c": cells}, [float(labels.index(cell)) for cell in cells], n_estimators=100)
    np.testing.assert_allclose(predict(model, {"c": list(labels)}), range(len(labels)), atol=0.01)


def test_huber_turns_linear_at_the_spread_of_the_residuals():
    random, x = np.random.default_rng(0), np.repeat(np.arange(1.0, 11), 200)
    y = 100 * x + 0.3 * random.normal(size=2000) + 300 * (random.random(2000) < 0.05)
    grid = {"x": np.arange(1.0, 11)}
    model = fit({"x": x}, y, loss="huber", n_estimators=200)
    np.testing.assert_allclose(predict(model, grid), 100 * grid["x"], atol=0.5)
    wide = fit({"x": x}, y, loss="huber", n_estimators=200, huber_delta=1000)
    assert np.mean(predict(wide, grid) - 100 * grid["x"]) == pytest.approx(15, abs=3)


@pytest.mark.parametrize("seed", range(10))
def test_nothing_learnt_from_the_target_is_less_robust_than_huber(seed):
    random = np.random.default_rng(seed)
    x, z = random.uniform(0, 200, (2, 2000))
    columns = {"x": x, "z": z, "c": [f"c{i}" for i in random.integers(40, size=2000)]}
    clean = np.sin(x / 20) + (x > 100)
    y = np.where(np.arange(2000) % 100, clean + 0.3 * random.normal(size=2000), 10_000_000)
    errors = predict(fit(columns, y, loss="huber", **FAST), columns) - clean
    assert np.abs(errors[y < 100]).max() < 5


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "squared_error", "huber"])
@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_the_fit_does_not_depend_on_the_scale_of_the_target(loss, scale):
    group = np.arange(400) % 2
    y = (1 + 4 * group) * np.random.default_rng(0).gamma(20, 0.05, 400)
    usual, scaled = (fit({"g": group}, y * each, loss=loss, **FAST) for each in (1, scale))
    np.testing.assert_allclose(predict(usual, {"g": [0, 1]}), [1, 5], rtol=0.06)
    np.testing.assert_allclose(
        predict(scaled, {"g": [0, 1]}) / scale, predict(usual, {"g": [0, 1]}), rtol=0.02
    )


@pytest.mark.parametrize("derived", ["auto", "none"])
def test_a_balanced_exclusive_or_is_learnt(derived):
    a, b = np.arange(400) % 2, np.arange(400) // 2 % 2
    model = fit({"a": a, "b": b}, a ^ b, derived=derived, **FAST)
    assert list(predict(model, {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})) == [0, 1, 1, 0]


def test_bin_edges_follow_the_weights():
    x = np.append(np.linspace(0, 1, 100_000), np.linspace(0.3, 0.3001, 200))
    weight = np.append(np.full(100_000, 1e-6), np.ones(200))
    model = fit({"x": x, "w": weight}, 10.0 * (x > 0.30005), weight="w", learning_rate=0.5)
    np.testing.assert_allclose(predict(model, {"x": [0.30002, 0.30008]}), [0, 10], atol=0.1)


@pytest.mark.parametrize("subsample", [1.0, 0.3])
def test_every_figure_is_weighted(subsample):
    weight = np.where(X > 150, 9.0, 1.0)
    model = fit({"x": X, "w": weight}, Y > 0.5, weight="w", subsample=subsample)
    raw = answer(model, {"x": X}).raw[:, 0]
    assert expected_value(model.forest)[0] == pytest.approx(np.average(raw, weights=weight))
    by_class = np.sum(model.report.metrics["train"]["confusion_matrix"], axis=1)
    assert by_class[1] / by_class.sum() == pytest.approx(np.average(Y > 0.5, weights=weight))
    assert model.forest.tree(0)["cover"][0] == pytest.approx(200 * subsample, abs=25)


@pytest.mark.parametrize("ids", [np.arange(800), np.random.default_rng(1).permutation(800)])
def test_copies_are_noticed_beside_a_running_number(ids):
    random = np.random.default_rng(0)
    a, b = np.repeat(random.normal(size=(2, 200)), 4, axis=1)
    y = np.repeat(random.integers(2, size=200), 4)
    validation = fit({"n": ids, "a": a, "b": b}, y, folds=5, **FAST).report.metrics["validation"]
    assert validation["method"].endswith("with equal rows together")
    assert validation["auc"] < 0.62
    fresh = {"n": ids, "a": random.normal(size=800), "b": random.integers(3, size=800)}
    assert fit(fresh, y, **FAST).report.metrics["validation"]["method"].endswith("stratified")


def test_doubtful_requests_get_a_warning():
    rare = np.arange(200) % 20 == 0
    assert "inflated_probabilities" in warning_codes(fit({"x": X}, rare, class_weight="balanced"))
    assert "no_columns" in warning_codes(fit({"x": X}, Y, ignore=["x"]))


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_an_exposure_is_refused_as_an_offset_and_its_logarithm_is_not(loss):
    days = np.random.default_rng(0).integers(1, 366, 200)
    counts = np.random.default_rng(1).poisson(days / 30)
    with pytest.raises(GBDTError, match="natural logarithm"):
        fit({"x": X, "days": days}, counts, loss=loss, offset="days")
    model = fit({"x": X, "days": np.log(days)}, counts, loss=loss, offset="days")
    rates = predict(model, {"x": X, "days": np.zeros(200)})
    assert np.mean(rates) == pytest.approx(1 / 30, rel=0.1)


def test_an_evaluation_without_the_weights_says_so():
    model = fit({"x": X, "w": X}, Y, weight="w")
    [warning] = evaluate(model, as_table({"x": X, "y": Y}))["warnings"]
    assert (warning["code"], warning["column"]) == ("unweighted_metrics", "w")


def test_a_band_of_quantiles_covers_new_rows():
    random = np.random.default_rng(0)
    values = random.normal(size=(8, 12_000))
    y = 3 * values[0] + 2 * values[1] * values[2] + random.normal(size=12_000)
    seen, new = (dict(zip("abcdefgh", part, strict=True)) for part in np.split(values, [2000], 1))
    low, high = predict(fit(seen, y[:2000], quantiles=[0.05, 0.95], **FAST), new).T
    assert 0.88 <= np.mean((low <= y[2000:]) & (y[2000:] <= high)) <= 0.92


def test_intervals_of_a_target_that_is_never_negative_stop_at_zero():
    model = fit({"x": X}, Y.clip(0), folds=5)
    assert answer(model, {"x": X}, interval=0.9).intervals.min() == 0


def test_missing_targets_are_dropped_only_on_request():
    y = [None if i in (5, 50, 150) else value for i, value in enumerate(Y)]
    with pytest.raises(GBDTError, match="drop_missing_target"):
        fit({"x": X}, y)
    model = fit({"x": X}, y, drop_missing_target=True)
    [warning] = model.report.warnings
    assert (model.report.n_rows, warning.message[:8]) == (197, "3 of 200")


def test_a_number_that_stands_for_missing_is_noticed_and_remembered():
    sensor = np.where(np.arange(200) % 7 == 0, -200, 10 + np.sin(X))
    [warning] = fit({"s": sensor}, Y).report.warnings
    assert "missing_values to -200" in warning.message
    model = fit({"s": sensor}, Y, missing_values=[-200])
    assert model.schema.columns[0].low > 8
    assert np.isnan(model.encode(as_table({"s": [-200]})).values).all()


def test_numbers_with_one_unit_are_numbers():
    rooms = [("2 BHK", "3 BHK", "1 RK")[i % 3] for i in range(200)]
    model = fit({"far": [f"{x / 2} km" for x in X], "rooms": rooms}, Y)
    assert [column.type for column in model.schema.columns] == ["number", "category"]
    rows = model.encode(as_table({"far": ["12.5 km", "8km", "3"], "rooms": rooms[:3]}))
    assert rows.values[:, 0].tolist() == [12.5, 8, 3]
    with pytest.raises(GBDTError, match="km"):
        predict(model, {"far": ["8 mi"], "rooms": ["1 RK"]})


def test_a_time_without_a_zone_is_in_the_zone_of_training():
    times = [f"2024-03-{1 + i // 24:02}T{i % 24:02}:00+09:00" for i in range(200)]
    local = as_table({"t": ["2024-03-02T09:00"]})
    for model in (fit({"t": times}, Y), fit({"t": times}, Y, timezone="Asia/Tokyo")):
        rows = model.encode(local)
        assert rows.warnings == []
        assert rows.values == model.encode(as_table({"t": [times[33]]})).values


def test_an_ordered_category_may_be_monotone():
    order = ["low", "middle", "high", "top"]
    grade = np.arange(200) % 4
    columns, y = {"g": [order[i] for i in grade]}, np.array([0.5, 2, 1, 3])[grade]
    model = fit(columns, y, level_order={"g": order}, monotone={"g": 1}, n_estimators=100)
    np.testing.assert_allclose(predict(model, {"g": order}), [0.5, 1.5, 1.5, 3], atol=0.02)
