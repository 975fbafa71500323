"""Every task meets every route, format, export and client: it works, or is refused by name."""

import io
import json

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tritonclient.http as triton

from app.cli import main
from gbdt_client import Client
from tests.app.samples import refusal

RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, 240)).round(3)
SIGNAL = A + B / 2 + NOISE / 3
TABLE = pd.DataFrame(
    {
        "a": A,
        "b": B,
        "shop": np.repeat(["north", "south", "east", "west"], 60),
        "day": np.tile(pd.date_range("2024-01-01", periods=60).strftime("%Y-%m-%d"), 4),
        "id": [f"r{k}" for k in range(240)],
        "amount": np.exp(SIGNAL / 2),
        "other": B + NOISE,
        "sold": np.where(SIGNAL > 0, "yes", "no"),
        "late": NOISE + B > 0,
        "grade": np.digitize(SIGNAL, [-0.5, 0.5]),
    }
)
CSV = TABLE.to_csv(index=False)
TASKS = {
    "regression": {"target": "amount"},
    "quantiles": {"target": "amount", "quantiles": [0.1, 0.9]},
    "binary": {"target": "sold"},
    "multiclass": {"target": "grade", "task": "multiclass"},
    "ranking": {"target": "grade", "task": "ranking", "group": "day"},
    "survival": {"target": "amount", "task": "survival", "event": "late"},
    "multioutput": {"targets": ["amount", "other"]},
    "multilabel": {"targets": ["sold", "late"]},
    "forecast": {
        "target": "amount",
        "task": "forecast",
        "time": "day",
        "series": "shop",
        "horizon": 3,
    },
}


class Case:
    def __init__(self, client, task, mode):
        self.client, self.task = client, task
        params = {"n_estimators": 4} if mode == "plain" else {"learning_rate": 0.7}
        options = TASKS[task] | params | {"columns": ["a", "b", "shop"]}
        self.model = client.post("/models", content=CSV, params=options).raise_for_status().json()
        self.path = f"/models/{self.model['id']}"
        self.route = "forecast" if task == "forecast" else "predict"
        self.table = None if task == "forecast" else CSV
        self.answer = self.post(self.route, self.table).json()

    def post(self, route, content=CSV, accept="*/*", **params):
        return self.client.post(
            f"{self.path}/{route}", content=content, params=params, headers={"Accept": accept}
        )

    def get(self, route, **params):
        return self.client.get(f"{self.path}/{route}", params=params)

    def raw(self):
        parts = np.sum(self.answer["contributions"], axis=-1)
        return parts + self.answer["base_value"] + self.answer.get("offsets", 0)

    def numbers(self, answer=None):
        answer = answer or self.answer
        return np.array(
            answer.get("probabilities")
            or answer.get("target_probabilities")
            or answer["predictions"]
        )

    def is_refused_as_a_forecast(self, response):
        if self.task == "forecast":
            assert (response.is_client_error, "forecast" in response.text) == (True, True)
        return self.task == "forecast"


@pytest.fixture(
    scope="module", params=[(t, m) for t in TASKS for m in ("plain", "auto")], ids="-".join
)
def case(request, client):
    return Case(client, *request.param)


def test_contributions_add_up_to_the_answer(case):
    raw, link = case.raw(), case.model["link"]
    means = {"log": np.exp, "logit": lambda x: 1 / (1 + np.exp(-x)), "sort": np.sort}.get(
        link, lambda x: x
    )(raw)
    if link == "softmax":
        means = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    expected = case.numbers()[:, 1] if case.task == "binary" else case.numbers()
    np.testing.assert_allclose(means, expected, atol=1e-9)


def test_explanations_add_up(case):
    answer = case.post("explain", case.table, top=2, direction="up").json()
    total = np.sum(answer["values"], axis=-1) + answer["expected_value"] + answer.get("offsets", 0)
    np.testing.assert_allclose(total, case.raw(), atol=1e-9)
    assert all(reason["effect"] > 0 for row in answer["reasons"] for reason in row)
    assert "effect_a" in case.post("explain", case.table, "text/csv", top=1).text


@pytest.mark.parametrize(
    "accept", ["text/csv", "application/x-ndjson", "application/vnd.apache.parquet"]
)
def test_answers_as_tables(case, accept):
    file = io.BytesIO(case.post(case.route, case.table, accept).raise_for_status().content)
    frame = (
        pd.read_csv(file)
        if "csv" in accept
        else pd.read_json(file, lines=True, precise_float=True)
        if "json" in accept
        else pd.read_parquet(file)
    )
    numbers = (
        frame.filter(like="probability")
        if len(frame.filter(like="probability").columns)
        else frame.filter(like="prediction")
    )
    np.testing.assert_allclose(numbers.to_numpy().squeeze(), case.numbers())


def test_the_other_route_of_scoring_is_refused(case):
    other = "predict" if case.task == "forecast" else "forecast"
    assert f"/{case.route}" in refusal(case.post(other), 422)["detail"]


@pytest.mark.parametrize(
    ("option", "value", "tasks"),
    [
        ("times", 1, {"survival"}),
        ("threshold", 0.2, {"binary", "multilabel"}),
        ("interval", 0.5, {"regression", "forecast"}),
    ],
)
def test_an_option_of_some_tasks(case, option, value, tasks):
    answer = case.post(case.route, case.table, **{option: value})
    if case.task in tasks and (option != "interval" or case.model["has_intervals"]):
        assert answer.raise_for_status().json() != case.answer
    else:
        assert option in refusal(answer, 422)["detail"]


