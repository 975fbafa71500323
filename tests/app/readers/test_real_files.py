"""Files as people really have them, sent to a real service."""

import io
import uuid
from datetime import timedelta

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

from tests.app.samples import WAVE, X, refusal

JOBS = ["clerk", "manager", "cook"]
PEOPLE = [(20 + i % 40, JOBS[i % 3], int(i % 3 == 1)) for i in range(90)]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def post(client, content, path="/models", **options):
    quick = {"n_estimators": 5} if path == "/models" else {}
    return client.post(path, content=content, params=quick | options)


def inspected(client, content, **options):
    found = post(client, content, "/tables/inspect", **options).raise_for_status().json()
    return found | {"columns": {column["name"]: column for column in found["columns"]}}


def codes(answer):
    return {warning["code"] for warning in answer["warnings"]}


def test_a_file_without_a_header_is_refused_until_that_is_settled(client):
    problem = refusal(post(client, lines(PEOPLE), target="0"), 422)
    assert (problem["code"], "header" in problem["detail"]) == ("no_header", True)
    model = post(client, lines(PEOPLE), target="x2", header=False).json()
    assert model["n_rows"] == 90
    for rows in (PEOPLE[:3], [row[:2] for row in PEOPLE[:3]], [("x0", "x1", "x2"), *PEOPLE[:3]]):
        answer = post(client, lines(rows), f"/models/{model['id']}/predict").json()
        assert len(answer["predictions"]) == 3
    named = inspected(client, lines(PEOPLE), header=False, feature_names=["age", "job", "y"])
    assert list(named["columns"]) == ["age", "job", "y"]


def test_years_are_a_header_even_under_a_title(client):
    header = ["country", "code", *range(2018, 2024)]
    table = lines([header, *([f"c{i}", f"k{i}", *(i + k / 7 for k in range(6))] for i in range(9))])
    assert list(inspected(client, table)["columns"]) == list(map(str, header))
    titled = inspected(client, f'"Source","Survey",\n"Updated","2024-06-01",\n\n{table}')
    assert (list(titled["columns"]), titled["n_rows"]) == (list(map(str, header)), 9)
    assert any("title" in code for code in codes(titled))


@pytest.mark.parametrize("options", [{}, {"delimiter": "space"}])
def test_columns_lined_up_with_spaces(client, options):
    text = "".join(f"{a:>5}  {b:<9}{c}\n" for a, b, c in [("age", "job", "y"), *PEOPLE])
    plain = lines([("age", "job", "y"), *PEOPLE])
    assert inspected(client, text, **options) == inspected(client, plain)


@pytest.mark.parametrize("queries", [None, np.arange(200) // 10])
def test_libsvm_as_scikit_learn_writes_it(client, train, queries):
    matrix, file = np.column_stack([X, X % 3, X % 2]), io.BytesIO()
    dump_svmlight_file(matrix, WAVE["y"], file, query_id=queries)
    ignored = {} if queries is None else {"ignore": "qid"}
    model = post(client, file.getvalue(), target="y", **ignored).raise_for_status().json()
    twin = train(X=matrix.tolist(), y=WAVE["y"], n_estimators=5)
    ours = post(client, file.getvalue(), f"/models/{model['id']}/predict").json()
    theirs = client.post(f"/models/{twin['id']}/predict", json={"X": matrix.tolist()}).json()
    np.testing.assert_allclose(ours["predictions"], theirs["predictions"])


def test_arff_is_refused_by_name(client):
    text = "% a comment\n@RELATION r\n@attribute x numeric\n@data\n1\n"
    assert "ARFF" in refusal(post(client, text, target="x"), 415)["detail"]


def parquet(table):
    pq.write_table(table, file := io.BytesIO(), store_schema=False)
    return file.getvalue()


def test_parquet_from_other_writers(client, tmp_path):
    query = "SELECT 'name ' || range AS s, uuid() AS u, range AS y FROM range(3000)"
    duckdb.sql(f"COPY ({query}) TO '{tmp_path}/v2.parquet' (PARQUET_VERSION V2)")
    columns = inspected(client, (tmp_path / "v2.parquet").read_bytes())["columns"]
    assert columns["s"]["samples"][0] == "name 0"
    assert uuid.UUID(columns["u"]["samples"][0])
    zoned = pa.table({"t": pa.array([0, 60], pa.timestamp("s", "+05:30")), "b": [b"ab", b"cd"]})
    pq.write_table(zoned, file := io.BytesIO())
    columns = inspected(client, file.getvalue())["columns"]
    assert columns["t"]["range"][0].startswith("1970-01-01")
    assert columns["b"]["samples"] == ["ab", "cd"]


def test_parquet_periods_are_dates_and_an_index_is_left_out(client):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=3, freq="M"), "y": 1.5})
    frame.index = pd.Index([5, 3, 9], name="__null_dask_index__")
    columns = inspected(client, frame.to_parquet())["columns"]
    assert list(columns) == ["month", "y"]
    assert columns["month"]["range"] == ["2020-01-01", "2020-03-01"]


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_workbooks_with_durations_merged_cells_and_bare_formulas(client):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["took", "team", "sum", "y"])
    for i in range(8):
        sheet.append([timedelta(minutes=30 * i), f"t{i // 2}", "=1+1" if i == 3 else i, i / 3])
    sheet.merge_cells("B2:B3")
    refused = refusal(post(client, saved(book), "/tables/inspect"), 422)
    assert '"sum", row 5: the cell is a formula' in refused["detail"]
    sheet["C5"] = 2
    columns = inspected(client, saved(book))["columns"]
    assert columns["took"]["type"] == "number"
    assert columns["team"]["missing_share"] == 0


