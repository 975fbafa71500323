"""Cells that an export could read otherwise than the service does, on the real engines."""
# ruff: noqa: RUF001

from datetime import datetime, time

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

from gbdt_core.any_model.exchange import read_model
from gbdt_core.data.reading.category_onnx import MAX_PATTERNED_CHARACTERS
from gbdt_core.errors import GBDTError
from tests.app.engines import QUERY_ERRORS, through_onnx
from tests.core.fitting import fit, predict

TEXT = {"x": "TEXT"}
EXACT = {"n_estimators": 1, "learning_rate": 1, "min_samples_leaf": 1}


def numbering(levels, **options):
    """Return a model that answers the number of a cell's level, from 1, and 0 for any other."""
    cells = [*levels, None] * 30
    y = [*range(1, len(levels) + 1), 0] * 30
    options = EXACT | {"types": {"x": "category"}, "task": "regression"} | options
    return fit({"x": cells}, y, **options)


def assert_everywhere(database, model, cells, expected, sql_type="TEXT"):
    assert_allclose(predict(model, {"x": cells}), expected, atol=1e-5)
    database.check(model, {"x": cells}, {"x": sql_type})
    assert_allclose(through_onnx(model, {"x": cells})[0], expected, atol=1e-5)


def test_a_listed_number_is_missing(database):
    options = EXACT | {"task": "regression", "missing_values": [-999]}
    model = fit({"x": [-999, 1, 2]}, [10, 0, 10], **options)
    for sql_type in ("INTEGER", "FLOAT8"):
        assert_everywhere(database, model, [-999, 1, 2], [10, 0, 10], sql_type)
    assert_everywhere(database, model, ["-999.0", "1", " 2"], [10, 0, 10])


@pytest.mark.parametrize(
    ("levels", "options", "cells"),
    [
        (["True", "False"], {}, {"True": 1, "FALSE": 2, "yes": 1, " n": 2, "1": 1, "0.0": 2}),
        (["Yes", "No"], {}, {"true": 1, "nO": 2, "Y": 1, "maybe": 0, "2": 0}),
        (["0", "1"], {}, {"False": 1, "True": 2, "1.00": 2, "01": 0}),
        (["7", "2.50", "1e-05"], {}, {"7.0": 1, " 2.5 ": 2, "0.00001": 3, "7e0": 1, "07": 0}),
        (["9007199254740993", "5"], {}, {"9007199254740993": 1, "9007199254740992": 0}),
        (["Oslo", "New York"], {}, {"oSLO": 1, "Ｏｓｌｏ": 1, "oslo.": 1, "\tnew   york ": 2}),
        (["New York", "St. Olav."], {}, {"NewYork": 0, "st. olav": 2, "st olav": 0}),
        (["Oslo", "a+b (c)"], {}, {"Oslo..": 0, "Osloo": 0, "A+B (C)": 2, "aab c": 0, "": 0}),
        (["Bodø", "Köln", "Сочи"], {}, {"BODØ": 1, "KO\u0308LN": 2, "сОЧИ": 3, "Koln": 0}),
        (["Straße", "per m²", "İzmir"], {}, {"STRASSE": 1, "straße": 1, "PER M²": 2, "İZMIR": 3}),
        (["カード", "現金"], {}, {"ｶｰﾄﾞ": 1, "現金\u3000": 2}),
        (["Aa", "AA"], {}, {"Aa": 1, " AA ": 2, "aa": 0}),
        (["Na", "K"], {}, {"na": 1, "NA": 0, " NA": 0, "k": 2}),
        (["one\ntwo", "three"], {}, {"one\r\ntwo": 1, "One two": 1}),
        (["Other", "some"], {"missing_values": ["other"]}, {"OTHER": 1, "other": 0, " other": 0}),
        (["Oslo", "yes"], {"spelling": "exact"}, {"Oslo ": 1, "oslo": 0, "Oslo.": 0}),
        (["low", "Low"], {"level_order": {"x": ["low", "Low"]}}, {"Low": 2, "low ": 1, "LOW": 0}),
    ],
    ids=ascii,
)
def test_a_level_is_found_however_it_is_spelt(database, levels, options, cells):
    assert_everywhere(database, numbering(levels, **options), list(cells), list(cells.values()))


@pytest.mark.parametrize(
    ("levels", "sql_type", "cells"),
    [
        (["True", "False"], "BOOLEAN", [True, False]),
        (["3.0", "4.0"], "INTEGER", [3, 4]),
        ([0.1 + 0.2, 1e-5, 1234567890123456], "FLOAT8", [0.1 + 0.2, 1e-5, 1234567890123456.0]),
        (["08:30", "9:15:00", "05:00:00 PM"], "TIME", [time(8, 30), time(9, 15), time(17)]),
        (["2024-01-31 08:30", "b"], "TIMESTAMP", [datetime(2024, 1, 31, 8, 30)]),
        ([datetime(2024, 1, 31, 8, 30), "b"], "TIMESTAMP", [datetime(2024, 1, 31, 8, 30)]),
    ],
    ids=str,
)
def test_a_level_is_found_in_the_type_that_an_engine_gives_it(database, levels, sql_type, cells):
    expected = [*range(1, len(cells) + 1), 0]
    assert_everywhere(database, numbering(levels), [*cells, None], expected, sql_type)


