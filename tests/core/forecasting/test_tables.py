"""The shapes and the calendars that a forecast's table may have, from training to the answer."""

import numpy as np
import pandas as pd
import pytest

from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.any_model.training import train
from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.planning import plan_forecast
from gbdt_core.training import TrainOptions

MONTHS = pd.date_range("2017-01-01", periods=36, freq="MS")
WIDE = pd.DataFrame(
    {"date": MONTHS, "north": 50.5 + np.arange(36) % 12, "south": 20.5 + np.arange(36) / 2}
)
LONG = WIDE.melt("date", var_name="shop", value_name="sales")
NAMES = {"target": "sales", "time": "date", "series": ["shop"]}


def fit(table, horizon=2, **options):
    options = TrainOptions(task="forecast", horizon=horizon, params={"n_estimators": 3}, **options)
    model = train(LocalBackend(as_table(table), n_threads=1), options)
    return read_model(write_model(model, "json", with_rows=True), "json")


def answer(model, table=None):
    forecast = plan_forecast(model, None if table is None else as_table(table))
    return pd.DataFrame(forecast.columns(forecast.fields()))


@pytest.fixture(scope="module")
def of_long():
    return fit(LONG, **NAMES, ignore=[])


def test_a_column_for_each_series(of_long):
    model = fit(WIDE, time="date", targets=["north", "south"])
    expected = answer(of_long).rename(columns={"shop": "series"})
    pd.testing.assert_frame_equal(answer(model), expected)
    pd.testing.assert_frame_equal(answer(model, {"date": ["2020-01-01", "2020-02-01"]}), expected)

    newer = pd.DataFrame({"date": ["2020-01-01"], "north": [55.0], "south": ["41"]})
    as_long = answer(of_long, newer.melt("date", var_name="shop", value_name="sales"))
    assert answer(model, newer).to_numpy().tolist() == as_long.to_numpy().tolist()
    with pytest.raises(GBDTError, match='no column "south"'):
        answer(model, newer.rename(columns={"south": "sud"}))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y%m", "%b-%y", "sales %Y%m"])
def test_a_column_for_each_date(of_long, form):
    table = WIDE.set_index(MONTHS.strftime(form)).drop(columns="date").T.reset_index(names="shop")
    model = fit(table, time_in="header")
    expected = answer(of_long).rename(columns={"date": "time"})
    pd.testing.assert_frame_equal(answer(model), expected)
    newer = {"shop": ["south"], pd.Timestamp("2020-01-01").strftime(form): [41.0]}
    assert answer(model, newer).time.tolist() == ["2020-02-01", "2020-03-01"]


def test_a_hole_in_a_wide_table_is_an_absent_row():
    counts = WIDE.assign(north=3.0 + np.arange(36) % 4, south=[2.0, np.nan, 1.0] * 12)
    with pytest.raises(GBDTError, match="gaps=zero"):
        fit(counts, time="date", targets=["north", "south"])
    with_holes = fit(counts, time="date", targets=["north", "south"], gaps="zero")
    filled = fit(counts.fillna(0), time="date", targets=["north", "south"])
    pd.testing.assert_frame_equal(answer(with_holes), answer(filled))


def test_numbered_columns_under_a_key_of_two_parts():
    keys = {"shop": ["a", "a", "b"], "item": [1, 2, 1], "size": [5, 5, 9]}
    days = {f"d_{day}": np.arange(3) + day % 7 + 0.5 for day in range(1, 41)}
    result = answer(fit(keys | days, time_in="header", time="day", horizon=1))
    assert result.iloc[:, :3].to_dict("list") == {
        "shop": ["a", "a", "b"],
        "item": [1, 2, 1],
        "day": [41, 41, 41],
    }


@pytest.mark.parametrize(
    ("frequency", "forms"),
    [
        ("MS", {"year": "%Y", "month": "%m"}),
        ("MS", {"Jahr": "%Y", "Monat": "%b"}),
        ("W-MON", {"year": "%G", "week": "%V"}),
        ("D", {"year": "%Y", "month": "%m", "day": "%d"}),
        ("D", {"year": "%Y", "day": "%j"}),
        ("h", {"y": "%Y", "m": "%m", "d": "%d", "h": "%H"}),
        ("30min", {"date": "%d/%m/%Y", "time": "%H:%M"}),
    ],
)
def test_a_time_in_parts(frequency, forms):
    times = pd.date_range("2020-12-30", periods=112, freq=frequency)
    table = pd.DataFrame({name: times.strftime(form) for name, form in forms.items()})
    model = fit(table[:110].assign(sales=np.sin(range(110))), target="sales", time=list(forms))
    assert list(pd.to_datetime(answer(model).time)) == list(times[110:])
    assert list(pd.to_datetime(answer(model, table[111:]).time)) == [times[111]]


