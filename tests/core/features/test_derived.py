"""Inputs that are learnt from several columns or from text, and all that must hold beside them."""

import numpy as np
import onnxruntime
import orjson
import pytest

from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.features.pairs import Pair
from gbdt_core.features.scores import LinearScore, RadialScore
from gbdt_core.model.explain import dependence, explain_rows, importance
from gbdt_core.model.explain.rules import Rules
from tests.core.fitting import answer, fit, predict, smooth, warning_codes

AUTO = {"n_estimators": None}
GOOD, BAD = ["superb", "tasty", "美味", "отлично"], ["awful", "stale", "难吃", "ужасно"]


def reviews(n_rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n_rows)
    filler = [[f"word{k}" for k in random.integers(300, size=6)] for _ in y]
    texts = [
        " ".join([*f, random.choice(GOOD if good else BAD)])
        for f, good in zip(filler, y, strict=True)
    ]
    return {"review": texts, "price": random.normal(size=n_rows)}, y


@pytest.fixture(scope="module")
def model():
    return fit(*smooth(900), **AUTO)


@pytest.fixture(scope="module")
def reader():
    return fit(*reviews(600), effort="fast", **AUTO)


def rmse(model, columns, y):
    return np.sqrt(np.mean((predict(model, columns) - y) ** 2))


def test_smooth_structure_is_learnt_better_and_reported_honestly(model):
    plain, new = fit(*smooth(900), derived="none", **AUTO), smooth(4000, seed=1)
    assert rmse(model, *new) < 0.9 * rmse(plain, *new)
    # The folds learn from four fifths of a small table, so their figure errs on the safe side.
    assert 0.95 < model.report.metrics["validation"]["rmse"] / rmse(model, *new) < 1.25
    assert {"linear", "kernel", "ratio"} <= {
        each["kind"] for each in model.report.chosen["derived"]
    }
    assert (model.describe()["explanations"], plain.describe()["explanations"]) == (
        "shared",
        "exact",
    )
    assert plain.report.chosen["derived"] == []


def test_noise_is_not_mistaken_for_signal():
    random = np.random.default_rng(0)
    columns = {f"x{k}": random.normal(size=400) for k in range(30)}
    columns["note"] = reviews(400)[0]["review"]
    assert (
        fit(columns, random.integers(2, size=400), **AUTO).report.metrics["validation"]["auc"] < 0.6
    )


def test_the_kernels_equal_their_numpy_twins():
    random = np.random.default_rng(0)
    cells = np.array([random.normal(size=50), random.integers(3, size=50)])
    cells[:, 7] = np.nan
    terms = np.array([[0, -1, -1, 1.5, 0.2, 2], [1, 2, 0, 1, 0.3, 1.5]])
    z = np.array([(cells[0].clip(-1, 1.5) - 0.2) * 2, ((cells[1] == 2) - 0.3) * 1.5]).T
    z[7] = 0
    weights, centres = random.normal(size=2), random.normal(size=(2, 2))
    np.testing.assert_allclose(LinearScore((0, 1), terms, weights, 0).transform(cells), z @ weights)
    bumps = (1 + ((z[:, None] - centres) ** 2).sum(axis=2)) ** -2
    np.testing.assert_allclose(
        RadialScore((0, 1), terms, weights, 0, centres).transform(cells), bumps @ weights
    )
    a, b = cells
    for kind, twin in zip(Pair.kinds, (a - b, a * b, a / np.where(b == 0, np.nan, b)), strict=True):
        np.testing.assert_array_equal(Pair(0, 1, kind).transform(cells), twin)


def test_explanations_are_in_the_users_columns_and_add_up(model):
    columns, _ = smooth(60, seed=2)
    result = explain_rows(model, model.encode(as_table(columns)))
    assert result.effects.shape == (60, 1, len(columns))
    np.testing.assert_allclose(
        result.effects.sum(axis=2) + result.expected_value, result.prediction.raw
    )
    ranked = importance(model)
    assert (ranked[-1]["feature"], sum(each["gain_share"] for each in ranked)) == (
        "noise",
        pytest.approx(1),
    )
    curve = dependence(model, "a", 5)["predictions"]
    assert curve[-1] > curve[0] + 2


def test_rules_name_derived_inputs(model):
    rules = Rules(model.forest, model.schema.columns)
    nodes = [
        node
        for k in range(model.forest.n_trees)
        for node in rules.tree(k)["nodes"]
        if "input" in node
    ]
    ratio = next(node for node in nodes if node["input"] == "weight / height")
    assert (ratio["feature"], ratio["sources"]) == (None, ["weight", "height"])
    assert ratio["rule"].startswith("weight / height ")


