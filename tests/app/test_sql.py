"""The SQL export, run on the three real engines."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gbdt_core.model.forest import Forest
from tests.core.fitting import fit, mixed, smooth
from tests.core.training.uses.tables import model_of_visits, rising, visits

ODD = 'it\'s "odd" \\ ; -- %s'


@pytest.fixture
def check(database):
    """Holds a model's SQL to its own answers on some columns."""

    def run(model, columns):
        columns = {
            name: [None if c != c else c for c in np.asarray(cells, object).tolist()]
            for name, cells in columns.items()
        }
        types = {
            name: "DATE" if name == "day" else "TEXT" if isinstance(cells[0], str) else "FLOAT8"
            for name, cells in columns.items()
        }
        database.check(model, columns, types)

    return run


RECIPES = {
    "gamma": (np.exp, {"loss": "gamma"}),
    "quantiles": (np.asarray, {"quantiles": [0.1, 0.9]}),
    "binary": (lambda y: np.where(y > 0, ODD, "no"), {}),
    "automatic multiclass": (
        lambda y: np.digitize(y, [0, 1]),
        {"task": "multiclass", "n_estimators": None, "learning_rate": 0.9},
    ),
}


def renamed(columns):
    columns[ODD] = [level + ODD for level in columns.pop("shop")]
    return columns


@cache
def trained(recipe):
    """One model serves all three engines."""
    labels, keywords = RECIPES[recipe]
    columns, y = mixed(500)
    return fit(renamed(columns), labels(y), **keywords)


@pytest.mark.parametrize("recipe", RECIPES)
def test_categories_dates_gaps_and_links(check, recipe):
    new = renamed(mixed(100, seed=1, n_levels=35)[0])
    new[ODD][1], new["day"][2] = None, None
    check(trained(recipe), new)


def test_at_the_thresholds(check):
    columns, y = smooth(300)
    model = fit({"a": columns["a"] * 1e-7}, y)
    thresholds = np.unique(model.forest.nodes["threshold"])
    check(
        model,
        {
            "a": np.concatenate(
                [thresholds, np.nextafter(thresholds, -1), np.nextafter(thresholds, 1)]
            )
        },
    )


@pytest.fixture(scope="module")
def large():
    """The trees are small, since DuckDB takes minutes to plan thousands of large ones."""
    model = fit(*smooth(400), n_estimators=None, max_leaves=3, learning_rate=0.3)
    n_copies = math.ceil(2_900 / model.forest.n_trees)
    model = replace(model, forest=Forest.join([model.forest] * n_copies, model.forest.base))
    assert model.forest.features.describe_derived([c.name for c in model.schema.columns])
    return model


def test_thousands_of_trees_with_derived_inputs(check, large):
    columns, _ = smooth(40, seed=1)
    columns["height"][:2], columns["a"][3] = [0, np.nan], np.nan
    check(large, columns)


@pytest.mark.parametrize("as_text", [True, False])
def test_later_dates_and_new_entities(check, as_text):
    columns, _ = visits(np.arange(6), as_text)
    check(model_of_visits(as_text), columns | {"day": rising(np.arange(0, 1500, 25))[0]["day"]})
