import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from app.routes.predict import Predictions
from tests.app.samples import QUICK, WAVE, X, ended, noisy, predictions, refusal, submit


@pytest.fixture(scope="module")
def wave(train):
    return train(**QUICK)["id"]


def predict(client, model_id, data=WAVE, **options):
    response = client.post(f"/models/{model_id}/predict", json={"data": data, **options})
    assert response.status_code == 200, response.text
    Predictions.model_validate(response.json())
    return response.json()


def as_table(client, model_id, **options):
    response = client.post(
        f"/models/{model_id}/predict",
        json={"data": WAVE, **options},
        headers={"accept": "text/csv"},
    )
    assert response.headers["x-model-id"] == model_id
    return pd.read_csv(io.BytesIO(response.content))


def test_contributions_add_up(client, wave):
    answer = predict(client, wave)
    parts = np.array(answer["contributions"])
    assert answer["base_value"] + parts.sum(axis=1) == pytest.approx(answer["predictions"])
    early = predict(client, wave, n_rounds=3, contributions="none")
    assert early["contributions"] is None
    assert early["predictions"] == pytest.approx(answer["base_value"] + parts[:, :3].sum(axis=1))


def test_too_many_contributions_must_be_asked_for(client, wave):
    many = {"x": [1.0] * 50_001}
    answer = client.post(f"/models/{wave}/predict", json={"data": many}).json()
    assert answer["contributions"] is None
    assert "contributions=trees" in answer["warnings"][0]["message"]
    asked = client.post(f"/models/{wave}/predict?contributions=trees", json={"data": many}).json()
    assert len(asked["contributions"]) == 50_001


def test_classes_as_json_and_as_a_table(client, train):
    model = train(**QUICK | {"data": WAVE | {"y": [f"c{x // 70:.0f}" for x in X]}})["id"]
    answer = predict(client, model, keep=["x"])
    assert answer["predictions"] == [f"c{x // 70:.0f}" for x in X]
    assert answer["kept"] == {"x": WAVE["x"]}
    table = as_table(client, model, contributions="trees", keep=["x"])
    assert table["prediction"].tolist() == answer["predictions"]
    assert table["probability_c2"].tolist() == [row[2] for row in answer["probabilities"]]
    assert table["tree_5"].tolist() == [row[2][1] for row in answer["contributions"]]


def test_threshold_moves_the_decision(client, train):
    model = train(**QUICK | {"data": WAVE | {"y": (X > 100).tolist()}})["id"]
    assert predict(client, model)["predictions"] == (X > 100).tolist()
    assert predict(client, model, threshold=0.001)["predictions"] == [True] * 200


def test_intervals_and_quantiles(client, train):
    folded = train(**QUICK, folds=3)["id"]
    bounds = predict(client, folded, interval=0.8)["intervals"]
    assert as_table(client, folded, interval=0.8)[["low", "high"]].to_numpy().tolist() == bounds
    banded = train(**QUICK, loss="quantile", quantiles=[0.1, 0.9])["id"]
    columns = as_table(client, banded)[["prediction_0.1", "prediction_0.9"]]
    assert columns.to_numpy().tolist() == predict(client, banded)["predictions"]


def test_offsets_are_part_of_the_sum(client, train):
    data = WAVE | {"shift": (X % 3).tolist()}
    answer = predict(client, train(**QUICK | {"data": data}, offset="shift")["id"], data)
    total = answer["base_value"] + np.sum(answer["contributions"], axis=1) + answer["offsets"]
    assert total == pytest.approx(answer["predictions"])


@pytest.mark.parametrize("query", ["n_rounds=21", "interval=0.9", "threshold=0.5", "keep=absent"])
def test_options_that_the_model_cannot_honour(client, wave, query):
    response = client.post(f"/models/{wave}/predict?{query}", json={"data": WAVE})
    assert query.partition("=")[0] in refusal(response, 422)["detail"]


