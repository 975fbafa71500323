import itertools
from dataclasses import replace

import numpy as np
import orjson
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from gbdt_core import GBDTForecaster, GBDTWarning
from gbdt_core.any_model.evaluation import evaluate
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.backtest import BacktestSplit
from gbdt_core.forecasting.lags import lags_of
from gbdt_core.forecasting.planning import plan_forecast
from tests.core.fitting import fit

pytestmark = pytest.mark.filterwarnings("ignore:In the backtest")
NAMES = {"target": "sales", "time": "date", "series": "shop"}


def sales(n_shops=12, n_steps=72, freq="MS", season=12, seed=0):
    random, t = np.random.default_rng(seed), np.arange(n_steps)
    dates, parts = pd.date_range("2015-01-01", periods=n_steps, freq=freq), []
    for k in range(n_shops):
        promo = random.random(n_steps) < 0.2
        y = (k + 1) * (
            50
            + t / 2
            + 10 * np.sin(2 * np.pi * t / season)
            + 15 * promo
            + random.normal(size=n_steps)
        )
        parts.append(
            pd.DataFrame(
                {"shop": f"s{k:02}", "date": dates, "promo": promo * 1, "size": k % 3, "sales": y}
            )
        )
    return pd.concat(parts, ignore_index=True)


ALL = sales(n_steps=78)
PAST, FUTURE = ALL[ALL.date < "2021"], ALL[ALL.date >= "2021"]


@pytest.fixture(scope="module")
def fitted():
    return GBDTForecaster(**NAMES, horizon=6, known_ahead=["promo"]).fit(PAST)


def test_it_follows_trend_season_and_promotions(fitted):
    result = fitted.forecast(FUTURE.drop(columns=["sales", "size"]), interval=0.9)
    assert list(result.columns) == ["shop", "date", "prediction", "low", "high"]
    assert result["date"][:2].to_list() == list(pd.to_datetime(["2021-01-01", "2021-02-01"]))
    errors = result["prediction"].to_numpy() - FUTURE.sales
    assert np.abs(errors / FUTURE.sales).mean() < 0.035
    assert (
        np.mean(
            (result["low"].to_numpy() < FUTURE.sales) & (FUTURE.sales < result["high"].to_numpy())
        )
        > 0.8
    )
    assert fitted.evaluate(FUTURE)["mae"] == pytest.approx(np.abs(errors).mean())
    metrics = fitted.metrics_["validation"]
    assert (len(metrics["by_step"]), metrics["mase"] < metrics["baseline"]["mase"] / 2) == (6, True)
    assert len(fitted.forecast(FUTURE.assign(sales=None), series_ids=["s03"])) == 6


def test_the_order_of_the_rows_does_not_matter(fitted):
    again = clone(fitted).set_params(n_jobs=1).fit(PAST.sample(frac=1, random_state=0))
    assert again.forecast(FUTURE.assign(sales=None)).equals(
        fitted.forecast(FUTURE.assign(sales=None))
    )


@pytest.mark.parametrize(
    ("freq", "step", "season"),
    [
        ("h", "1 hour", 24),
        ("15min", "15 minutes", 96),
        ("D", "1 day", 7),
        ("B", "1 working day", 5),
        ("W-WED", "1 week", 52),
        ("28D", "4 weeks", 13),
        ("ME", "1 month", 12),
        ("QE", "3 months", 4),
        ("QS", "3 months", 4),
        ("YS", "1 year", 1),
    ],
)
def test_the_step_and_the_season_are_worked_out(freq, step, season):
    table = sales(2, 43, freq)[["shop", "date", "sales"]]
    known = table[table.index % 43 < 40].drop([5, 6, 50])
    model = GBDTForecaster(**NAMES, horizon=3, n_estimators=2).fit(known)
    assert (model.chosen_["step"], model.chosen_["season"]) == (step, season)
    times = pd.to_datetime(
        model.forecast()["date"].to_list(), format="ISO8601", utc=True
    ).tz_localize(None)
    assert list(times) == list(table.date[table.index % 43 >= 40])


