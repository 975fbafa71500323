"""Damage, a full disk, dying processes and restarts."""

import hashlib
import os
import resource
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest

from tests.app.samples import (
    ENDLESS,
    QUICK,
    ended,
    noisy,
    predictions,
    refusal,
    show,
    submit,
    under_way,
    work_folders,
)
from tests.servers import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")


@pytest.fixture(scope="module")
def own(new_server):
    settings = {"max_attempts": 2, "drain_seconds": 0.5, "training_memory_mb": 700}
    with new_server(lease_seconds=1, **settings) as server:
        yield server


def last_trainer(server):
    return psutil.Process(server.logged("pid")[-1]["pid"])


def ask(client, model_id):
    return client.post(f"/models/{model_id}/predict", json={"data": {"x": 1}})


def test_a_damaged_file_harms_no_other(server, client, train):
    flipped, missing, sound = (train(**QUICK)["id"] for _ in range(3))
    path = server.data_dir / "models" / f"{flipped}.joblib"
    original = path.read_bytes()
    path.write_bytes(original[:-20] + bytes([original[-20] ^ 1]) + original[-19:])
    path.with_stem(missing).unlink()
    for model_id in (flipped, missing):
        assert refusal(ask(client, model_id), 409)["code"] == "model_damaged"
    refusal(client.put("/aliases/damaged", json={"model_id": flipped}), 409)
    assert client.delete(f"/models/{missing}").status_code == 204
    path.write_bytes(original)
    assert predictions(client, flipped) == predictions(client, sound)


def test_a_newer_format_is_refused_by_name(server, client, train):
    model_id = train(**QUICK)["id"]
    path = server.data_dir / "models" / f"{model_id}.joblib"
    joblib.dump(joblib.load(path) | {"format_version": 999}, path)
    with closing(sqlite3.connect(server.data_dir / "gbdt.sqlite3", timeout=60)) as db, db:
        checksum = hashlib.sha256(path.read_bytes()).hexdigest()
        db.execute("UPDATE models SET checksum = ? WHERE id = ?", (checksum, model_id))
    assert "999" in refusal(ask(client, model_id), 409)["detail"]


@linux_only
def test_no_room_for_the_table_or_for_the_model(own):
    own.client.post("/models", json=QUICK).raise_for_status()
    files = sorted((own.data_dir / "models").iterdir())
    big_table, big_model = QUICK | {"data": noisy(40_000)}, QUICK | {"n_estimators": 1000}
    for process, body in (
        (psutil.Process(own.process.pid), big_table),
        (last_trainer(own), big_model),
    ):
        before = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (600_000, before[1]))
        response = own.client.post("/models", json=body)
        process.rlimit(resource.RLIMIT_FSIZE, before)
        assert refusal(response, 507)["code"] == "disk_full"
        assert work_folders(own) == []
        assert sorted((own.data_dir / "models").iterdir()) == files


def test_running_out_of_memory_fails_that_job_alone(own):
    wide = {"X": list(range(150_000)), "y": [f"c{i % 900}" for i in range(150_000)]}
    greedy = submit(own.client, wide | {"n_estimators": 5})
    modest = submit(own.client, QUICK)
    assert ended(own.client, greedy)["error"]["code"] == "out_of_memory"
    assert ended(own.client, modest)["status"] == "ready"


def test_a_killed_training_runs_again_but_not_for_ever(own):
    model_id = submit(own.client, ENDLESS)
    for attempt in (1, 2):
        started = {"model_id": model_id, "attempt": attempt}.items()
        wait_until(lambda: started <= own.logged("pid")[-1].items())  # noqa: B023
        last_trainer(own).kill()
    error = ended(own.client, model_id)["error"]
    assert error["code"] == "training_crashed"
    assert "SIGKILL" in error["detail"]
    assert wait_until(lambda: work_folders(own) == [])


@linux_only
def test_the_manuals_backup_restores_models_aliases_and_trainings(own, start_server, tmp_path):
    held_out = noisy(300, seed=1)
    body = {"data": noisy(300), "validation": held_out, "target": "y", "n_estimators": 500}
    model = own.client.post("/models", json=body | {"early_stopping_rounds": 5}).json()
    own.client.put("/aliases/kept", json={"model_id": model["id"]})
    before = predictions(own.client, "kept", held_out)
    running = submit(own.client, ENDLESS)
    under_way(own.client, running)

    section = Path("docs/guides/deploying.md").read_text().partition("### Backup")[2]
    (tmp_path / "gbdt-data").symlink_to(own.data_dir)
    subprocess.run(["sh", "-ec", section.split("```")[1][4:]], cwd=tmp_path, check=True)
    own.client.delete(f"/models/{running}")
    restored = start_server(data_dir=tmp_path / "backup", training_priority="low")

    assert show(restored.client, model["id"]) == model
    assert predictions(restored.client, "kept", held_out) == before
    # After early stopping, what predicts is the best round and not the last.
    rmse = np.sqrt(np.mean(np.subtract(before, held_out["y"]) ** 2))
    losses = restored.client.get("/models/kept/history").json()["validation"]
    assert model["n_rounds"] < 500
    assert rmse == pytest.approx(min(losses))
    assert wait_until(lambda: restored.logged("pid"))[0]["model_id"] == running
    policies = {os.sched_getscheduler(thread.id) for thread in last_trainer(restored).threads()}
    assert policies == {os.SCHED_BATCH}


def test_sigterm_keeps_a_long_training_for_the_next_start(own):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(own.client.post, "/models", json=ENDLESS | {"wait": True})
        [running] = wait_until(lambda: own.client.get("/models?status=training").json()["items"])
        own.process.terminate()
        assert refusal(waiting.result(), 503)["code"] == "shutting_down"
    assert waiting.result().headers["location"] == f"/models/{running['id']}"
    own.process.wait(60)
    with closing(sqlite3.connect(own.data_dir / "gbdt.sqlite3")) as db:
        query = "SELECT status, attempts FROM models WHERE id = ?"
        assert db.execute(query, [running["id"]]).fetchone() == ("queued", 0)
    assert work_folders(own) == [running["id"]]
