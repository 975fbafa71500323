"""A second service on the shared one's data folder: two processes, keys, and tight limits."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.app.samples import ENDLESS, QUICK, predictions, refusal, submit
from tests.servers import is_gone, wait_until

FULL, WEAK = "full-secret", "weak-secret"


@pytest.fixture(scope="module")
def guarded(server, new_server):
    with new_server(
        data_dir=server.data_dir,
        workers=2,
        trainers=0,
        api_keys=f"another,{FULL}",
        predict_keys=WEAK,
        max_queue=1,
        max_body_bytes=100_000,
        cache_models=1,
    ) as second:
        wait_until(lambda: len(second.logged("threads")) == 2)
        yield second


@pytest.fixture(scope="module")
def caller(guarded):
    """Each request has a connection of its own, so both processes get some."""
    headers = {"authorization": f"Bearer {FULL}", "connection": "close"}
    with guarded.connect(headers=headers) as made:
        yield made


@pytest.fixture(scope="module")
def model_id(caller):
    return caller.post("/models", json=QUICK).json()["id"]


def test_every_route_needs_a_key(guarded, model_id):
    client, reachable = guarded.client, {}
    for template, operations in client.get("/openapi.json").json()["paths"].items():
        path = re.sub(r"\{.*?\}", model_id, template)
        for method in operations:
            if client.request(method, path).status_code != 401:
                reachable[template] = "anyone"
            elif client.request(method, path, headers=bearer(WEAK)).status_code != 403:
                reachable[template] = "predict key"
    assert reachable == {
        "/health": "anyone",
        "/ready": "anyone",
        "/models/{model_id}/predict": "predict key",
        "/models/{model_id}/explain": "predict key",
        "/models/{model_id}/forecast": "predict key",
        "/v2/health/live": "anyone",
        "/v2/health/ready": "anyone",
        "/v2": "predict key",
        "/v2/models/{model_id}": "predict key",
        "/v2/models/{model_id}/ready": "predict key",
        "/v2/models/{model_id}/infer": "predict key",
    }
    wrong = client.get("/metrics", headers=bearer(FULL + "x"))
    assert refusal(wrong, 401)["code"] == "unauthorized"
    assert wrong.headers["www-authenticate"] == "Bearer"


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_logs_name_the_request_but_hold_no_key_and_no_row(guarded, caller, model_id):
    path = f"/models/{model_id}/predict?key={FULL}"
    caller.post(path, json={"data": {"x": "private"}})
    response = caller.post(
        f"/models/{model_id}/predict",
        json={"data": {"x": "private"}},
        headers={"x-request-id": "traced"},
    )
    assert "private" in response.text
    assert response.headers["x-request-id"] == "traced"
    [line] = wait_until(lambda: [e for e in guarded.logged("ms") if e["request_id"] == "traced"])
    assert (line["status"], line["model_id"]) == (422, model_id)
    assert not re.search("secret|private", guarded.log_text)


def test_metrics_add_up_over_processes(caller, model_id):
    def count():
        text = caller.get("/metrics").text
        assert model_id not in text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        wanted = {"method": "GET", "route": "/models/{model_id}/history", "status": "200"}
        return sum(s.value for s in samples if s.labels == wanted)

    for _ in range(40):
        caller.get(f"/models/{model_id}/history")
    wait_until(lambda: count() == 40)
    assert {count() for _ in range(10)} == {40}


def test_every_process_follows_a_move_and_a_delete(client, train, caller):
    old, new = train(**QUICK)["id"], train(**QUICK | {"n_estimators": 1})["id"]

    def answers(reference):
        path, body = f"/models/{reference}/predict", {"data": {"x": 1}}
        return {caller.post(path, json=body).json().get("model_id") for _ in range(20)}

    client.put("/aliases/followed", json={"model_id": old})
    assert answers("followed") == answers(old) == {old}
    client.put("/aliases/followed", json={"model_id": new})
    client.delete(f"/models/{old}?force=true")
    wait_until(lambda: answers(old) == {None} and answers("followed") == {new}, seconds=20)
    assert predictions(caller, "followed") == predictions(client, new)


def test_a_full_queue_asks_for_patience_but_lets_a_retry_through(client, caller):
    key = {"Idempotency-Key": "in the queue"}
    blocker, queued = submit(client, ENDLESS), submit(client, QUICK, headers=key)
    response = caller.post("/models", json=QUICK)
    assert refusal(response, 429)["code"] == "queue_full"
    assert int(response.headers["retry-after"]) > 0
    assert submit(caller, QUICK, headers=key) == queued
    for model_id in (queued, blocker):
        assert caller.delete(f"/models/{model_id}").status_code == 204


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused(caller, model_id, chunked):
    body = b"x\n" + b"1\n" * 50_000
    response = caller.post(f"/models/{model_id}/predict", content=iter([body]) if chunked else body)
    assert "GBDT_MAX_BODY_BYTES" in refusal(response, 413)["detail"]


def test_no_process_outlives_a_killed_parent(guarded):
    children = guarded.descendants()
    guarded.kill(whole_group=False)
    assert wait_until(lambda: all(map(is_gone, children)))
