import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbdt_core.errors import GBDTError
from tests.core.data.learning import NOISE, codes, learn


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


def test_ids_and_constants_are_left_out_but_not_other_numbers():
    rows = np.arange(50_000)
    data = learn(
        {
            "id": pl.Series([f"u{i}" for i in rows]),
            "same": np.ones(50_000),
            "shop": pl.Series([f"s{i % 5_000}" for i in rows]),
            "blank": [None] * 50_000,
            "day": rows,
        }
    )
    assert [(c.name, len(c.levels)) for c in data.schema.columns] == [("shop", 5000), ("day", 0)]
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


@pytest.mark.parametrize("share_left", [0.05, 0.25, 0.7])
@pytest.mark.parametrize("kind", ["reason", "refund", "refund or zero", "day"])
def test_a_leak_is_found_despite_a_few_exceptions(share_left, kind):
    random = np.random.default_rng(1)
    has_left = random.random(3000) < share_left
    is_filled = has_left & (random.random(3000) > 0.03)
    filled, blank = {
        "reason": (random.choice(["price", "moved", "service"], 3000), None),
        "refund": (random.normal(size=3000), np.nan),
        "refund or zero": (random.normal(size=3000), 0),
        "day": (random.choice(["2024-01-05", "2024-02-20"], 3000), None),
    }[kind]
    leak = np.where(is_filled, filled, blank)
    hint = np.where(random.random(3000) < 0.2 + 0.5 * has_left, filled, blank)
    data = learn({"y": has_left, "leak": leak, "hint": hint})
    assert codes(data) == [("target_leak", "leak")]


def test_a_copy_of_a_number_target_is_found_despite_a_few_exceptions():
    copy = np.where(np.arange(500) % 50, 2 * NOISE[:500], NOISE[500:1000])
    assert codes(learn({"copy": copy})) == [("target_leak", "copy")]


def test_numbers_in_several_units_are_not_silently_categories():
    cells = [["{}.5 mm", "{} cm"][i % 2].format(i % 30) for i in range(120)]
    with pytest.raises(GBDTError, match='"cm", "mm"'):
        learn({"x": cells})
    assert learn({"x": cells}, types={"x": "category"}).schema.columns[0].type == "category"
    rooms = learn({"x": [f"room {i % 30}" for i in range(120)]})
    assert rooms.schema.columns[0].type == "category"
    assert not rooms.warnings