def test_one_series_of_plain_numbers():
    t = np.arange(1900, 2020)
    model = GBDTForecaster(target="y", time="t", horizon=7).fit({"t": t, "y": t % 7 * 3.0 - 9})
    result = model.forecast()
    assert (model.chosen_["season"], result["t"][0]) == (7, 2020)
    np.testing.assert_allclose(result["prediction"], np.arange(2020, 2027) % 7 * 3 - 9, atol=0.01)


def test_odd_series_are_forecast_and_floors_hold():
    dates = pd.date_range("2020-01-01", periods=60)
    series = {
        "falling": np.linspace(59, 0, 60),
        "zeros": np.zeros(60),
        "negative": -np.arange(60.0),
        "short": [4.0, 5.0],
        "one": [7.0],
    }
    table = pd.concat(
        pd.DataFrame({"shop": k, "date": dates[-len(v) :], "sales": v}) for k, v in series.items()
    )
    model = GBDTForecaster(**NAMES, horizon=5).fit(table)
    with pytest.warns(GBDTWarning, match="little or no history"):
        result = model.forecast(interval=0.9)
    last = {row["shop"]: row for row in result.to_dict("records")}
    assert [last[k]["prediction"] for k in ("falling", "zeros")] == [0, 0]
    assert last["one"]["low"] < 7 < last["one"]["high"]
    assert (last["falling"]["low"], last["negative"]["prediction"]) == (
        0,
        pytest.approx(-64, abs=1),
    )


def test_nothing_after_an_origin_reaches_its_inputs(fitted):
    panel, origins, steps = fitted._whole_model.history.panel, np.full(6, 40), np.arange(1, 7)
    changed = replace(panel, values=np.where(np.arange(len(panel.values)) > 40, 1e6, panel.values))
    for a, b in zip(
        lags_of(panel, 12, origins, steps), lags_of(changed, 12, origins, steps), strict=True
    ):
        np.testing.assert_array_equal(a, b)


