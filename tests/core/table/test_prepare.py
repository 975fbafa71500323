"""Types, targets and weights, as training settles them."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbdt_core.errors import GBDTError, LimitError
from gbdt_core.limits import Limits
from gbdt_core.table import Schema, TableOptions, as_table, labelled, prepare

NOISE = np.random.default_rng(0).normal(size=50_000)


def learn(columns, /, **options):
    n_rows = len(next(iter(columns.values())))
    return prepare(as_table({"y": NOISE[:n_rows]} | columns), TableOptions(target="y", **options))


def codes(data):
    return [(warning.code, warning.column) for warning in data.warnings]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["01234", "1234", "01234"], ("01234", "1234")),
        (["NA", "NO", "SE", None], ("NA", "NO", "SE")),
        (["NA", "male", "female"], ("female", "male")),
        (["NA", "M", "F"], ("F", "M")),
        (["None", "Stone", "N/A", ""], ("None", "Stone")),
        ([True, "FALSE", "True", None], ("false", "true")),
        (["Yes", "no", "yes", "No"], ("No", "Yes")),
        ([" Oslo ", "Oslo", "Nîmes", "Ni\u0302mes"], ("Nîmes", "Oslo")),
        (pd.Series([3, 1, None, 3], dtype="category"), ("1", "3")),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ("a", "b")),
    ],
)
def test_levels(cells, levels):
    assert learn({"x": cells}).schema.columns[0].levels == levels


def test_a_stray_word_among_numbers_is_refused_with_its_row():
    cells = [str(age) for age in range(100)]
    cells[16] = "forty"
    with pytest.raises(GBDTError, match=r'"age", row 17: "forty".*types\.age') as refusal:
        learn({"age": cells})
    assert (refusal.value.column, refusal.value.row) == ("age", 17)
    assert "forty" in learn({"age": cells}, types={"age": "category"}).schema.columns[0].levels


def test_all_rows_count_towards_a_type():
    cells = pl.Series(["1", "2"] * 5_000 + ["A"])
    data = learn({"x": cells})
    assert data.schema.columns[0].levels == ("1", "2", "A")
    assert codes(data) == [("mixed_column", "x")]
    assert "row 10001" in data.warnings[0].message


def test_ids_and_constants_are_left_out_but_never_varying_numbers():
    rows = np.arange(50_000)
    data = learn(
        {
            "id": pl.Series([f"u{i}" for i in rows]),
            "same": np.ones(50_000),
            "shop": pl.Series([f"s{i % 5_000}" for i in rows]),
            "blank": [None] * 50_000,
            "serial": rows,
        }
    )
    assert [(c.name, len(c.levels)) for c in data.schema.columns] == [("shop", 5000), ("serial", 0)]
    assert codes(data) == [
        ("id_column", "id"),
        ("constant_column", "same"),
        ("empty_column", "blank"),
    ]
    np.testing.assert_array_equal(data.values[:, 1], rows)


def test_a_column_that_gives_the_target_away_is_used_with_a_warning():
    score, other = NOISE[:500], NOISE[500:1000]
    label = np.where(score > 0, "late", "early")
    data = learn({"y": label, "score": score, "copy": np.char.upper(label), "other": other + score})
    assert codes(data) == [("target_leak", "score"), ("target_leak", "copy")]
    assert len(data.schema.columns) == 3
    assert codes(learn({"y": score, "exp": np.exp(score), "near": score + other / 9})) == [
        ("target_leak", "exp")
    ]
    assert not learn({"y": np.sort(label), "flag": other > 0, "rounded": other.round()}).warnings


@pytest.mark.parametrize(
    ("y", "options", "task", "classes", "encoded"),
    [
        ([0.5, 2, 1], {}, "regression", None, [0.5, 2, 1]),
        (["5.5", "2", "1"], {}, "regression", None, [5.5, 2, 1]),
        ([1.0, 0.0, 1.0], {}, "binary", (0, 1), [1, 0, 1]),
        (["1", "0", "1"], {}, "binary", ("0", "1"), [1, 0, 1]),
        ([True, False, True], {}, "binary", (False, True), [1, 0, 1]),
        ([1, 0, 1], {"task": "regression"}, "regression", None, [1, 0, 1]),
        ([10, 2, 3], {"task": "multiclass"}, "multiclass", (2, 3, 10), [2, 0, 1]),
        ([0.25, 0, 1], {"task": "binary"}, "binary", (0, 1), [0.25, 0, 1]),
        (["bad", "good", "bad"], {"positive_class": "bad"}, "binary", ("good", "bad"), [1, 0, 1]),
        ([2, 1, 2], {"positive_class": "1"}, "binary", (2, 1), [0, 1, 0]),
        (["a", "b", "c"], {"positive_class": "a"}, "multiclass", ("b", "c", "a"), [2, 0, 1]),
    ],
)
def test_targets(y, options, task, classes, encoded):
    data = learn({"x": [1, 2, 3], "y": y}, **options)
    assert (data.schema.target.task, repr(data.schema.target.classes)) == (task, repr(classes))
    assert data.y.tolist() == encoded
    assert labelled(data.schema, as_table({"x": [1, 2, 3], "y": y})).y.tolist() == encoded
    assert Schema.from_dict(json.loads(json.dumps(data.schema.to_dict()))) == data.schema


def test_a_few_whole_numbers_are_regression_with_a_warning():
    data = learn({"x": NOISE[:30], "y": [1, 2, 3] * 10})
    assert (data.schema.target.task, codes(data)) == ("regression", [("few_target_values", "y")])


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
    for part in ("values", "y", "weight"):
        np.testing.assert_array_equal(getattr(padded, part), getattr(plain, part))
    assert padded.row_number(0) == 2


@pytest.mark.parametrize("scale", [2.0**20, 2.0**-20, 2.0**1020])
def test_weights_are_relative(scale):
    weight = np.abs(NOISE[:100])
    plain, scaled = (learn({"w": w}, weight="w").weight for w in (weight, weight * scale))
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
    assert data.time.tolist() == [3, 1, 2]
    assert (data.group.tolist(), data.offset.tolist()) == ([1, 0, 1], [1, 2, 3])


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_is_not_copied(order):
    x = np.array(NOISE[:3003].reshape(-1, 3), order=order)
    x[5, 1], x[-1, 2] = np.nan, np.inf
    table = as_table(x).with_column("y", NOISE[-1001:])
    data = prepare(table, TableOptions(target="y"))
    assert data.values is x
    assert data.schema.encode(as_table(x)).values is x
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


@pytest.mark.parametrize(
    "damage",
    [
        {"columns": 3},
        {"columns": [{"name": "x", "type": "category", "levels": ["a", "a"]}]},
        {"target": {"name": "y", "task": "binary", "classes": [1]}},
        {"notation": {"decimal": ";"}},
        {"offered": ["other"]},
    ],
)
def test_a_damaged_schema_is_refused(damage):
    with pytest.raises(GBDTError, match="damaged"):
        Schema.from_dict(learn({"x": [1, 2]}).schema.to_dict() | damage)
