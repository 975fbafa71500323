import http.server
import socket
import threading
from datetime import date

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from app.routes.schemas import ModelDocument
from gbdt_client import Client, Forecasts, ModelInfo, ServiceError

RNG = np.random.default_rng(0)
HOMES = {
    "area": RNG.uniform(20, 200, 90).tolist(),
    "post code": ["01234", "1234", "0777"] * 30,
    "sold": [date(2024, 1 + i % 12, 13 + i % 11) for i in range(90)],
}
HOMES["price"] = [area / 50 + 2 * (i % 3 == 0) for i, area in enumerate(HOMES["area"])]


@pytest.fixture(scope="module")
def api(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture(scope="module")
def csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("client") / "homes.csv"
    pl.DataFrame(HOMES).write_csv(path)
    return path


@pytest.fixture(scope="module")
def model(api, csv):
    return api.train(csv, "price", n_estimators=20, progress=False)


def test_every_kind_of_table_gives_the_same_model_and_answers(api, csv, model):
    expected = api.predict(model, str(csv))["predictions"]
    assert np.corrcoef(expected, HOMES["price"])[0, 1] > 0.95
    frame = pd.DataFrame(HOMES).astype({"sold": "datetime64[s]", "post code": "category"})
    arrays = {name: frame[name].to_numpy() for name in frame}
    frames = (frame, pl.DataFrame(HOMES), pl.LazyFrame(HOMES), pa.table(HOMES))
    for table in (*frames, HOMES, arrays, frame.to_dict("records")):
        again = api.train(table, "price", n_estimators=20, progress=False)
        assert again["provenance"]["fingerprint"] == model["provenance"]["fingerprint"]
        assert api.predict(model["id"], table)["predictions"] == expected
    first = {name: cells[0] for name, cells in HOMES.items()}
    for row in (first, frame.iloc[0]):
        assert api.predict(model, row)["predictions"] == expected[:1]
    assert api.predict(model, frame.to_numpy()[:2, :3])["predictions"] == expected[:2]


def test_no_cell_changes_on_the_way(api, model):
    rows = [{"area": area, "post code": "1234", "sold": "2024-03-15"} for area in (np.inf, 200)]
    answer = api.predict(model, rows)
    assert answer["predictions"][0] == answer["predictions"][1]
    assert "row 1: the number is far outside" in answer["warnings"][0]["message"]
    mixed = pd.DataFrame({"a": [np.int64(1), "x", None], "b": [date(2024, 1, 31), 5, None]})
    columns = api.inspect(mixed.assign(c=[1, 2, 3]))["columns"]
    assert [column["samples"] for column in columns[:2]] == [["1", "x"], ["2024-01-31", "5"]]


def test_inspection_and_importance(api, csv, model):
    found = api.inspect(csv, "price", ignore="sold")
    assert [column["role"] for column in found["columns"]] == [
        "feature",
        "feature",
        "unused",
        "target",
    ]
    assert api.importance(model)[-1]["feature"] == "sold"


def test_the_typed_keys_are_the_services():
    assert ModelInfo.__annotations__.keys() == ModelDocument.model_fields.keys()


@pytest.mark.parametrize("as_file", [True, False])
def test_options_of_every_shape_arrive(api, csv, as_file):
    trained = api.train(
        csv if as_file else HOMES,
        "price",
        validation=HOMES if as_file else None,
        params={"n_estimators": np.int64(3), "monotone": {"area": 1}},
        quantiles=[0.1, 0.9],
        ignore=["sold"],
        types={"post code": "category"},
        tags=["a b", "c"],
        progress=False,
    )
    assert trained["params"] == {
        "n_estimators": 3,
        "monotone": {"area": 1},
        "quantiles": [0.1, 0.9],
    }
    assert [feature["name"] for feature in trained["features"]] == ["area", "post code"]
    assert (trained["metrics"]["validation"] is not None) == as_file
    assert trained["id"] in [each["id"] for each in api.models(tag="a b")]


def test_explain_evaluate_and_files(api, csv, model, tmp_path):
    explained = api.explain(model, csv, top=1)
    total = explained["expected_value"] + np.sum(explained["values"], axis=1)
    assert total == pytest.approx(explained["predictions"])
    assert api.evaluate(model, csv)["metrics"]["rmse"] == pytest.approx(
        model["metrics"]["train"]["rmse"]
    )
    for suffix, read in (
        ("csv", pl.read_csv),
        ("jsonl", pl.read_ndjson),
        ("parquet", pl.read_parquet),
    ):
        api.score_to_file(model, HOMES, tmp_path / f"out.{suffix}")
        assert read(tmp_path / f"out.{suffix}")["prediction"].to_list() == explained["predictions"]
    api.export_model(model, tmp_path / "model.json")
    assert api.import_model(tmp_path / "model.json")["provenance"] == model["provenance"]
    api.export_model(model, tmp_path / "model.onnx")
    assert onnx.load(tmp_path / "model.onnx").graph.output[0].name == "prediction"
    with pytest.raises(ServiceError, match="xlsx"):
        api.score_to_file(model, HOMES, tmp_path / "out.xlsx")


def test_aliases(api, csv, model):
    newer = api.train(csv, "price", n_estimators=2, progress=False)
    assert api.evaluate(newer, csv, against=model)["against"]["model_id"] == model["id"]
    api.set_alias("client.homes", model)
    api.set_alias("client.homes", newer)
    assert api.predict("client.homes", csv)["model_id"] == newer["id"]
    assert api.roll_back_alias("client.homes", from_=newer) in api.aliases()
    with pytest.raises(ServiceError, match="rolled back already"):
        api.roll_back_alias("client.homes", from_=newer)
    with pytest.raises(ServiceError, match="force=true"):
        api.delete(newer)
    assert api.get("client.homes")["id"] == model["id"]
    api.delete(newer, force=True)
    api.delete_alias("client.homes")
    for gone in ("client.homes", newer, "..", "../aliases"):
        with pytest.raises(ServiceError) as refusal:
            api.get(gone)
        assert refusal.value.status == 404


def test_errors_carry_the_services_message(api, model, tmp_path):
    with pytest.raises(ServiceError, match="forty") as refusal:
        api.predict(model, HOMES | {"area": [1, "forty"] * 45})
    assert (refusal.value.status, refusal.value.column, refusal.value.row) == (422, "area", 2)
    with pytest.raises(ServiceError, match="prize"):
        api.train(HOMES, "prize", name="never", progress=False)
    assert list(api.models(name="never")) == []
    (tmp_path / "kept.csv").write_text("as it was")
    with pytest.raises(ServiceError):
        api.score_to_file("absent", HOMES, tmp_path / "kept.csv")
    assert (tmp_path / "kept.csv").read_text() == "as it was"


@pytest.mark.parametrize(
    ("data", "target", "said"),
    [
        (b"a,y\n1,2\n", "y", "bytes is not a table"),
        (iter([{"a": 1, "y": 2}]), "y", "iterator is not a table"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "y", "appears twice"),
        (pd.DataFrame({"a": [1, 2]}), pd.Series([3, 4]), "name of a column"),
    ],
)
def test_what_cannot_be_sent_is_refused(api, data, target, said):
    with pytest.raises(ServiceError, match=said):
        api.train(data, target)


def test_a_bar_shows_while_waiting_and_an_interrupt_cancels(api, csv, capsys, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("gbdt_client.client.time.sleep", interrupt)
        patch.setattr("sys.stderr.isatty", lambda: True)
        api.train(csv, "price", n_estimators=100_000, name="endless")
    assert "%|" in capsys.readouterr().err
    with pytest.raises(ServiceError, match="cancelled"):
        api.wait(next(api.models(name="endless")), progress=False)


def test_no_service_there():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://ann:secret@127.0.0.1:{unheard.getsockname()[1]}"
        with Client(url) as api, pytest.raises(ServiceError, match="gbdt serve") as refusal:
            api.aliases()
    assert "secret" not in str(refusal.value)


def test_the_key_is_sent_and_a_proxys_error_is_reported(monkeypatch):
    heard = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["Authorization"]))
            self.send_error(502)

    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request).start()
        monkeypatch.setenv("GBDT_URL", f"http://127.0.0.1:{proxy.server_port}/under")
        monkeypatch.setenv("GBDT_API_KEY", "k")
        with Client() as api, pytest.raises(ServiceError, match="502 Bad Gateway"):
            api.aliases()
    assert heard == [("/under/aliases", "Bearer k")]


def test_a_wide_frame_is_forecast_with_quantiles(api):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40)})
    frame[["north", "south"]] = np.random.default_rng(0).poisson(9, (40, 2))
    options = {"task": "forecast", "time": "day", "targets": frame.columns[1:], "horizon": 2}
    assert api.inspect(frame, **options)["forecast"]["n_series"] == 2
    model = api.train(frame, loss="poisson", n_estimators=3, progress=False, **options)
    answer = api.forecast(model, quantiles=np.array([0.1, 0.9]))
    assert answer["series"] == ["north", "north", "south", "south"]
    assert all(low < high for low, high in answer["quantiles"])
    assert answer.keys() <= Forecasts.__annotations__.keys()


def test_no_bar_is_drawn_unless_stderr_is_a_terminal(api, csv, capsys):
    api.train(csv, "price", n_estimators=2)
    assert "%" not in capsys.readouterr().err
