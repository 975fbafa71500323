"""Levels that differ only in how they were typed are one level."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbdt_core import GBDTClassifier
from gbdt_core.compat import LGBMRegressor
from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.limits import DEFAULT_LIMITS
from gbdt_core.training.inspection import inspect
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


def test_exact_spelling_keeps_levels_apart_then_and_later():
    schema = learn(["Oslo", "oslo", "Rome"], spelling="exact").schema
    assert matched(schema, ["oslo", "Oslo", "rome"]) == ["oslo", "Oslo", None]


def test_inspection_shows_what_is_merged():
    table = as_table({"x": ["Oslo", "Oslo", "oslo", None, "Rome"]})
    [column] = inspect(table, TableOptions(), DEFAULT_LIMITS).columns
    assert (column.n_distinct, column.spellings) == (2, {"oslo": "Oslo"})


def test_a_classifier_names_a_class_by_its_commonest_spelling():
    y = np.array(["Churned", "Churned", "Stayed", "churned"] * 5)
    fitted = GBDTClassifier(n_estimators=1).fit(np.arange(20.0)[:, None], y)
    assert fitted.classes_.tolist() == ["Churned", "Stayed"]
    assert fitted.predict_proba([[1.0]]).shape == (1, 2)


def test_a_compatible_estimator_takes_levels_as_its_library_does():
    frame = pd.DataFrame({"x": pd.Categorical(["Oslo", "oslo"] * 100)})
    fitted = LGBMRegressor(n_estimators=1, learning_rate=1).fit(frame, [0.0, 10.0] * 100)
    low, high = fitted.predict(frame[:2])
    assert low < 2 < 8 < high
