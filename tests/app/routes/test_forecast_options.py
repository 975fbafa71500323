"""A planner's options, through the service."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.app.samples import refusal

RANDOM = np.random.default_rng(0)
DATES = pd.date_range("2023-01-01", periods=100).strftime("%Y-%m-%d")
SALES = pd.DataFrame(
    {"day": DATES, "promo": RANDOM.integers(2, size=100), "visits": RANDOM.random(100)}
)
SALES["sold"] = RANDOM.poisson(1 + 3 * SALES.promo)
STEPS = {"data": [{"day": "2023-04-11", "promo": 0}, {"day": "2023-04-12", "promo": 1}]}


@pytest.fixture
def model(client):
    options = {"target": "sold", "time": "day", "horizon": 7, "known_ahead": "promo"}
    options |= {"holidays": "US", "gaps": "zero", "effort": "fast", "name": "planned"}
    file = {"file": ("sales.csv", SALES.to_csv(index=False))}
    return client.post("/models", data=options, files=file).raise_for_status().json()


def test_quantiles_come_in_the_order_asked_for_and_as_columns(client, model):
    path = f"/models/{model['id']}/forecast?quantiles=0.9&quantiles=0.1"
    quantiles = np.array(client.post(path, json=STEPS).json()["quantiles"])
    assert (quantiles[:, 0] > quantiles[:, 1]).all()
    table = pd.read_csv(
        io.StringIO(client.post(path, json=STEPS, headers={"Accept": "text/csv"}).text)
    )
    np.testing.assert_array_equal(table[["quantile_0.9", "quantile_0.1"]], quantiles)
    assert "quantiles" in refusal(client.post(path + "&quantiles=1", json=STEPS), 422)["detail"]
    assert refusal(client.post(path), 422)["column"] == "promo"


def test_the_list_of_models_leaves_out_the_figures_by_step(client, model):
    assert model["forecast"]["past_only"] == ["visits"]
    assert len(model["metrics"]["validation"]["by_step"]) == 7
    listed = client.get("/models?name=planned")
    assert "by_step" not in listed.text
    figures = listed.json()["items"][0]["metrics"]["validation"]
    assert figures["wape"] == model["metrics"]["validation"]["wape"]
