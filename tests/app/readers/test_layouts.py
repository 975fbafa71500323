"""Files with bare quotes, headers of several lines, merged cells, gaps and totals."""

import io
import struct

import lightgbm
import numpy as np
import openpyxl
import orjson
import pandas as pd
import pytest
import xgboost
import xlsxwriter
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from app.readers.formats import TableFile, identify
from app.readers.options import FileOptions
from app.requests.tensors import read_inference
from gbdt_core.data import Column, Schema, Target
from gbdt_core.data.table.cells import as_list, text_of
from gbdt_core.errors import GBDTError
from gbdt_core.limits import DEFAULT_LIMITS
from tests.app.samples import refusal

SALES = [
    ["region", "shop", "units", "price"],
    *(["North", f"n{i}", 3 + i * i, 10.5 + i] for i in range(4)),
    *(["South", f"s{i}", 20 - 3 * i, 7.25 + i] for i in range(4)),
]


def opened(content, **options):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return TableFile(file, identify(file, ""), FileOptions(**options), DEFAULT_LIMITS)


def rows_of(table):
    columns = (map(text_of, as_list(table.column(at))) for at in range(len(table.names)))
    return [list(table.names), *map(list, zip(*columns, strict=True))]


def texts(rows):
    return [list(map(text_of, row)) for row in rows]


def workbook(*sheets, merged=()):
    book = openpyxl.Workbook()
    for i, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Part {i + 1}", i)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        book.worksheets[0].merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def as_csv(rows):
    return "".join(",".join(row) + "\n" for row in texts(rows))


def total(rows, label=None):
    return [label, None, sum(row[2] for row in rows), sum(row[3] for row in rows)]


@pytest.mark.parametrize("repeats", [1, 2000])
@pytest.mark.parametrize(
    "said", ['"Soon" is what she said', '"Soon, she said', 'a 5" nail', '"Yes" or "no"']
)
def test_a_quote_in_tab_separated_text_is_text(said, repeats):
    rows = [["label", "text"], *[["ham", said], ["spam", "Win now"], ["ham", "No"]] * repeats]
    content = "".join("\t".join(row) + "\n" for row in rows)
    assert rows_of(opened(content).whole()) == rows


def test_tab_separated_cells_may_still_be_quoted():
    frame = pd.DataFrame({"a": ['say "hi"', "two\nlines", "a\ttab"], "b": ["x", '"y"', "z"]})
    table = opened(frame.to_csv(sep="\t", index=False)).whole()
    assert rows_of(table)[1:] == frame.to_numpy().tolist()


def test_relevance_may_be_true_or_false(client):
    lines = [f"{i // 4},{i % 4},{i % 4 == 3}\n" for i in range(80)]
    options = {"target": "y", "task": "ranking", "group": "q", "n_estimators": 3}
    content = "q,x,y\n" + "".join(lines)
    model = client.post("/models", content=content, params=options).raise_for_status().json()
    answer = client.post(f"/models/{model['id']}/evaluate", content=content).json()
    assert answer["metrics"]["ndcg_at_10"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("tickers", "names"),
    [
        (["ACME"], ["Close", "High"]),
        (["ACME", "BOLT"], ["Close ACME", "Close BOLT", "High ACME", "High BOLT"]),
    ],
)
def test_a_header_of_several_lines_as_pandas_writes_it(tickers, names):
    columns = pd.MultiIndex.from_product([["Close", "High"], tickers], names=["Price", "Ticker"])
    days = pd.Index(["2024-01-02", "2024-01-03", "2024-01-04"], name="Date")
    frame = pd.DataFrame(np.arange(3 * len(names)).reshape(3, -1) + 0.5, days, columns)
    expected = texts([["Date", *names], *frame.reset_index().to_numpy().tolist()])
    assert rows_of(opened(frame.to_csv()).whole()) == expected
    frame.to_excel(file := io.BytesIO(), engine="openpyxl")
    assert rows_of(opened(file.getvalue()).whole()) == expected


def test_a_column_may_be_called_inf():
    assert opened("year,inf\n1990,5.4\n1991,4.2\n").whole().names == ["year", "inf"]


def test_merged_labels_are_filled_down():
    table = opened(workbook(SALES, merged=["A2:A5", "A6:A9"])).whole()
    assert rows_of(table) == texts(SALES)


def test_sheets_with_one_header_are_refused_until_one_is_named():
    content = workbook(SALES[:4], [SALES[0], *SALES[4:7]], [SALES[0], *SALES[7:]])
    with pytest.raises(GBDTError, match='set sheet to one of "Part 1", "Part 2", "Part 3"'):
        opened(content).whole()
    assert rows_of(opened(content, sheet="Part 1").whole()) == texts(SALES[:4])