def test_quarters_are_not_taken_for_months():
    table = {"year": np.repeat(range(2010, 2020), 4), "y": np.sin(range(40))}
    model = fit(table | {"qtr": ["Q1", "Q2", "Q3", "Q4"] * 10}, target="y", time=["year", "qtr"])
    assert answer(model).time.tolist() == ["2020-01-01", "2020-04-01"]
    with pytest.raises(GBDTError, match="quarters or months"):
        fit(table | {"period": [1, 2, 3, 4] * 10}, target="y", time=["year", "period"])
    with pytest.raises(GBDTError, match='"month", row 1: "13" is no month'):
        fit(table | {"month": [13, 2, 3, 4] * 10}, target="y", time=["year", "month"])


def test_only_a_forecast_takes_a_time_in_parts():
    options = TrainOptions(target="north", time=["date", "south"])
    with pytest.raises(GBDTError, match="Only a forecast"):
        train(LocalBackend(as_table(WIDE)), options)


def test_a_part_of_a_key_may_be_blank():
    table = LONG.assign(country="X", shop=LONG.shop.replace("south", None))
    result = answer(fit(table, **NAMES | {"series": ["country", "shop"]}))
    assert result.shop.tolist() == ["", "", "north", "north"]
    with pytest.raises(GBDTError, match="the series is missing"):
        fit(table, **NAMES)


@pytest.mark.parametrize("name", ["sales_eur", "revenue"])
def test_a_renamed_target_is_refused(of_long, name):
    row = {"shop": ["north"], "date": ["2020-01-01"]}
    with pytest.raises(GBDTError, match=f'no "sales", but has "{name}"'):
        answer(of_long, row | {name: [51.5]})
    assert len(answer(of_long, row | {"id": [7], "note": ["new"]})) == 1


@pytest.mark.parametrize("frequency", ["MS", "ME", "W"])
def test_a_slower_series_is_refused(frequency):
    days = pd.date_range("2020-01-01", periods=150)
    slow = pd.date_range(days[0], days[-1], freq=frequency)
    table = pd.DataFrame({"date": days.append(slow), "shop": ["a"] * 150 + ["b"] * len(slow)})
    with pytest.raises(GBDTError, match=r'Series "b".*longer step'):
        fit(table.assign(sales=np.sin(table.index)), **NAMES)


def test_a_peak_keeps_its_hour_when_the_clocks_change():
    for end in ("2021-03-27 12:00", "2021-03-29 00:00", "2021-10-30 12:00"):
        times = pd.date_range(end=end, periods=24 * 20, freq="h", tz="Europe/London")
        load = 100.0 * (times.hour == 8) + np.random.default_rng(0).normal(10, 1, len(times))
        result = answer(fit({"t": pd.Series(times), "y": load}, target="y", time="t", horizon=48))
        assert [time[11:16] for time in result.t[result.prediction > 30]] == ["08:00", "08:00"]


def test_closed_days_are_not_forecast():
    days = pd.date_range("2021-01-04", "2021-03-06")
    days = days[days.day_of_week < 6]
    first = pd.DataFrame({"shop": "a", "date": days})
    table = pd.concat([first, first[days.day_of_week > 0].assign(shop="b")], ignore_index=True)
    model = fit(table.assign(sales=9 + np.sin(table.index)), **NAMES)
    assert answer(model).date.tolist() == ["2021-03-08", "2021-03-09", "2021-03-09"]
    with pytest.raises(GBDTError, match="closed then"):
        answer(model, {"shop": ["a"], "date": ["2021-03-07"]})


def test_a_posted_time_comes_back_as_it_was_sent(of_long):
    assert answer(of_long, {"shop": ["north"], "date": ["2020-01-15"]}).date[0] == "2020-01-15"
    hours = {
        "t": pd.Series(pd.date_range("2021-01-01", periods=48, freq="h")),
        "y": np.arange(48.0),
    }
    sent = ["2021-01-02T23:59:58", "2021-01-03T01:00:02"]
    assert answer(fit(hours, target="y", time="t"), {"t": sent}).t.tolist() == sent


def test_times_that_cannot_be_written_are_refused(of_long):
    days = [f"9999-12-{day:02}" for day in range(1, 31)]
    with pytest.raises(GBDTError, match="past the year 9999"):
        fit({"t": days, "y": np.sin(range(30))}, target="y", time="t")
    with pytest.raises(GBDTError, match="past the year 9999"):
        answer(of_long, {"shop": ["new"], "date": ["9999-12-01"], "sales": [1.5]})
    with pytest.raises(GBDTError, match="too large"):
        fit({"t": np.arange(1, 31) * 1e200, "y": np.sin(range(30))}, target="y", time="t")
    huge = fit({"t": np.arange(1, 31) * 1e18, "y": np.sin(range(30))}, target="y", time="t")
    assert answer(huge).t.tolist() == [3.1e19, 3.2e19]


def test_a_far_row_is_refused_before_its_gap_is_laid_out():
    random = np.random.default_rng(0)
    table = {"t": np.arange(30), **{name: random.normal(size=30) for name in map(str, range(60))}}
    model = fit(table, target="0", time="t")
    with pytest.raises(GBDTError, match="max_absent_cells"):
        answer(model, {"t": [950_000], "0": [1.5]})
