"""A retraining keeps its parent's name, and loses none of its columns unless it is told to."""

import numpy as np
import pytest

from tests.app.samples import refusal

RANDOM = np.random.default_rng(0)
TABLE = {name: RANDOM.normal(size=60).tolist() for name in ("age", "income", "secret", "y")}


def without(name, table=TABLE):
    return {key: cells for key, cells in table.items() if key != name}


def retrain(client, model, **body):
    return client.post(f"/models/{model['id']}/retrain", json=body)


def features(response):
    return [feature["name"] for feature in response.raise_for_status().json()["features"]]


def test_the_name_is_kept_unless_another_is_given(client, train):
    model = train(data=TABLE, target="y", n_estimators=2, name="first")
    client.patch(f"/models/{model['id']}", json={"name": "tariff"})
    assert retrain(client, model, data=TABLE).json()["name"] == "tariff"
    assert retrain(client, model, data=TABLE, name="March").json()["name"] == "March"


@pytest.mark.parametrize("selection", [{"ignore": ["secret"]}, {"columns": ["age", "income"]}])
def test_a_column_is_dropped_only_when_told_and_no_other_comes_in(client, train, selection):
    options = {
        "monotone": {"age": 1, "income": -1},
        "interactions": [["age"], ["income"]],
        "types": {"income": "number"},
    }
    model = train(data=TABLE, target="y", n_estimators=2, **options, **selection)
    problem = refusal(retrain(client, model, data=without("income")), 422)
    assert (problem["code"], problem["column"]) == ("missing_column", "income")
    assert "name it in ignore" in problem["detail"]

    dropped = retrain(client, model, data=without("income"), ignore=["income"])
    assert features(dropped) == ["age"]
    assert dropped.json()["params"]["monotone"] == {"age": 1}
    assert features(retrain(client, model, data=without("income"), columns=["age"])) == ["age"]


def test_a_forecast_keeps_its_columns_too(client, train):
    table = {"t": list(range(60)), "income": TABLE["income"], "y": TABLE["y"]}
    options = {"time": "t", "horizon": 2, "n_estimators": 2}
    model = train(data=table, target="y", known_ahead=["income"], **options)
    less = without("income", table)
    assert "name it in ignore" in refusal(retrain(client, model, data=less), 422)["detail"]
    dropped = retrain(client, model, data=less, ignore=["income"]).raise_for_status().json()
    assert dropped["forecast"]["known_ahead"] == []

    wide = train(data=table, targets=["income", "y"], **options)
    assert retrain(client, wide, data=table).status_code == 201
