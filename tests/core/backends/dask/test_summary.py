"""Columns are typed, and tables refused, as on one machine, though no piece shows the whole."""

import dask.dataframe
import distributed
import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbdt_core.backends.dask.pieces import frame_pieces
from gbdt_core.backends.dask.summary import MAX_TEXTS
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.training import TrainOptions
from tests.core.backends.dask.tables import assert_same, in_pieces, train_locally, train_on_cluster

N = 300
ROWS = np.arange(N)
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((2, N))


def texts(usual, last=None):
    """`last` stands in the last row, and so in the last piece only."""
    return [usual(row) for row in range(N - 1)] + [usual(N - 1) if last is None else last]


def options(**given):
    return TrainOptions(**{"target": "y", "params": {"n_estimators": 2}} | given)


COLUMNS = {
    "constant": np.ones(N),
    "constant in each piece": ROWS // 100,
    "empty": np.full(N, np.nan),
    "empty at first": np.where(ROWS < 200, np.nan, X),
    "infinite": np.where(ROWS % 50 == 0, np.inf * np.sign(X), np.where(ROWS == 7, np.nan, X)),
    "id": texts(lambda row: f"user {row}"),
    "unique in each piece": texts(lambda row: f"user {row % 100}"),
    "codes": texts(lambda row: str(100 + row % 5), "007"),
    "numbers as text": texts(lambda row: f"{row * 3 - 50}"),
    "a late word": texts(lambda row: str(row % 5), "many"),
    "decimal comma": texts(lambda row: f"{row % 9 + 1},{row:03}", "1,5"),
    "percent": texts(lambda row: f"{row}%"),
    "day first": texts(lambda row: f"{row % 12 + 1}/{row % 7 + 1}/2024", "25/1/2024"),
    "dates": np.datetime64("2020-01-01") + ROWS * 3,
    "date in digits": 20200101 + ROWS % 28 + ROWS // 28 * 100,
    "date with a flaw": np.where(ROWS == 150, 20200555, 20200101 + ROWS % 28 + ROWS // 28 * 100),
    "serial date": 44_000 + ROWS + (ROWS == 150) / 2,
    "quarters": texts(lambda row: f"{1950 + row // 4} Q{row % 4 + 1}"),
    "short years": texts(lambda row: f"25/06/{(30 + row // 4) % 100:02}"),
    "summer time": texts(
        lambda row: f"2024-0{1 + row // 200 * 6}-09T{row % 24:02}:00:00+0{1 + row // 200}:00"
    ),
    "booleans": texts(lambda row: ["yes", "no"][row % 2], "TRUE"),
    "true booleans": X > 0,
    "NA the place": texts(lambda row: "NA" if row < 100 else ["NO", "SE"][row % 2]),
    "lookalikes": texts(lambda row: ["Oslo", "Bern"][row % 2], "oslo"),
    "categorical": pl.Series(texts(lambda row: f"k{row // 40}")).cast(pl.Categorical),
    "giveaway": 2 * Y,
    "row_id": ROWS,
    "shop_id": ROWS % 100,
    "nines once in each piece": np.where(ROWS % 100 == 9, 99, X),
    "nines twice": np.where(ROWS % 200 == 9, 99, X),
    "a word once in each piece": texts(lambda row: "withheld" if row % 100 == 9 else str(row * 8)),
    "postal": texts(lambda row: str(98_101 + row % 30), "98146-1067"),
}


@pytest.mark.parametrize("as_polars", [False, True])
def test_every_kind_of_column(connected, as_polars):
    data = COLUMNS | {"y": Y}
    data = pl.DataFrame(data) if as_polars else data
    given = options(types={"constant in each piece": "category"})
    model = train_on_cluster(connected, in_pieces(data, 100, 200), given)
    assert_same(model, train_locally(as_table(data), given))
    assert {"id_column", "mixed_column", "target_leak"} < {w.code for w in model.report.warnings}


@pytest.mark.parametrize(
    ("y", "given"),
    [
        (ROWS // 100, {}),
        (ROWS // 100, {"task": "multiclass", "positive_class": 1}),
        (ROWS // 200, {}),
        (ROWS // 200, {"params": {"n_estimators": 2, "loss": "squared_error"}, "threshold": 0.3}),
        (np.where(ROWS < 299, ROWS % 2, 0.5), {}),
        (np.where(ROWS < 299, ROWS % 2, 0.5), {"task": "binary", "positive_class": 0}),
        (texts(lambda row: "ab"[row % 2], "c"), {}),
        (texts(lambda row: str(row % 2)), {}),
        (texts(lambda row: "legit" if row % 20 else "fraud"), {}),
        (ROWS // 200 + 1, {}),
        (texts(lambda row: f"{row} days 04:00:00"), {"duration_unit": "hours"}),
        (np.full(N, 0.1), {}),
        (Y, {"weight": "x2"}),
        (Y, {"columns": []}),
    ],
)
def test_every_kind_of_target(connected, y, given):
    data = {"x": X, "x2": np.where(ROWS < 100, 0.0, 3.0), "y": y}
    model = train_on_cluster(connected, in_pieces(data, 100, 200), options(**given))
    assert_same(model, train_locally(as_table(data), options(**given)))


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_pandas_category_of_digits_is_a_category(connected, is_ordered):
    digits = pd.Categorical(np.array([3, 1, 7, 2])[ROWS % 4], [3, 1, 7, 2], is_ordered)
    frame = pd.DataFrame({"digit": digits, "y": Y})
    partitions = dask.dataframe.from_pandas(frame, npartitions=3)
    pieces = frame_pieces(distributed.get_client(), [partitions], as_table)
    model = train_on_cluster(connected, pieces, options())
    assert model.schema.columns[0].type == "category"
    assert_same(model, train_locally(as_table(frame), options()))


def test_empty_rows_are_dropped_and_validation_warnings_counted(connected):
    data = {"x": texts(lambda row: "abc"[row % 3]), "y": Y.tolist()}
    data["x"][150] = data["y"][150] = None
    validation = {"x": ["a", "new"] * 100, "y": Y[:200]}
    model = train_on_cluster(connected, in_pieces(data, 100), options(), in_pieces(validation, 50))
    assert_same(model, train_locally(as_table(data), options(), as_table(validation)))
    assert "row 2 and 99 more" in model.report.warnings[-1].message


@pytest.mark.parametrize(
    ("columns", "given"),
    [
        ({"x": texts(lambda row: str(row % 30), "forty")}, {}),
        ({"x": texts(lambda row: f"{row % 12 + 1}/{row % 7 + 1}/2024")}, {}),
        ({"x": texts(lambda row: "ab"[row % 2])}, {"types": {"x": "number"}}),
        ({"x": texts(float, [1])}, {}),
        ({"y": np.where(ROWS == 250, np.nan, Y)}, {}),
        ({"y": np.where(ROWS == 250, 1e200, Y)}, {}),
        ({"y": texts(lambda row: str(row % 3), "three")}, {}),
        ({"y": np.where(ROWS % 40 == 9, -999, Y)}, {}),
        ({"y": texts(lambda row: "unknown" if row % 3 else str(row))}, {}),
        ({"x": texts(lambda row: f"{row % 50} {['kg', 'lb'][row // 200]}")}, {}),
        ({"y": ["a"] * N}, {}),
        ({"y": ROWS // 100}, {"task": "binary"}),
        ({"w": np.where(ROWS == 250, -1.0, 1.0)}, {"weight": "w"}),
        ({"w": np.zeros(N)}, {"weight": "w"}),
        ({}, {"target": "z"}),
        ({}, {"target": None}),
        ({}, {"threshold": 0.2}),
    ],
)
def test_a_bad_table_is_refused_in_the_same_words(connected, columns, given):
    data = {"x": X, "y": Y} | columns
    with pytest.raises(GBDTError) as on_one_machine:
        train_locally(as_table(data), options(**given))
    with pytest.raises(GBDTError) as on_cluster:
        train_on_cluster(connected, in_pieces(data, 100, 200), options(**given))
    assert on_cluster.value.args == on_one_machine.value.args


def test_columns_that_disagree_on_the_decimal_mark_are_refused_not_misread(connected):
    points = texts(lambda row: f"{row}.5")
    data = pl.DataFrame({"a": COLUMNS["decimal comma"], "b": points, "y": Y})
    with pytest.raises(GBDTError, match="not agree on decimal"):
        train_on_cluster(connected, in_pieces(data, 100), options())


def test_a_validation_piece_must_keep_the_date_order_of_training(connected):
    data = {"x": texts(lambda row: f"{row % 28 + 1}/3/2024"), "y": Y}
    validation = in_pieces({"x": ["1/2/2024", "1/25/2024"], "y": [1, 2]}, 1)
    with pytest.raises(GBDTError, match=r'"1/25/2024".*date_order'):
        train_on_cluster(connected, in_pieces(data), options(), validation)


def test_columns_with_more_texts_than_a_sketch_keeps(connected):
    rows = pl.int_range(MAX_TEXTS + 10_000, eager=True)
    data = pl.DataFrame(
        {
            "id": "user " + rows.cast(pl.String),
            "amount": (rows.shuffle(0) / 4).cast(pl.String),
            "y": rows.sin(),
        }
    )
    pieces = in_pieces(data, 60_000)
    ours, theirs = (
        train_on_cluster(connected, pieces, options()),
        train_locally(as_table(data), options()),
    )
    assert ours.schema == theirs.schema
    assert ours.report.provenance == theirs.report.provenance
    assert [w.code for w in ours.report.warnings] == ["id_column"]
    with pytest.raises(GBDTError, match=r'"id" has about 1[01]\d,\d+ different texts'):
        train_on_cluster(connected, pieces, options(types={"id": "category"}))
