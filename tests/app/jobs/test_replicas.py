"""Two replicas on one PostgreSQL database and one data folder."""

import signal

from tests.app.samples import QUICK, ended, noisy, predictions, refusal, submit, under_way
from tests.servers import wait_until


def test_replicas_share_models_and_take_over_jobs(postgres, start_server, tmp_path):
    shared = {"database_url": postgres.new_database(), "data_dir": tmp_path, "lease_seconds": 1}
    doomed = start_server(**shared)
    first = doomed.client.post("/models", json=QUICK).json()
    doomed.client.put("/aliases/shared", json={"model_id": first["id"]}).raise_for_status()
    expected = predictions(doomed.client, "shared")
    job = submit(doomed.client, {"data": noisy(5000), "target": "y", "n_estimators": 2500})
    under_way(doomed.client, job)
    doomed.process.send_signal(signal.SIGSTOP)  # to the others, that is the same as dead

    survivor = start_server(**shared)
    client = survivor.client
    assert predictions(client, "shared") == expected
    model = ended(client, job)
    assert (model["status"], survivor.logged("attempt")[0]["attempt"]) == ("ready", 2)

    doomed.process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(doomed.logged("outcome")) == 2)
    assert doomed.logged("outcome")[1]["outcome"] != "ready"
    assert ended(doomed.client, job) == model
    assert predictions(doomed.client, job, noisy(9)) == predictions(client, job, noisy(9))
    doomed.kill()

    postgres.stop()
    try:
        assert refusal(client.get("/ready"), 503)["code"] == "store_unavailable"
        assert predictions(client, "shared") == expected
    finally:
        postgres.start()
    again = client.post("/models", json=QUICK).json()
    assert again["provenance"] == first["provenance"]
