"""Drift, metrics and coverage through time, against figures worked out from the answers."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import select, update

from app.cli import main
from app.monitoring.periods import Days, days_under_alias, period_of
from app.settings import Settings
from app.store import Store
from app.store.aliases import Move
from app.store.tables import aliases, kept_predictions, served_days
from tests.app.samples import refusal


def houses(n_rows, seed, scale=1):
    random = np.random.default_rng(seed)
    area, town = random.normal(100, 20, n_rows), random.choice(["a", "b", "c"], n_rows)
    return {
        "id": [f"{seed}-{k}" for k in range(n_rows)],
        "area": (scale * area).tolist(),
        "town": town.tolist(),
        "price": (area + 30 * (town == "a") + random.normal(0, 5, n_rows)).tolist(),
    }


def trained(client, n_estimators=20):
    body = {"data": houses(600, 0), "target": "price", "ignore": ["id"], "folds": 3}
    return client.post("/models", json=body | {"n_estimators": n_estimators}).json()["id"]


def serve(client, name, rows, **options):
    """Predict rows and send their outcomes. Return the errors, and the answer."""
    body = {"data": rows, "row_id": "id"}
    answer = client.post(f"/models/{name}/predict", json=body | options).raise_for_status().json()
    client.post(f"/models/{name}/outcomes", json=body).raise_for_status()
    return np.subtract(answer["predictions"], rows["price"]), answer


def monitor(client, name, **query):
    return client.get(f"/models/{name}/monitor", params=query).raise_for_status().json()


def rmse(*errors):
    return pytest.approx(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def day(n_ago):
    return str(datetime.now(UTC).date() - timedelta(n_ago))


@pytest.fixture
def let_a_day_pass(server):
    store = Store(Settings(data_dir=server.data_dir))

    def earlier(text):
        return str(date.fromisoformat(text[:10]) - timedelta(1)) + text[10:]

    def move_the_past(name):
        monitor(server.client, name)  # which stores the counts
        with store.database.writing() as connection:
            for old in sorted(set(connection.scalars(select(served_days.c.day)))):
                of_day = update(served_days).where(served_days.c.day == old)
                connection.execute(of_day.values(day=earlier(old)))
            served_at = kept_predictions.c.served_at
            connection.execute(update(kept_predictions).values(served_at=served_at - 86_400))
            for alias in connection.execute(select(aliases)).all():
                history = [move | {"set_at": earlier(move["set_at"])} for move in alias.history]
                own = update(aliases).where(aliases.c.alias == alias.alias)
                connection.execute(own.values(history=history))

    yield move_the_past
    store.database.close()


def test_a_bad_day_does_not_hide_among_good_ones(client, let_a_day_pass):
    model, good = trained(client), houses(4000, 1)
    good_errors, answer = serve(client, model, good, interval=0.8)
    low, high = np.transpose(answer["intervals"])
    let_a_day_pass(model)
    bad_errors, _ = serve(client, model, houses(40, 2, scale=2))
    let_a_day_pass(model)
    serve(client, model, houses(9, 3, scale=1000))

    found = monitor(client, model)
    first, second, third = found["periods"]
    assert [each["start"] for each in found["periods"]] == [day(2), day(1), day(0)]
    assert [each["drifted"] for each in found["days"]] == [[], ["area"], []]
    assert (found["n_rows"], found["drifted"]) == (4049, ["area"])
    assert found["headline"] == {"start": day(1), "end": day(1), "n_rows": 40, "model_id": model}
    assert first["metrics"]["rmse"] == rmse(good_errors)
    assert second["metrics"]["rmse"] == rmse(bad_errors)
    assert first["coverage"] == np.mean((low <= good["price"]) & (good["price"] <= high))
    assert (first["interval"], second["coverage"], third["enough_rows"]) == (0.8, None, False)

    pooled = monitor(client, model, until=day(1))
    assert (pooled["drifted"], pooled["headline"]["n_rows"]) == ([], 4040)
    assert pooled["metrics"]["live"]["rmse"] == rmse(good_errors, bad_errors)
    for period in ("week", "month"):
        longer = monitor(client, model, period=period)
        assert sum(each["n_outcomes"] for each in longer["periods"]) == 4049
        assert len(longer["periods"]) < len(longer["days"]) == 3
    refusal(client.get(f"/models/{model}/monitor?period=year"), 422)


def test_an_alias_spans_the_models_that_held_it(client, let_a_day_pass):
    old, new = trained(client), trained(client, n_estimators=5)
    client.put("/aliases/prices", json={"model_id": old})
    serve(client, "prices", houses(50, 1))
    serve(client, new, houses(70, 2))  # before its release
    let_a_day_pass("prices")
    before, _ = serve(client, "prices", houses(60, 3, scale=2))
    client.put("/aliases/prices", json={"model_id": new})
    after, _ = serve(client, "prices", houses(80, 4))
    let_a_day_pass("prices")
    serve(client, old, houses(90, 5))  # after its withdrawal

    found = monitor(client, "prices")
    served = [[(m["model_id"], m["n_rows"]) for m in each["models"]] for each in found["periods"]]
    assert served == [[(old, 50)], [(old, 60), (new, 80)]]
    assert (found["model_id"], found["n_rows"], found["drifted"]) == (new, 190, ["area"])
    assert found["periods"][1]["metrics"]["rmse"] == rmse(before, after)
    assert found["periods"][1]["models"][1]["metrics"]["rmse"] == rmse(after)
    client.delete(f"/models/{old}?force=true").raise_for_status()
    assert monitor(client, "prices")["n_rows"] == 80


def test_trials_are_not_counted(client):
    model, body = trained(client), {"data": houses(50, 1)}
    path = f"/models/{model}/predict?monitor=false"
    client.post(path, json=body).raise_for_status()
    client.post(path, json=body, headers={"Accept": "text/csv"}).raise_for_status()
    found = monitor(client, model)
    assert (found["n_rows"], found["periods"], found["headline"]) == (0, [], None)
    assert "monitor=false" in refusal(client.post(f"{path}&row_id=id", json=body), 422)["detail"]


def test_a_table_gives_the_copy_of_an_imported_model_a_profile(client):
    file = client.get(f"/models/{trained(client)}/export?format=lightgbm").content
    imported = client.post("/models/import?format=lightgbm&target=price", content=file).json()["id"]
    assert "/copy" in refusal(client.get(f"/models/{imported}/monitor"), 409)["detail"]
    path, reference = f"/models/{imported}/copy", houses(500, 1)
    text = "area,town\n" + "".join(map("{},{}\n".format, reference["area"], reference["town"]))
    copy = client.post(path, files={"file": text}, data={"name": "watched"}).raise_for_status()
    copy = copy.json()
    assert (copy["has_profile"], copy["name"], copy["parent"]) == (True, "watched", imported)
    itself = client.post(f"/models/{copy['id']}/drift", content=text).json()
    assert [column["psi"] for column in itself["columns"]] == [0, 0]
    rows = houses(100, 2, scale=2)
    np.testing.assert_equal(serve(client, copy["id"], rows)[0], serve(client, imported, rows)[0])
    assert monitor(client, copy["id"])["drifted"] == ["area"]
    assert monitor(client, imported)["periods"][0]["n_outcomes"] == 100
    assert "30 rows" in refusal(client.post(path, json={"data": houses(9, 1)}), 422)["detail"]
    assert not client.post(path).raise_for_status().json()["has_profile"]


def test_the_command_line_watches_a_copy(server, tmp_path, capsys, monkeypatch):
    def run(*words):
        main(list(map(str, words)))
        return capsys.readouterr().out.strip()

    monkeypatch.setenv("GBDT_URL", server.url)
    rows, table = houses(100, 1, scale=2), tmp_path / "large.csv"
    table.write_text("area,town\n" + "".join(map("{},{}\n".format, rows["area"], rows["town"])))
    model = trained(server.client)
    copy = run("copy", model, table, "--name", "large", "--tags", "a", "--tags", "b")
    assert server.client.get(f"/models/{copy}").json()["tags"] == ["a", "b"]
    for name, drifted in ((model, ["area"]), (copy, [])):
        run("predict", name, table, "-o", tmp_path / "scores.csv")
        run("predict", name, table, "-o", tmp_path / "scores.csv", "--monitor", "false")
        (month,) = json.loads(run("monitor", name, "--period", "month"))["periods"]
        assert (month["start"][-2:], month["n_rows"], month["drifted"]) == ("01", 100, drifted)


def test_periods_follow_the_calendar():
    leap_day = date(2024, 2, 29)
    assert period_of(leap_day, "week") == (date(2024, 2, 26), date(2024, 3, 3))
    assert period_of(leap_day, "month") == (date(2024, 2, 1), leap_day)
    assert period_of(date(2024, 12, 31), "month") == (date(2024, 12, 1), date(2024, 12, 31))


def test_a_model_that_was_rolled_back_to_has_two_spans():
    history = [
        Move(name, f"2025-03-{k}T08:00:00.000Z") for name, k in (("a", 20), ("b", 15), ("a", 10))
    ]
    march = [date(2025, 3, k) for k in (1, 15, 20, 31)]
    assert list(days_under_alias(history, Days(march[0], march[3])).items()) == [
        ("b", [(march[1], march[2])]),
        ("a", [(march[0], march[1]), (march[2], march[3])]),
    ]