def test_a_first_sheet_of_notes_points_to_the_others(client):
    notes = (book := openpyxl.Workbook()).active
    for row in (["About", "A survey"], ["Made by", "The office"], ["Note", "See the data"]):
        notes.append(row)
    data = book.create_sheet("Figures")
    for row in [("age", "job", "y"), *PEOPLE]:
        data.append(row)
    assert "Figures" in refusal(post(client, saved(book), target="y"), 422)["detail"]
    assert inspected(client, saved(book))["sheets"] == ["Sheet", "Figures"]
    assert post(client, saved(book), target="y", sheet="Figures").json()["n_rows"] == 90


def test_whole_numbers_that_all_differ_may_be_an_id(client):
    found = inspected(client, lines([("n", "age"), *((7 * i, i % 9) for i in range(50))]))
    assert [(each["code"], each["column"]) for each in found["warnings"]] == [("possible_id", "n")]


def as_csv(client, model, **body):
    path = f"/models/{model['id']}/predict"
    return client.post(path, json=body, headers={"Accept": "text/csv"}).raise_for_status()


def test_escaped_cells_are_announced_and_can_be_left_alone(client, train):
    model = train(
        data={"x": WAVE["x"], "y": ["+ve"] * 100 + ["-ve"] * 100}, target="y", n_estimators=5
    )
    safe, bare = (as_csv(client, model, X=[[1]], escape=each) for each in (True, False))
    assert (safe.text.split("\n")[1][:4], bare.text.split("\n")[1][:4]) == ("'+ve", "+ve,")
    assert "escape" in safe.headers["x-warning"]
    assert "x-warning" not in bare.headers


@pytest.mark.parametrize("name", ["^x.*$", "*", "a b", "0"])
@pytest.mark.parametrize("kind", ["text/csv", "application/x-ndjson", "application/x-parquet"])
def test_any_name_can_be_kept(client, train, name, kind):
    model = train(data={name: WAVE["x"], "y": WAVE["y"]}, target="y", n_estimators=2)
    path, headers = f"/models/{model['id']}/predict", {"Accept": kind}
    answer = client.post(path, content=f"{name}\n7\n", params={"keep": name}, headers=headers)
    read = {"text/csv": pd.read_csv, "application/x-parquet": pd.read_parquet}.get(kind)
    file = io.BytesIO(answer.raise_for_status().content)
    assert str((read(file) if read else pd.read_json(file, lines=True)).iloc[0, 0]) == "7"


def test_line_ends_inside_a_cell_stay_as_they_are(client, train):
    model = train(
        data={"c": ["a\r\nb", "c"] * 50, "y": [5.5, 0.5] * 50}, target="y", n_estimators=50
    )
    answer = post(client, 'c\r\n"a\r\nb"\r\n', f"/models/{model['id']}/predict", keep="c").json()
    assert (answer["kept"], answer["warnings"]) == ({"c": ["a\r\nb"]}, [])
    assert answer["predictions"] == pytest.approx([5.5], abs=0.1)


def test_a_class_comes_back_as_training_spelt_it(client, train):
    spelt, composed = "cafe\u0301", "caf\u00e9"
    model = train(
        data={"x": WAVE["x"], "y": [spelt] * 100 + ["tea"] * 100}, target="y", n_estimators=9
    )
    assert pl.read_csv(as_csv(client, model, X=[[1]]).content)["prediction"][0] == spelt
    table = {"data": {"x": [1, 200], "y": [composed, "tea"]}}
    assert (
        client.post(f"/models/{model['id']}/evaluate", json=table).json()["metrics"]["accuracy"]
        == 1
    )
