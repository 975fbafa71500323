import numpy as np
import pytest

from gbdt_core.data import as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError
from tests.core.data.learning import NOISE, codes, learn

N = 600
ROWS = np.arange(N)
AMOUNTS = (50 + 10 * NOISE[1000 : 1000 + N]).round(2)
AGES = 18 + ROWS * 7 % 73


def with_words(cells, percent, *words):
    is_word = percent > ROWS * 37 % 100
    texts = [words[row % len(words)] if is_word[row] else str(cells[row]) for row in ROWS]
    return texts, is_word


def with_one(cells, word):
    return [word if row == 41 else str(cells[row]) for row in ROWS]


@pytest.mark.parametrize("percent", [2, 8, 15, 60])
@pytest.mark.parametrize("numbers", [AMOUNTS, AGES, 1950 + AGES, 300 + ROWS % 200])
@pytest.mark.parametrize("words", [("unknown",), ("Refused", "not asked"), ("ej angivet",)])
def test_repeated_words_among_numbers_are_missing(percent, numbers, words):
    cells, is_word = with_words(numbers, percent, *words)
    data = learn({"x": cells})
    expected = np.where(is_word, np.nan, numbers)
    np.testing.assert_array_equal(data.values[:, 0], expected)
    assert data.schema.describe()[0]["missing_values"] == sorted(words)
    assert codes(data) == [("read_as_missing", "x")]
    later = Encoder(data.schema).encode(as_table({"x": [*cells, words[0].upper()]}))
    np.testing.assert_array_equal(later.values[:, 0], [*expected, np.nan])


def test_a_word_is_missing_only_in_the_column_that_had_it():
    cells, _ = with_words(AMOUNTS, 8, "unknown")
    data = learn({"x": cells, "job": ["unknown", "cook"] * (N // 2), "age": AGES})
    encoder = Encoder(data.schema)
    row = encoder.encode(as_table({"x": "unknown", "job": "unknown", "age": 30})).values
    np.testing.assert_array_equal(row, [[np.nan, 1, 30]])
    for cell, age in (("unknown", "unknown"), ("forty", 30)):
        with pytest.raises(GBDTError, match="is not a number"):
            encoder.encode(as_table({"x": cell, "job": "cook", "age": age}))


def test_words_among_dates_and_among_numbers_with_a_unit_are_missing():
    days, is_word = with_words(np.datetime64("2021-01-01") + ROWS, 20, "never")
    weights, _ = with_words([f"{amount} kg" for amount in AMOUNTS], 20, "unknown")
    data = learn({"seen": days, "weight": weights})
    assert [column.type for column in data.schema.columns] == ["datetime", "number"]
    np.testing.assert_array_equal(data.values[:, 1], np.where(is_word, np.nan, AMOUNTS))
    later = Encoder(data.schema).encode(as_table({"seen": days, "weight": weights}))
    np.testing.assert_array_equal(later.values, data.values)


def test_a_declared_type_overrules_missing_words():
    cells, _ = with_words(AGES, 8, "unknown")
    assert "unknown" in learn({"x": cells}, types={"x": "category"}).schema.columns[0].levels


@pytest.mark.parametrize("percent", [0, 15])
def test_a_word_that_occurs_once_is_refused_by_its_row(percent):
    cells = with_one(with_words(AMOUNTS, percent, "unknown")[0], "ask Bo")
    with pytest.raises(GBDTError, match='row 42: "ask Bo" is not a number'):
        learn({"x": cells})


@pytest.mark.parametrize("percent", [8, 40])
def test_bounds_among_many_numbers_are_neither_missing_nor_levels(percent):
    with pytest.raises(GBDTError, match='row 1: "<20" is not a number'):
        learn({"x": with_words(AMOUNTS, percent, "<20")[0]})


@pytest.mark.parametrize("percent", [8, 15, 40])
@pytest.mark.parametrize("options", [{}, {"task": "regression"}, {"drop_missing_target": True}])
def test_words_in_a_target_of_numbers_are_refused(percent, options):
    cells, is_word = with_words(AGES, percent, "unknown")
    with pytest.raises(GBDTError, match=r'row 1: "unknown".*missing_values'):
        learn({"x": AMOUNTS, "y": cells}, **options)
    data = learn({"x": AMOUNTS, "y": cells}, missing_values=["unknown"], drop_missing_target=True)
    np.testing.assert_array_equal(data.targets.labels, AGES[~is_word])


@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.parametrize("units", [("kg", "lb"), ("km", "km", "m"), ("kg", "kg", "lb", "")])
def test_numbers_in_several_units_are_refused(name, units):
    cells = [f"{AGES[row]} {units[row % len(units)]}" for row in ROWS]
    with pytest.raises(GBDTError, match="one unit") as refusal:
        learn({"x": AMOUNTS} | {name: cells})
    assert (refusal.value.code, refusal.value.column) == ("mixed_units", name)


@pytest.mark.parametrize("name", ["zip_code", "x"])
@pytest.mark.parametrize("odd", ["98146-1067", "V6B 1A1", "HQ", "online"])
@pytest.mark.parametrize("numbers", [98_101 + ROWS * 7 % 90, 1_001 + ROWS % 40])
def test_a_word_among_repeated_numbers_of_one_width_makes_them_codes(name, odd, numbers):
    data = learn({name: with_one(numbers, odd)})
    assert set(data.schema.columns[0].levels) == {odd, *map(str, numbers)}
    assert not data.warnings


@pytest.mark.parametrize(
    "cells",
    [
        [["1", "2", "3", "4+"][row % 4] for row in ROWS],
        [["1 bed", "2 bed", "studio"][row % 3] for row in ROWS],
        [[*map(str, range(1, 23)), "X", "Y"][row % 24] for row in ROWS],
        [f"{row % 30 + 1}{'ABCD'[row % 4]}" for row in ROWS],
    ],
)
def test_levels_that_look_like_numbers_stay_levels(cells):
    assert set(learn({"x": cells}).schema.columns[0].levels) == set(cells)


def test_a_target_that_is_declared_a_category_keeps_its_word_when_gaps_are_dropped():
    cells = [*map(str, list(range(30)) * 3), "other", None]
    options = {"types": {"y": "category"}, "drop_missing_target": True}
    data = learn({"x": list(range(len(cells))), "y": cells}, **options)
    assert len(data.schema.target.classes) == 31


def test_a_lettered_number_among_repeated_numbers_is_a_label_but_a_thousand_is_not():
    families = 1 + ROWS % 40
    assert "36A" in learn({"family": with_one(families, "36A")}).schema.columns[0].levels
    with pytest.raises(GBDTError, match="36K"):
        learn({"family": with_one(families, "36K")})