def test_ranks_come_with_the_queries(case):
    assert ("ranks" in case.answer) == (case.task == "ranking")
    if case.task == "ranking":
        expected = (
            pd.Series(case.answer["predictions"])
            .groupby(TABLE.day)
            .rank(method="first", ascending=False)
        )
        assert case.answer["ranks"] == expected.tolist()


def test_evaluation_by_segment_and_against_a_copy(case):
    twin = case.post("copy", None).raise_for_status().json()
    answer = case.post("evaluate", by="shop", against=twin["id"]).raise_for_status().json()
    assert (twin["parent"], sum(each["n_rows"] for each in answer["by"])) == (
        case.model["id"],
        answer["n_rows"],
    )
    assert {each["difference"] for each in answer["against"]["metrics"].values()} == {0}
    assert answer["against"]["interval"] == [0, 0]
    for name, value in (case.model["metrics"]["train"] or {}).items():
        assert not isinstance(value, float) or answer["metrics"][name] == pytest.approx(value)


def test_the_views_of_a_model(case):
    for route in ("importance", "trees", "history", "report", "trees/0"):
        case.get(route).raise_for_status()
    assert case.get("dependence", feature="a").json()["grid"]
    assert case.get("trees/0", format="svg").text.startswith("<svg")
    assert "Provenance" in case.get("report").text


def test_our_json_imports_back(case):
    again = (
        case.client.post("/models/import", content=case.get("export", with_rows=True).content)
        .raise_for_status()
        .json()
    )
    answer = case.client.post(f"/models/{again['id']}/{case.route}", content=case.table).json()
    assert answer | {"model_id": 0} == case.answer | {"model_id": 0}


def test_onnx(case):
    if not case.is_refused_as_a_forecast(file := case.get("export", format="onnx")):
        session = onnxruntime.InferenceSession(file.content)
        feeds = {each.name: TABLE[[each.name]].to_numpy() for each in session.get_inputs()}
        np.testing.assert_allclose(session.run(None, feeds)[-1], case.numbers(), atol=1e-9)


def test_sql(case):
    if not case.is_refused_as_a_forecast(file := case.get("export", format="sql", table="TABLE")):
        with duckdb.connect() as engine:
            engine.register("TABLE", TABLE)
            frame = engine.sql(file.text).df()
        expected = pd.read_csv(io.StringIO(case.post("predict", accept="text/csv").text)).drop(
            columns="warnings"
        )
        pd.testing.assert_frame_equal(frame, expected, check_dtype=False, atol=1e-9)


def test_the_inference_protocol(case, server):
    if not case.is_refused_as_a_forecast(metadata := case.client.get(f"/v2{case.path}")):
        inputs = []
        for tensor in metadata.json()["inputs"]:
            inputs.append(triton.InferInput(tensor["name"], [240, 1], tensor["datatype"]))
            inputs[-1].set_data_from_numpy(TABLE[[tensor["name"]]].to_numpy())
        with triton.InferenceServerClient(server.url.removeprefix("http://")) as peer:
            result = peer.infer(case.model["id"], inputs)
        np.testing.assert_array_equal(
            result.as_numpy(metadata.json()["outputs"][-2]["name"]), case.numbers()
        )


def test_drift_and_outcomes(case):
    if not case.is_refused_as_a_forecast(drift := case.post("drift")):
        assert drift.json()["drifted"] == []
        case.post("predict", row_id="id").raise_for_status()
        assert case.post("outcomes", row_id="id").json()["matched"] == 240
        live = case.get("monitor").json()["metrics"]["live"]
        for name, value in case.model["metrics"]["train"].items():
            assert not isinstance(value, float) or live[name] == pytest.approx(value)


def test_retraining_repeats_the_model(case):
    for search in (True, False):
        again = case.post("retrain", search=search).raise_for_status().json()
        assert (again["parent"], again["provenance"]["fingerprint"]) == (
            case.model["id"],
            case.model["provenance"]["fingerprint"],
        )


def test_continuing(case):
    answer = case.post("retrain", continue_from=case.model["id"], n_estimators=2)
    if not case.is_refused_as_a_forecast(answer):
        assert answer.raise_for_status().json()["n_rounds"] == case.model["n_rounds"] + 2


def test_the_client_the_command_line_and_an_alias(case, server, tmp_path, capsysbinary):
    TABLE.to_csv(path := tmp_path / "table.csv", index=False)
    files, alias = [str(path)] if case.table else [], f"matrix-{case.task}"
    with Client(server.url) as own:
        own.set_alias(alias, case.model)
        answer = getattr(own, case.route)(alias, TABLE if case.table else None)
    np.testing.assert_array_equal(case.numbers(answer), case.numbers())
    main([case.route, alias, *files, "--url", server.url])
    assert capsysbinary.readouterr().out == case.post(case.route, case.table, "text/csv").content
    main(["evaluate", alias, str(path), "--url", server.url])
    assert json.loads(capsysbinary.readouterr().out) == case.post("evaluate").json()
