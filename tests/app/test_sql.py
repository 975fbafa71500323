"""The SQL export, run on the three real engines."""

from dataclasses import replace

import numpy as np
import pytest

from gbdt_core.model.forest import Forest
from tests.core.fitting import fit, mixed, smooth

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


@pytest.mark.parametrize(
    ("labels", "keywords"),
    [
        (np.exp, {"loss": "gamma"}),
        (np.asarray, {"quantiles": [0.1, 0.9]}),
        (lambda y: np.where(y > 0, ODD, "no"), {}),
        (
            lambda y: np.digitize(y, [0, 1]),
            {"task": "multiclass", "n_estimators": None, "learning_rate": 0.9},
        ),
    ],
)
def test_categories_dates_gaps_and_links(check, labels, keywords):
    def renamed(columns):
        columns[ODD] = [level + ODD for level in columns.pop("shop")]
        return columns

    columns, y = mixed(500)
    new = renamed(mixed(100, seed=1, n_levels=35)[0])
    new[ODD][1], new["day"][2] = None, None
    check(fit(renamed(columns), labels(y), **keywords), new)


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
    model = fit(*smooth(900), n_estimators=None, learning_rate=0.03)
    while model.forest.n_trees < 2_900:
        model = replace(model, forest=Forest.join([model.forest] * 2, model.forest.base))
    assert model.forest.features.describe_derived([c.name for c in model.schema.columns])
    return model


def test_thousands_of_trees_with_derived_inputs(check, large):
    columns, _ = smooth(40, seed=1)
    columns["height"][:2], columns["a"][3] = [0, np.nan], np.nan
    check(large, columns)
