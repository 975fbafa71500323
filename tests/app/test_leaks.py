"""Values that only one training row has are planted in a table, and sought in what is shared."""

import re
import stat

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper

from gbdt_core import GBDTRegressor
from tests.app.samples import ended, refusal

N_ROWS = 400
RANDOM = np.random.default_rng(0)
A, B, C, NOISE = RANDOM.normal(size=(4, N_ROWS))
EMAILS = [f"person{number}@example.org" for number in range(40)]
PHONES = [f"555{number:07d}" for number in RANDOM.choice(10**7, N_ROWS, replace=False)]
MOOD = RANDOM.choice(["splendid", "dreadful"], N_ROWS)
PEOPLE = pd.DataFrame(
    {
        "a": A,
        "b": B,
        "c": C,
        "email": np.tile(EMAILS, N_ROWS // len(EMAILS)),
        "town": ["Lonelyville", *RANDOM.choice(["Oslo", "Bergen"], N_ROWS - 1)],
        "note": [
            f"a {mood} stay, so call {phone}" for mood, phone in zip(MOOD, PHONES, strict=True)
        ],
    }
)
PEOPLE["y"] = np.sin(2 * A + B) + A + B - C + 4 * (MOOD == "splendid") + NOISE / 10
PEOPLE["y"] += 2 * (PEOPLE.town == "Oslo") + np.tile(np.arange(40) % 2, 10)
NUMBERS = PEOPLE[["a", "b", "c", "y"]].to_numpy().ravel()
SALES = pd.DataFrame({"day": range(60), "sales": 100 + 10 * RANDOM.normal(size=60)})


def numbers_in(text):
    return np.array(re.findall(r"-?\d+\.\d{6,}(?:e[-+]?\d+)?", text), float)


def found(planted, numbers):
    """The planted numbers that are among these, exactly or in single precision."""
    numbers = np.asarray(numbers, float)
    is_found = np.isin(planted, numbers) | np.isin(planted.astype(np.float32), numbers)
    return planted[is_found].tolist()


def leaks(text):
    return found(NUMBERS, numbers_in(text)) + [phone for phone in PHONES if phone in text]


@pytest.fixture(scope="module")
def service(new_server):
    server = new_server(api_keys="full", predict_keys="weak")
    models = server.data_dir / "models"
    models.mkdir(0o755, parents=True)  # as an earlier release left them
    (models / "earlier.joblib").touch(0o644)
    with server:
        server.client.headers["Authorization"] = "Bearer full"
        yield server


@pytest.fixture(scope="module")
def weak(service):
    with service.connect(headers={"Authorization": "Bearer weak"}) as client:
        yield client


def trained(service, table, **options):
    response = service.client.post("/models", json={"data": table.to_dict("list"), **options})
    return f"/models/{response.raise_for_status().json()['id']}"


@pytest.fixture(scope="module")
def with_words(service):
    return trained(service, PEOPLE, target="y", effort="fast")


@pytest.fixture(scope="module")
def without_words(service):
    return trained(service, PEOPLE[["a", "b", "c", "town", "y"]], target="y", effort="fast")


@pytest.fixture(scope="module")
def forecaster(service):
    return trained(service, SALES, target="sales", task="forecast", time="day", horizon=2)


def test_the_json_holds_rows_only_if_asked(service, with_words):
    assert leaks(service.client.get(f"{with_words}/export?with_rows=true").text)
    file = service.client.get(f"{with_words}/export").raise_for_status()
    assert "splendid" in file.text
    assert leaks(file.text) == []


def test_the_sql_and_the_onnx_graph_hold_no_rows(service, without_words):
    derived = service.client.get(without_words).json()["chosen"]["derived"]
    assert {"linear", "kernel"} & {each["kind"] for each in derived}
    statement = service.client.get(f"{without_words}/export?format=sql").raise_for_status()
    assert leaks(statement.text) == []
    file = service.client.get(f"{without_words}/export?format=onnx").raise_for_status()
    graph = onnx.load_from_string(file.content).graph
    attributes = [each.t for node in graph.node for each in node.attribute if each.t.dims]
    arrays = map(numpy_helper.to_array, [*graph.initializer, *attributes])
    numbers = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    assert found(NUMBERS, numbers) == []


def test_lightgbms_format_holds_no_rows_and_no_extremes(service, without_words):
    refused = refusal(service.client.get(f"{without_words}/export?format=lightgbm"), 422)
    assert "derived=none" in refused["detail"]
    table = PEOPLE[["a", "b", "c", "town", "y"]]
    path = trained(service, table, target="y", effort="fast", derived="none")
    text = service.client.get(f"{path}/export?format=lightgbm").raise_for_status().text
    assert len(numbers_in(text)) > 100
    assert leaks(text) == []
    # A threshold is written as the number just below it.
    assert found(NUMBERS, np.nextafter(numbers_in(text), np.inf)) == []
    assert "feature_infos=[-inf:inf] [-inf:inf] [-inf:inf] " in text


def test_a_saved_estimator_holds_rows_only_if_asked(tmp_path):
    X, path = PEOPLE[["a", "b", "c"]], tmp_path / "model.json"
    model = GBDTRegressor(n_estimators=5, folds=2).fit(X, PEOPLE.y)
    model.save(path, with_rows=True)
    assert leaks(path.read_text())
    model.save(path)
    assert leaks(path.read_text()) == []
    np.testing.assert_array_equal(GBDTRegressor.load(path).predict(X), model.predict(X))


def test_a_model_without_rows_predicts_the_same_and_says_what_it_lacks(service, without_words):
    client = service.client
    file = client.get(f"{without_words}/export").content
    copy = f"/models/{client.post('/models/import', content=file).json()['id']}"
    rows = {"data": PEOPLE.to_dict("list")}
    first, second = (
        client.post(f"{path}/predict", json=rows | {"interval": 0.9}).json()
        for path in (without_words, copy)
    )
    assert first | {"model_id": None} == second | {"model_id": None}
    assert "with_rows" in refusal(client.post(f"{copy}/drift", json=rows), 409)["detail"]
    assert "with_rows" in refusal(client.get(f"{copy}/dependence?feature=a"), 422)["detail"]
    assert "Provenance" in client.get(f"{copy}/report").text


def test_a_forecast_is_exported_without_its_history(service, forecaster):
    client = service.client
    file = client.get(f"{forecaster}/export")
    assert found(SALES.sales.to_numpy(), numbers_in(file.text)) == []
    copy = f"/models/{client.post('/models/import', content=file.content).json()['id']}"
    assert "with_rows" in refusal(client.post(f"{copy}/forecast"), 422)["detail"]
    again = client.post(f"{copy}/forecast", json={"data": SALES.to_dict("list")}).json()
    assert again["predictions"] == client.post(f"{forecaster}/forecast").json()["predictions"]


def test_the_list_holds_no_cells(service, with_words):
    bad = {"data": {"x": [1, 2], "y": [1, "a secret"]}, "target": "y", "task": "regression"}
    failed = service.client.post("/models", json=bad | {"wait": False}).json()
    assert "a secret" in ended(service.client, failed["id"])["error"]["detail"]
    text = service.client.get("/models").text
    assert with_words.removeprefix("/models/") in text
    assert leaks(text) == []
    assert not re.search("example.org|Lonelyville|Oslo|a secret", text)


def test_the_report_names_no_rare_level_and_no_identifier(service):
    path = trained(service, PEOPLE[["a", "email", "town", "y"]], target="y", n_estimators=20)
    text = service.client.get(f"{path}/report").text
    assert "Mean prediction by email" in text
    assert "Oslo" in text
    assert not re.search("person|Lonelyville", text)
    assert f"{A.max():.4g}" not in re.findall(r"[-\d.]+", re.sub("<[^>]*>", " ", text))


def test_a_key_that_may_only_predict_reads_no_training_data(service, weak, with_words, forecaster):
    far = {"data": PEOPLE[:1].assign(a=1e6, b=0, c=0, note="").drop(columns="y").to_dict("list")}
    for route, body in (
        (f"{with_words}/explain", far | {"paths": True}),
        (f"{forecaster}/forecast", {"history": 5}),
        (f"{forecaster}/explain", {"top": 3}),
    ):
        assert refusal(weak.post(route, json=body), 403)["code"] == "forbidden"
        assert service.client.post(route, json=body).status_code == 200
    for route in ("predict", "explain"):
        answer = weak.post(f"{with_words}/{route}", json=far).raise_for_status()
        [warning] = [each for each in answer.json()["warnings"] if each["code"] == "out_of_range"]
        assert re.findall(r"\d+", warning["message"]) == ["1"]  # the number of the row
        assert leaks(answer.text) == []
    for route in ("forecast", "explain"):
        answer = weak.post(f"{forecaster}/{route}").raise_for_status()
        assert found(SALES.sales.to_numpy(), numbers_in(answer.text)) == []


@pytest.mark.usefixtures("with_words")
def test_only_the_services_user_can_read_the_data_folder(service):
    paths = [service.data_dir, *service.data_dir.rglob("*")]
    assert {"gbdt.sqlite3", "gbdt.sqlite3-wal", "earlier.joblib"} <= {path.name for path in paths}
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_nothing_of_a_deleted_model_stays_in_the_data_folder(service):
    def files_with_the_level():
        files = [path for path in service.data_dir.rglob("*") if path.is_file()]
        return [path.name for path in files if b"Forgetmenot" in path.read_bytes()]

    table = PEOPLE[["a", "y"]].assign(town=PEOPLE.town.replace("Oslo", "Forgetmenot"))
    path = trained(service, table, target="y", n_estimators=3)
    service.client.patch(path, json={"name": "renamed", "tags": ["a longer record"]})
    assert len(files_with_the_level()) >= 2
    assert service.client.delete(path).status_code == 204
    assert files_with_the_level() == []