def test_each_input_holds_what_its_name_says(fitted):
    forecast = plan_forecast(
        fitted._whole_model, as_table(FUTURE.assign(sales=None)), series_ids=["s03"]
    )
    explanation, _ = forecast.explain()
    inputs = pd.DataFrame(explanation.rows.values, columns=fitted.feature_names_in_)
    past = PAST[PAST.shop == "s03"].sales.to_numpy()
    expected = {
        "latest sales": past[-1],
        "sales 1 month before the latest": past[-2],
        "sales 2 months before the latest": past[-3],
        "sales 12 months before": past[-12:-6],
        "sales 36 months before": past[-36:-30],
        "mean sales of the last 12 months": past[-12:].mean(),
        "steps ahead": np.arange(1, 7),
        "share of zeros in sales": 0,
        "length of the history": len(past),
        "growth of sales over a season": (
            (past[-12:].mean() - past[-24:-12].mean()) / np.abs(past[12:] - past[:-12]).mean()
        ),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(inputs[name], values, err_msg=name)


def test_a_forecast_is_not_compared_with_a_regression(fitted):
    regression = fit({"x": np.arange(40.0)}, np.arange(40.0), n_estimators=1)
    for model, other in itertools.permutations([fitted._whole_model, regression]):
        with pytest.raises(GBDTError, match="Only one of the two is a forecast model"):
            evaluate(model, as_table(FUTURE), other)


def test_the_backtest_learns_nothing_from_its_future(fitted):
    n_steps = BacktestSplit.of(fitted._whole_model.history.panel, 6).n_late_steps
    is_late = PAST.groupby("shop").cumcount(ascending=False) < n_steps
    other = clone(fitted).fit(PAST.assign(sales=PAST.sales * np.where(is_late, 3, 1)))
    assert other.history_["train"][:20] == fitted.history_["train"][:20]
    assert other.history_["validation"][:20] != fitted.history_["validation"][:20]


def test_newer_history_and_new_series_need_no_training(fitted):
    newer = FUTURE.assign(sales=FUTURE.sales.where(FUTURE.date < "2021-04"))
    whole = pd.concat([PAST, newer]).assign(shop=lambda table: "new " + table.shop)
    ours, theirs = fitted.forecast(newer), fitted.forecast(whole)
    assert sorted(set(ours["date"].astype(str))) == ["2021-04-01", "2021-05-01", "2021-06-01"]
    np.testing.assert_array_equal(ours["prediction"], theirs["prediction"])


def test_it_is_stored_whole_and_its_contributions_add_up(fitted):
    table = as_table(FUTURE.drop(columns="sales"))
    file = write_model(fitted._whole_model, "json", with_rows=True)
    fields = plan_forecast(read_model(file, "json"), table).fields(0.8, contributions=True)
    np.testing.assert_allclose(
        fields["offsets"] + fields["contributions"].sum(axis=1), fields["predictions"]
    )
    np.testing.assert_array_equal(
        fields["intervals"], plan_forecast(fitted._whole_model, table).fields(0.8)["intervals"]
    )
    assert "sales 12 months before" in fitted.feature_names_in_
    stored = orjson.loads(file)
    stored["forecaster"]["history"]["starts"][3] = 10**9
    with pytest.raises(GBDTError, match="malformed"):
        read_model(orjson.dumps(stored), "json")
    stored["forecaster"]["history"] = None
    whole = as_table(pd.concat([PAST, FUTURE.assign(sales=np.nan)]))
    assert len(plan_forecast(read_model(orjson.dumps(stored), "json"), whole)) == 72


def test_losing_to_the_naive_forecast_is_said():
    y = np.tile(np.random.default_rng(0).normal(size=7), 12) + np.arange(84) * 1e-3
    table = {"t": np.arange(84), "y": np.where(np.arange(84) < 50, np.arange(84.0) ** 2, y)}
    with pytest.warns(GBDTWarning, match="repeating the last season did better"):
        GBDTForecaster(target="y", time="t", horizon=3, season=7).fit(table)


@pytest.mark.parametrize(
    ("table", "horizon", "message"),
    [
        (pd.concat([PAST, PAST[80:81]]), 3, 'Series "s01", at 2015-09-01: two rows'),
        (
            sales(2, 40, "D").replace(
                {pd.Timestamp("2015-01-09"): pd.Timestamp("2015-01-09T05:00")}
            ),
            3,
            's00", at 2015-01-09T05.*no regular step',
        ),
        (PAST, 40, 'Series "s00", at 2020-12-01.*horizon=40'),
    ],
)
def test_bad_tables_name_the_series_and_the_date(table, horizon, message):
    with pytest.raises(GBDTError, match=message):
        GBDTForecaster(**NAMES, horizon=horizon).fit(table)


def test_bad_steps_name_the_series_and_the_date(fitted):
    for row, message in (
        ({"shop": "s01", "date": "2022-01-01"}, "s01.*2022-01-01.*13 steps"),
        ({"shop": "s01", "date": "2020-12-01"}, "s01.*2020-12-01.*0 steps"),
    ):
        with pytest.raises(GBDTError, match=message):
            fitted.forecast(pl.DataFrame([row]))


def test_groups_that_span_the_period_are_held_out_by_time_alone():
    model = fit(
        PAST[["shop", "date", "promo"]].to_dict("list"),
        PAST.sales.tolist(),
        group="shop",
        time="date",
        folds=3,
    )
    assert model.report.metrics["validation"]["method"] == "3 folds of later rows of known groups"
    assert model.report.metrics["validation"]["n_rows"] == len(PAST) // 2