def test_evaluating_against_another_model(client, train, wave):
    weak = train(**QUICK | {"n_estimators": 2})["id"]
    result = client.post(f"/models/{wave}/evaluate?against={weak}", json={"data": WAVE}).json()
    errors = np.subtract(predictions(client, wave), WAVE["y"])
    assert result["metrics"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert (result["model_id"], result["against"]["model_id"]) == (wave, weak)


@pytest.mark.heavy
def test_many_clients_predict_while_two_models_train(server, client, wave):
    expected = predictions(client, wave)
    body = {"data": noisy(5000), "target": "y", "n_estimators": 600}
    training = [submit(client, body) for _ in range(2)]

    def ask(first):
        rows = range(first, 200, 16)
        with server.connect() as own:
            answers = [predictions(own, wave, {"x": WAVE["x"][row]})[0] for row in rows]
        return answers == [expected[row] for row in rows]

    with ThreadPoolExecutor(64) as pool:
        assert all(pool.map(ask, range(64)))
    first, second = (ended(client, model_id) for model_id in training)
    assert first["provenance"]["fingerprint"] == second["provenance"]["fingerprint"]


@pytest.mark.parametrize("last", ['{"x": 1, "x": 2}', '{"x" : 1, "x"\n: 2}'])
def test_a_repeated_key_among_many_records_is_refused(client, wave, last):
    records = '{"x": 1}, ' * 10_000
    response = client.post(f"/models/{wave}/predict", content=f"[{records}{last}]")
    assert refusal(response, 422)["code"] == "repeated_column"


def test_a_row_alone_reads_as_it_does_in_a_batch(client, train):
    data = WAVE | {"code": [("1", "2", "A")[int(x) % 3] for x in X]}
    data["y"] = [y + (code == "2") for y, code in zip(data["y"], data["code"], strict=True)]
    model = train(**QUICK | {"data": data})["id"]
    rows = [{"code": code, "x": x} for code in ("2", 2, "new", None) for x in (7, "7.5", None)]
    assert [predictions(client, model, row)[0] for row in rows] == predictions(client, model, rows)


@pytest.mark.heavy
@pytest.mark.parametrize(("n_classes", "n_rounds"), [(2, 1), (2, 20), (3, 1), (3, 20)])
def test_very_many_contributions_equal_those_of_a_few_rows(
    server, client, train, n_classes, n_rounds
):
    data = WAVE | {"y": [f"c{x // 7 % n_classes}" for x in X]}
    model = train(data=data, target="y", n_estimators=n_rounds)["id"]
    repeats = 5400 // n_rounds // (1 if n_classes == 2 else n_classes)
    body = {"data": {"x": WAVE["x"] * repeats}, "contributions": "trees"}
    with server.connect() as over_http:
        response = over_http.post(f"/models/{model}/predict", json=body)
    assert response.headers["transfer-encoding"] == "chunked"
    few = predict(client, model)
    per_row = {key: few[key] * repeats for key in ("predictions", "probabilities", "contributions")}
    assert response.json() == few | per_row


def test_a_large_table_of_floats_reads_alike_in_every_json_form(client, train):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    x[:, 1] = x[:, 1].round()
    y, names = (x[:, 0] + x[:, 1]).tolist(), ["a", "code"]
    forms = [
        {"X": x.tolist(), "feature_names": names},
        {"data": [dict(zip(names, row, strict=True)) for row in x.tolist()]},
        {"data": dict(zip(names, x.T.tolist(), strict=True))},
    ]
    models = [train(**form, y=y, n_estimators=3, types={"code": "category"}) for form in forms[:1]]
    models += [train(**form, y=y, n_estimators=3) for form in forms]
    assert len({model["provenance"]["fingerprint"] for model in models[1:]}) == 1
    for model in models[:2]:
        path = f"/models/{model['id']}/predict?keep=code"
        answers = [client.post(path, json=form).json() for form in forms]
        assert answers[0]["kept"] == {"code": x[:, 1].tolist()}
        assert answers[0] == answers[1] == answers[2]
