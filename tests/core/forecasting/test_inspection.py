"""The preview of a forecast's table says what training then does."""

import numpy as np
import pandas as pd
import pytest

from gbdt_core import GBDTError, GBDTForecaster
from gbdt_core.any_model.inspection import inspect
from gbdt_core.data import TableOptions, as_table
from gbdt_core.limits import DEFAULT_LIMITS

pytestmark = pytest.mark.filterwarnings("ignore::gbdt_core.GBDTWarning")

NAMES = {"target": "sales", "time": "day", "series": ["shop"], "horizon": 3}
_RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "shop": np.repeat(["Oslo", "Rome"], 50),
        "day": np.tile(pd.date_range("2024-01-01", periods=50).strftime("%Y-%m-%d"), 2),
        "area": np.repeat([80, 120], 50),
        "promo": _RANDOM.integers(2, size=100),
        "customers": _RANDOM.integers(90, size=100),
        "sales": _RANDOM.integers(1, 9, size=100),
    }
)
IS_PAST = TABLE.index % 50 < 47


def previewed(table, **options):
    found = inspect(as_table(table), TableOptions(task="forecast", **options), DEFAULT_LIMITS)
    return found, {column.name: column.known or column.role for column in found.columns}


@pytest.mark.parametrize(
    ("table", "options", "promo"),
    [
        (TABLE, {}, "past"),
        (TABLE, {"known_ahead": ["promo"]}, "ahead"),
        (TABLE, {"ignore": ["promo"]}, "unused"),
        (
            TABLE.assign(sales=TABLE.sales[IS_PAST], customers=TABLE.customers[IS_PAST]),
            {},
            "ahead",
        ),
    ],
)
def test_the_roles_are_those_of_the_trained_model(table, options, promo):
    found, roles = previewed(table, **NAMES, **options)
    named = {"shop": "series", "day": "time", "sales": "target"}
    assert roles == named | {"area": "fixed", "promo": promo, "customers": "past"}
    model = GBDTForecaster(**NAMES, **options, n_estimators=1).fit(table)._whole_model
    trained = model.describe()["forecast"]
    for key in ("n_series", "known_ahead", "past_only", "fixed"):
        assert getattr(found.forecast, key) == trained[key]


@pytest.mark.parametrize(
    ("table", "options"),
    [(TABLE, {"series": None}), (TABLE[TABLE.sales < 6], {}), (TABLE, {"holidays": "Narnia"})],
)
def test_the_error_is_the_refusal_of_training(table, options):
    found, roles = previewed(table, **NAMES | options)
    with pytest.raises(GBDTError) as refusal:
        GBDTForecaster(**NAMES | options).fit(table)
    assert found.error.message == refusal.value.message
    assert (roles["day"], roles["sales"], found.forecast) == ("time", "target", None)


def test_roles_are_shown_before_all_are_named():
    found, roles = previewed(TABLE, series=["shop"])
    assert (roles["shop"], found.error, found.forecast) == ("series", None, None)


def test_the_columns_of_wide_tables_keep_their_own_names():
    by_shop = TABLE.pivot(index="day", columns="shop", values="sales")
    found, roles = previewed(by_shop.reset_index(), time="day", targets=["Oslo", "Rome"])
    assert roles == {"day": "time", "Oslo": "target", "Rome": "target"}
    assert (found.forecast.n_series, found.forecast.step) == (2, "1 day")
    found, roles = previewed(by_shop.T.reset_index(), time_in="header")
    assert roles == {"shop": "series"} | dict.fromkeys(by_shop.index, "target")
    assert found.forecast.n_series == 2
