import numpy as np
import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.inference.identifiers import is_numbering
from tests.core.data.learning import NOISE, codes, learn, prepare

ROWS = np.arange(200)
X = NOISE[1000:1200]


def used(data):
    return [column.name for column in data.schema.columns]


@pytest.mark.parametrize(
    "name",
    [
        "rownames",
        "Unnamed: 0",
        "(column 1)",
        "",
        "index",
        "ID",
        "PassengerId",
        "order_no",
        "S.No.",
        "patid",
    ],
)
@pytest.mark.parametrize("cells", [ROWS, 7_000 + 3 * ROWS[::-1], list(map(str, ROWS))])
def test_distinct_whole_numbers_named_like_an_id_are_left_out(name, cells):
    data = learn({name: cells, "x": X})
    assert used(data) == ["x"]
    assert codes(data) == [("id_column", name)]
    np.testing.assert_array_equal(data.values[:, 0], X)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("paid", 3 * ROWS),
        ("humid", ROWS + 40),
        ("day", ROWS),
        ("price_index", ROWS),
        ("number_of_visits", ROWS),
        ("index", ROWS / 8),
        ("store_id", ROWS % 40),
    ],
)
def test_quantities_and_ids_that_repeat_are_kept(name, cells):
    assert used(learn({name: cells, "x": X})) == [name, "x"]


@pytest.mark.parametrize(
    "options", [{"columns": ["id", "x"]}, {"types": {"id": "number"}}, {"time": "id"}]
)
def test_an_option_that_names_an_id_keeps_it(options):
    assert used(learn({"id": ROWS, "x": X}, **options)) == ["id", "x"]


@pytest.mark.parametrize(("cells", "is_kept"), [(ROWS + 1, False), (900 + 7 * ROWS, True)])
@pytest.mark.parametrize("name", ["X", "V1", "shipmentid", "Child"])
def test_a_column_with_a_doubtful_name_goes_only_if_it_counts_the_rows(name, cells, is_kept):
    table = as_table({name: cells, "x": X, "y": NOISE[:200]})
    assert (name in used(prepare(table, TableOptions(target="y")))) == is_kept


def test_only_even_steps_that_are_no_years_look_like_a_numbering():
    assert is_numbering(5_000.0 + 7 * ROWS[::-1])
    for values in (1820.0 + ROWS, ROWS**2.0, ROWS / 2, ROWS * 0.0, np.where(ROWS, ROWS, np.nan)):
        assert not is_numbering(values)