def test_constraints_hold_exactly():
    columns, y = smooth(600)
    model = fit(
        columns, y, monotone={"a": -1}, interactions=[["weight", "height"], ["a", "b", "c"]], **AUTO
    )
    rows, grid = smooth(40, seed=3)[0], np.linspace(-3, 3, 25)
    curves = np.array([predict(model, rows | {"a": np.full(40, a)}) for a in grid])
    assert (np.diff(curves, axis=0) <= 1e-12).all()
    moved = [
        predict(model, rows | {"weight": np.full(40, w), "b": np.full(40, b)})
        for w in (50, 95)
        for b in (-1, 1)
    ]
    np.testing.assert_allclose(moved[0] - moved[1], moved[2] - moved[3], atol=1e-9)


def test_the_model_is_the_same_on_any_number_of_threads(model):
    again = fit(*smooth(900), n_threads=3, **AUTO)
    assert again.report.provenance["fingerprint"] == model.report.provenance["fingerprint"]


def through_onnx(model, columns):
    session = onnxruntime.InferenceSession(write_model(model, "onnx"))
    feeds = {each.name: np.array(columns[each.name])[:, None] for each in session.get_inputs()}
    return session.run(None, feeds), session.get_modelmeta().custom_metadata_map


def test_exports_predict_the_same(model):
    columns, _ = smooth(300, seed=4)
    columns["height"][:3], columns["shop"][5] = [0, np.inf, np.nan], "new"
    expected = predict(model, columns)
    np.testing.assert_array_equal(
        predict(read_model(write_model(model, "json"), "json"), columns), expected
    )
    np.testing.assert_allclose(through_onnx(model, columns)[0][0], expected, atol=1e-9)


@pytest.mark.parametrize(
    "damage",
    [{"sources": [0, 99]}, {"weights": [1.0]}, {"terms": [[9, 0, 0, 0, 0, 1]]}, {"centres": [[0]]}],
)
def test_a_damaged_score_is_refused(model, damage):
    file = orjson.loads(write_model(model, "json"))
    next(each for each in file["forest"]["inputs"] if each["kind"] == "kernel").update(damage)
    with pytest.raises(GBDTError, match="malformed"):
        read_model(orjson.dumps(file), "json")


def test_words_are_learnt_in_any_script_and_give_reasons(reader):
    columns, y = reviews(200, seed=1)
    assert reader.schema.columns[0].type == "text"
    assert np.mean(predict(reader, columns) == y) > 0.97
    rows = {"review": ["word3 SUPERB word9", "очень ужасно word1", ""], "price": [0, 0, 0]}
    result = explain_rows(reader, reader.encode(as_table(rows)))
    np.testing.assert_allclose(
        result.effects.sum(axis=2) + result.expected_value, result.prediction.raw
    )
    [good], [bad], _ = result.reasons(1)
    assert (good["value"], good["words"][0], bad["words"][0]) == (
        rows["review"][0],
        "superb",
        "ужасно",
    )
    assert importance(reader)[0]["feature"] == "review"
    with pytest.raises(GBDTError, match="is text"):
        dependence(reader, "review", 5)


def test_prose_is_text_only_where_it_would_be_left_out():
    columns, y = reviews(200)
    assert "id_column" in warning_codes(fit(columns, y))
    assert "id_column" in warning_codes(fit(columns, y, derived="none", effort="fast", **AUTO))
    assert fit(columns, y, types={"review": "text"}).report.metrics["train"]["accuracy"] > 0.9


def test_a_table_needs_the_text_and_only_json_exports_it(reader):
    without = {"price": np.array([0.5, -1.0])}
    with pytest.raises(GBDTError, match='no column "review"'):
        reader.encode(as_table(without))
    for format in ("sql", "onnx"):
        with pytest.raises(GBDTError, match='text column "review"'):
            write_model(reader, format)
    columns, _ = reviews(20, seed=2)
    again = read_model(write_model(reader, "json"), "json")
    np.testing.assert_array_equal(answer(again, columns).raw, answer(reader, columns).raw)


def test_a_category_of_phrases_keeps_its_type_and_reads_new_levels():
    columns, y = reviews(150)
    model = fit({"title": columns["review"] * 2}, np.tile(y, 2), group=None, effort="fast", **AUTO)
    assert model.schema.columns[0].type == "category"
    assert list(predict(model, {"title": ["a tasty new one", "a stale new one"]})) == [1, 0]
    for format in ("sql", "onnx"):
        with pytest.raises(GBDTError, match='words of "title"'):
            write_model(model, format)
