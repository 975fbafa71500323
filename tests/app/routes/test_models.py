import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from app.routes.schemas import ModelDocument
from tests.app.samples import QUICK, WAVE, ended, refusal, show, submit, work_folders
from tests.servers import wait_until

PENGUINS = Path("examples/penguins.csv").read_bytes()


def listed(client, **query):
    return client.get("/models", params=query).json()


def test_the_textbook_example(client):
    y = [5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05]
    params = {"n_estimators": 6, "learning_rate": 1, "max_depth": 1, "init": "zero"}
    response = client.post(
        "/models", json={"X": [[x] for x in range(1, 11)], "y": y, "params": params}
    )
    assert response.status_code == 201
    model = response.json()
    assert list(model) == list(ModelDocument.model_validate(model).model_dump())
    assert (model["status"], model["mode"], model["n_trees"]) == ("ready", "plain", 6)
    assert model["params"] == params
    assert client.get(response.headers["location"]).json() == model
    answer = client.post(f"/models/{model['id']}/predict", json={"X": [[6]]}).json()
    assert answer["predictions"] == pytest.approx([6.819699074], abs=1e-6)
    assert answer["contributions"][0][:2] == pytest.approx([6.236666667, 0.22], abs=1e-6)


def test_a_body_and_an_upload_give_the_same_model(client):
    options = {"target": "species", "n_estimators": 5}
    as_body = client.post(
        "/models", params=options, content=PENGUINS, headers={"content-type": "text/csv"}
    ).json()
    as_form = client.post("/models", data=options, files={"file": ("p.csv", PENGUINS)}).json()
    assert as_body["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert as_body["provenance"]["fingerprint"] == as_form["provenance"]["fingerprint"]


def test_a_refused_table_leaves_nothing(server, client):
    data = WAVE | {"y": [*WAVE["y"][:6], None, *WAVE["y"][7:]]}
    problem = refusal(client.post("/models", json=QUICK | {"data": data, "name": "bad"}), 422)
    assert (problem["column"], problem["row"]) == ("y", 7)
    assert listed(client, name="bad")["items"] == []
    assert work_folders(server) == []


def test_a_training_that_nobody_waits_for_keeps_its_error(client):
    model = ended(client, submit(client, QUICK | {"target": "absent"}))
    assert (model["status"], model["error"]["column"]) == ("failed", "absent")
    answer = client.post(f"/models/{model['id']}/predict", json={"x": 1})
    assert refusal(answer, 409)["code"] == "model_not_ready"


def test_hanging_up_does_not_stop_a_training(server, client):
    body = json.dumps(QUICK | {"name": "hung up", "n_estimators": 1000}).encode()
    head = b"POST /models HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head + body)
        [model] = wait_until(lambda: listed(client, name="hung up")["items"])
    assert ended(client, model["id"])["status"] == "ready"


def test_half_an_upload_leaves_nothing(server, client):
    head = b"POST /models?target=y HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\nx,y\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head)
        wait_until(lambda: work_folders(server))
    assert wait_until(lambda: work_folders(server) == [])


def test_listing_pages_newest_first(client, train):
    ids = [train(**QUICK, name=f"page {i % 2}", tags=["paged", "paged"])["id"] for i in range(3)]
    first = listed(client, tag="paged", limit=2)
    second = listed(client, tag="paged", limit=2, cursor=first["next_cursor"])
    assert [model["id"] for model in first["items"] + second["items"]] == ids[::-1]
    assert second["next_cursor"] is None
    assert [model["id"] for model in listed(client, name="page 1")["items"]] == [ids[1]]
    assert listed(client, tag="paged", status="failed")["items"] == []


def test_deleting(server, client, train):
    path = f"/models/{train(**QUICK)['id']}"
    assert client.post(f"{path}/predict", json={"data": {"x": 1}}).status_code == 200
    assert client.delete(path).status_code == 204
    refusal(client.post(f"{path}/predict", json={"data": {"x": 1}}), 404)
    refusal(client.get(path), 404)
    assert not (server.data_dir / f"{path[1:]}.joblib").exists()


def test_retries_with_one_key_make_one_model(server, client):
    def post(n_estimators):
        options = {"target": "species", "n_estimators": n_estimators, "name": "retried"}
        files, headers = {"file": ("p.csv", PENGUINS)}, {"Idempotency-Key": "once"}
        with server.connect() as own:
            return own.post("/models", data=options, files=files, headers=headers)

    with ThreadPoolExecutor(4) as pool:
        [model_id] = {response.json()["id"] for response in pool.map(post, [3] * 4)}
    [item] = listed(client, name="retried")["items"]
    quoting_cells = dict.fromkeys(("features", "warnings"))
    assert item | quoting_cells == show(client, model_id) | quoting_cells
    assert refusal(post(4), 422)["code"] == "idempotency_key_reused"


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/nowhere", 404),
        ("GET", "/models/%00", 404),
        ("GET", "/models/%ff%fe", 404),
        ("PATCH", "/models", 405),
        ("GET", "/models?limit=0", 422),
        ("GET", "/models?cursor=" + "9" * 30, 422),
        ("GET", "/models?name=%00", 422),
        ("GET", "/models/nobody/events", 404),
        ("POST", "/models?engine=dask", 422),
    ],
)
def test_every_error_is_a_problem_document(client, method, path, status):
    assert refusal(client.request(method, path, json=QUICK), status)["title"]


@pytest.mark.parametrize(
    "option", ['"name": "\\ud800"', '"target": "\\ud800"', '"threshold": NaN', '"tags": [[]]']
)
def test_odd_options_are_refused(client, option):
    body = f'{{"X": [1, 2, 3], "y": [1.5, 2, 3], "n_estimators": 1, {option}}}'
    assert client.post("/models", content=body).status_code in (400, 422)
