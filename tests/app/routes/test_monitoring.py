import re
import time

import numpy as np
import pytest
from sqlalchemy import update

from app.cli import main
from app.settings import Settings
from app.store import Store
from app.store.tables import kept_predictions, served_days
from tests.app.samples import QUICK, refusal
from tests.servers import wait_until

EVIL = '<script>alert("x")</script>'


def loans(n_rows, seed=0, first_id=0):
    random = np.random.default_rng(seed)
    income, age = random.lognormal(10, 0.5, n_rows), random.integers(18, 80, n_rows)
    bad = random.random(n_rows) < 1 / (1 + np.exp(3 * np.log(income) - 29))
    columns = {
        "income": income,
        "age": age,
        "job": random.choice(["a", "b", EVIL], n_rows),
        "bad": bad,
    }
    return {name: cells.tolist() for name, cells in columns.items()} | {
        "id": list(range(first_id, first_id + n_rows))
    }


def trained(client, **more):
    body = {"data": loans(2000), "target": "bad", "ignore": ["id"], "n_estimators": 20, "folds": 3}
    return "/models/" + client.post("/models", json=body | more).raise_for_status().json()["id"]


@pytest.fixture(scope="module")
def path(client):
    return trained(client, name=EVIL)


def test_a_changed_unit_shows_in_the_row_the_monitor_and_the_metrics(client):
    path, rows = trained(client), loans(200, seed=1)
    rows["income"] = [1000 * each for each in rows["income"]]
    assert client.post(f"{path}/drift", json={"data": rows}).json()["drifted"] == ["income"]
    for k in range(200):
        answer = client.post(
            f"{path}/predict", json={"data": {name: cells[k] for name, cells in rows.items()}}
        ).json()
    assert [each["code"] for each in answer["warnings"]] == ["out_of_range"]
    served = client.get(f"{path}/monitor").json()
    assert (served["n_rows"], served["drifted"], served["prediction"]["drifted"]) == (
        200,
        ["income"],
        True,
    )
    assert (served["days"][-1]["drifted"], served["metrics"]) == (["income"], None)
    assert client.get(f"{path}/monitor?until=2020-01-01").json()["n_rows"] == 0
    assert 0 < len(re.findall(r"^gbdt_drifted_columns\{", client.get("/metrics").text, re.M)) <= 20


def test_outcomes_on_an_alias_find_the_model_that_served_each_row(client):
    first, second, old, new = (
        trained(client),
        trained(client, n_estimators=5),
        loans(30, 1),
        loans(1500, 2, 30),
    )
    for path, rows in ((first, old), (second, new)):
        client.put("/aliases/loans", json={"model_id": path.split("/")[-1]})
        client.post("/models/loans/predict", json={"data": rows, "row_id": "id"}).raise_for_status()
    text = "id,bad\n" + "".join(
        f"{i},{y}\n"
        for i, y in zip(
            [*old["id"], *new["id"], 3, 99_999],
            [*old["bad"], *new["bad"], old["bad"][3], True],
            strict=True,
        )
    )
    assert (
        "row 1533"
        in refusal(
            client.post("/models/loans/outcomes", content=text.replace("99999,True", "5,maybe")),
            422,
        )["detail"]
    )
    counts = client.post("/models/loans/outcomes", content=text).json()
    assert (counts["matched"], counts["repeated"], counts["unknown"]) == (1530, 1, 1)
    for path, rows in ((first, old), (second, new)):
        metrics, expected = (
            client.get(f"{path}/monitor").json()["metrics"],
            client.post(f"{path}/evaluate", json={"data": rows}).json(),
        )
        assert metrics["live"]["auc"] == pytest.approx(expected["metrics"]["auc"])
        assert metrics["validation"] == client.get(path).json()["metrics"]["validation"]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_counts_add_up_over_workers_last_and_are_bounded(
    database, request, start_server, start_app
):
    settings = {"workers": 2, "max_kept_predictions": 50}
    if database == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    server = start_server(**settings)
    path = trained(server.client)
    for k in range(20):
        with server.connect() as fresh:
            fresh.post(
                f"{path}/predict", json={"data": loans(5, k, 5 * k), "row_id": "id"}
            ).raise_for_status()
    wait_until(lambda: server.client.get(f"{path}/monitor").json()["n_rows"] == 100, pause=0.2)
    time.sleep(1.5)
    server.kill()
    store = Store(Settings(data_dir=server.data_dir, **settings))
    model_id, ids = path.split("/")[-1], list(map(str, range(100)))

    def n_kept():
        return len(list(filter(None, store.predictions.match([model_id], ids))))

    store.predictions.delete_old()
    assert n_kept() == 50
    client = start_app(**server.settings).client
    assert client.get(f"{path}/monitor").json()["n_rows"] == 100
    assert client.get("/models?q=BAD&task=binary").json()["items"][0]["id"] == model_id
    with store.database.writing() as connection:
        connection.execute(update(served_days).values(day="2020-01-01"))
        connection.execute(update(kept_predictions).values(served_at=0))
    store.served.delete_old()
    store.predictions.delete_old()
    assert (client.get(f"{path}/monitor").json()["n_rows"], n_kept()) == (0, 0)
    client.post(f"{path}/predict", json={"data": loans(40), "row_id": "id"})
    assert n_kept() == 40
    client.delete(path)
    assert (n_kept(), store.served.todays_summaries(9)) == (0, {})
    store.database.close()


