"""What must raise no alarm: a table beside itself, and a handful of rows."""

import numpy as np
import pytest

from gbdt_core.data import as_table
from gbdt_core.model.table_drift import table_drift, with_profile
from tests.core.fitting import fit


def shops(n_rows, n_levels, seed=0):
    random = np.random.default_rng(seed)
    levels = np.char.add("s", random.integers(n_levels, size=n_rows).astype(str))
    return {"x": random.normal(size=n_rows), "shop": levels}


def fitted(columns):
    model = fit(columns, columns["x"] ** 2, n_estimators=3)
    assert [column.type for column in model.schema.columns] == ["number", "category"]
    return model


def drift(model, columns):
    return table_drift(model, [as_table(columns)])


@pytest.mark.parametrize(("n_rows", "n_levels"), [(40, 18), (6000, 3000), (20_000, 7000)])
def test_a_table_never_drifts_from_itself(n_rows, n_levels):
    columns = shops(n_rows, n_levels)
    model = fitted(columns)
    found = drift(model, columns)
    assert (found["drifted"], found["prediction"]["drifted"]) == ([], False)
    assert found["columns"][1]["psi"] == pytest.approx(0)
    fresh = shops(n_rows, n_levels, seed=1)
    assert drift(model, fresh)["drifted"] == []
    assert drift(model, fresh | {"shop": np.char.add("new", fresh["shop"])})["drifted"] == ["shop"]


def test_nine_rows_raise_no_alarm():
    model = fitted(shops(500, 5))
    for n_rows, expected in ((9, []), (30, ["x"])):
        rows = shops(n_rows, 5, seed=1)
        assert drift(model, rows | {"x": rows["x"] + 100})["drifted"] == expected


def test_a_reference_table_may_reach_beyond_the_training_table():
    training, reference = shops(500, 5), shops(800, 9, seed=1)
    reference["x"] *= 4
    model = with_profile(fitted(training), as_table(reference))
    number, category = drift(model, reference)["columns"]
    is_outside = (reference["x"] < training["x"].min()) | (reference["x"] > training["x"].max())
    assert (number["psi"], category["psi"]) == (0, 0)
    assert number["out_of_range_share"] == is_outside.mean()
    assert category["out_of_range_share"] == np.mean(~np.isin(reference["shop"], training["shop"]))
    assert set(drift(model, training)["drifted"]) == {"x", "shop"}
