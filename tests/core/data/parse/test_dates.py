"""Local time, centuries, periods and dates in digits, against pandas and zoneinfo."""

from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gbdt_core.data import as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.data.inference import dates as date_inference
from gbdt_core.data.options import NotationOptions
from gbdt_core.data.parse.zones import to_local, to_utc
from gbdt_core.errors import GBDTError
from gbdt_core.features.base import TrainingRows
from gbdt_core.features.calendar import fit_calendar_parts
from gbdt_core.model.explain.rules import decode
from tests.core.data.learning import learn

NEW_YORK = "America/New_York"
WINTER = pd.date_range("2024-01-01", periods=300, freq="h", tz=NEW_YORK)
YEAR = pd.date_range("2024-01-01", periods=1200, freq="7h", tz=NEW_YORK)


@pytest.fixture(autouse=True)
def this_year(monkeypatch):
    """Train in 2026. The fixture's value moves the clock to another year."""

    def move_to(year):
        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime(year, 6, 1, tzinfo=tz)

        monkeypatch.setattr(date_inference, "datetime", Clock)

    move_to(2026)
    return move_to


def texts(times):
    return [time.isoformat() for time in times]


def seconds(*times):
    return [pd.Timestamp(time).timestamp() for time in times]


def encode(schema, cells, **options):
    table = NotationOptions(**options).apply(as_table({schema.columns[0].name: cells}))
    return Encoder(schema).encode(table)


def read(data, cells, **options):
    return encode(data.schema, cells, **options).values[:, 0].tolist()


def parts(data, values):
    """The calendar parts that a model of this table gets, by name."""
    fitted = fit_calendar_parts(TrainingRows(data, None, [0], 0))
    return {each.part: each.transform(np.array([values])).tolist() for each, _ in fitted}


def hours(data, cells, **options):
    return parts(data, read(data, cells, **options))["hour"]


@pytest.mark.parametrize(
    "name", [NEW_YORK, "Europe/London", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Apia"]
)
def test_local_times_equal_those_of_zoneinfo(name):
    zone = ZoneInfo(name)
    every_half_hour = np.arange(*seconds("2011-01-01", "2012-01-01"), 1800)
    far_apart = np.random.default_rng(0).integers(0, 4_000_000_000, 500)
    times = np.concatenate([every_half_hour, every_half_hour - 1, far_apart])
    ahead = [datetime.fromtimestamp(time, zone).utcoffset().total_seconds() for time in times]
    np.testing.assert_array_equal(to_local(times, name), times + ahead)
    clocks = [datetime.fromtimestamp(time, UTC).replace(tzinfo=zone) for time in times]
    assert to_utc(times, name).tolist() == [clock.timestamp() for clock in clocks]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (texts(YEAR.tz_localize(None)), {"timezone": NEW_YORK}),
        (texts(YEAR.tz_convert("UTC")), {"timezone": NEW_YORK}),
        (texts(YEAR), {}),
        (pl.Series(texts(YEAR)), {}),
        (pd.Series(YEAR), {}),
        (YEAR.to_pydatetime().tolist(), {}),
    ],
)
def test_calendar_parts_are_in_local_time(cells, options):
    data = learn({"t": cells}, **options)
    assert (data.schema.date_style("t").zone, data.warnings) == (NEW_YORK, [])
    assert parts(data, data.values[:, 0]) == {
        "hour": YEAR.hour.tolist(),
        "weekday": YEAR.day_of_week.tolist(),
        "day": YEAR.day.tolist(),
        "month": YEAR.month.tolist(),
        "day_of_year": YEAR.day_of_year.tolist(),
    }
    assert read(data, cells) == data.values[:, 0].tolist()


def test_eight_o_clock_in_winter_is_eight_o_clock_in_summer():
    summer = ["2024-03-25 08:00", "2024-03-25T08:00:00-04:00"]
    naive = texts(WINTER.tz_localize(None))
    for data in (learn({"t": naive}), learn({"t": texts(WINTER)}), learn({"t": pd.Series(WINTER)})):
        assert hours(data, summer) == [8, 8]
        assert hours(data, [*summer, "2024-03-25T12:00Z"], timezone=NEW_YORK) == [8, 8, 8]
    data = learn({"t": naive}, timezone=NEW_YORK)
    assert hours(data, [*summer, "2024-03-25T12:00Z", "2024-03-25T21:00+09:00"]) == [8] * 4
    assert hours(data, ["2024-03-25 21:00"], timezone="Asia/Tokyo") == [8]


