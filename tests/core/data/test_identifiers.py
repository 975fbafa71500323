import numpy as np
import pytest

from gbdt_core.data import TableOptions, as_table
from tests.core.data.learning import NOISE, codes, learn, prepare

ROWS = np.arange(200)
X = NOISE[1000:1200]


def used(data):
    return [column.name for column in data.schema.columns]


@pytest.mark.parametrize(
    "name",
    ["rownames", "Unnamed: 0", "(column 1)", "", "index", "ID", "PassengerId", "order_no", "S.No."],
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
        ("paid", ROWS),
        ("humid", ROWS),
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
def test_a_first_column_with_a_made_up_name_goes_only_if_it_counts_the_rows(cells, is_kept):
    table = as_table({"X": cells, "x": X, "y": NOISE[:200]})
    assert ("X" in used(prepare(table, TableOptions(target="y")))) == is_kept
