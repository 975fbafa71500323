"""Later dates and new entities, with nothing set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gbdt_core import GBDTError
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import TableOptions, as_table
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.model.explain.effects import explain_rows
from gbdt_core.model.formats.stored import from_stored, to_stored
from gbdt_core.model.sharing import without_rows
from gbdt_core.model.table_drift import table_drift
from gbdt_core.training import Extras, TrainOptions, train
from gbdt_core.training.inspection import inspect
from tests.core.fitting import answer, fit, predict, smooth
from tests.core.model.formats.test_onnx import session_for
from tests.core.training.uses.tables import FAST, model_of_visits, rising, visits

THREE_YEARS, FOURTH_YEAR = np.arange(1096), np.arange(1096, 1461)
BOTH_KINDS_OF_ID = pytest.mark.parametrize("as_text", [True, False])


def rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


def test_a_trend_goes_on_and_its_intervals_widen():
    model = fit(*rising(THREE_YEARS), n_estimators=None)
    columns, y = rising(FOURTH_YEAR, seed=1)
    result = answer(model, columns, interval=0.9)
    assert rmse(result.response, y) < 8
    figures = model.report.metrics["validation"]
    assert figures["rmse"] == pytest.approx(rmse(result.response, y), rel=0.25)
    assert (model.report.chosen["time"], figures["method"]) == ("day", "2 folds of later rows")
    low, high = result.intervals.T
    assert np.mean((low < y) & (y < high)) > 0.84
    assert (high - low)[-30:].mean() > 1.1 * (high - low)[:30].mean()


def test_several_targets_have_a_trend_each():
    columns, y = rising(THREE_YEARS)
    table = as_table(columns | {"up": y, "down": -3 * y})
    model = train(LocalBackend(table, None, 1), TrainOptions(targets=["up", "down"], params=FAST))
    columns, y = rising(FOURTH_YEAR, seed=1)
    up, down = answer(model, columns).response.T
    assert max(rmse(up, y), rmse(down / -3, y)) < 9


def test_a_swing_is_not_carried_forward():
    columns, _ = rising(THREE_YEARS)
    y = columns["x"] - np.abs(THREE_YEARS - 822) / 20
    soon, late = predict(
        fit(columns, y, **FAST), {"day": ["2023-02-10", "2025-02-10"], "x": [0, 0]}
    )
    assert soon == pytest.approx(late, abs=2)


def test_a_trend_keeps_a_monotone_constraint():
    model = fit(*rising(THREE_YEARS), monotone={"day": -1}, **FAST)
    columns, _ = rising(np.arange(0, 2000, 5))
    assert (np.diff(predict(model, columns | {"x": np.zeros(400)})) <= 1e-9).all()


@pytest.mark.parametrize("task", ["binary", "survival"])
def test_classes_and_durations_are_validated_for_each_use(task):
    columns, y = visits(np.arange(60), as_text=True)
    if task == "binary":
        model = fit(columns, y > np.median(y), time="day", **FAST)
    else:
        model = fit(columns | {"e": y > 0}, np.exp(y / 100), event="e", time="day", **FAST)
    assert list(model.report.metrics["uses"]) == ["familiar", "later", "new_entities"]


def test_a_gap_is_left_out_of_every_fold():
    model = fit(*rising(THREE_YEARS), gap=30, folds=3, **FAST)
    folds = model.report.metrics["validation"]["by_fold"]
    gaps = [np.datetime64(fold["start"]) - np.datetime64(fold["train_end"]) for fold in folds]
    assert gaps == [np.timedelta64(31, "D")] * 3
    assert all(fold["n_rows"] > 100 and fold["rmse"] > 4 for fold in folds)
    assert folds[0]["end"] not in str(without_rows(model).report)
    with pytest.raises(GBDTError, match="gap applies to folds that go by time"):
        fit(*smooth(100), gap=30, **FAST)


@pytest.mark.parametrize("options", [{"holdout": "random", **FAST}, {"folds": 2}])
def test_random_folds_and_plain_mode_look_for_nothing(options):
    report = fit(*visits(np.arange(40), as_text=True), **options).report
    assert ("uses" in report.metrics, report.chosen.get("time")) == (False, None)


def test_a_date_that_does_not_matter_changes_no_tree():
    columns, _ = rising(np.arange(400))
    y = columns["x"] + np.random.default_rng(1).normal(size=400)
    found, shuffled = fit(columns, y, **FAST), fit(columns, y, holdout="random", **FAST)
    assert found.report.chosen["time"] == "day"
    assert found.report.provenance["fingerprint"] == shuffled.report.provenance["fingerprint"]


@BOTH_KINDS_OF_ID
def test_known_and_new_entities_each_get_their_own_forest_and_intervals(as_text):
    model = model_of_visits(as_text)
    uses = model.report.metrics["uses"]
    parts = []
    for use, ids in (("familiar", np.arange(1, 120, 2)), ("new_entities", np.arange(0, 120, 2))):
        columns, y = visits(ids, as_text, seed=1)
        result = answer(model, columns, interval=0.9, contributions=True)
        assert rmse(result.response, y) == pytest.approx(uses[use]["rmse"], rel=0.35)
        low, high = result.intervals.T
        assert np.mean((low < y) & (y < high)) > 0.8
        assert_allclose(result.contributions.sum(axis=1) + model.base_value, result.response)
        parts.append(result.contributions.any(axis=0))
    # A level is learnt at once, but it takes many splits to single out a number.
    assert uses["familiar"]["rmse"] < (0.7 if as_text else 1) * uses["new_entities"]["rmse"]
    assert np.count_nonzero(parts[0] & parts[1]) <= 2  # only the trends serve both
    other_ids = columns | {"customer_id": visits(np.arange(500, 560), as_text)[0]["customer_id"]}
    assert (predict(model, other_ids) == result.response).all()


def unfamiliar_rows(as_text):
    """Known and new ids, on dates within the training period and past it."""
    columns, _ = visits(np.arange(30), as_text, seed=2)
    return columns | {"day": rising(np.arange(0, 1500, 5))[0]["day"]}


@BOTH_KINDS_OF_ID
def test_such_rows_raise_no_warning_and_are_no_drift(as_text):
    model, table = model_of_visits(as_text), as_table(unfamiliar_rows(as_text))
    drift = table_drift(model, [table])
    assert (drift["drifted"], drift["warnings"]) == ([], [])
    early = as_table({"day": ["2010-01-01"], "x": [0], "customer_id": ["1"]})
    assert [notice.code for notice in model.encode(early).warnings] == ["date_out_of_range"]


@BOTH_KINDS_OF_ID
def test_explanations_files_and_graphs_agree(as_text):
    model, columns = model_of_visits(as_text), unfamiliar_rows(as_text)
    result = answer(model, columns, interval=0.9)
    explanation = explain_rows(model, model.encode(as_table(columns)))
    assert_allclose(explanation.effects.sum(axis=2) + explanation.expected_value, result.raw)
    training_rows, _ = visits(np.arange(1, 120, 2), as_text)
    assert explanation.expected_value[0] == pytest.approx(predict(model, training_rows).mean())
    assert np.corrcoef(explanation.effects[:200, 0, 0], np.arange(200))[0, 1] > 0.95

    stored = answer(from_stored(to_stored(model)), columns, interval=0.9)
    assert (stored.intervals == result.intervals).all()
    inputs = {
        "day": np.array(columns["day"], "datetime64[s]").astype(float),
        "x": columns["x"],
        "customer_id": np.array(columns["customer_id"], object if as_text else float),
    }
    [graph] = session_for(model).run(None, {name: c[:, None] for name, c in inputs.items()})
    assert_allclose(graph.ravel(), result.response)


def test_an_additive_model_stays_additive():
    model = fit(*visits(np.arange(60), as_text=True), interactions="none", **FAST)
    rows = {
        "day": ["2020-06-01"] * 4,
        "x": [-1, 1, -1, 1],
        "customer_id": ["c1", "c1", "new", "new"],
    }
    a, b, c, d = predict(model, rows)
    assert b - a == pytest.approx(d - c)
    assert "new_entities" in model.report.metrics["uses"]


def test_retraining_repeats_the_blend_of_each_use():
    chosen = model_of_visits(True).report.chosen
    columns, y = visits(np.arange(50), as_text=True, seed=3)
    backend = LocalBackend(as_table(columns | {"y": y}), None, 1)
    again = train(backend, TrainOptions(target="y"), extras=Extras(chosen=chosen)).report

    def members(chosen):
        return [(each["kind"], each["weight"], each["n_estimators"]) for each in chosen["blend"]]

    assert members(again.chosen["new_entities"]) == members(chosen["new_entities"])
    assert members(again.chosen) == members(chosen) != members(chosen["new_entities"])
    assert "later" in again.metrics["uses"]


ROW = np.arange(400)
SHUFFLED = np.random.default_rng(0).permutation(400)


def dates(days):
    return (np.datetime64("2020-01-01") + days).astype(str).tolist()


@pytest.mark.parametrize(
    ("columns", "time", "group"),
    [
        ({"paid": dates(SHUFFLED + 50), "ordered": dates(ROW)}, "ordered", None),
        ({"paid": dates(SHUFFLED + 50), "ordered": dates(SHUFFLED)}, "paid", None),
        ({"DateOfBirth": dates(ROW), "year_built": 1900 + ROW // 4}, None, None),
        ({"Year": 2000 + ROW % 9, "price": 1900 + ROW % 200}, "Year", None),
        ({"patient": [f"p{i % 40}" for i in ROW]}, None, "patient"),
        ({"patient": [f"p{i % 20}" for i in ROW]}, None, None),
        ({"word": [f"w{i % 40}" for i in ROW]}, None, None),
        ({"tree": [f"t{i % 40}" for i in ROW], "soil": ROW % 4}, None, "tree"),
        ({"tree": 1 + SHUFFLED % 40, "soil": SHUFFLED % 4}, None, "tree"),
        ({"age": 1 + SHUFFLED % 40, "is_adult": SHUFFLED % 40 > 17}, None, None),
        ({"height": 150 + SHUFFLED % 40, "is_tall": SHUFFLED % 40 > 20}, None, None),
    ],
)
def test_which_columns_are_found(columns, time, group):
    noise = np.random.default_rng(0).normal(size=(2, 400))
    table = as_table(columns | {"x": noise[0], "y": noise[1]})
    found = inspect(table, TableOptions(target="y"), DEFAULT_LIMITS)
    assert (found.time, found.group) == (time, group)
