import numpy as np
import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError
from tests.core.data.learning import NOISE, codes, learn, prepare

ROWS = np.arange(600)
IS_GAP = ROWS % 33 == 5
AMOUNTS = 20 + 3 * NOISE[1000:1600]


@pytest.mark.parametrize("code", [-999, -9999, -99, 999, 99999, 99.9, -9])
@pytest.mark.parametrize("numbers", [AMOUNTS, ROWS % 5 + 1.0])
def test_an_isolated_run_of_nines_is_missing_and_is_remembered(code, numbers):
    cells = np.where(IS_GAP, code, numbers)
    data = learn({"x": cells})
    expected = np.where(IS_GAP, np.nan, numbers)
    np.testing.assert_array_equal(data.values[:, 0], expected)
    assert codes(data) == [("read_as_missing", "x")]
    [described] = data.schema.describe()
    assert described["missing_values"] == [str(code)]
    assert described["range"] == [np.nanmin(expected), np.nanmax(expected)]
    encoder = Encoder(data.schema)
    for later in (
        {"x": cells},
        {"x": cells.tolist()},
        {"x": list(map(str, cells))},
        cells[:, None],
    ):
        np.testing.assert_array_equal(encoder.encode(as_table(later)).values[:, 0], expected)
    assert np.isnan(encoder.encode(as_table({"x": code})).values).all()
    np.testing.assert_array_equal(learn({"x": cells}, types={"x": "number"}).values[:, 0], cells)


def test_a_matrix_with_placeholders_is_left_as_it_was_given():
    matrix = np.column_stack([np.where(IS_GAP, -999, AMOUNTS), ROWS - 999.0, NOISE[:600]])
    data = prepare(as_table(matrix), TableOptions(target="x2"))
    np.testing.assert_array_equal(np.isnan(data.values[:, 0]), IS_GAP)
    assert data.values[0, 1] == -999
    assert not np.isnan(matrix).any()


@pytest.mark.parametrize(
    "cells",
    [
        ROWS % 100,
        400 + ROWS,
        np.array([199, 299, 399, 999])[ROWS % 4],
        np.where(ROWS, AMOUNTS, 99),
        np.array([92, 95, 99])[ROWS % 3],
    ],
    ids=["ages", "counts", "prices", "outlier", "years"],
)
def test_nines_that_belong_with_the_other_values_stay(cells):
    data = learn({"x": cells, "y": cells})
    np.testing.assert_array_equal(data.values[:, 0], cells)
    np.testing.assert_array_equal(data.targets.labels, cells)


@pytest.mark.parametrize("code", [-999, 9999, -1, -200])
def test_a_target_with_a_placeholder_is_refused(code):
    columns = {"x": ROWS, "y": np.where(IS_GAP, code, AMOUNTS)}
    with pytest.raises(GBDTError, match=f"row 6: .*set missing_values to {code},"):
        learn(columns)
    dropped = learn(columns, missing_values=[code], drop_missing_target=True)
    np.testing.assert_array_equal(dropped.targets.labels, AMOUNTS[~IS_GAP])
    np.testing.assert_array_equal(
        learn(columns, types={"y": "number"}).targets.labels, columns["y"]
    )


def test_each_of_several_targets_is_checked():
    table = as_table({"x": ROWS, "a": AMOUNTS, "b": np.where(IS_GAP, -999, AMOUNTS)})
    with pytest.raises(GBDTError, match='"b", row 6'):
        prepare(table, TableOptions(targets=["a", "b"]))
