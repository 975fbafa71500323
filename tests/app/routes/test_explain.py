"""Explanations of rows, and of columns as a whole, through the service."""

import io

import lightgbm
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

N_ROWS = 200
rng = np.random.default_rng(0)
SIZE, NOISE = rng.uniform(20, 120, N_ROWS).round(1), rng.normal(size=N_ROWS)
CITY = rng.choice(["Oslo", "Rome", "Lima"], N_ROWS)
TABLE = {
    "size": [None, *SIZE[1:].tolist()],
    "city": CITY.tolist(),
    "sold": (np.datetime64("2023-01-01") + rng.integers(700, size=N_ROWS)).astype(str).tolist(),
    "noise": NOISE.tolist(),
}
PRICE = (SIZE / 10 + 3 * (CITY == "Oslo") + rng.random(N_ROWS)).round(2)
GRADE = np.array(["low", "mid", "top"])[np.digitize(PRICE, [7, 10])]
KINDS = {
    **{
        loss: {"y": PRICE, "loss": loss}
        for loss in ("squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie")
    },
    "quantiles": {"y": PRICE, "loss": "quantile", "quantiles": [0.1, 0.5, 0.9]},
    "binary": {"y": PRICE > 8},
    "multiclass": {"y": GRADE},
    "offset": {"y": PRICE, "loss": "poisson", "offset": "noise"},
    "automatic": {"y": PRICE, "n_estimators": None, "effort": "fast"},
}


@pytest.fixture(scope="module")
def paths(train):
    def path(y, **options):
        given = {k: v for k, v in ({"n_estimators": 15} | options).items() if v is not None}
        return "/models/" + train(data=TABLE | {"y": y.tolist()}, target="y", **given)["id"]

    return {kind: path(**options) for kind, options in KINDS.items()}


def post(client, path, data=TABLE, **options):
    response = client.post(path, json={"data": data, **options})
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("kind", KINDS)
def test_effects_add_up_to_the_raw_score(client, paths, kind):
    explained = post(client, f"{paths[kind]}/explain")
    predicted = post(client, f"{paths[kind]}/predict", contributions="trees")
    for key in ("predictions", "probabilities", "classes", "link", "offsets"):
        assert explained.get(key) == predicted.get(key)
    raw = np.sum(predicted["contributions"], axis=-1) + predicted["base_value"]
    values, expected = np.array(explained["values"]), np.array(explained["expected_value"])
    sizes = abs(values).sum(axis=-1) + abs(expected)
    assert (abs(values.sum(axis=-1) + expected - raw) <= 1e-9 * sizes).all()


@pytest.mark.parametrize("kind", ["squared_error", "multiclass"])
def test_reasons_are_the_largest_effects_with_the_rows_own_values(client, paths, kind):
    answer = post(client, f"{paths[kind]}/explain", top=3)
    for row, reasons in enumerate(answer["reasons"]):
        values = answer["values"][row]
        if answer["classes"]:
            values = values[answer["classes"].index(answer["predictions"][row])]
        assert [reason["effect"] for reason in reasons] == sorted(values, key=abs, reverse=True)[:3]
        assert all(reason["value"] == TABLE[reason["feature"]][row] for reason in reasons)


def test_leaves_and_paths_match_the_trees(client, paths):
    path, row = paths["squared_error"], [{name: cells[0] for name, cells in TABLE.items()}]
    answer, trees = post(client, f"{path}/explain", row, paths=True), client.get(f"{path}/trees")
    leaves = zip(trees.json()["trees"], answer["leaves"][0], strict=True)
    parts = post(client, f"{path}/predict", row)["contributions"][0]
    assert [tree["nodes"][leaf]["value"] for tree, leaf in leaves] == parts
    assert "size is missing" in answer["paths"][0][0]


@pytest.mark.parametrize("kind", ["offset", "quantiles", "binary", "multiclass"])
def test_staged_answers_are_those_of_the_first_rounds(client, paths, kind):
    staged = np.array(post(client, f"{paths[kind]}/explain", staged=True)["staged"])
    early = post(client, f"{paths[kind]}/predict", n_rounds=4)
    assert_allclose(staged[:, 3], early["probabilities"] or early["predictions"], rtol=1e-12)


