"""A request with a mistake in it is refused, and not answered as if it were another request."""

import pytest

from app.cli import main
from gbdt_client import Client, ServiceError

ROWS = [[1, 2, 3], [40, 5, 6]]


@pytest.fixture(scope="module")
def model(train):
    matrix = [[row, row % 7, row % 5] for row in range(60)]
    return train(X=matrix, y=[row / 2 for row in range(60)], n_estimators=3)["id"]


@pytest.mark.parametrize(
    ("method", "path", "hint"),
    [
        ("GET", "/models/{}/report?by=x", '"by" is not an option'),
        ("GET", "/models/{}/monitor?sinse=2025-01-01", 'Did you mean "since"?'),
        ("GET", "/models/{}/export?fromat=onnx", 'Did you mean "format"?'),
        ("GET", "/models/{}/dependence?feature=x0&point=3", 'Did you mean "points"?'),
        ("GET", "/models?tags=a", 'Did you mean "tag"?'),
        ("DELETE", "/models/{}?dry_run=true", '"dry_run" is not an option'),
        ("PUT", "/aliases/mistaken?model_id={}&forse=true", 'Did you mean "force"?'),
        ("POST", "/models/{}/copy?nme=a", 'Did you mean "name"?'),
    ],
)
def test_an_unknown_query_parameter_is_refused(client, model, method, path, hint):
    answer = client.request(method, path.format(model))
    assert (answer.status_code, answer.json()["code"]) == (422, "unknown_option")
    assert hint in answer.json()["detail"]


def test_known_parameters_and_those_of_a_probe_pass(client, model):
    assert client.get(f"/models/{model}/export?format=sql&dialect=sqlite").status_code == 200
    assert client.patch(f"/models/{model}?name=renamed").json()["name"] == "renamed"
    assert client.get("/health?probe=1").status_code == 200


def infer(client, model, shape, query="", **others):
    tensor = {"name": "rows", "shape": shape, "datatype": "FP64", "data": ROWS}
    return client.post(f"/v2/models/{model}/infer{query}", json={"inputs": [tensor], **others})


@pytest.mark.parametrize("shape", [[3, 2], [-1, 2], [3, -1], [6], [6, 1], [1, 6]])
def test_nested_data_must_have_the_shape_of_its_tensor(client, model, shape):
    answer = infer(client, model, shape)
    assert answer.status_code == 400
    assert "nested as [2, 3]" in answer.json()["error"]


@pytest.mark.parametrize("shape", [[2, 3], [-1, 3], [2, -1]])
def test_nested_data_of_the_right_shape_is_scored(client, model, shape):
    expected = client.post(f"/models/{model}/predict", json={"X": ROWS}).json()["predictions"]
    answer = infer(client, model, shape, "?gateway=1", parameters={"sequence_id": 4})
    assert answer.json()["outputs"][0]["data"] == expected


def test_an_inference_option_that_would_be_ignored_is_refused(client, model):
    misspelt = infer(client, model, [2, 3], parameters={"n_round": 1})
    assert (misspelt.status_code, '"n_rounds"' in misspelt.json()["error"]) == (400, True)
    assert infer(client, model, [2, 3], "?n_rounds=1").status_code == 400


def test_scores_never_overwrite_their_table(server, model, tmp_path):
    table, link = tmp_path / "in.csv", tmp_path / "link.csv"
    table.write_text("x0,x1,x2\n1,2,3\n")
    link.symlink_to(table)
    with pytest.raises(SystemExit, match="would overwrite"):
        main(["predict", model, str(table), "-o", str(table), "--url", server.url])
    with Client(server.url) as api, pytest.raises(ServiceError, match="would overwrite"):
        api.score_to_file(model, table, link, explain=True)
    assert table.read_text() == "x0,x1,x2\n1,2,3\n"


def test_only_what_a_spreadsheet_would_run_is_escaped(client, model):
    harmless = ["+47 22 33 44 55", "+1 (555) 123-4567", "-1 234.5", "-5%", "-5 €", "-1e-3", "-"]
    formulas = ["=1 2", "-2+3", "+1-555-0100", "+1 2+cmd|x", "-A1", "@SUM(1)", "+1 2 =A1"]
    data = [{"x0": 1, "x1": 2, "x2": 3, "note": note} for note in harmless + formulas]
    answer = client.post(
        f"/models/{model}/predict?keep=note", json=data, headers={"Accept": "text/csv"}
    )
    kept = [line.split(",")[0] for line in answer.text.splitlines()[1:]]
    assert kept == harmless + [f"'{formula}" for formula in formulas]


def test_an_unknown_option_gets_the_nearest_names_and_not_all(client):
    detail = client.post("/models?max_leafs=3", json={"X": [[1]], "y": [1]}).json()["detail"]
    assert 'Did you mean "max_leaves"?' in detail
    assert "learning_rate" not in detail
