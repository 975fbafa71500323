import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.training.inspection import inspect

X = [row * 37 % 101 / 7 for row in range(200)]
PRICES = [str(row * 53 % 97 + 0.5) for row in range(200)]


def inspected(y, **options):
    table = as_table({"x": X, "cost": PRICES, "y": y})
    found = inspect(table, TableOptions(**options), DEFAULT_LIMITS)
    return found, {column.name: column.error for column in found.columns if column.error}


@pytest.mark.parametrize("drops", [False, True])
@pytest.mark.parametrize("target", [{"target": "y"}, {"targets": ["cost", "y"]}])
def test_a_stray_word_in_a_target_is_reported_on_its_column(target, drops):
    found, errors = inspected([*PRICES[:-1], "oops"], **target, drop_missing_target=drops)
    assert list(errors) == ["y"]
    assert 'row 200: "oops" is not a number' in errors["y"].message
    assert found.target is None
    assert [column.type for column in found.columns] == ["number"] * 3


def test_a_target_without_values_is_reported_on_its_column():
    _, errors = inspected([None] * 200, target="y", drop_missing_target=True)
    assert list(errors) == ["y"]
    assert "missing in every row" in errors["y"].message


def test_rows_without_a_target_are_left_out_of_the_report():
    found, errors = inspected([*PRICES[:-3], None, "", "NA"], target="y", drop_missing_target=True)
    assert not errors
    assert found.n_rows == 197
    assert "missing_target_dropped" in [warning.code for warning in found.warnings]
