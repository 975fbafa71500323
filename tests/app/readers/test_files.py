"""One table, saved in the many ways that people and programs save it."""

import csv
import io
import json
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from app.readers import text
from app.readers.csv import _Splitter
from app.readers.formats import TableFile, identify
from app.readers.options import FileOptions
from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.table.cells import as_list, text_of
from gbdt_core.errors import GBDTError, LimitError, UnreadableError
from gbdt_core.limits import DEFAULT_LIMITS, Limits
from tests.core.data.learning import prepare

PLAIN = "city,zip,area,sold,y\nOslo,0150,1234.5,2024-01-31,1.5\nNîmes,150,80,2024-03-04,2.5\n"
ROWS = [
    ["city", "zip", "area", "sold", "y"],
    ["Oslo", "0150", 1234.5, date(2024, 1, 31), 1.5],
    ["Nîmes", "150", 80, date(2024, 3, 4), 2.5],
]
OPTIONS = TableOptions(target="y")
EXPECTED = prepare(as_table(ROWS[1:], ROWS[0]), OPTIONS)


@pytest.fixture(scope="module")
def table_file():
    def save(content, limits=DEFAULT_LIMITS, **options):
        file = io.BytesIO(content.encode() if isinstance(content, str) else content)
        return TableFile(file, identify(file, ""), FileOptions(**options), limits)

    return save


@pytest.fixture(params=["standard library", "Polars"])
def splitter(request, monkeypatch):
    if request.param == "Polars":
        monkeypatch.setattr("app.readers.csv.SMALL_BLOCK", 0)


def workbook(*sheets, top=0, left=0, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "d/m/yy", **options}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(top + i, left, row)
    return file.getvalue()


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


def assert_same(file):
    """In training, and when scoring by the model of the plain table."""
    data = prepare(file.for_training(OPTIONS), OPTIONS)
    assert sorted(data.schema.columns, key=str) == sorted(EXPECTED.schema.columns, key=str)
    assert data.targets.labels.tolist() == EXPECTED.targets.labels.tolist()
    np.testing.assert_array_equal(
        Encoder(EXPECTED.schema).encode(file.whole()).values[:2], EXPECTED.values
    )
    return [warning.code for warning in data.warnings]


TEXTS = {
    "plain": PLAIN,
    "byte order mark": "\ufeff" + PLAIN,
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "doubled returns": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.strip(),
    "blank lines": "\n" + PLAIN.replace("\n", "\n\n  \n"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "padding": PLAIN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "padded quotes": PLAIN.replace(",0150,", ', "0150" ,'),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "German": PLAIN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": PLAIN.replace("1234.5", '"1,234.5"'),
    "day first": PLAIN.replace("2024-01-31", "31/01/2024").replace("2024-03-04", "04/03/2024"),
    "empty columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "rows end in a delimiter": PLAIN.replace(".5\n", ".5,\n"),
    "header ends in a delimiter": PLAIN.replace("y\n", "y,\n"),
    "empty rows": PLAIN + ",,,,\n,,\n",
    "decomposed accents": PLAIN.replace("î", "i\u0302"),
}


@pytest.mark.usefixtures("splitter")
@pytest.mark.parametrize("way", TEXTS)
def test_csv(table_file, way):
    assert assert_same(table_file(TEXTS[way])) == []


@pytest.mark.parametrize(
    "title",
    [
        "Sales\n",
        "Sales,,,,\n,,,,\n",
        "# Exported 1 May, 2024\n# By: x\n",
        "Place,,Sale,,\n",
        "Year:,2024\n\n",
    ],
)
def test_titles_are_skipped_with_a_warning(table_file, title):
    assert assert_same(table_file(title + PLAIN)) == ["title_skipped"]
    assert assert_same(table_file(title + PLAIN, skip_rows=title.count("\n"))) == []


def test_a_row_of_totals_is_not_learnt_from(table_file):
    assert assert_same(table_file(PLAIN + "Total,,1314.5,,4\n")) == ["totals_skipped"]
    assert table_file(PLAIN + "Total,150,7,2024-01-01,3\n").for_training(OPTIONS).n_rows == 3


@pytest.mark.parametrize(
    "content", [",x\n0,5\n1,6\n", "a,,c\nx,y,z\nu,v,w\n", "a,,c\n1,2,3\n4,5,6\n"]
)
def test_a_header_with_a_gap_is_still_the_header(table_file, content):
    table = table_file(content).for_training(OPTIONS)
    assert table.n_rows == 2
    assert {"(column 1)", "(column 2)"} & set(table.names)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "gb18030"])
def test_other_encodings_are_refused_until_named(table_file, encoding):
    with pytest.raises(GBDTError, match="set encoding"):
        table_file(PLAIN.encode(encoding)).whole()
    assert assert_same(table_file(PLAIN.encode(encoding), encoding=encoding)) == []


