"""A column of numbers keeps one scale: percents or none, and one currency or unit."""

import polars as pl
import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError
from gbdt_core.model.sharing import without_extremes
from tests.core.data.learning import prepare


def learn(cells, **options):
    table = as_table({"x": cells, "y": [row + 0.5 for row in range(len(cells))]})
    return prepare(table, TableOptions(target="y", **options))


def read(training, later):
    """Read later cells by a schema that has lost its extremes, as that of a shared model has."""
    schema = without_extremes(learn(training).schema)
    return Encoder(schema).encode(as_table([{"x": cell} for cell in later])).values[:, 0].tolist()


@pytest.mark.parametrize("repeats", [1, 150])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["800 €", "12.345 €"], r'row 2: "12.345 €".*Set decimal'),
        (["800 EUR", "12.345 EUR"], r'row 2: "12.345 EUR".*Set decimal'),
        (["$800", "$12.345"], r'row 2: "\$12.345".*Set decimal'),
        (["20%", "20", "30%"], 'row 2: "20" has no percent sign'),
        (["20%", "1", "30%"], 'row 2: "1" has no percent sign'),
        (["$5", "€6", "$7"], r'row 2: "€6" is in "€".*types\.x'),
        (["5 USD", "6 EUR", "7 USD"], 'row 2: "6 EUR" is in "€"'),
        (["$5", "6%", "$7"], 'row 2: "6%" is in "%"'),
    ],
)
def test_training_refuses_a_column_on_two_scales(cells, message, repeats):
    with pytest.raises(GBDTError, match=message):
        learn(pl.Series(cells * repeats))


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["800 €", "12.345 €"], {"decimal": ","}, [800, 12345]),
        (["800,50 €", "12.345 €"], {}, [800.5, 12345]),
        (["$3.459", "$2.999"], {}, [3.459, 2.999]),
        (["$5", "USD 6", "7"], {}, [5, 6, 7]),
        (["20%", "0", "0.5"], {}, [0.2, 0, 0.5]),
    ],
)
def test_training_reads_a_column_on_one_scale(cells, options, values):
    assert learn(cells, **options).values[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("training", "cell"),
    [
        (["5%", "9%"], 5),
        (["5%", "9%"], "5"),
        (["5%", "9%"], 1),
        (["-5%", "900%"], -5.5),
        (["5%", "9%"], "$5"),
        (["$500", "$900"], "¥60000"),
        (["$500", "$900"], "C$600"),
        (["500 EUR", "900 EUR"], "$600"),
        (["5 km", "9 km"], "6%"),
        ([500, 900], "20%"),
    ],
)
def test_a_later_cell_on_another_scale_is_refused(training, cell):
    with pytest.raises(GBDTError) as refusal:
        read(training, [cell])
    assert f'row 1: "{cell}"' in refusal.value.message
    assert "900" not in refusal.value.message


@pytest.mark.parametrize(
    ("training", "later", "values"),
    [
        (["5%", "9%"], [0.25, 1, 0], [0.25, 1, 0]),
        (["5%", "9%"], ["150%"], [1.5]),
        ([0.05, 0.9], ["20%"], [0.2]),
        (["$500", "$900"], [600, "600 USD"], [600, 600]),
        (["500 EUR", "900 EUR"], ["€600"], [600]),
        (["5 kroner", "9 kroner"], ["6 kroner"], [6]),
    ],
)
def test_a_later_cell_on_the_same_scale_is_read(training, later, values):
    assert read(training, later) == values


@pytest.mark.parametrize(("labels", "symbol"), [(["5.5%", "9%"], "%"), (["$5.50", "$9"], "$")])
def test_the_scale_of_a_target_is_remembered(labels, symbol):
    table = as_table({"x": [1, 2], "y": labels})
    schema = prepare(table, TableOptions(target="y")).schema
    assert schema.raw_column(table, 1, "y").symbol == symbol
