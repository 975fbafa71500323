"""The calendar that is learnt from a table's times continues them as pandas does."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from pandas.tseries import offsets
from pydantic import TypeAdapter

from gbdt_core.data import TableOptions, as_table
from gbdt_core.errors import GBDTError
from gbdt_core.forecasting.calendar import Step
from gbdt_core.forecasting.reading import read_training_table
from gbdt_core.limits import DEFAULT_LIMITS

ZONES = [None, "UTC", "Europe/London", "America/New_York", "Asia/Tokyo", "Asia/Kolkata"]
ZONES += ["Australia/Sydney"]
WITHIN_DAYS = ["s", "250ms", "10s", "min", "7min", "15min", "30min", "h", "2h", "5h", "6h", "36h"]
IN_DAYS = ["D", "2D", "3D", "10D", "28D", "B", "W-SUN", "W-WED", "2W-FRI", "13W"]
IN_MONTHS = ["MS", "ME", "2MS", "BMS", "BME", "SMS", "SME", "SMS-10", "QS", "QE", "QE-NOV", "BQS"]
IN_MONTHS += ["BQE", "YS", "YE", "YE-JUN", "BYE", "BYS", "WOM-3FRI", "WOM-1MON", "LWOM-THU"]
WEEKS = ["Mon Tue Wed Thu Fri Sat", "Sun Mon Tue Wed Thu", "Mon Wed Fri", "Sat Sun", "Tue Wed Thu"]
HORIZON = 30


def panel_of(times, **options):
    table = {"t": times, "y": np.arange(len(times)) % 5 + 0.5}
    options = TableOptions(target="y", time="t", **options)
    return read_training_table(as_table(table), options, DEFAULT_LIMITS)[1]


def next_times(times, n_steps=3, **options):
    panel = panel_of(times, **options)
    step = TypeAdapter(Step).validate_python(asdict(panel.step))  # as if it had been stored
    ahead = np.arange(1, n_steps + 1)
    origins = np.repeat(panel.last_times, n_steps)
    later = step.advance(origins, ahead)
    np.testing.assert_allclose(step.count(origins, later), ahead, atol=1e-4)
    return step.show(later)


def draw_times(random):
    zone = ZONES[random.integers(len(ZONES))]
    start = pd.Timestamp("1995-01-01") + pd.Timedelta(days=int(random.integers(9_000)))
    kind = random.choice(["within days", "days", "months", "working days", "opening hours"])
    if kind == "opening hours":
        opens = int(random.integers(5, 11))
        minute = random.choice(["00", "30"])
        frequency = offsets.CustomBusinessHour(
            start=f"{opens:02}:{minute}",
            end=f"{opens + random.integers(3, 12):02}:{minute}",
            weekmask=random.choice([*WEEKS, "1111100", "1111111"]),
        )
        return pd.date_range(start, periods=400, freq=frequency).tz_localize(zone)
    if kind == "within days":
        start = pd.Timestamp(start.year, random.choice([3, 10]), 22)  # near a change of the clocks
        return pd.date_range(start, periods=300, freq=random.choice(WITHIN_DAYS), tz=zone)
    if kind == "working days":
        frequency = offsets.CustomBusinessDay(weekmask=random.choice(WEEKS))
    else:
        frequency = random.choice(IN_DAYS if kind == "days" else IN_MONTHS)
    start += pd.Timedelta(hours=int(random.choice([0, 0, 9, 18])))
    return pd.date_range(start, periods=70, freq=frequency).tz_localize(zone)


@pytest.mark.parametrize("seed", range(10))
def test_the_next_times_are_those_of_pandas(seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        times = draw_times(random)
        n_known = len(times) - HORIZON - int(random.integers(7))
        gaps = random.choice(n_known - 1, random.choice([0, 2]))
        known = pd.Series(times[:n_known].delete(gaps)).sample(frac=1, random_state=0)
        shown = next_times(known, HORIZON)
        expected = times[n_known : n_known + HORIZON]
        about = f"{times[:8]}, {n_known} known but {gaps}"
        assert len(set(map(len, shown))) == 1, about
        clocks = [pd.Timestamp(text).tz_localize(None) for text in shown]
        assert clocks == list(expected.tz_localize(None)), about
        if times.tz is not None:
            assert list(pd.to_datetime(shown, utc=True)) == list(expected), about


def labels(form, frequency, n_steps=36):
    return list(pd.period_range("2017-01", periods=n_steps, freq=frequency).strftime(form))


@pytest.mark.parametrize(
    ("times", "first"),
    [
        (list(map(int, labels("%Y%m", "M"))), "2020-01-01"),
        (list(map(int, labels("%Y%m%d", "D", 31))), "2017-02-01"),
        (labels("%b-%y", "M"), "2020-01-01"),
        (labels("%YM%m", "M"), "2020-01-01"),
        (labels("%Y Q%q", "Q"), "2026-01-01"),
        ([f"2020-W{week:02}" for week in range(20, 54)], "2021-01-04"),
        (list(range(44_950, 44_988)), "2023-03-03"),
        (list(range(1990, 2020)), 2020),
        ([k * 1e18 for k in range(1, 20)], 2e19),
        ([k * 1e-12 for k in range(1, 20)], 2e-11),
    ],
)
def test_labels_and_numbers_are_continued(times, first):
    assert next_times(times)[0] == first


@pytest.mark.parametrize(
    ("zone", "written"),
    [
        (None, "2021-01-04T00:00:00"),
        ("UTC", "2021-01-04T00:00:00Z"),
        ("Europe/London", "2021-01-04T00:00:00+00:00"),
        ("America/St_Johns", "2021-01-04T00:00:00-03:30"),
    ],
)
def test_midnight_is_written_like_the_other_hours(zone, written):
    times = pd.Series(pd.date_range("2021-01-01", periods=72, freq="h", tz=zone))
    assert next_times(times, 1) == [written]
    step = panel_of(times).step
    assert step.moments(panel_of(times).last_times).to_list() == [times.iloc[-1]]


def test_local_midnights_that_are_written_as_text_or_in_utc():
    times = pd.date_range("2021-02-01", "2021-10-30", tz="Europe/Berlin")
    as_text = next_times([time.isoformat() for time in times], 2)
    assert as_text == ["2021-10-31T00:00:00+02:00", "2021-11-01T00:00:00+01:00"]
    in_utc = next_times(pd.Series(times.tz_convert("UTC")), 2)
    assert in_utc == ["2021-10-30T22:00:00Z", "2021-10-31T23:00:00Z"]


@pytest.mark.parametrize("frequency", ["h", "15min"])
def test_the_hour_that_autumn_repeats_is_the_next_hour(frequency):
    times = pd.date_range("2021-10-28", "2021-11-02", freq=frequency, tz="Europe/London")
    clocks = pd.Series(times.tz_localize(None))
    panel = panel_of(clocks, timezone="Europe/London")
    np.testing.assert_array_equal(panel.values, np.arange(len(times)) % 5 + 0.5)
    assert next_times(clocks, 1) == [(clocks.iloc[-1] + times.freq).isoformat()]
    with pytest.raises(GBDTError, match="2021-10-29T01:00:00: two rows"):
        panel_of(pd.concat([clocks, pd.Series([pd.Timestamp("2021-10-29 01:00")])]))


def test_hours_of_the_wall_clock_stay_across_a_change():
    times = pd.date_range("2021-03-01", "2021-10-30 18:00", freq="6h").tz_localize("Europe/Berlin")
    assert next_times(pd.Series(times), 2)[1] == "2021-10-31T06:00:00+01:00"


@pytest.mark.parametrize("frequency", ["10s", "min", "h", "D", "B", "bh", "MS"])
def test_stamps_that_jitter_stand_for_round_times(frequency):
    times = pd.date_range("2021-01-04", periods=203, freq=frequency)
    jitter = pd.to_timedelta(np.random.default_rng(0).uniform(-2, 2, 200).round(3), "s")
    assert list(pd.to_datetime(next_times(pd.Series(times[:200] + jitter)))) == list(times[200:])


def test_a_logger_that_drifts_keeps_its_step():
    gaps = 300 + np.random.default_rng(0).uniform(-2, 3, 500)
    panel = panel_of(pd.Series(pd.to_datetime(1.6e9 + gaps.cumsum().round(), unit="s")))
    assert (panel.step.describe(), len(panel.values)) == ("5 minutes", 500)


def test_short_saturdays_and_uneven_hours():
    hours = pd.date_range("2021-01-04", "2021-02-06 11:00", freq="h")
    closes = np.array([17, 17, 17, 17, 17, 13, 0])[hours.day_of_week]
    open_hours = pd.Series(hours[(hours.hour >= 9) & (hours.hour < closes)])
    assert next_times(open_hours, 2) == ["2021-02-06T12:00:00", "2021-02-08T09:00:00"]
    shows = [f"2021-01-{day:02} {at}" for day in range(1, 21) for at in ("14:00", "17:10", "20:45")]
    assert next_times(shows, 2) == ["2021-01-21T14:00:00", "2021-01-21T17:10:00"]


def test_a_few_open_sundays_do_not_open_them_all():
    days = pd.date_range("2020-06-01", "2021-05-29")
    is_advent = (days > "2020-12-05") & (days < "2020-12-21")
    assert next_times(pd.Series(days[(days.day_of_week < 6) | is_advent]), 1) == ["2021-05-31"]
    is_new = days > "2021-05-08"
    assert next_times(pd.Series(days[(days.day_of_week < 6) | is_new]), 1) == ["2021-05-30"]


def test_gaps_alone_close_no_day_and_no_hour():
    random = np.random.default_rng(0)
    for frequency, n_steps, step in [("D", 40, "1 day"), ("h", 400, "1 hour")] * 15:
        times = pd.Series(pd.date_range("2021-01-01", periods=n_steps, freq=frequency))
        assert panel_of(times[random.random(n_steps) < 0.7]).step.describe() == step


def test_rare_sales_keep_every_day_if_zeros_are_left_out():
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.cumsum([0, 5, 3, 11, 4, 9, 3, 6]), "D")
    assert panel_of(pd.Series(days), gaps="zero").step.describe() == "1 day"
    days = pd.date_range("2020-06-01", "2021-05-29")
    days = days[(days.day_of_week < 6) | (days == "2020-12-20")]
    assert np.isfinite(panel_of(pd.Series(days), gaps="zero").values).sum() == len(days)


def test_days_within_a_month():
    thirtieths = [pd.Timestamp("2019-01-30") + pd.DateOffset(months=k) for k in range(26)]
    assert next_times(pd.Series(thirtieths), 1) == ["2021-03-30"]
    paydays = [offsets.BDay().rollback(day.replace(day=25)) for day in thirtieths]
    assert next_times(pd.Series(paydays), 2) == ["2021-03-25", "2021-04-23"]
    # Good Friday was the last working day of March 2018.
    closes = pd.date_range("2017-01-01", "2019-08-31", freq="BME").to_series()
    closes["2018-03-30"] = pd.Timestamp("2018-03-29")
    assert next_times(closes) == ["2019-09-30", "2019-10-31", "2019-11-29"]
