"""Whatever was answered with a 200 is kept, and nothing else is."""

import itertools
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import psutil
import psycopg
import pytest

from tests.app.samples import QUICK, refusal
from tests.servers import wait_until

_FULL = """
CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
CREATE TRIGGER no_room BEFORE INSERT OR UPDATE ON kept_predictions EXECUTE FUNCTION no_room();
"""


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def two_workers(request, new_server):
    server = new_server(workers=2, access_log=False)
    if request.param == "postgresql":
        server.settings["database_url"] = request.getfixturevalue("postgres").new_database()
    with server:
        yield server


def new_model(client):
    return "/models/" + client.post("/models", json=QUICK).raise_for_status().json()["id"]


def predict(client, path, ids, **options):
    data = {"id": list(ids), "x": [each % 200 for each in ids]}
    return client.post(f"{path}/predict", json={"data": data, "row_id": "id", **options})


def post_outcomes(client, path, ids):
    return client.post(f"{path}/outcomes", json={"data": {"id": list(ids), "y": list(ids)}})


@contextmanager
def full_disk(server):
    """SQLite's processes may write no byte, and PostgreSQL raises its own error for a full disk."""
    if url := server.settings.get("database_url"):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(_FULL)
            yield
            connection.execute("DROP FUNCTION no_room CASCADE")
        return
    processes = [psutil.Process(server.process.pid), *server.descendants()]
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, before)


def test_an_outcome_right_after_its_prediction_finds_it_on_any_worker(two_workers):
    path = new_model(two_workers.client)
    with two_workers.connect(headers={"Connection": "close"}) as client:
        for row_id in range(20):
            predict(client, path, [row_id]).raise_for_status()
            assert post_outcomes(client, path, [row_id]).json()["matched"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")
def test_a_prediction_that_cannot_be_kept_is_refused(two_workers):
    client = two_workers.client
    path = new_model(client)
    predict(client, path, [1]).raise_for_status()
    with full_disk(two_workers):
        refused = [predict(client, path, [2]), post_outcomes(client, path, [1])]
        plain = client.post(f"{path}/predict", json={"data": {"x": 1}})
    # SQLite reports a limit on file sizes as a failed write, and not as a full disk.
    status = 507 if "database_url" in two_workers.settings else 503
    assert [response.status_code for response in refused] == [status, status]
    assert plain.status_code == 200
    counts = post_outcomes(client, path, [1, 2]).json()
    assert (counts["matched"], counts["unknown"]) == (1, 1)


def test_four_callers_lose_no_answered_prediction_in_a_hard_kill(two_workers, start_app):
    path, answered = new_model(two_workers.client), []

    def call(caller):
        with two_workers.connect() as client, suppress(httpx.TransportError):
            for batch in itertools.count(caller, 4):
                ids = range(200 * batch, 200 * batch + (200 if caller else 1))
                predict(client, path, ids).raise_for_status()
                answered.extend(ids)

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call, caller) for caller in range(4)]
        try:
            wait_until(lambda: len(answered) > 6000 or any(each.done() for each in callers))
        finally:
            two_workers.kill()
    assert [each.exception() for each in callers] == [None] * 4
    client = start_app(**two_workers.settings).client
    assert post_outcomes(client, path, answered).json()["matched"] == len(answered) > 6000
    assert client.get(f"{path}/monitor").json()["metrics"]["n_rows"] == len(answered)


def test_a_refused_request_is_not_counted_or_kept(client):
    path = new_model(client)
    long_table = "id,x\n" + "".join(f"{k},{k % 200}\n" for k in range(400_000)) + "1,2,3\n"
    as_csv = {"Accept": "text/csv"}
    bad_end = client.post(f"{path}/predict?row_id=id", content=long_table, headers=as_csv)
    assert bad_end.is_client_error
    for ids in ([1], range(1000)):
        refusal(predict(client, path, ids, keep=["nope"]), 422)
    tensor = {"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}
    refusal_body = {"inputs": [tensor], "outputs": [{"name": "nope"}]}
    assert client.post(f"/v2{path}/infer", json=refusal_body).status_code == 400
    predict(client, path, [1001]).raise_for_status()
    assert client.get(f"{path}/monitor").json()["n_rows"] == 1
    assert post_outcomes(client, path, range(1002)).json()["matched"] == 1


def test_outcomes_on_an_alias_pass_over_a_deleted_model(client):
    old, new = new_model(client), new_model(client)
    for path in (old, new):
        client.put("/aliases/passed-over", json={"model_id": path.split("/")[-1]})
        predict(client, "/models/passed-over", [1]).raise_for_status()
    client.delete(f"{old}?force=true").raise_for_status()
    counts = post_outcomes(client, "/models/passed-over", [1]).json()
    assert counts["models"] == {new.split("/")[-1]: 1}
