"""Levels that differ only in how they were typed are one level."""

import numpy as np
import polars as pl
import pytest

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from tests.core.data.learning import prepare

WIDE_OSLO = "\uff2f\uff53\uff4c\uff4f"


def learn(cells, **options):
    table = as_table({"x": cells, "y": np.arange(len(cells)) + 0.5})
    return prepare(table, TableOptions(target="y", **options))


def matched(schema, cells):
    positions = Encoder(schema).encode(as_table({"x": cells})).values[:, 0]
    return [None if np.isnan(at) else schema.columns[0].levels[int(at)] for at in positions]


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Oslo", "oslo", "oslo", "Oslo.", WIDE_OSLO, "Rome"], ("Rome", "oslo")),
        (["Acme Inc", "Acme  Inc.", "Acme"], ("Acme", "Acme Inc")),
        (["Straße", "STRASSE", "Weg"], ("Straße", "Weg")),
        (["Mr", "Mr.", "Mr.", "Ms"], ("Mr.", "Ms")),
        (["None", "None", "none", "Some"], ("None", "Some")),
        (["yes", "yes", "Yes.", "no", "no", "NO"], ("no", "yes")),
        (["Aa", "AA", "aa", "a", "A"], ("A", "AA", "Aa", "a", "aa")),
        (["Oslo", "Oslo 2", "10²", "102"], ("102", "10²", "Oslo", "Oslo 2")),
    ],
)
def test_spellings_are_one_level_under_the_commonest(cells, levels, repeats):
    column = pl.Series(cells * repeats)
    data = learn(column)
    assert data.schema.columns[0].levels == levels
    again = Encoder(data.schema).encode(as_table({"x": column}))
    assert again.values.tolist() == data.values.tolist()
    assert again.warnings == []


def test_an_exact_match_wins_and_then_a_unique_folded_one():
    levels = ["oslo", "Oslo", "Rome", "NY"]
    schema = learn(levels, level_order={"x": levels}).schema
    cells = ["oslo", "Oslo", "OSLO", "ROME.", "ny", "Roma"]
    assert matched(schema, cells) == ["oslo", "Oslo", None, "Rome", "NY", None]


def test_classes_are_merged_too():
    y = ["churned", "Churned", "Churned", "CHURNED", "Stayed"]
    data = prepare(as_table({"x": range(5), "y": y}), TableOptions(target="y"))
    assert data.schema.target.classes == ("Churned", "Stayed")
    assert data.targets.labels.tolist() == [0, 0, 0, 0, 1]
