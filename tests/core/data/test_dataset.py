"""Roles, weights and limits of a training table."""

import pickle

import numpy as np
import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits
from tests.core.data.learning import NOISE, learn, prepare


@pytest.mark.parametrize(
    ("column", "bad"),
    [("y", None), ("y", np.inf), ("y", "high"), ("w", np.nan), ("w", -1), ("w", "heavy")],
)
def test_a_bad_target_or_weight_is_refused_with_its_row(column, bad):
    columns = {"x": list(range(10)), "y": [0.5, 1.5] * 5, "w": [1] * 10}
    columns[column][6] = bad
    with pytest.raises(GBDTError, match=f'"{column}", row 7'):
        learn(columns, weight="w")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a", "a", "a"], {}, "only one class"),
        ([1, 1, 1], {}, "only one class"),
        (["a", "b", "c"], {"task": "binary"}, "3 classes"),
        (["a", "b", "a"], {"positive_class": "c"}, '"a", "b"'),
        (["2024-01-01"] * 3, {}, "holds dates"),
        ([1, 2, 3], {"weight": "y"}, "both target and weight"),
        ([1, 2, 3], {"ignore": ["xx"]}, 'no column "xx".*Did you mean "x"'),
        ([1, 2, 3], {"ignore": [], "columns": ["x"]}, "not both"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(GBDTError, match=message):
        learn({"x": [1, 2, 3], "y": y}, **options)


def test_rows_of_weight_zero_are_as_if_absent():
    columns = {"x": [1, 2, 3], "c": ["a", "b", "a"], "y": [1.5, 2.5, 3.5], "w": [1, 2, 5]}
    wild = {"x": ["junk"], "c": ["z"], "y": [None], "w": [0]}
    plain = learn(columns, weight="w")
    padded = learn({name: wild[name] + cells for name, cells in columns.items()}, weight="w")
    assert padded.schema == plain.schema
    np.testing.assert_array_equal(padded.values, plain.values)
    np.testing.assert_equal(vars(padded.targets), vars(plain.targets))
    assert padded.row_number(0) == 2


@pytest.mark.parametrize("scale", [2.0**20, 2.0**-20, 2.0**1020])
def test_weights_are_relative(scale):
    weight = np.abs(NOISE[:100])
    plain, scaled = (learn({"w": w}, weight="w").targets.weight for w in (weight, weight * scale))
    np.testing.assert_array_equal(plain, scaled)
    np.testing.assert_allclose(plain, weight / weight.mean())


def test_special_columns_are_no_features_except_time():
    columns = {
        "gone": [1, 1, 1],
        "t": [3, 1, 2],
        "x": [7, 8, 9],
        "g": ["b", "a", "b"],
        "o": [1, 2, 3],
    }
    data = learn(columns, time="t", group="g", offset="O")
    assert [column.name for column in data.schema.columns] == ["t", "x"]
    assert data.targets.time.tolist() == [3, 1, 2]
    assert (data.targets.group.tolist(), data.targets.offset.tolist()) == ([1, 0, 1], [1, 2, 3])


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_is_not_copied(order):
    x = np.array(NOISE[:3003].reshape(-1, 3), order=order)
    x[5, 1], x[-1, 2] = np.nan, np.inf
    table = as_table(x).with_column("y", NOISE[-1001:])
    data = prepare(table, TableOptions(target="y"))
    assert data.values is x
    assert Encoder(data.schema).encode(as_table(x)).values is x
    finite = np.ma.masked_invalid(x)
    assert [(c.low, c.high, c.has_missing) for c in data.schema.columns] == list(
        zip(finite.min(axis=0), finite.max(axis=0), [False, True, False], strict=True)
    )
    assert (
        prepare(pickle.loads(pickle.dumps(table)), TableOptions(target="y")).schema == data.schema
    )


@pytest.mark.parametrize("limit", ["max_rows", "max_columns", "max_cells", "max_classes"])
def test_limits(limit):
    table = as_table({"a": [1, 2, 3], "b": [1, 2, 3], "y": ["p", "q", "r"]})
    with pytest.raises(LimitError, match=limit):
        prepare(table, TableOptions(target="y"), Limits(**{limit: 2}))