def test_utc_names_an_instant_and_no_local_time():
    tokyo = learn({"t": texts(WINTER.tz_convert("Asia/Tokyo"))})
    same = ["2024-01-05T09:00+09:00", "2024-01-05T00:00Z", "2024-01-05 09:00"]
    assert read(tokyo, same) == seconds(same[0]) * 3
    utc = learn({"t": texts(WINTER.tz_convert("UTC"))})
    assert hours(utc, same) == [0, 0, 9]


def test_times_of_many_places_each_keep_their_own_clock():
    cells = ["2024-01-05T08:00+09:00", "2024-01-06T08:00-05:00", "2024-01-07 08:00"]
    data = learn({"t": cells})
    assert (hours(data, cells), data.warnings) == ([8, 8, 8], [])


def test_the_repeated_hour_of_autumn_keeps_both_its_instants():
    twice = ["2024-11-03T01:30:00-04:00", "2024-11-03T01:30:00-05:00"]
    assert read(learn({"t": texts(YEAR)}), twice) == seconds(*twice)


@pytest.mark.parametrize("zone", [NEW_YORK, "Asia/Tokyo", "Europe/London"])
def test_an_explanation_shows_local_time_that_reads_back(zone):
    times = YEAR.tz_convert(zone)
    data = learn({"t": texts(times)})
    [column] = data.schema.columns
    values = data.values[:, 0].tolist()
    shown = [decode(column, value, data.schema.date_style("t")) for value in values]
    assert [pd.Timestamp(text).hour for text in shown] == times.hour.tolist()
    assert read(data, shown) == values


def test_calendar_days_are_not_moved_by_a_zone():
    data = learn({"t": ["2024-01-05", "2024-01-09"]}, timezone="Asia/Tokyo")
    assert read(data, ["2024-01-06", "2024-01-06T15:00Z"]) == seconds("2024-01-06", "2024-01-07")


def test_a_model_that_stored_no_style_reads_as_it_did():
    schema = learn({"t": texts(WINTER)}).schema
    old = replace(schema, date_styles={}, notation={"timezone": "Asia/Tokyo"})
    values = encode(old, ["2024-01-05 09:00", "15/06/55 09:00", "2024-01-05T09:00-05:00"]).values
    assert values[:, 0].tolist() == seconds("2024-01-05", "2055-06-15", "2024-01-05 14:00")
    unknown_zone = replace(old, notation={}, date_forms={"t": "offset"})
    with pytest.raises(GBDTError, match=r'"2024-01-05 09:00" has no zone.*timezone'):
        encode(unknown_zone, ["2024-01-05 09:00"])


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("x", [1955, 1987, 2003]),
        ("x", [1955, 2024]),
        ("x", range(1928, 2009)),
        ("x", range(2019, 2033)),
        ("x", range(1927, 2027)),
        ("birthDate", [1931, 1935, 2020]),
        ("maturity", range(2025, 2057)),
    ],
)
def test_two_digits_stand_for_a_year_that_is_not_far_ahead(name, years):
    cells = [f"15/06/{year % 100:02}" for year in years]
    data = learn({name: cells})
    expected = seconds(*(f"{year}-06-15" for year in years))
    assert data.values[:, 0].tolist() == read(data, cells) == expected


def test_the_century_is_stored_and_can_be_overruled(this_year):
    cells = ["15/06/55", "15/06/60"]
    data = learn({"x": cells})
    this_year(2070)
    assert read(data, cells) == seconds("1955-06-15", "1960-06-15")
    assert read(data, cells, latest_year=2057) == seconds("2055-06-15", "1960-06-15")
    assert read(learn({"x": cells}, latest_year=1900), cells[:1]) == seconds("1855-06-15")


def test_a_later_table_keeps_the_order_of_training_or_names_its_own():
    data = learn({"t": ["31/01/2024", "01/12/2024"]})
    with pytest.raises(GBDTError, match=r'row 2: "03/25/2024".*date_order'):
        read(data, ["03/04/2024", "03/25/2024"])
    with pytest.raises(GBDTError, match=r'row 1: "03/25/2024".*date_order'):
        read(data, ["03/25/2024"])
    later = read(data, ["03/04/2024", "03/25/2024"], date_order="mdy")
    assert later == seconds("2024-03-04", "2024-03-25")


