"""Requests generated from the OpenAPI document, and answers checked against it."""

import os
from copy import copy, deepcopy

import lightgbm
import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.errors import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.app.samples import ENDLESS, QUICK, X, ended, submit, under_way

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
N_EXAMPLES = int(os.environ.get("GBDT_TEST_EXAMPLES", 10))
SEEDED = settings(
    max_examples=N_EXAMPLES,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture(scope="module")
def model_id(checked):
    data = QUICK["data"] | {"c": ["a", "b"] * 100, "d": ["2024-01-31", "2024-03-01"] * 100}
    return checked("POST /models", 201, json=QUICK | {"data": data, "n_estimators": 3}).json()["id"]


class Checked:
    """Calls a server, checks each answer against its document, and notes which ones it has seen."""

    def __init__(self, server):
        self.client, self.url = server.client, server.url
        self.document = self.client.get("/openapi.json").json()
        self.schema = schemathesis.openapi.from_dict(self.document)
        self.seen = set()

    def __call__(self, route, status=200, *, path=None, **request):
        method, template = route.split()
        response = self.client.request(method, template.format(**path or {}), **request)
        assert response.status_code == status, response.text
        case = self.schema[template][method].Case(path_parameters=path)
        case.validate_response(response, checks=CHECKS)
        self.seen.add((route, str(status), response.headers.get("content-type", "").split(";")[0]))
        return response

    def successes(self):
        """Every route with each of its 2xx statuses and their media types."""
        return {
            (f"{method.upper()} {template}", status, media_type)
            for template, operations in self.document["paths"].items()
            for method, operation in operations.items()
            for status, answer in operation["responses"].items()
            for media_type in answer.get("content", [""])
            if status.startswith("2")
        }


@pytest.fixture(scope="module")
def checked(new_app):
    """A server of its own, since these tests make and delete models and aliases."""
    with new_app() as server:
        yield Checked(server)


COLUMNS = {
    "x": [None if x % 17 == 0 else x for x in X.tolist()],
    "c": ["abcd"[int(x) % 4] for x in X],
    "d": [f"2024-{int(x) % 12 + 1:02}-{int(x) % 27 + 1:02}" for x in X],
}
NUMBERS = (np.sin(X / 20) + X % 4 + X % 12 / 4).tolist()
TRAININGS = {
    "regression": (
        NUMBERS,
        {"n_estimators": 5, "folds": 2, "trace": True, "name": "n", "tags": ["t"]},
    ),
    "automatic": (NUMBERS, {"effort": "fast", "learning_rate": 0.5}),
    "binary": ([y > 3 for y in NUMBERS], {"n_estimators": 5, "folds": 2}),
    "multiclass": ([f"k{int(y) % 3}" for y in NUMBERS], {"n_estimators": 5}),
    "quantile": (NUMBERS, {"n_estimators": 5, "loss": "quantile", "quantiles": [0.1, 0.9]}),
}
TABLE_TYPES = [
    "text/csv",
    "text/tab-separated-values",
    "application/x-ndjson",
    "application/vnd.apache.parquet",
]


def make_model(checked, kind):
    """A ready model, and a labelled table that it can read."""
    if kind == "imported":
        dataset = lightgbm.Dataset(X[:, None], X // 70, feature_name=["x"])
        booster = lightgbm.train(
            {"objective": "multiclass", "num_class": 3, "verbose": -1}, dataset, 3
        )
        query = {"format": "lightgbm", "target": "y"}
        response = checked(
            "POST /models/import", 201, params=query, content=booster.model_to_string()
        )
        return response.json(), {"x": X.tolist(), "y": (X // 70).astype(int).tolist()}
    y, options = TRAININGS[kind]
    data = COLUMNS | {"y": y}
    return checked("POST /models", 201, json={"data": data, "target": "y", **options}).json(), data


def use_model(checked, model, data):
    at = {"model_id": model["id"]}
    for route in ("", "/events", "/history", "/importance", "/trees", "/export"):
        checked(f"GET /models/{{model_id}}{route}", path=at)
    checked("GET /models/{model_id}/trace", 200 if model["has_trace"] else 404, path=at)
    for feature in model["features"]:
        checked("GET /models/{model_id}/dependence", path=at, params={"feature": feature["name"]})
    for form in ("json", "text", "svg"):
        checked(
            "GET /models/{model_id}/trees/{index}", path=at | {"index": 1}, params={"format": form}
        )
    interval = {"interval": 0.8} if model["has_intervals"] else {}
    for route, options in [
        ("predict", {}),
        ("predict", {"contributions": "none", "keep": ["x", "y"], **interval}),
        ("predict", {"n_rounds": 0}),
        ("explain", {}),
        ("explain", {"top": 2, "paths": True, "staged": True, "keep": ["x"]}),
        ("evaluate", {}),
        ("evaluate", {"against": model["id"]}),
    ]:
        for rows in (slice(0, 1), slice(0, 40)):
            body = {"data": {name: cells[rows] for name, cells in data.items()}, **options}
            checked(f"POST /models/{{model_id}}/{route}", path=at, json=body)
    for route in ("predict", "explain"):
        for media_type in TABLE_TYPES:
            request = {"json": {"data": data}, "headers": {"accept": media_type}}
            checked(f"POST /models/{{model_id}}/{route}", path=at, **request)
    checked("POST /tables/inspect", json={"data": data, "target": "y"})


def look_after(checked, model, data):
    at, rows = {"model_id": model["id"]}, {"data": data | {"id": list(range(len(X)))}}
    checked("PATCH /models/{model_id}", path=at, json={"tags": ["live"]})
    checked("POST /models/{model_id}/copy", 201, path=at, json={})
    checked("POST /models/{model_id}/retrain", 201, path=at, json={"data": data})
    checked("POST /models/{model_id}/retrain", 202, path=at, json={"data": data, "wait": False})
    checked("POST /models/{model_id}/predict", path=at, json=rows | {"row_id": "id"})
    for route in ("outcomes", "drift", "report"):
        checked(f"POST /models/{{model_id}}/{route}", path=at, json=rows)
    for route in ("monitor", "report"):
        checked(f"GET /models/{{model_id}}/{route}", path=at)
    checked("GET /models/{model_id}/export", path=at, params={"format": "sql", "dialect": "sqlite"})


def use_protocol(checked):
    model_id = make_model(checked, "imported")[0]["id"]
    for route in ("", "/health/live", "/health/ready"):
        checked(f"GET /v2{route}")
    for route in ("", "/ready"):
        checked(f"GET /v2/models/{{model_id}}{route}", path={"model_id": model_id})
    body = {"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP64", "data": [6]}]}
    checked("POST /v2/models/{model_id}/infer", path={"model_id": model_id}, json=body)


def use_forecast(checked):
    body = {"data": {"t": X.tolist(), "y": NUMBERS}, "target": "y"}
    checked("POST /trace", json=body | {"n_estimators": 2})
    options = {"task": "forecast", "time": "t", "horizon": 2, "n_estimators": 3}
    at = {"model_id": checked("POST /models", 201, json=body | options).json()["id"]}
    for media_type in ("application/json", *TABLE_TYPES):
        request = {"json": {"interval": 0.8, "history": 2}, "headers": {"accept": media_type}}
        checked("POST /models/{model_id}/forecast", path=at, **request)
    checked("POST /models/{model_id}/explain", path=at, json={"top": 1})


def use_unready_models(checked):
    """A running, a queued, a cancelled and a failed training."""
    running = submit(checked.client, ENDLESS)
    under_way(checked.client, running)
    failing = checked("POST /models", 202, json=QUICK | {"target": "absent", "wait": False}).json()
    checked("GET /models")
    checked("POST /models/{model_id}/cancel", path={"model_id": running})
    assert ended(checked.client, failing["id"])["status"] == "failed"
    for model_id in (running, failing["id"]):
        checked("GET /models/{model_id}/events", path={"model_id": model_id})
        checked("GET /models/{model_id}/history", 409, path={"model_id": model_id})
    checked("GET /models", params={"limit": 1})
    checked("DELETE /models/{model_id}", 204, path={"model_id": running})


@pytest.mark.heavy
def test_every_documented_success_is_reached_and_conforms(checked):
    alias = {"alias": "live"}
    for kind in (*TRAININGS, "imported"):
        model, data = make_model(checked, kind)
        use_model(checked, model, data)
        checked("PUT /aliases/{alias}", path=alias, json={"model_id": model["id"], "force": True})
    checked("GET /models/{model_id}/export", path={"model_id": "live"}, params={"format": "onnx"})
    numbers = {"X": [[1], [2], [3]], "y": [1, 2, 4], "n_estimators": 1}
    plain = {"model_id": checked("POST /models", 201, json=numbers).json()["id"]}
    checked("GET /models/{model_id}/export", path=plain, params={"format": "lightgbm"})
    checked("POST /aliases/{alias}/rollback", path=alias, params={"force": True})
    checked("GET /aliases/{alias}", path=alias)
    for route in ("/aliases", "/health", "/ready", "/metrics"):
        checked(f"GET {route}")
    checked("DELETE /aliases/{alias}", 204, path=alias)
    look_after(checked, *make_model(checked, "binary"))
    use_protocol(checked)
    use_forecast(checked)
    use_unready_models(checked)
    assert {seen for seen in checked.seen if seen[1] < "300"} == checked.successes()


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered:RuntimeWarning")
def test_answers_that_overflow_conform(checked, loss):
    data = {"x": X.tolist(), "shift": [0.0] * len(X), "y": X.tolist()}
    options = {"target": "y", "offset": "shift", "loss": loss, "n_estimators": 2, "folds": 2}
    model = checked("POST /models", 201, json={"data": data, **options}).json()
    rows = {"x": [1, 2], "shift": [1e308, -1e308], "y": [1, 2]}
    for route, query in [
        ("predict", {"interval": 0.5}),
        ("explain", {"staged": True}),
        ("evaluate", {"against": model["id"]}),
    ]:
        request = {"path": {"model_id": model["id"]}, "params": query, "json": {"data": rows}}
        checked(f"POST /models/{{model_id}}/{route}", **request)


@pytest.mark.parametrize(
    ("route", "name", "field"),
    [("/importance", "ColumnImportance", "gain"), ("/events", "ModelDocument", "n_trees")],
)
def test_an_answer_that_departs_from_the_document_is_noticed(checked, route, name, field):
    model, _ = make_model(checked, "binary")
    wrong, document = copy(checked), deepcopy(checked.document)
    document["components"]["schemas"][name]["properties"][field] = {"type": "string"}
    wrong.schema = schemathesis.openapi.from_dict(document)
    with pytest.raises(FailureGroup):
        wrong(f"GET /models/{{model_id}}{route}", path={"model_id": model["id"]})


@pytest.mark.heavy
def test_generated_requests(checked):
    models = [make_model(checked, kind)[0]["id"] for kind in (*TRAININGS, "imported")]
    for operation in (found.ok() for found in checked.schema.get_all_operations()):
        _exercise(operation, schemathesis.GenerationMode.POSITIVE, checked.url, models)
        if operation.body or operation.query:  # any text is a valid id
            _exercise(operation, schemathesis.GenerationMode.NEGATIVE, checked.url, models)


def _exercise(operation, mode, url, models):
    @SEEDED
    @given(operation.as_strategy(generation_mode=mode), st.sampled_from(models))
    def run(case, model_id):
        if "model_id" in (case.path_parameters or {}) and case.method != "DELETE":
            case.path_parameters["model_id"] = model_id
        case.call_and_validate(base_url=url, checks=CHECKS, timeout=120)

    run()


ODD = [
    10**400,
    -1e308,
    5e-324,
    "",
    "NA",
    "1,234",
    "03/04/2024",
    "9999-12-31",
    "0001-01-01 00:00+01:00",
]
CELLS = st.sampled_from([*ODD, None, True, 0, 1, 2.5, "a", "01", "inf", "5%", [], {"k": 1}])
NAMES = st.sampled_from(["x", "X", "c", "d", "y", ""])
TABLES = st.one_of(
    st.lists(st.dictionaries(NAMES, CELLS), max_size=3),
    st.lists(st.fixed_dictionaries(dict.fromkeys("xcdy", CELLS)), min_size=1, max_size=3),
    st.dictionaries(NAMES, st.lists(CELLS, min_size=2, max_size=2) | CELLS),
    st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=2),
    st.lists(CELLS, max_size=3),
)
BODIES = st.one_of(
    st.fixed_dictionaries(
        {"data": TABLES}, optional={"y": CELLS | st.lists(CELLS, max_size=2)}
    ).map(lambda document: {"json": document}),
    st.lists(st.sampled_from([*map(str, ODD), *'xy1,,,;"\n\n\r\t\0 é', "1,a,2024-01-31,2\n"])).map(
        lambda pieces: {"content": "x,c,d,y\n"[: 8 * (len(pieces) % 4 > 0)] + "".join(pieces)}
    ),
)


@pytest.mark.heavy
@settings(SEEDED, max_examples=15 * N_EXAMPLES)
@given(request_=BODIES, accept=st.sampled_from(["*/*", "text/csv", "application/x-ndjson"]))
def test_odd_tables(checked, model_id, request_, accept):
    """Generated requests seldom get past their options, so these have none to speak of."""
    for template, query in [
        ("/models/{model_id}/predict", {}),
        ("/models/{model_id}/predict", {"keep": "x"}),
        ("/models/{model_id}/explain", {"top": 1}),
        ("/models/{model_id}/evaluate", {"against": model_id}),
        ("/tables/inspect", {}),
        ("/tables/inspect", {"target": "y"}),
    ]:
        path = template.format(model_id=model_id)
        response = checked.client.post(path, params=query, **request_, headers={"accept": accept})
        case = checked.schema[template]["POST"].Case(path_parameters={"model_id": model_id})
        case.validate_response(response, checks=CHECKS)
