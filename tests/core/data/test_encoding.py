"""Later tables, read by the schema of training."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError
from tests.core.data.learning import prepare

TRAINING = {
    "a": [1.5, 2.5, 3.5, 4.5],
    "same": [0, 0, 0, 0],
    "code": ["1", "2", "A", "02"],
    "pets": ["yes", "no", "no", None],
    "y": [0.1, 0.2, 0.3, 0.4],
}
SCHEMA = prepare(as_table(TRAINING), TableOptions(target="y")).schema
ROW = {"a": 9.0, "code": "A", "pets": "no"}
LEVEL = {level: i for i, level in enumerate(SCHEMA.columns[1].levels)}


def encode(x):
    return Encoder(SCHEMA).encode(as_table(x))


@pytest.mark.parametrize(
    "x",
    [
        [ROW],
        [{"pets": "no", "extra": [1, 2], "code": "A", "a": 9}],
        [{" A": "9", "CODE ": " A ", "Pets": False}],
        pd.DataFrame([ROW]),
        pl.DataFrame([ROW]),
        [[9, "A", "no"]],
        [[9, 0, "A", "no"]],
        [9, "A", "no"],
        np.array([[9, "A", 0]], object),
    ],
)
def test_one_row_in_every_form(x):
    encoded = encode(x)
    assert encoded.values.tolist() == [[9, LEVEL["A"], 0]]
    assert encoded.warnings == []


@pytest.mark.parametrize(
    ("cell", "level"), [(2, "2"), (2.0, "2"), ("2", "2"), ("2.0", "2"), ("02", "02"), ("01", None)]
)
def test_a_level_matches_by_text_and_then_by_number(cell, level):
    for x in ([ROW | {"code": cell}], pl.DataFrame([ROW | {"code": cell}])):
        np.testing.assert_array_equal(encode(x).values[0, 1], LEVEL.get(level, np.nan))


def test_each_row_is_flagged_for_what_training_never_met():
    rows = [
        ROW,
        ROW | {"code": "Z"},
        ROW | {"a": None},
        {"a": 1, "code": "A"},
        ROW | {"pets": None},
    ]
    encoded = encode(rows)
    assert [(n.code, n.column, at.tolist()) for n, at in encoded.flagged] == [
        ("unseen_category", "code", [1]),
        ("unexpected_missing", "a", [2]),
        ("absent_column", "pets", [3]),
    ]
    assert '"code", row 2: "Z"' in encoded.warnings[0].message
    for row, values in zip(rows, encoded.values, strict=True):
        np.testing.assert_array_equal(encode([row]).values[0], values)


def test_dates_beyond_training_are_flagged():
    days = {"day": ["2024-01-01", "2024-06-01"], "y": [0.5, 1.5]}
    schema = prepare(as_table(days), TableOptions(target="y")).schema
    [(notice, rows)] = (
        Encoder(schema).encode(as_table({"day": ["2 Feb 2024", 20250101, "2020-01-01"]})).flagged
    )
    assert (notice.code, rows.tolist()) == ("date_out_of_range", [1, 2])
    assert schema.describe()[0]["range"] == days["day"]
    with pytest.raises(GBDTError, match='"45000" is not a date'):
        Encoder(schema).encode(as_table({"day": [45000]}))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"a": [1], "pets": ["no"]}, 'no column "code"'),
        ([{"other": 1}], 'no column "a"'),
        ([ROW, {"other": 1}], "Row 2 has none"),
        ([ROW, ROW | {"a": "nine"}], '"a", row 2: "nine" is not a number'),
        ([ROW | {"code": ["A"]}], "not a single value"),
        ([{"A": 1, "a ": 2, "code": "A"}], "could be any of"),
        ([[1, 2]], "2 values, but the model takes 4"),
        ([[1, "A", "no"], [1]], "Row 2 has 1 values"),
        ({"a": [1], "code": ["A", "A"]}, '"code" has 2 values'),
    ],
)
def test_refusals(x, message):
    with pytest.raises(GBDTError, match=message):
        encode(x)


def test_a_number_too_large_for_a_float_is_infinite():
    assert encode([ROW | {"a": -(10**400)}]).values[0, 0] == -np.inf


def test_true_is_one_whatever_stands_beside_it():
    for others in ([], [ROW], [ROW | {"a": None}], [ROW | {"a": "2"}]):
        assert encode([ROW | {"a": True}, *others]).values[0, 0] == 1
