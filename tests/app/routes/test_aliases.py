import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.app.samples import QUICK, WAVE, X, predictions, refusal


def point(client, alias, model_id, **more):
    return client.put(f"/aliases/{alias}", json={"model_id": model_id, **more})


def test_release_and_rollback(client, train):
    old, new = (train(**QUICK | {"n_estimators": n})["id"] for n in (2, 3))
    point(client, "release", old)
    assert refusal(client.post("/aliases/release/rollback"), 409)["code"] == "no_earlier_model"
    alias = client.put("/aliases/release", content=f'{{"model_id": "{new}"}}').json()
    assert [move["model_id"] for move in alias["history"]] == [new, old]
    assert point(client, "release", new).json() == alias
    assert alias in client.get("/aliases").json()["items"]
    assert predictions(client, "release") == predictions(client, new)
    assert client.post("/aliases/release/rollback").json()["model_id"] == old
    assert client.get("/models/release").json()["id"] == old
    for reference in (old, "release"):
        assert refusal(client.delete(f"/models/{reference}"), 409)["code"] == "model_in_use"
    assert client.delete("/aliases/release").status_code == 204
    refusal(client.post("/models/release/predict", json={"data": WAVE}), 404)
    assert client.delete(f"/models/{old}").status_code == 204


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": WAVE | {"z": (X % 7).tolist()}}, '"z"'),
        ({"data": WAVE | {"x": [f"k{x % 5:.0f}" for x in X]}}, "category"),
        ({"data": WAVE | {"y": (X > 100).tolist()}}, "classes"),
        ({"data": {"x": WAVE["x"], "cost": WAVE["y"]}, "target": "cost"}, "target cost"),
    ],
)
def test_a_model_that_would_break_callers_needs_force(client, train, change, named):
    old, new = train(**QUICK)["id"], train(**QUICK | change)["id"]
    point(client, "guarded", old, force=True)
    assert named in refusal(point(client, "guarded", new), 409)["detail"]
    assert client.get("/aliases/guarded").json()["model_id"] == old
    assert client.put(f"/aliases/guarded?model_id={new}&force=true").json()["model_id"] == new


def test_a_model_that_needs_fewer_columns_takes_an_alias_and_gives_it_back(client, train):
    data = {"a": (X % 3).tolist(), "b": (X % 7).tolist()} | WAVE
    wide = train(**QUICK | {"data": data})["id"]
    narrow = train(**QUICK | {"data": data, "ignore": ["b"]})["id"]
    reordered = train(**QUICK | {"data": WAVE | {"a": data["a"]}})["id"]
    point(client, "fewer", wide)
    assert "columns are" in refusal(point(client, "fewer", reordered), 409)["detail"]
    assert point(client, "fewer", narrow).json()["model_id"] == narrow
    assert client.post("/aliases/fewer/rollback").json()["model_id"] == wide


def test_a_rollback_that_is_sent_twice_happens_once(client, train):
    old, new = (train(**QUICK)["id"] for _ in range(2))
    for model_id in (old, new):
        point(client, "retried", model_id)
    path = "/aliases/retried/rollback"
    assert client.post(path, params={"from": new}).json()["model_id"] == old
    for again in (client.post(path, params={"from": new}), client.post(path, json={"from": new})):
        assert refusal(again, 409)["code"] == "alias_moved"
    assert client.get("/aliases/retried").json()["model_id"] == old


def test_the_model_that_a_rollback_needs_is_deleted_only_by_force(client, train):
    oldest, old, new = (train(**QUICK)["id"] for _ in range(3))
    for model_id in (oldest, old, new):
        point(client, "needy", model_id)
    assert client.delete(f"/models/{oldest}").status_code == 204
    assert refusal(client.delete(f"/models/{old}"), 409)["code"] == "needed_for_rollback"
    assert refusal(client.delete(f"/models/{new}?force=true"), 409)["code"] == "model_in_use"
    assert client.delete(f"/models/{old}?force=true").status_code == 204
    assert "has been deleted" in refusal(client.post("/aliases/needy/rollback"), 409)["detail"]


def test_bad_names_and_bodies(client, train):
    model_id = train(**QUICK)["id"]
    for name in ("import", model_id, "a%20b", "x" * 65):
        assert refusal(point(client, name, model_id), 422)["code"] == "invalid_alias"
    refusal(point(client, "fine", "nobody"), 404)
    refusal(client.put("/aliases/fine", content=b"\xff{"), 400)
    refusal(client.put("/aliases/fine", json={"model": model_id}), 422)
    refusal(client.get("/aliases/fine"), 404)


def test_no_request_fails_while_models_are_switched_and_deleted(server, client, train):
    ids = [train(**QUICK | {"n_estimators": n})["id"] for n in range(1, 7)]
    expected = {model_id: predictions(client, model_id, {"x": 5}) for model_id in ids}
    point(client, "busy", ids[0])
    done = threading.Event()

    def ask():
        answers = []
        with server.connect() as own:
            while not done.is_set() or not answers:
                answers.append(own.post("/models/busy/predict", json={"data": {"x": 5}}).json())
        return answers

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask) for _ in range(4)]
        try:
            for old, new in itertools.pairwise(ids):
                point(client, "busy", new).raise_for_status()
                client.delete(f"/models/{old}?force=true").raise_for_status()
        finally:
            done.set()
    for answer in (answer for asker in askers for answer in asker.result()):
        assert answer["predictions"] == expected[answer["model_id"]]
