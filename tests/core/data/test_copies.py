"""Copies of a row are held out together, and rows that are equal by chance are not."""

import numpy as np
import pytest

from gbdt_core.data import TableOptions, as_table, prepare
from gbdt_core.data.copies import find_copies
from gbdt_core.objectives.tasks import infer_target
from tests.core.fitting import answer, fit, predict

FAST = {"n_estimators": None, "effort": "fast"}


def dataset(columns, y, **options):
    table = as_table({**columns, "y": y})
    return prepare(table, TableOptions(target="y", **options), infer_target)


def take(columns, y, rows):
    return {name: np.asarray(cells)[rows] for name, cells in columns.items()}, y[rows]


def measurements(n_rows, seed=0):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(size=n_rows) for name in "abcd"}
    columns["b"][::7] = np.nan
    columns["shop"] = np.char.add("s", random.integers(60, size=n_rows).astype(str))
    return columns, columns["a"] + random.normal(size=n_rows)


def survey(n_rows, n_columns=3, n_levels=4):
    random = np.random.default_rng(0)
    columns = {f"q{k}": random.integers(n_levels, size=n_rows) for k in range(n_columns)}
    return columns, columns["q0"] - (n_levels - 1) / 2 + random.normal(size=n_rows)


def assert_same_sets(copies, originals):
    n_pairings = len(set(zip(copies, originals, strict=True)))
    assert n_pairings == len(set(copies)) == len(set(originals))


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        np.tile(np.arange(300), 2),
        np.repeat(np.arange(300), 10),
        np.append(np.arange(300), [5, 5, 17]),
        np.random.default_rng(0).integers(300, size=900),
    ],
)
def test_copies_are_found_however_they_were_made(rows, is_binary):
    columns, y = measurements(300)
    columns, y = take(columns, y > 0 if is_binary else y, rows)
    assert_same_sets(find_copies(dataset(columns, y)), rows)
    numbered = columns | {"n": np.random.default_rng(1).permutation(len(rows))}
    assert_same_sets(find_copies(dataset(numbered, y)), rows)


def test_copies_of_a_lone_text_are_found():
    rows = np.tile(np.arange(100), 2)
    texts = {"note": [f"the parcel number {k} came late" for k in range(100)]}
    assert_same_sets(find_copies(dataset(*take(texts, np.arange(100) % 2, rows))), rows)


def test_a_table_without_copies_or_with_groups_has_none():
    columns, y = measurements(300)
    assert find_copies(dataset(columns, y)) is None
    twice = take(columns, y, np.tile(np.arange(300), 2))
    assert find_copies(dataset(*twice, group="shop")) is None


@pytest.mark.parametrize(("n_columns", "n_levels"), [(1, 5), (3, 2), (3, 4), (4, 6), (10, 2)])
def test_rows_that_are_equal_by_chance_are_no_copies(n_columns, n_levels):
    columns, y = survey(2000, n_columns, n_levels)
    for target in (y > 0, y > 2, y.round(1), columns["q0"] % 2):
        assert find_copies(dataset(columns, target)) is None


def test_columns_that_describe_one_shop_do_not_make_its_rows_copies():
    random = np.random.default_rng(0)
    shop = random.integers(500, size=2000)
    columns = {name: random.normal(size=500)[shop] for name in "abcd"}
    assert find_copies(dataset(columns, columns["a"] + random.normal(size=2000) > 0)) is None
    assert find_copies(dataset({"shop": [f"s{k}" for k in shop]}, shop % 3)) is None


def test_copies_are_told_from_chance_in_a_discrete_table():
    columns, y = survey(1000)
    twice = find_copies(dataset(*take(columns, y > 0, np.tile(np.arange(1000), 2))))
    assert np.bincount(twice).tolist() == [2] * 1000
    rows = np.repeat(np.arange(1000), np.where(y > 1, 4, 1))
    oversampled = find_copies(dataset(*take(columns, y > 1, rows)))
    np.testing.assert_array_equal(np.bincount(oversampled)[oversampled], np.bincount(rows)[rows])


def test_a_table_with_every_row_twice_reports_the_error_of_new_rows():
    model = fit(*take(*measurements(500), np.tile(np.arange(500), 2)), **FAST)
    columns, y = measurements(3000, seed=1)
    error = np.sqrt(np.mean((predict(model, columns) - y) ** 2))
    validation = model.report.metrics["validation"]
    assert error < 1.07
    assert validation["rmse"] == pytest.approx(error, rel=0.08)
    assert validation["method"].endswith("with equal rows together")
    low, high = answer(model, columns, interval=0.9).intervals.T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("options", [FAST, {"folds": 3}])
def test_oversampled_positives_are_not_memorised(options):
    columns, _ = measurements(800)
    y = np.arange(800) < 80
    model = fit(*take(columns, y, np.repeat(np.arange(800), np.where(y, 4, 1))), **options)
    assert model.report.metrics["validation"]["auc"] < 0.6
