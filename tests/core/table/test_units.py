import pytest

from gbdt_core.table import TableOptions, as_table, prepare


@pytest.mark.parametrize(
    ("spelling", "is_warned"), [("{}.5 mm", True), ("{}kg", True), ("room {}", False)]
)
def test_numbers_with_a_unit_are_not_silently_categories(spelling, is_warned):
    columns = {"x": [spelling.format(i % 30) for i in range(120)], "y": list(range(120))}
    data = prepare(as_table(columns), TableOptions(target="y"))
    assert data.schema.columns[0].type == "category"
    assert ("numbers_with_unit" in {notice.code for notice in data.warnings}) == is_warned