def test_a_columns_collation_does_not_join_levels(database):
    collation = "NOCASE"
    if database.dialect == "postgresql":
        collation = '"POSIX"'
        from_icu = "SELECT 1 FROM pg_collation WHERE collprovider = 'i'"
        if database.connection.execute(from_icu).rowcount:
            collation = "nocase"
            database.connection.execute(
                "CREATE COLLATION nocase "
                "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
            )
    model = numbering(["Aa", "AA", "aa"])
    cells = ["Aa", "AA", "aa", "aA"]
    assert_everywhere(database, model, cells, [1, 2, 3, 0], f"TEXT COLLATE {collation}")


def test_an_imported_level_keeps_its_padding(database):
    levels = ["a", " a", "b ", ""]
    frame = pd.DataFrame({"x": pd.Categorical([*levels, None] * 30, levels)})
    params = {"verbose": -1, "min_data_per_group": 5}
    booster = lightgbm.train(params, lightgbm.Dataset(frame, [1, 2, 3, 4, 0] * 30), 10)
    model = read_model(booster.model_to_string().encode(), "lightgbm")
    expected = booster.predict(frame[:4])
    assert len(set(expected)) == 4
    assert_everywhere(database, model, [*levels, "a ", "b"], expected[[0, 1, 2, 3, 0, 2]])


def test_a_code_that_xgboost_has_not_seen(database):
    def matrix(codes, y=None):
        rows = np.array(codes, float)[:, None]
        return xgboost.DMatrix(
            rows, y, feature_names=["x"], feature_types=["c"], enable_categorical=True
        )

    booster = xgboost.train({}, matrix([0, 1, 2, None] * 30, [0, 5, 2, 9] * 30), 5)
    model = read_model(bytes(booster.save_raw("json")), "xgboost")
    codes = [0, 2, 300, 70_000, None]
    expected = booster.predict(matrix(codes))
    assert expected[2] != expected[-1]
    for sql_type in ("INTEGER", "FLOAT8"):
        assert_everywhere(database, model, codes, expected, sql_type)
    assert_everywhere(database, model, ["300.0", "-1", "2.5"], expected[[2, 4, 4]])


def test_a_single_precision_column_keeps_its_side_of_a_threshold(database):
    x = (np.arange(1, 21) / 10).astype(np.float32)
    booster = xgboost.train({}, xgboost.DMatrix(x[:, None], x * 50, feature_names=["x"]), 20)
    model = read_model(bytes(booster.save_raw("json")), "xgboost")
    database.check(model, {"x": x.tolist()}, {"x": "REAL"})
    between = fit({"x": [0.1, 0.100000002] * 30}, [0.5, 9.5] * 30)
    database.check(between, {"x": x.tolist()}, {"x": "REAL"})


def test_a_point_that_may_group_thousands_fails_the_query(database):
    model = fit({"x": ["1,5", "1.200", "2.400,5"] * 30}, [0.5, 4, 9] * 30)
    database.check(model, {"x": [1.234, 1234.0]}, {"x": "FLOAT8"})
    database.check(model, {"x": ["1.5", "1234"]}, TEXT)
    with pytest.raises(QUERY_ERRORS, match=r"1\.234"):
        database.score(model, {"x": ["1.234"]}, TEXT)


def test_a_bare_number_among_percents_is_refused_everywhere(database):
    model = fit(
        {"x": ["5%", "12.3%", "150%", "-999"] * 30}, [0.5, 4, 9, 2] * 30, missing_values=[-999]
    )
    database.check(model, {"x": ["5%", " 12.3 %", "150%", "0.05", "-999", None]}, TEXT)
    database.check(model, {"x": [0.05, 0.123, 1.0]}, {"x": "FLOAT8"})
    fractions = through_onnx(model, {"x": [0.05, 1.5, -999]})[0]
    assert_allclose(fractions, predict(model, {"x": ["5%", "150%", None]}))
    with pytest.raises(GBDTError, match="percent"):
        predict(model, {"x": [5]})
    with pytest.raises(QUERY_ERRORS, match="not a percent"):
        database.score(model, {"x": [5]}, {"x": "INTEGER"})
    with pytest.raises(Exception, match="x is in percents"):
        through_onnx(model, {"x": [5]})


@pytest.mark.parametrize("n_more", [0, 1])
def test_a_graph_reads_the_usual_cases_of_very_many_levels(n_more):
    random = np.random.default_rng(0)
    n_levels = MAX_PATTERNED_CHARACTERS // 10 + n_more
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (n_levels, 10))
    levels = ["".join(row).title() for row in letters]
    y = np.tile(random.normal(size=n_levels), 2)
    options = {"level_order": {"x": levels}, "n_estimators": 3}
    model = fit({"x": levels * 2}, y, **options)
    cells = {"x": [*map(str.lower, levels), *map(str.upper, levels), "new"]}
    expected = predict(model, cells)
    assert len(set(expected)) > 2
    assert_allclose(through_onnx(model, cells)[0], expected, rtol=0, atol=1e-9)
