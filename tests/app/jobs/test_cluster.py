import socket

import pytest

from tests.core.backends.dask.tables import frame

TABLE = frame(20_000).drop("kind", "sold")
OPTIONS = {"target": "price", "weight": "w", "n_estimators": 3, "subsample": 0.5}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    TABLE.write_parquet(folder / "train.parquet", row_group_size=3_000)
    TABLE[:900].write_parquet(folder / "validation.parquet")
    return folder


@pytest.fixture(scope="module")
def service(cluster, root, new_app):
    with new_app(dask_scheduler=cluster.resize(1, 1).address, source_root=str(root)) as server:
        yield server.client


def test_uploads_and_sources_give_the_one_machine_model(service, root):
    files = {"file": root / "train.parquet", "validation": root / "validation.parquet"}
    files = {field: (path.name, path.read_bytes()) for field, path in files.items()}
    sources = {"source": "train.parquet", "validation_source": "validation.parquet"}
    answers = [
        service.post("/models", data=OPTIONS, files=files),
        service.post("/models", data=OPTIONS | {"engine": "dask"}, files=files),
        service.post("/models", json=OPTIONS | sources | {"engine": "dask"}),
        service.post("/models", params=OPTIONS | sources),
        service.post(
            "/models",
            data=OPTIONS | {"source": "train.parquet"},
            files={"validation": files["validation"]},
        ),
    ]
    assert [answer.status_code for answer in answers] == [201] * 5, [a.text for a in answers]
    local, *others = (answer.json() for answer in answers)
    for model in others:
        for key in ("provenance", "features", "chosen", "n_rows", "warnings", "has_intervals"):
            assert model[key] == local[key]
    row = {
        "data": {"a": 1, "b": None, "c": 0, "visits": None, "shop": "shop 1", "day": "2024-05-01"}
    }
    scores = [service.post(f"/models/{m['id']}/predict", json=row).json() for m in (local, model)]
    assert scores[0]["predictions"] == scores[1]["predictions"]


def test_a_csv_upload_is_read_as_on_one_machine(service):
    body = TABLE[:9_000].write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    local, clustered = (
        service.post("/models", params=OPTIONS | {"engine": engine}, content=body).json()
        for engine in ("local", "dask")
    )
    assert clustered["provenance"] == local["provenance"]


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"source": "../train.parquet"}, "source_outside_root"),
        ({"validation_source": "../train.parquet"}, "source_outside_root"),
        ({"source": "absent"}, "source_not_found"),
        ({"engine": "local"}, "conflicting_option"),
        ({"data": {"price": [1, 2]}}, "conflicting_option"),
        ({"folds": 3}, "unsupported_on_cluster"),
        ({"loss": "huber"}, "unsupported_on_cluster"),
        ({"early_stopping_rounds": 2}, "needs_held_out_rows"),
        ({"target": "cost"}, "missing_column"),
    ],
)
def test_refusals(service, more, code):
    answer = service.post("/models", json=OPTIONS | {"source": "train.parquet"} | more)
    assert (answer.status_code, answer.json()["code"]) == (422, code)


def test_the_cluster_is_off_unless_set(client):
    answer = client.post("/models", json=OPTIONS | {"source": "train.parquet"})
    assert (answer.status_code, answer.json()["code"]) == (422, "no_cluster")


def test_an_unreachable_scheduler_fails_the_job_and_serving_goes_on(start_app):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        service = start_app(dask_scheduler=address, dask_timeout_seconds=0.5).client
        body = {"X": [[1], [2]], "y": [1.5, 2.5], "n_estimators": 1}
        answer = service.post("/models", json=body | {"engine": "dask"})
    assert (answer.status_code, answer.json()["code"]) == (503, "scheduler_unreachable")
    assert service.post("/models", json={"source": "a"}).json()["code"] == "no_source_root"
    model = service.post("/models", json=body).json()
    assert service.post(f"/models/{model['id']}/predict", json={"X": [[1]]}).status_code == 200
