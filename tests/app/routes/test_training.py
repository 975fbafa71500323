import json

import psutil

from tests.app.samples import ENDLESS, QUICK, refusal, show, submit, under_way, work_folders
from tests.servers import wait_until


def events(lines):
    for line in lines:
        if line.startswith("event: "):
            yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))


def test_events_tell_the_history_as_it_is_made(client):
    model_id = submit(client, QUICK | {"n_estimators": 300})
    with client.stream("GET", f"/models/{model_id}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        *progress, (last, model) = events(response.iter_lines())
    assert (last, model) == ("done", show(client, model_id))
    rounds = [data for _, data in progress if data["round"] is not None]
    history = client.get(f"/models/{model_id}/history").json()
    assert [entry["round"] for entry in rounds] == list(range(300))
    assert [entry["train_loss"] for entry in rounds] == history["train"]


def test_cancelling_a_running_and_a_queued_training(server_process):
    server, client = server_process, server_process.client
    running, queued = submit(client, ENDLESS), submit(client, QUICK)
    under_way(client, running)
    assert wait_until(lambda: show(client, running)["progress"]["seconds_left"]) > 0
    trainer = psutil.Process(server.logged("pid")[-1]["pid"])
    assert show(client, queued)["status"] == "queued"
    with client.stream("GET", f"/models/{running}/events") as response:
        for model_id in (queued, running, running):
            assert client.post(f"/models/{model_id}/cancel").json()["status"] == "cancelled"
        *_, (_, model) = events(response.iter_lines())
    assert model["status"] == "cancelled"
    wait_until(lambda: not trainer.is_running())
    assert work_folders(server) == []


def test_a_finished_training_cannot_be_cancelled(client, train):
    response = client.post(f"/models/{train(**QUICK)['id']}/cancel")
    assert refusal(response, 409)["code"] == "training_finished"
