"""Small requests that could cost too much are cheap, or are refused by a limit."""

import json
import socket
import threading
from contextlib import contextmanager

import httpx
import numpy as np
import psutil
import pytest
import xgboost

from tests.app.samples import QUICK, WAVE, refusal, work_folders
from tests.servers import wait_until


@pytest.fixture(scope="module")
def service(new_server):
    """A process of its own, so that its memory can be measured."""
    with new_server(idle_seconds=1, root_path="/gbdt") as server:
        yield server


@contextmanager
def memory_within(service, megabytes):
    process, is_over = psutil.Process(service.process.pid), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not is_over.wait(0.005):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
    assert max(sizes) - sizes[0] < megabytes * 2**20


def trained(service, **body):
    return "/models/" + service.client.post("/models", json=body).raise_for_status().json()["id"]


def test_records_with_keys_of_their_own(service):
    path, records = trained(service, **QUICK), [{"x": 1, f"k{i}": 0} for i in range(19_000)]
    with memory_within(service, 200):
        answer = service.client.post(f"{path}/predict", json={"data": records, "keep": ["k7"]})
    assert answer.json()["kept"]["k7"][6:9] == [None, 0, None]


def test_many_classes_are_evaluated_in_chunks(service):
    table = {"x": list(range(1000)) * 2, "y": [f"c{i}" for i in range(1000)] * 2}
    path = trained(service, data=table, target="y", n_estimators=1, max_leaves=2)
    text = "x,y\n" + "".join(f"{i},c{i}\n" for i in range(1000)) * 40
    with memory_within(service, 250):  # all the scores at once would take 320 MB
        assert service.client.post(f"{path}/evaluate", content=text).json()["n_rows"] == 40_000


def chain(n_leaves):
    splits = range(n_leaves - 1)
    lines = {
        "split_feature": [0] * len(splits),
        "split_gain": [1] * len(splits),
        "threshold": splits,
        "decision_type": [0] * len(splits),
        "left_child": [~i for i in splits],
        "right_child": [*splits[1:], -n_leaves],
        "leaf_value": range(n_leaves),
        "leaf_count": [1] * n_leaves,
        "internal_count": [n_leaves - i for i in splits],
    }
    tree = "\n".join(f"{key}={' '.join(map(str, cells))}" for key, cells in lines.items())
    return (
        "tree\nnum_tree_per_iteration=1\nmax_feature_idx=0\nobjective=regression\nfeature_names=x\n"
        f"feature_infos=[0:1]\n\nTree=0\nnum_leaves={n_leaves}\n{tree}\n\nend of trees\n"
    )


def test_an_answers_limit_counts_depth(service):
    model = service.client.post("/models/import?format=lightgbm", content=chain(10_000)).json()
    path = f"/models/{model['id']}"
    with memory_within(service, 250):
        as_text = service.client.get(f"{path}/trees/0?format=text")
        paths = service.client.post(f"{path}/explain", json={"X": [[1e5]] * 1000, "paths": True})
    for answer in (as_text, paths):
        assert "max_answer_text_bytes" in refusal(answer, 413)["detail"]
    assert len(service.client.get(f"{path}/trees/0").json()["nodes"]) == 19_999


def test_an_answers_limit_counts_long_names(service):
    name, client = "n" * 100_000, service.client
    path = trained(service, data={name: WAVE["x"], "y": WAVE["y"]}, target="y", n_estimators=100)
    with memory_within(service, 250):
        page = client.get(f"{path}/trees")
        refusal(client.post(f"{path}/explain", json={"X": [[5]] * 200, "paths": True}), 413)
        gaps = {"X": [[None]] * 3000}
        refusal(client.post(f"{path}/predict", json=gaps, headers={"Accept": "text/csv"}), 413)
    assert (len(page.content) < 2**26, page.json()["next_cursor"] > 0) == (True, True)
    assert client.post(f"{path}/predict", json={"X": [[5]]}).is_success


def test_an_option_with_too_many_entries_is_refused_unread(service):
    body = {"X": [[1]], "keep": [[]] * 300_000}
    answer = service.client.post(f"{trained(service, **QUICK)}/predict", json=body)
    assert "300,000 entries" in refusal(answer, 422)["detail"]


def test_a_high_category_code_costs_no_more_than_its_file(service):
    codes = np.arange(40.0)[:, None] % 2
    rows = xgboost.DMatrix(codes, codes[:, 0], feature_types=["c"], enable_categorical=True)
    file = json.loads(xgboost.train({"max_depth": 1}, rows, 1).save_raw("json"))
    file["learner"]["gradient_booster"]["model"]["trees"][0]["categories"] = [900_000]
    answer = service.client.post("/models/import?format=xgboost", json=file)
    assert (answer.status_code, len(answer.content) < 50_000) == (201, True)
    path = f"/models/{answer.json()['id']}/predict"
    listed, *others = service.client.post(path, json={"X": [[900_000], [0], [5000]]}).json()[
        "predictions"
    ]
    assert others[0] == others[1] != listed


def test_a_stalled_upload_is_dropped(service):
    with socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2]))) as peer:
        peer.sendall(
            b"POST /models HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nx,y\n1,2\n3"
        )
        assert peer.recv(12) == b"HTTP/1.1 408"
    wait_until(lambda: not work_folders(service))


def test_a_table_that_is_being_scored_has_no_name_on_disk(start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder := tmp_path / "scratch"))
    folder.mkdir()
    own = start_server()
    path, process = trained(own, **QUICK), psutil.Process(own.process.pid)
    n_open = process.num_fds()

    def body():
        yield b"x,y\n" + b"1,2\n" * 500_000
        wait_until(lambda: process.num_fds() > n_open)
        own.kill()
        yield b"1,2\n" * 500_000

    with pytest.raises(httpx.TransportError):
        own.client.post(f"{path}/evaluate", content=body())
    assert [each for each in folder.rglob("*") if each.is_file()] == []


def test_http_is_spoken_as_its_specification_says(service):
    client = service.client
    created = client.post("/models", json=QUICK)
    assert created.headers["location"] == f"/gbdt/models/{created.json()['id']}"
    assert "/gbdt/openapi.json" in client.get("/docs").text
    accept = {"Accept": "text/csv;q=0.1, */*"}
    answer = client.post(
        f"{created.headers['location']}/predict", json={"X": [[1]]}, headers=accept
    )
    assert answer.headers["content-type"] == "application/json"
    assert {"GET", "POST"} <= set(client.put("/models").headers["allow"].split(", "))
    file = "t.csv", "città,y\nè,1\n".encode("cp1252"), "text/csv; charset=windows-1252"
    assert (
        client.post("/tables/inspect", files={"file": file}).json()["columns"][0]["name"] == "città"
    )


def test_an_import_with_a_doubled_trace_is_refused(service):
    path = trained(service, **QUICK, trace=True)
    file = service.client.get(f"{path}/export?with_rows=true").json()
    file["report"]["trace"] *= 2
    assert "trace" in refusal(service.client.post("/models/import", json=file), 422)["detail"]
