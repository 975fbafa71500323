import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.errors import GBDTError
from tests.core.data.learning import NOISE, codes, learn, prepare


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
        (pd.Series(pd.Categorical(["1", 1, " b", None], ["z", 1, " b", "1"])), ("1", "b")),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ("a", "b")),
        (pl.Series(["b", "d", "b"], dtype=pl.Enum(["d", "c", "b", "a"])), ("d", "b")),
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
    ("spellings", "is_warned"), [(["{}.5 mm", "{} cm"], True), (["room {}"] * 2, False)]
)
def test_numbers_in_several_units_are_not_silently_categories(spellings, is_warned):
    columns = {"x": [spellings[i % 2].format(i % 30) for i in range(120)], "y": list(range(120))}
    data = prepare(as_table(columns), TableOptions(target="y"))
    assert data.schema.columns[0].type == "category"
    assert ("numbers_with_unit" in {notice.code for notice in data.warnings}) == is_warned