def test_monitoring_can_be_turned_off(start_app):
    client = start_app(monitoring=False).client
    path = trained(client)
    assert "GBDT_MONITORING" in refusal(client.get(f"{path}/monitor"), 409)["detail"]
    assert client.post(f"{path}/drift", json={"data": loans(50)}).is_success


def test_a_model_without_a_profile_says_how_to_get_one(client, path):
    file = client.get(f"{path}/export").json() | {"profile": None}
    other = client.post("/models/import", json=file).json()
    assert "retrain it" in refusal(client.get(f"/models/{other['id']}/monitor"), 409)["detail"]


def test_a_copy_changes_only_the_threshold(client, path):
    copy, rows = (
        client.post(f"{path}/copy", json={"threshold": 0.1, "name": "strict"}).json(),
        {"data": loans(50)},
    )
    ours = client.post(f"/models/{copy['id']}/predict", json=rows).json()
    assert ours == client.post(f"{path}/predict?threshold=0.1", json=rows).json() | {
        "model_id": copy["id"]
    }
    assert (copy["threshold"], copy["name"], copy["metrics"]["validation"]["accuracy"]) == (
        0.1,
        "strict",
        None,
    )


def test_retraining_takes_overrides(client, path):
    again = client.post(
        f"{path}/retrain?max_depth=2", json={"data": loans(500, 3), "columns": ["income"]}
    ).json()
    assert (again["params"], len(again["features"])) == (
        {"n_estimators": 20, "folds": 3, "max_depth": 2},
        1,
    )


def test_models_are_renamed_tagged_and_searched(client, train):
    path = f"/models/{train(**QUICK, name='old', tags=['x'])['id']}"
    assert client.patch(path, json={"tags": ["Über 50%"]}).json()["name"] == "old"
    assert client.patch(path, json={"name": "Wave_study"}).json()["tags"] == ["Über 50%"]
    for query, n_found in (
        ({"q": "üBER wave_"}, 1),
        ({"q": "wave_", "task": "binary"}, 0),
        ({"q": "wav%y"}, 0),
        ({"tag": "Über 50%"}, 1),
    ):
        assert len(client.get("/models", params=query).json()["items"]) == n_found
    refusal(client.patch(path, json={"threshold": 1}), 422)


def test_the_report_needs_nothing_else_and_keeps_text_as_text(client, path):
    page = client.get(f"{path}/report").text
    assert not re.search(r"<script|src=|href=|url\(", page)
    assert page.count("&lt;script&gt;") > 2
    assert all(
        word in page
        for word in ("Baseline", "Calibration", "Lift", "monotone", "data_sha256", "<svg")
    )


def test_a_trace_that_stores_nothing(client, train):
    stored = client.get(f"/models/{train(**QUICK, trace=True)['id']}/trace").json()
    before = client.get("/models").json()
    rounds = client.post("/trace", json=QUICK).json()["rounds"]
    assert {len(each.pop("leaves")) for each in rounds} == {200}
    assert rounds == stored["rounds"]
    assert client.get("/models").json() == before
    refusal(client.post("/trace", json=QUICK | {"n_estimators": 201}), 413)


def test_the_command_line_looks_after_a_model(server, path, tmp_path, capsys, monkeypatch):
    def run(*words):
        main(list(map(str, words)))
        return capsys.readouterr().out.strip()

    monkeypatch.setenv("GBDT_URL", server.url)
    rows, first, table = loans(300, 5), path.split("/")[-1], tmp_path / "loans.csv"
    table.write_text(
        "".join(
            ",".join(map(str, row)).replace('"', "") + "\n"
            for row in [rows, *zip(*rows.values(), strict=True)]
        )
    )
    second = run("retrain", first, table, "--search", "false", "--interactions", "none")
    for model in (first, second):
        run("alias", "looked-after", model)
    assert run("rollback", "looked-after", "--from", second) == first
    with pytest.raises(SystemExit, match="rolled back already"):
        run("rollback", "looked-after", "--from", second)
    run("update", run("copy", second, "--threshold", 0.2), "--name", "lenient", "--tags", "t")
    assert "lenient" in run("models", "-q", "lenient")
    run("predict", second, table, "--row-id", "id", "-o", tmp_path / "scores.csv")
    assert '"matched": 300' in run("outcomes", second, table, "--row-id", "id")
    assert '"live"' in run("monitor", second, "--since", "2020-01-01")
    assert '"drifted": []' in run("drift", second, table)
    run("report", second, tmp_path / "report.html")
    run("export", second, tmp_path / "model.sql", "--dialect", "sqlite")
    assert "SELECT" in (tmp_path / "model.sql").read_text()
    with pytest.raises(SystemExit, match="rollback"):
        run("delete", second)
    run("delete", second, "--force")
    assert second not in run("models")