@pytest.mark.parametrize(("kind", "suffix"), [("binary", ""), ("multiclass", "[top]")])
def test_the_table_form(client, paths, kind, suffix):
    response = client.post(
        f"{paths[kind]}/explain?top=1&keep=city",
        content=pl.DataFrame(TABLE).write_csv(),
        headers={"Content-Type": "text/csv", "Accept": "text/csv"},
    )
    table = pl.read_csv(io.BytesIO(response.content))
    answer = post(client, f"{paths[kind]}/explain", top=1)
    values = np.array(answer["values"]).reshape(N_ROWS, -1, len(TABLE))[:, -1]
    assert_allclose(table.select(f"effect_{name}{suffix}" for name in TABLE), values, rtol=1e-12)
    assert table["reason_1"].to_list() == [reasons[0]["feature"] for reasons in answer["reasons"]]
    assert table["prediction"].to_list() == answer["predictions"]
    assert table["city"].to_list() == TABLE["city"]


def test_refusals_say_what_to_do(client, paths):
    path = paths["squared_error"]
    many = {name: cells * 40 for name, cells in TABLE.items()}
    response = client.post(f"{path}/explain", json={"data": many, "paths": True})
    assert (response.status_code, "6,666 rows" in response.text) == (413, True)
    response = client.post(
        f"{path}/explain?staged=true", json={"data": TABLE}, headers={"Accept": "text/csv"}
    )
    assert (response.status_code, "Ask for JSON" in response.text) == (422, True)
    response = client.get(f"{path}/dependence?feature=Sise")
    assert (response.status_code, '"size"' in response.json()["detail"]) == (422, True)


def test_importance_is_mean_shap_and_the_trees_gain(client, paths):
    path = paths["squared_error"]
    ranked = client.get(f"{path}/importance").json()["importance"]
    assert [each["feature"] for each in ranked[:2]] == ["size", "city"]
    assert ranked[0]["typical"] == np.median(SIZE[1:])
    assert ranked[1]["typical"] == max(set(CITY), key=TABLE["city"].count)
    # The table is small enough for the model's sample to be all of it.
    means = dict(zip(TABLE, np.abs(post(client, f"{path}/explain")["values"]).mean(0), strict=True))
    nodes = [node for tree in client.get(f"{path}/trees").json()["trees"] for node in tree["nodes"]]
    for each in ranked:
        gains = [node["gain"] for node in nodes if node.get("feature") == each["feature"]]
        assert (each["gain"], each["n_splits"]) == (pytest.approx(sum(gains)), len(gains))
        assert each["mean_abs_shap"] == pytest.approx(means[each["feature"]])


@pytest.mark.parametrize("feature", ["size", "city", "sold"])
@pytest.mark.parametrize("kind", ["poisson", "multiclass"])
def test_dependence_is_the_mean_answer_with_the_column_replaced(client, paths, kind, feature):
    curve = client.get(f"{paths[kind]}/dependence", params={"feature": feature, "points": 4}).json()
    assert len(curve["grid"]) == {"size": 5, "city": 3, "sold": 4}[feature]
    for value, mean in zip(curve["grid"], curve["predictions"], strict=True):
        answer = post(client, f"{paths[kind]}/predict", TABLE | {feature: [value] * N_ROWS})
        assert_allclose(np.mean(answer["probabilities"] or answer["predictions"], axis=0), mean)


def test_an_imported_model_is_explained_as_its_library_explains_it(client):
    x = np.column_stack([SIZE, NOISE, CITY == "Oslo"])
    settings = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, PRICE, feature_name=list("abc")), 10)
    model = client.post("/models/import?format=lightgbm", content=booster.model_to_string()).json()
    path = f"/models/{model['id']}"

    answer = client.post(f"{path}/explain", json={"X": x.tolist()}).json()
    theirs = booster.predict(x, pred_contrib=True)
    assert_allclose(answer["values"], theirs[:, :-1], atol=1e-9)
    assert answer["expected_value"] == pytest.approx(theirs[0, -1])

    first = client.get(f"{path}/importance").json()["importance"][0]
    assert (first["feature"], first["mean_abs_shap"]) == ("a", None)
    assert first["n_splits"] == booster.feature_importance()[0]
    curve = client.get(f"{path}/dependence?feature=a").json()
    means = [booster.predict(np.c_[np.full(N_ROWS, a), x[:, 1:]]).mean() for a in curve["grid"]]
    assert curve["method"] == "cover"
    assert_allclose(curve["predictions"], means, rtol=0.05)


def test_a_model_with_no_columns(client, train):
    path = (
        "/models/"
        + train(data={"x": [1] * 4, "y": [1, 2, 3, 6.5]}, target="y", n_estimators=2)["id"]
    )
    answer = post(client, f"{path}/explain", {"x": [1]}, top=2, paths=True, staged=True)
    assert answer["expected_value"] == pytest.approx(3.125)
    assert (answer["values"], answer["reasons"]) == ([[]], [[]])
    assert client.get(f"{path}/importance").json()["importance"] == []
