import lightgbm
import numpy as np
import onnxruntime
import pytest
import xgboost
from numpy.testing import assert_allclose

from gbdt_core import GBDTClassifier, GBDTRegressor
from tests.core.model.formats.peers import mixed_table

X, SIGNAL = mixed_table()
ROWS = {"X": np.where(np.isnan(X), None, X).tolist()}
HOMES = {"area": [30, 45, None, 80, 95, 120] * 10, "city": ["Oslo", "Bergen", "Alta"] * 20}
PRICES = [3.0, 2.5, 9.0, 6.1, 4.4, 5.2] * 10


def post(client, path, status=200, **arguments):
    response = client.post(path, **arguments)
    assert response.status_code == status, response.text
    return response.json()


def test_export_then_import_gives_the_same_model(client, train):
    model = train(
        data=HOMES | {"price": PRICES}, target="price", n_estimators=5, folds=3, trace=True
    )
    exported = client.get(f"/models/{model['id']}/export?with_rows=true")
    assert exported.headers["content-disposition"].endswith(f'{model["id"]}.json"')
    copy = post(client, "/models/import?name=copy&tags=a&tags=b", 201, content=exported.content)
    assert (copy["name"], copy["tags"]) == ("copy", ["a", "b"])
    own = dict.fromkeys(("id", "name", "tags", "created_at"))
    assert copy | own == model | own
    first, second = (
        post(client, f"/models/{each['id']}/predict", json={"data": HOMES, "interval": 0.8})
        for each in (model, copy)
    )
    assert first | {"model_id": None} == second | {"model_id": None}
    again = client.get(f"/models/{copy['id']}/export?format=json&with_rows=true")
    assert again.content == exported.content


def test_onnxruntime_agrees_with_the_service(client, train):
    model = train(data=HOMES | {"price": PRICES}, target="price", n_estimators=5)
    graph = client.get(f"/models/{model['id']}/export?format=onnx").content
    rows = {"area": [40, None, 100], "city": ["Bodø", "Oslo", ""]}
    feed = {"area": np.array(rows["area"], float)[:, None], "city": np.array(rows["city"])[:, None]}
    ours = post(client, f"/models/{model['id']}/predict", json={"data": rows})["predictions"]
    assert_allclose(onnxruntime.InferenceSession(graph).run(None, feed)[0], ours, 0, 1e-9)


def test_an_estimators_file_is_served_and_the_services_is_loaded(client, tmp_path):
    local = GBDTClassifier(n_estimators=5).fit(X, np.where(SIGNAL > 1, "high", "low"))
    local.save(tmp_path / "local.json")
    model = post(client, "/models/import", 201, content=(tmp_path / "local.json").read_bytes())
    served = post(client, f"/models/{model['id']}/predict", json=ROWS)
    assert served["probabilities"] == local.predict_proba(X).tolist()
    assert served["predictions"] == local.predict(X).tolist()

    model = post(client, "/models", 201, json=ROWS | {"y": SIGNAL.tolist(), "n_estimators": 5})
    (tmp_path / "served.json").write_bytes(client.get(f"/models/{model['id']}/export").content)
    served = post(client, f"/models/{model['id']}/predict", json=ROWS)
    assert GBDTRegressor.load(tmp_path / "served.json").predict(X).tolist() == served["predictions"]
    assert GBDTRegressor(n_estimators=5).fit(X, SIGNAL).predict(X).tolist() == served["predictions"]


def from_lightgbm():
    params = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(X, SIGNAL > 1, categorical_feature=[2]), 5)
    return (
        booster.model_to_string().encode(),
        booster.predict(X),
        booster.predict(X, pred_contrib=True),
    )


def from_xgboost():
    data = xgboost.DMatrix(X, SIGNAL > 1)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, data, 5)
    return (
        bytes(booster.save_raw("json")),
        booster.predict(data),
        booster.predict(data, pred_contribs=True),
    )


@pytest.mark.parametrize(
    ("format", "source", "tolerance"),
    [("lightgbm", from_lightgbm, 1e-9), ("xgboost", from_xgboost, 1e-5)],
)
def test_an_imported_model_works_like_our_own(client, format, source, tolerance):
    file, probabilities, effects = source()
    names = {"target": "sold", "feature_names": list("abcde"), "classes": ["no", "yes"]}
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    query = {"format": format, **names}
    model = post(
        client, "/models/import", 201, params=query, content=file, headers=as_curl_sends_it
    )
    assert (model["mode"], model["classes"], model["n_trees"]) == ("imported", ["no", "yes"], 5)
    at, columns = (
        f"/models/{model['id']}",
        dict(zip("abcde", zip(*ROWS["X"], strict=True), strict=True)),
    )

    answer = post(client, f"{at}/predict", json={"data": columns})
    assert_allclose(np.array(answer["probabilities"])[:, 1], probabilities, 0, tolerance)
    raw = answer["base_value"] + np.sum(answer["contributions"], axis=1)
    assert_allclose(raw, effects.sum(axis=1), 0, tolerance)
    explained = post(client, f"{at}/explain", json=ROWS)
    assert_allclose(explained["values"], effects[:, :-1], 0, tolerance)
    labelled = columns | {"sold": np.where(SIGNAL > 1, "yes", "no").tolist()}
    metrics = post(client, f"{at}/evaluate", json={"data": labelled})["metrics"]
    assert metrics["accuracy"] == pytest.approx(np.mean((probabilities > 0.5) == (SIGNAL > 1)))
    for route in ("trees", "importance", "dependence?feature=a", "history", "export?format=onnx"):
        assert client.get(f"{at}/{route}").status_code == 200, route


@pytest.mark.parametrize("format", ["json", "lightgbm", "xgboost"])
def test_a_malformed_file_is_a_422_and_nothing_is_stored(client, format):
    problem = post(client, f"/models/import?format={format}&name=broken", 422, content=b"\x80\x04.")
    assert problem["code"] == "invalid_model"
    assert client.get("/models?name=broken").json()["items"] == []


def test_an_unknown_format_or_option_is_a_422(client):
    assert "lightgbm" in post(client, "/models/import?format=pickle", 422, content=b"x")["detail"]
    assert "fromat" in post(client, "/models/import?fromat=json", 422, content=b"x")["detail"]
