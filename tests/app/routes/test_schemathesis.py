"""Requests generated from the OpenAPI document, valid and not: none may give a 500."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.app.samples import QUICK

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
def model_id(train):
    data = QUICK["data"] | {"c": ["a", "b"] * 100, "d": ["2024-01-31", "2024-03-01"] * 100}
    return train(**QUICK | {"data": data, "trace": True, "n_estimators": 3})["id"]


def test_generated_requests(start_server):
    server = start_server()  # of its own, since they make and delete models and aliases
    client = server.client
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    model = client.post("/models", json=QUICK | {"trace": True, "n_estimators": 3}).json()
    for operation in (found.ok() for found in schema.get_all_operations()):
        _exercise(operation, schemathesis.GenerationMode.POSITIVE, server.url, model["id"])
        if operation.body or operation.query:  # any text is a valid id
            _exercise(operation, schemathesis.GenerationMode.NEGATIVE, server.url, model["id"])


def _exercise(operation, mode, url, model_id):
    @SEEDED
    @given(operation.as_strategy(generation_mode=mode))
    def run(case):
        if "model_id" in (case.path_parameters or {}) and case.method != "DELETE":
            case.path_parameters["model_id"] = model_id
        checks = [schemathesis.checks.not_a_server_error]
        case.call_and_validate(base_url=url, checks=checks, timeout=120)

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


@settings(SEEDED, max_examples=15 * N_EXAMPLES)
@given(request_=BODIES, accept=st.sampled_from(["*/*", "text/csv", "application/x-ndjson"]))
def test_odd_tables(client, model_id, request_, accept):
    """Generated requests seldom get past their options, so these have none to speak of."""
    paths = [f"/models/{model_id}/{route}" for route in ("predict", "predict?keep=x", "evaluate")]
    for path in (*paths, "/tables/inspect", "/tables/inspect?target=y"):
        response = client.post(path, **request_, headers={"accept": accept})
        assert response.status_code < 500, (path, request_)
