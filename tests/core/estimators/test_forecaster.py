"""The forecaster's keywords, the frames that it gives, and its explanations."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

from gbdt_core import GBDTError, GBDTForecaster
from tests.core.estimators.releases import FROZEN

pytestmark = pytest.mark.filterwarnings("ignore:In the backtest")

NAMES = {"target": "sales", "time": "day", "series": "shop", "horizon": 4, "n_estimators": 8}
N_PAST = 60


def shops(times):
    """The past rows of two shops, and their next four."""
    rng = np.random.default_rng(0)
    table = pd.concat(pd.DataFrame({"shop": name, "day": times}) for name in ("Oslo", "Rome"))
    table["promo"] = rng.integers(2, size=len(table))
    table["sales"] = 20 + 9 * table.promo + rng.normal(size=len(table))
    return table[table.index < N_PAST], table[table.index >= N_PAST].reset_index(drop=True)


PAST, FUTURE = shops(pd.date_range("2024-01-01", periods=N_PAST + 4))
PLANS = FUTURE.drop(columns="sales")


@pytest.fixture(scope="module")
def fitted():
    return GBDTForecaster(**NAMES, known_ahead="promo").fit(PAST)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=64, unit="s"),
        pd.date_range("2024-01-01", periods=64, freq="h", unit="ns"),
        pd.date_range("2024-01-29", periods=64, tz="Europe/Oslo"),
        pd.date_range("2024-10-24 13:00", periods=64, freq="h", tz="Europe/London"),
        pd.date_range("2024-01-01", periods=64, freq="h", tz="+05:30"),
        pd.date_range("2024-01-01", periods=64, tz="UTC"),
        pd.period_range("2015-01", periods=64, freq="M"),
        pd.Index(np.arange(64)),
    ],
    ids=lambda times: str(times.dtype),
)
def test_a_pandas_table_gets_its_own_next_times_back(times):
    past, future = shops(times)
    forecast = GBDTForecaster(**NAMES).fit(past).forecast()
    pd.testing.assert_series_equal(forecast["day"], future["day"])


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Asia/Tokyo")])
def test_a_polars_or_arrow_forecast_joins_its_table(dtype):
    past, future = (pl.from_pandas(part).cast({"day": dtype}) for part in (PAST, FUTURE))
    forecast = GBDTForecaster(**NAMES).fit(past).forecast()
    assert len(forecast.join(future, on=["shop", "day"])) == len(future)
    in_arrow = GBDTForecaster(**NAMES).fit(past.to_arrow()).forecast()
    assert isinstance(in_arrow, pa.Table)
    assert pl.from_arrow(in_arrow).equals(forecast)


def test_the_frame_follows_the_latest_table_and_outlasts_a_pickle(fitted):
    assert isinstance(fitted.forecast(pl.from_pandas(PLANS)), pl.DataFrame)
    records = PLANS.astype({"day": str}).to_dict("records")
    copied = pickle.loads(pickle.dumps(fitted))
    pd.testing.assert_frame_equal(copied.forecast(records), fitted.forecast(PLANS))


def test_dates_that_were_text_come_back_as_dates():
    columns = PAST.astype({"day": str}).to_dict("list")
    forecast = GBDTForecaster(**NAMES).fit(columns).forecast()
    assert forecast["day"].to_list() == list(FUTURE.day.dt.date)


def test_quantiles_are_columns_that_rise_with_their_level(fitted):
    forecast = fitted.forecast(PLANS, interval=0.8, quantiles=np.array([0.9, 0.1]))
    assert list(forecast.columns[2:]) == [
        "prediction",
        "low",
        "high",
        "quantile_0.9",
        "quantile_0.1",
    ]
    assert (forecast["quantile_0.1"] < forecast["quantile_0.9"]).all()
    assert fitted.forecast(PLANS, quantiles=0.1)["quantile_0.1"].equals(forecast["quantile_0.1"])
    for wrong in ({"quantiles": [0.5, 90]}, {"interval": 90}):
        with pytest.raises(GBDTError, match="between 0 and 1"):
            fitted.forecast(PLANS, **wrong)


def test_shap_values_add_up_to_the_forecast_and_find_the_promotion(fitted):
    effects = fitted.shap_values(PLANS)
    totals = fitted.shap_offsets(PLANS) + effects.sum(axis=1)
    np.testing.assert_allclose(totals, fitted.forecast(PLANS).prediction)
    assert "promo" in fitted.feature_names_in_[np.abs(effects).sum(axis=0).argmax()]


def test_the_planning_keywords_reach_training_and_a_saved_file(tmp_path):
    keywords = {"gaps": "zero", "holidays": "US", "weight": "share", "loss": "tweedie"}
    keywords |= {"known_ahead": ["promo"], "tweedie_power": 1.3}
    forecaster = clone(GBDTForecaster(**NAMES, **keywords)).fit(PAST.assign(share=PAST.promo + 1))
    assert any("holiday" in name for name in forecaster.feature_names_in_)
    forecaster.save(tmp_path / "model.json", with_rows=True)
    loaded = GBDTForecaster.load(tmp_path / "model.json")
    assert {name: loaded.get_params()[name] for name in keywords} == keywords
    pd.testing.assert_frame_equal(loaded.forecast(PLANS), forecaster.forecast(PLANS))


def test_wide_tables_and_a_time_in_parts_give_the_long_tables_forecast():
    long = PAST.drop(columns="promo")
    expected = GBDTForecaster(**NAMES).fit(long).forecast()
    by_shop = long.pivot(index="day", columns="shop", values="sales")
    by_day = by_shop.T.rename(columns=lambda day: str(day.date()))
    parts = long.assign(year=long.day.dt.year, month=long.day.dt.month, day=long.day.dt.day)
    for table, keywords in (
        (by_shop.reset_index(), {"target": None, "series": None, "targets": by_shop.columns}),
        (by_day.reset_index(), {"time_in": "header"}),
        (parts, {"time": ["year", "month", "day"]}),
    ):
        forecast = GBDTForecaster(**NAMES | keywords).fit(table).forecast()
        assert forecast.to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize("by", ["shop", "series", "step", "promo", "manager"])
def test_each_segment_has_the_error_of_its_own_rows(fitted, by):
    table = FUTURE.assign(manager=list("abcabcab"))
    errors = (fitted.forecast(PLANS).prediction - FUTURE.sales).abs()
    labelled = table.assign(series=table.shop, step=table.index % 4 + 1)
    expected = errors.groupby(labelled[by].astype(str)).mean().to_dict()
    segments = fitted.evaluate(table.sample(frac=1, random_state=0), by=by)["by"]
    assert {each["value"]: each["metrics"]["mae"] for each in segments} == pytest.approx(expected)


def test_a_step_without_a_row_has_no_value_to_be_divided_by():
    forecaster = GBDTForecaster(**NAMES, gaps="zero").fit(PAST)
    segments = forecaster.evaluate(FUTURE.assign(manager="a").drop(1), by="manager")["by"]
    assert [(each["value"], each["n_rows"]) for each in segments] == [("a", 7), (None, 1)]
    with pytest.raises(GBDTError, match='Set it to "series", to "step"'):
        forecaster.evaluate(FUTURE, by="nothing")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_earlier_releases_pickle_has_the_new_keywords_and_methods():
    forecaster = pickle.loads((FROZEN / "0.2.0" / "forecaster.pkl").read_bytes())
    assert clone(forecaster).known_ahead is None
    totals = forecaster.shap_offsets() + forecaster.shap_values().sum(axis=1)
    forecast = forecaster.forecast(quantiles=0.9)
    np.testing.assert_allclose(totals, forecast["prediction"])
    assert (forecast["quantile_0.9"] >= forecast["prediction"]).all()
