"""The positive class, coded events and durations, through the service and its client."""

import csv
import io
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from app.cli import main
from gbdt_client import Client

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=200).round(3)
DAYS = np.ceil(RANDOM.exponential(100 * np.exp(-X)))
PATIENTS = pd.DataFrame(
    {"x": X, "time": pd.to_timedelta(DAYS, unit="D"), "status": RANDOM.choice([1, 2, 2], 200)}
)
SURVIVAL = {"event": "status", "event_value": 2, "n_estimators": 5, "progress": False}
ROW = {"x": 0.0}


@pytest.fixture(scope="module")
def api(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture(scope="module")
def in_days(api):
    table = PATIENTS.assign(time=DAYS).to_dict("list")
    return api.train(table, "time", duration_unit="days", **SURVIVAL)


def write_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(list(PATIENTS))
    for x, time, status in PATIENTS.itertuples(index=False):
        book.active.append([x, time.to_pytimedelta(), status])
    book.save(path)


WRITERS = {
    "csv": lambda path: PATIENTS.to_csv(path, index=False),
    "parquet": PATIENTS.to_parquet,
    "jsonl": lambda path: PATIENTS.to_json(path, orient="records", lines=True, date_format="iso"),
    "xlsx": write_workbook,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_durations_have_one_unit_in_every_format(api, in_days, tmp_path, suffix):
    path = tmp_path / f"patients.{suffix}"
    WRITERS[suffix](path)
    model = api.train(path, "time", **SURVIVAL)
    assert (model["duration_unit"], model["follow_up"]) == ("days", DAYS.max())
    [[expected]] = api.predict(in_days, ROW, times=[70])["survival"]
    for times in ([70], [timedelta(weeks=10)], pd.to_timedelta([70], unit="D").to_numpy()):
        assert api.predict(model, ROW, times=times)["survival"] == [[pytest.approx(expected)]]
    concordance = api.evaluate(in_days, path)["metrics"]["concordance"]
    assert concordance == pytest.approx(in_days["metrics"]["train"]["concordance"])


def test_a_chance_past_the_follow_up_is_null(client, in_days):
    url = f"/models/{in_days['id']}/predict?times=70,100 years"
    [[within, past]] = client.post(url, json={"data": ROW}).json()["survival"]
    assert 0 < within < 1
    assert past is None
    text = client.post(url, json={"data": ROW}, headers={"Accept": "text/csv"}).text
    [row] = csv.DictReader(io.StringIO(text))
    assert (float(row["survival_70"]), row["survival_36525"]) == (pytest.approx(within), "")


def test_outcomes_and_retraining_keep_the_event_value(api, in_days):
    table = PATIENTS.assign(id=range(200))
    api.predict(in_days, table, row_id="id")
    api.outcomes(in_days, table[["id", "time", "status"]])
    concordance = in_days["metrics"]["train"]["concordance"]
    assert api.monitor(in_days)["metrics"]["live"]["concordance"] == pytest.approx(concordance)
    again = api.retrain(in_days, PATIENTS, progress=False)
    assert (again["event_value"], again["duration_unit"]) == ("2", "days")


def test_the_command_line_passes_event_value(server, tmp_path, monkeypatch, capfd, api):
    PATIENTS.to_csv(tmp_path / "patients.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GBDT_URL", server.url)
    line = "train patients.csv --target time --event status --event-value 2 --n-estimators 1"
    main(line.split())
    assert api.get(capfd.readouterr().out.strip())["event_value"] == "2"


def test_every_set_of_metrics_names_the_rarer_class(api, client):
    is_fraud = np.sin(40 * X) + X > 1.8
    table = {"id": list(range(200)), "x": X, "y": np.where(is_fraud, "fraud", "legit")}
    model = api.train(table, "y", columns=["x"], n_estimators=5, folds=3, progress=False)
    chances = np.array(api.predict(model, table, row_id="id")["probabilities"])[:, 0]
    api.outcomes(model, {"id": table["id"], "y": table["y"]})
    expected = average_precision_score(is_fraud, chances)
    live = api.monitor(model)["metrics"]["live"]
    for metrics in (model["metrics"]["train"], api.evaluate(model, table)["metrics"], live):
        assert metrics["positive_class"] == "fraud"
        assert metrics["average_precision"] == pytest.approx(expected)
    assert model["metrics"]["validation"]["positive_class"] == "fraud"
    assert api.inspect(table, "y")["target"]["positive_class"] == "fraud"
    assert "speak of the class fraud" in client.get(f"/models/{model['id']}/report").text