def test_each_column_keeps_its_own_order():
    schema = learn({"a": ["31/01/2024", "1/2/2024"], "b": ["01/31/2024", "1/2/2024"]}).schema
    values = Encoder(schema).encode(as_table({"a": ["03/04/2024"], "b": ["03/04/2024"]})).values
    assert values[0].tolist() == seconds("2024-04-03", "2024-03-04")


@pytest.mark.parametrize(
    ("form", "frequency", "period"),
    [
        *((form, "Q", "quarter") for form in ("%Y Q%q", "%YQ%q", "Q%q %Y", "%Y-Q%q", "%qQ%y")),
        *((form, "M", "month") for form in ("%b-%y", "%YM%m", "%m/%Y", "%Y-%m", "%B %Y", "%Y %b")),
        ("%Y%m", "M", "month"),
    ],
)
def test_a_period_is_read_as_its_start(form, frequency, period):
    periods = pd.period_range("1998-01", periods=40, freq=frequency)
    labels = periods.strftime(form).tolist()
    data = learn({"period": labels})
    assert data.values[:, 0].tolist() == read(data, labels) == seconds(*periods.start_time)
    assert data.schema.date_style("period").period == period


def test_weeks_are_those_of_iso_8601_and_months_may_be_old():
    mondays = pd.date_range("2020-11-02", periods=20, freq="7D")
    assert learn({"x": mondays.strftime("%G-W%V")}).values[:, 0].tolist() == seconds(*mondays)
    old = learn({"x": ["1749-01", "1749-02"]})
    assert old.values[:, 0].tolist() == seconds("1749-01-01", "1749-02-01")
    with pytest.raises(GBDTError, match='"2015Q1" is not a date'):
        read(old, ["2015Q1"])


DAYS = pd.date_range("2020-01-25", periods=250)
DIGITS = DAYS.strftime("%Y%m%d").astype(int).to_numpy()
SERIALS = (DAYS - pd.Timestamp("1899-12-30")).days.to_numpy()


@pytest.mark.parametrize("numbers", [DIGITS, SERIALS])
@pytest.mark.parametrize(
    ("name", "options"),
    [("date", {}), ("OrderDate", {}), ("x", {"time": "x"}), ("x", {"types": {"x": "datetime"}})],
)
def test_digits_are_dates_where_a_name_or_an_option_says_so(numbers, name, options):
    for cells in (numbers, numbers.tolist(), numbers.astype(str), numbers.astype(float)):
        data = learn({name: cells}, **options)
        assert data.values[:, 0].tolist() == read(data, cells) == seconds(*DAYS)
    assert read(data, ["2020-03-01"]) == seconds("2020-03-01")
    with pytest.raises(GBDTError, match='"20200230" is not a date'):
        read(data, [20200230])


def test_a_serial_may_have_a_time_of_day():
    data = learn({"date": [44988.75, 44989 + 1 / 3]})
    assert data.values[:, 0].tolist() == seconds("2023-03-03 18:00", "2023-03-04 08:00")


@pytest.mark.parametrize(
    ("name", "cells", "options", "kind"),
    [
        ("price", [20200131, 20200201], {}, "number"),
        ("date", [20200131, 20200132, 20200201], {}, "number"),
        ("date", [20200131, 20200201], {"types": {"date": "number"}}, "number"),
        ("date", [2015, 2016], {}, "number"),
        ("time", [44988, 44990], {}, "number"),
        ("sales_to_date", [44988, 44990], {}, "number"),
        ("candidate", [44988, 44990], {}, "number"),
        ("x", ["2015Q1", "2015Q2"], {"types": {"x": "category"}}, "category"),
        ("x", ["Jan-01", "Jan-15", "Jan-31", "Feb-02"], {}, "category"),
        ("x", ["4711-01", "1749-02"], {}, "category"),
    ],
)
def test_what_only_looks_like_dates(name, cells, options, kind):
    assert learn({name: cells}, **options).schema.columns[0].type == kind


def test_the_warning_about_a_later_date_tells_nothing_of_training():
    data = learn({"t": ["2011-02-03", "2017-08-09"]})
    [warning] = encode(data.schema, ["2024-01-01"]).warnings
    assert warning.code == "date_out_of_range"
    assert "201" not in warning.message
