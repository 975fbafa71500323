"""The SQL export, run on the three real engines."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import psycopg
import pytest

from gbdt_core.model.forest import Forest
from gbdt_core.model.formats.exchange import write_model
from tests.core.fitting import answer, fit, mixed, smooth

ODD = 'it\'s "odd" \\ ; -- %s'


@pytest.fixture(params=["duckdb", "postgresql", "sqlite"])
def check(request):
    """Holds a model's SQL to its own answers on some columns."""
    dialect = request.param
    if dialect == "postgresql":
        engine = psycopg.connect(
            request.getfixturevalue("postgres").new_database(), cursor_factory=psycopg.RawCursor
        )
    else:
        engine = duckdb.connect() if dialect == "duckdb" else sqlite3.connect(":memory:")

    def run(model, columns):
        columns = {
            name: [None if c != c else c for c in np.asarray(cells, object).tolist()]
            for name, cells in columns.items()
        }
        columns["row"] = list(range(len(next(iter(columns.values())))))
        types = (
            "DATE" if k == "day" else "TEXT" if isinstance(v[0], str) else "FLOAT8"
            for k, v in columns.items()
        )
        quoted = ('"' + name.replace('"', '""') + '"' for name in columns)
        engine.execute(f'CREATE TABLE "my rows" ({", ".join(map("{} {}".format, quoted, types))})')
        places = ", ".join("?" if dialect == "sqlite" else f"${k + 1}" for k in range(len(columns)))
        engine.cursor().executemany(
            f'INSERT INTO "my rows" VALUES ({places})', list(zip(*columns.values(), strict=True))
        )
        statement = write_model(
            model, "sql", dialect=dialect, table="my rows", keep=["row"]
        ).decode()
        found = list(zip(*sorted(engine.execute(statement).fetchall()), strict=True))[1:]
        for ours, theirs in zip(
            model.table_columns(answer(model, columns)).values(), found, strict=True
        ):
            assert list(theirs) == (
                pytest.approx(list(ours), abs=1e-9, rel=0) if ours.dtype != object else list(ours)
            )

    with closing(engine):
        yield run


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