@pytest.mark.usefixtures("splitter")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n1,2,3\n\n1,2\n1,2,3\n", "Line 4 has 2 cells"),
        ("a,b,y\n1,2,3\n1,2,3,4\n1,2\n1,2,3\n", "Line 3 has 4 cells"),
        ('a,b,y\n1,2,3\n"x,y",2\n1,2,3\n', "Line 3 has 2 cells"),
        ('a,y\n"two\nlines",2\n3\n4,5\n', "Line 4 has 1 cells"),
        ("a,y\n1,5,2\n2,5,3\n3,5,4\n", "Line 2 has 3 cells"),
        ('y,a\n1,"open\n2,b\n3,"c"\n', "Line 2 has a quote"),
        ("Title\na,y,a\n1,2,3\n", '"a" appears twice in the header on line 2'),
        ("1.5,2\n2.5,3\n", "set header to false"),
        ("a;b,y\n1;2,3\n", "Set delimiter"),
        ("a;y\n1.234;1\n2.500;2\n", "Set decimal"),
        ("a,y1,2,1,2", "--data-binary"),
        ("a,y\n\n", "no rows"),
        ("Title\n\na,y\n1,2\n\n3,\n", '"y", row 6: the target is missing'),
    ],
)
def test_refusals_name_the_line_or_the_option(table_file, content, message):
    with pytest.raises(GBDTError, match=message):
        prepare(table_file(content).for_training(OPTIONS), OPTIONS)


def test_an_empty_row_is_scored_but_a_blank_line_is_not(table_file):
    assert table_file("a,b,c\n1,2,3\n\n,,\n").whole().row_numbers.tolist() == [2, 4]
    assert table_file("a,b,c\n,,\n").whole().n_rows == 1
    assert table_file('a\n1\n\n""\n').whole().n_rows == 2


NOTES = [["Read me"], ["Exported in May"]]


@pytest.mark.parametrize(
    ("content", "warnings"),
    [
        (lambda: workbook(ROWS), []),
        (lambda: workbook(ROWS, top=3, left=2), []),
        (lambda: workbook(ROWS, date_1904=True), []),
        (lambda: workbook(ROWS, constant_memory=True), []),
        (lambda: workbook([["Sales"], [], *ROWS]), ["title_skipped"]),
        (lambda: workbook(list(csv.reader(PLAIN.splitlines()))), []),
        (lambda: workbook(NOTES, ROWS), []),
        (lambda: workbook(ROWS, [["code", "meaning"], [1, "sold"]]), ["other_sheets"]),
        (lambda: parquet(pd.DataFrame(ROWS[1:], index=["p", "q"], columns=ROWS[0])), []),
        (lambda: "\r\n\r\n".join(map(json.dumps, csv.DictReader(PLAIN.splitlines()))), []),
    ],
)
def test_other_formats(table_file, content, warnings):
    assert assert_same(table_file(content())) == warnings


def test_choosing_a_sheet(table_file):
    content = workbook(ROWS[:2], ROWS)
    assert assert_same(table_file(content, sheet="sheet2")) == assert_same(
        table_file(content, sheet=2)
    )
    with pytest.raises(GBDTError, match='"Sheet1", "Sheet2"'):
        table_file(content, sheet="Data").whole()


def test_damaged_files_are_unreadable(table_file):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("table.csv", PLAIN)
    for content in (
        archive.getvalue(),
        workbook(ROWS)[:-99],
        parquet(pd.DataFrame({"a": [1]}))[:-9],
    ):
        with pytest.raises(UnreadableError):
            table_file(content).whole()


def test_any_damaged_byte_of_a_parquet_file_is_read_or_refused_quietly(table_file, capfd):
    pl.DataFrame({"a": range(50), "b": ["x", "y"] * 25}).write_parquet(file := io.BytesIO())
    whole, n_refused = file.getvalue(), 0
    for at in range(5, len(whole), 3):
        try:
            table_file(whole[:at] + bytes([whole[at] ^ 0x7F]) + whole[at + 1 :]).whole()
        except GBDTError:
            n_refused += 1
    assert n_refused > 50
    assert not capfd.readouterr().err


def test_parquet_row_groups_join_with_their_types(table_file):
    frame = pl.DataFrame(
        {"text": ["a", None, "c"], "nested": [["a"], None, ["b"]], "n": [1, 2, None]}
    ).with_columns(level=pl.col("text").cast(pl.Categorical))
    frame.write_parquet(file := io.BytesIO(), row_group_size=1)
    table = table_file(file.getvalue()).whole()
    columns = dict(zip(table.names, map(as_list, table.cells), strict=True))
    assert (columns, list(table.row_numbers)) == (frame.to_dict(as_series=False), [1, 2, 3])
    assert [table.cells[p].dtype for p in (0, 3)] == [pl.String, pl.Categorical]


