"""Hard kills at seeded moments. GBDT_TEST_KILLS=50 runs the long series."""

import itertools
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil

from tests.app.samples import ended, noisy, predictions, work_folders
from tests.servers import is_gone, wait_until

N_KILLS = int(os.environ.get("GBDT_TEST_KILLS", 3))
BODY = {"data": noisy(1500), "target": "y", "n_estimators": 400, "max_leaves": 128}
ROWS = noisy(20, seed=1)

# What the work folder holds when each phase has begun, and for how many seconds we may then wait.
PHASES = {"upload": ("*/*", 0.15), "training": ("*/*options*", 0.3), "saving": ("*/draft*", 0.01)}


def upload_slowly(client):
    """The id, if the service acknowledged the training."""
    body = json.dumps(BODY | {"wait": False}).encode()

    def pieces():
        for start in range(0, len(body), 4000):
            time.sleep(0.01)
            yield body[start : start + 4000]

    with suppress(httpx.TransportError):
        return client.post("/models", content=pieces()).raise_for_status().json()["id"]


def strike(server, phase, victim, delay):
    pattern, longest = PHASES[phase]
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(upload_slowly, server.client)
        work = server.data_dir / "work"
        wait_until(
            lambda: any(work.glob(pattern)) or (upload.done() and not work_folders(server)),
            pause=0.0005,
        )
        time.sleep(delay * longest)
        children = server.descendants()
        if victim == "trainer":
            psutil.Process(server.logged("pid")[-1]["pid"]).kill()
            return upload.result()
        server.kill(whole_group=victim == "everything")
        model_id = upload.result()
    wait_until(lambda: all(map(is_gone, children)))
    server.client.close()
    server.start()
    return model_id


def test_nothing_acknowledged_is_lost_half_written_or_stuck(start_server):
    server = start_server(lease_seconds=1)
    chance = random.Random(0)
    acknowledged = [server.client.post("/models", json=BODY).json()["id"]]
    expected = predictions(server.client, acknowledged[0], ROWS)
    for _, phase in zip(range(N_KILLS), itertools.cycle(PHASES)):
        victim = chance.choice(["server", "trainer", "everything"])
        if model_id := strike(server, phase, victim, chance.random()):
            acknowledged.append(model_id)
        wait_until(lambda: work_folders(server) == [])
        acknowledged.append(server.client.post("/models", json=BODY).json()["id"])

    stored = [model["id"] for model in server.client.get("/models?limit=1000").json()["items"]]
    assert set(acknowledged) <= set(stored)
    for model_id in stored:
        assert ended(server.client, model_id)["status"] == "ready"
        assert predictions(server.client, model_id, ROWS) == expected
    assert {path.stem for path in (server.data_dir / "models").iterdir()} == set(stored)