def test_answers_line_up_with_a_sheet_that_has_an_empty_row(client):
    gapped = workbook([*SALES[:3], [], *SALES[3:]])
    options = {"target": "price", "n_estimators": 3, "min_samples_leaf": 1}
    model = client.post("/models", content=gapped, params=options).raise_for_status().json()
    path = f"/models/{model['id']}/predict"
    answers = client.post(path, content=gapped).json()["predictions"]
    del answers[2]
    assert answers == client.post(path, content=workbook(SALES)).json()["predictions"]


@pytest.mark.parametrize("save", [workbook, as_csv])
@pytest.mark.parametrize("label", ["Subtotal", "Total", "All shops", None])
def test_totals_are_found_by_their_sums(save, label):
    header, north, south = SALES[0], SALES[1:5], SALES[5:]
    for rows in (
        [*SALES, total(SALES[1:], label)],
        [header, total(SALES[1:], label), *SALES[1:]],
        [header, *north, total(north, label), *south, total(south, label)],
    ):
        assert rows_of(opened(save(rows)).for_training(None)) == texts(SALES)


def test_a_total_is_not_measured(client):
    options = {"target": "price", "n_estimators": 3}
    model = client.post("/models", content=as_csv(SALES), params=options).json()
    path = f"/models/{model['id']}/evaluate"
    answer = client.post(path, content=as_csv([*SALES, total(SALES[1:])])).json()
    assert answer["metrics"] == client.post(path, content=as_csv(SALES)).json()["metrics"]


def test_small_counts_that_add_up_by_chance_are_kept():
    random = np.random.default_rng(0)
    for n_rows in [4, 6, 10, 30] * 25:
        rows = [["a", "b", "c"], *random.poisson(0.7, (n_rows, 3)).tolist()]
        assert opened(as_csv(rows)).for_training(None).n_rows == n_rows


def test_formulas_that_a_library_stored_as_zero_are_refused():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([["a", "twice"], [1, "=2*A2"], [2, "=2*A3"]]):
            sheet.write_row(i, 0, row)
    with pytest.raises(GBDTError, match='"twice", row 2: the cell is a formula'):
        opened(file.getvalue()).whole()


def test_a_total_that_was_never_computed_is_left_out():
    content = workbook([*SALES, ["Total", None, "=SUM(C2:C9)", "=SUM(D2:D9)"]])
    assert rows_of(opened(content).for_training(None)) == texts(SALES)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_an_imported_model_reads_libsvm_as_its_library_does(client, library):
    x = np.random.default_rng(0).integers(0, 3, (200, 3)).astype(float)
    y = 10 * (x[:, 0] == 0) + x.sum(axis=1)
    rows = sparse.csr_matrix(x * [1, 1, 0])
    if library == "xgboost":
        peer = xgboost.XGBRegressor(n_estimators=5, missing=2).fit(sparse.csr_matrix(x), y)
        saved, options = bytes(peer.get_booster().save_raw()), {"missing_values": 2}
    else:
        peer = lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, y), 5)
        saved, options = peer.model_to_string(), {}
    model = client.post("/models/import", content=saved, params={"format": library} | options)
    path = f"/models/{model.json()['id']}/predict"
    dump_svmlight_file(rows, y, file := io.BytesIO())
    answer = client.post(path, files={"file": ("rows.svm", file.getvalue())}).json()
    np.testing.assert_allclose(answer["predictions"], peer.predict(rows), 1e-5)
    assert "from 0 to 2" in refusal(client.post(path, content="1 1:1 3:1\n"), 422)["detail"]


def inferred(packed, shape):
    tensor = {"name": "rows", "datatype": "BYTES", "shape": shape}
    head = orjson.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(packed)}}]})
    schema = Schema((Column("a", "category"), Column("b", "category")), Target("y", "regression"))
    return read_inference(head + packed, str(len(head)), schema, DEFAULT_LIMITS)[1]


def test_binary_strings_are_unpacked_or_refused():
    cells = ["", "Nîmes", "x" * 300, "", "Oslo", "z"]
    packed = b"".join(struct.pack("<I", len(cell.encode())) + cell.encode() for cell in cells)
    assert rows_of(inferred(packed, [3, 2]))[1:] == [cells[:2], cells[2:4], cells[4:]]
    for damaged in (packed[:-1], packed + b"\0", packed[:-1] + b"\xff", b"\xff" * 24):
        with pytest.raises(GBDTError, match="cannot be read"):
            inferred(damaged, [3, 2])