@pytest.mark.parametrize(
    ("content", "limit", "size"),
    [
        (lambda: PLAIN, "max_rows", 1),
        (lambda: PLAIN, "max_columns", 4),
        (lambda: PLAIN, "max_cells", 9),
        (lambda: PLAIN, "max_cell_length", 9),
        (lambda: PLAIN, "max_line_length", 25),
        (lambda: workbook(ROWS), "max_cell_length", 4),
        (lambda: '{"a": [[[1]]]}\n{"a": 1}', "max_nesting", 3),
        (lambda: '{"a": 1, "b": 2}\n' * 9, "max_json_values", 9),
        (lambda: workbook([["x" * 30_000]] * 100), "max_body_bytes", 10**6),
        (lambda: workbook([*ROWS, *[[]] * 9_000, [None] * 16_000 + [1]]), "max_body_bytes", 2**30),
        (lambda: parquet(pd.DataFrame({"a": ["x" * 999] * 9_999})), "max_body_bytes", 10**6),
    ],
)
def test_limits(table_file, content, limit, size):
    with pytest.raises(LimitError, match=limit):
        table_file(content(), Limits(**{limit: size})).whole()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 501)
    monkeypatch.setattr("app.readers.csv.SMALL_BLOCK", 100)
    monkeypatch.setattr("app.readers.csv._SAMPLE_BYTES", 100)
    monkeypatch.setattr("app.readers.csv.BLOCK_BYTES", 501)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("early", "late"),
    [
        (["1", "2"], "0.5"),
        (["1.10", "1.1"], "A"),
        (["1234", "5"], "01234"),
        (["1234", "5"], " 07"),
        (["1.5", "2"], "1.5 kg"),
        (["1", "2"], "3000000000"),
        (["1", "2"], "2x"),
        (["1.234", "5"], "0,5"),
        (["1.5", "NA"], "n/a"),
        (["NA", ""], "SE"),
        (["2024-01-31", "2024-02-01"], "03 May 2024"),
        (["2024-01-31 10:00:00", ""], "2024-01-31 10:00:01"),
        (["two\nlines", "b"], 'a "b"'),
    ],
)
def test_the_last_block_counts_like_the_first(table_file, early, late):
    columns = {"x": [*early * 100, late], "y": np.arange(201) + 0.5}
    content = pl.DataFrame(columns).write_csv(line_terminator="\r\n")
    data = prepare(table_file(content).for_training(OPTIONS), OPTIONS)
    expected = prepare(as_table(columns), OPTIONS)
    assert data.schema.columns == expected.schema.columns
    np.testing.assert_array_equal(data.values, expected.values)


@pytest.mark.usefixtures("small_blocks")
def test_the_chunks_of_a_file_are_read_in_one_way(table_file):
    def trained_on(*dates):
        return prepare(as_table({"d": list(dates), "y": [0.5, 1]}), OPTIONS).schema

    schema = trained_on("2024-01-31", "2024-01-01")
    doubtful, month_first = "03/04/2024\n" * 200, "03/24/2024\n"
    chunks = [
        Encoder(schema).encode(c).values
        for c in table_file("d\n" + month_first + doubtful).chunks()
    ]
    assert len(chunks) > 1
    assert chunks[-1][-1, 0] == pd.Timestamp("2024-03-04").timestamp()
    schema = trained_on("31/01/2024", "1/1/2024")
    with pytest.raises(GBDTError, match=r"row 202.*date_order"):
        list(map(Encoder(schema).encode, table_file("d\n" + doubtful + month_first).chunks()))


CELLS = {
    "number": st.floats(allow_nan=False, allow_infinity=False),
    "count": st.integers(-(10**12), 10**12),
    "text": st.text('ab ,;|\t"\né', max_size=5).map("k{}k".format),
    "flag": st.booleans(),
    "day": st.dates(date(1950, 1, 1), date(2100, 1, 1)),
}
RECORDS = st.fixed_dictionaries({name: cell | st.none() for name, cell in CELLS.items()})


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(RECORDS, min_size=2, max_size=8), st.sampled_from(",;\t|"), st.booleans())
def test_round_trips(table_file, records, delimiter, quote_all):
    records = [record | {"y": i + 0.5} for i, record in enumerate(records)]
    expected, frame = prepare(as_table(records), OPTIONS), pl.DataFrame(records)
    frame.write_parquet(binary := io.BytesIO())
    written = frame.write_csv(separator=delimiter, quote_style="always" if quote_all else None)
    for content in (written, frame.write_ndjson(), binary.getvalue()):
        data = prepare(table_file(content).for_training(OPTIONS), OPTIONS)
        assert data.schema.columns == expected.schema.columns
        np.testing.assert_array_equal(data.values, expected.values)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a", ",", ",", '"', '"b,"', " ", "\n", "c,d\n"]), max_size=9))
def test_polars_splits_as_the_standard_library_does(pieces):
    def split(small_block):
        block = ("".join(pieces) + "\n").encode()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("app.readers.csv.SMALL_BLOCK", small_block)
            try:
                parts = list(_Splitter(iter([block]), 1, ",", 2, DEFAULT_LIMITS))
            except GBDTError as error:
                return error.message
        return [([list(map(text_of, as_list(c))) for c in cells], list(n)) for cells, n in parts]

    assert split(0) == split(10**6)
