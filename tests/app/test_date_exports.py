"""Dates in SQL and in ONNX are read as the service reads them."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from gbdt_core.any_model.exchange import write_model
from gbdt_core.data import as_table
from gbdt_core.errors import GBDTError
from gbdt_core.model.formats.stored import from_stored, to_stored
from tests.core.fitting import fit
from tests.core.model.formats.test_onnx import session_for

NEW_YORK = "America/New_York"
YEAR = pd.date_range("2024-01-01", periods=1200, freq="7h", tz=NEW_YORK)
DAYS = pd.date_range("2024-01-01", periods=300)
TRAININGS = {
    "timezone": (YEAR.tz_localize(None), {"timezone": NEW_YORK}),
    "no zone": (YEAR.tz_localize(None), {}),
    "UTC": (YEAR.tz_convert("UTC"), {}),
    "one offset": (YEAR.tz_convert("Asia/Kolkata"), {}),
    "summer time": (YEAR, {}),
    "days": (DAYS, {"timezone": "Asia/Tokyo"}),
}
LATER = pd.date_range("2024-03-09 20:00", periods=9, freq="h").append(
    pd.date_range("2024-03-10 02:30", "2024-11-04", periods=20).floor("min")
)
CLOCKS = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.250", "%I:%M:%S %p +0900"]
CLOCKS += [f"%H:%M:%S{zone}" for zone in ("Z", " UTC", "-04:00", "-05", "+05:30", "+00:00")]
TEXTS = [text for clock in CLOCKS for text in LATER.strftime(f"%Y-%m-%d {clock}")]
TEXTS += ["2024-11-03T01:30:00-05:00", "2024-11-03 01:30", "2024-03-05", "2024-07", None]


def trained(times, options, cells=None):
    y = times.hour.to_numpy() + 30.0 * times.day_of_week.to_numpy() + np.arange(len(times)) / 10
    cells = [time.isoformat() for time in times] if cells is None else cells
    return from_stored(to_stored(fit({"date": cells}, y, **options)))


def predict(model, cells):
    return model.predict(model.encode(as_table({"date": cells}))).fields["predictions"]


@pytest.fixture(params=["duckdb", "postgresql", "sqlite"])
def run(request):
    """Scores cells of one type by a model's SQL, in a session that is not in UTC."""
    dialect = request.param
    if dialect == "postgresql":
        engine = psycopg.connect(request.getfixturevalue("postgres").new_database())
    else:
        engine = duckdb.connect() if dialect == "duckdb" else sqlite3.connect(":memory:")
    if dialect != "sqlite":
        engine.execute("SET TIME ZONE 'Australia/Adelaide'")

    def score(model, cells, kind):
        rows = [f"({n}, '{cell}')" if cell else f"({n}, NULL)" for n, cell in enumerate(cells)]
        engine.execute("DROP TABLE IF EXISTS t")
        engine.execute(f"CREATE TABLE t (n INTEGER, date {kind})")
        engine.execute(f"INSERT INTO t VALUES {', '.join(rows)}")
        statement = write_model(model, "sql", dialect=dialect, table="t", keep=["n"]).decode()
        return [prediction for _, prediction in sorted(engine.execute(statement).fetchall())]

    with closing(engine):
        yield score


@pytest.mark.parametrize("training", TRAININGS)
def test_sql_reads_zones_and_clocks(run, training):
    model = trained(*TRAININGS[training])
    clocks = LATER.strftime("%Y-%m-%d %H:%M:%S").tolist()
    instants = [f"{clock}+00:00" for clock in clocks]
    for cells, kind in ((TEXTS, "TEXT"), (clocks, "TIMESTAMP"), (instants, "TIMESTAMPTZ")):
        np.testing.assert_allclose(run(model, cells, kind), predict(model, cells), 0, 1e-9)


def test_sql_reads_dates_in_digits(run):
    serials = (DAYS - pd.Timestamp("1899-12-30")).days
    for numbers in (DAYS.strftime("%Y%m%d"), DAYS.strftime("%Y%m"), serials):
        cells = numbers.astype(int).tolist()
        model = trained(DAYS, {}, cells)
        for kind in ("INTEGER", "FLOAT8", "TEXT"):
            np.testing.assert_allclose(run(model, cells, kind), predict(model, cells), 0, 1e-9)
        with pytest.raises(GBDTError, match="as dates"):
            write_model(model, "onnx")


@pytest.mark.parametrize(
    ("frequency", "forms"),
    [
        ("Q", ["%Y Q%q", "%YQ%q", "Q%q %Y", "%qQ%y"]),
        ("M", ["%b-%y", "%YM%m", "%m/%Y", "%Y-%m", "%B %Y", "%Y %b", "%Y年%m月"]),
        ("W", ["%G-W%V", "%GW%V", "W%V %G"]),
    ],
)
def test_sql_reads_labels_of_periods(run, frequency, forms):
    periods = pd.period_range("1998-09-01", periods=120, freq=frequency)
    labelled = periods.start_time if frequency == "W" else periods  # a Period has no %G
    model = trained(periods.start_time, {}, labelled.strftime(forms[0]).tolist())
    cells = [label for form in forms for label in labelled.strftime(form)]
    cells += ["2000-02-15", "2000-03-01 08:00", None]
    np.testing.assert_allclose(run(model, cells, "TEXT"), predict(model, cells), 0, 1e-9)
    with pytest.raises((duckdb.Error, psycopg.Error, sqlite3.Error), match="ISO 8601"):
        run(model, ["2000 Q5"], "TEXT")


@pytest.mark.parametrize("cell", ["03/04/2024", "2024-03-04 05:00:00 EST", "20240304"])
def test_sql_fails_on_what_it_would_have_to_guess(run, cell):
    with pytest.raises((duckdb.Error, psycopg.Error, sqlite3.Error), match="ISO 8601"):
        run(trained(*TRAININGS["no zone"]), [cell], "TEXT")


@pytest.mark.parametrize("training", ["timezone", "one offset", "summer time", "UTC"])
def test_onnx_takes_instants_and_finds_their_local_time(training):
    model = trained(*TRAININGS[training])
    times = pd.date_range("2024-03-09", "2024-11-05", freq="30min", tz="UTC")
    seconds = np.array([*(time.timestamp() for time in times), np.nan])
    [theirs] = session_for(model).run(None, {"date": seconds[:, None]})
    np.testing.assert_allclose(theirs, predict(model, pd.Series([*times, pd.NaT])), 0, 1e-9)


@pytest.mark.parametrize("export", ["sql", "onnx"])
def test_times_of_many_places_are_not_exported(export):
    cells = [f"{time:%Y-%m-%dT%H:%M}+0{k % 3}:00" for k, time in enumerate(YEAR)]
    with pytest.raises(GBDTError, match=r"own offset.*timezone"):
        write_model(trained(YEAR, {}, cells), export)


def test_a_peak_that_was_learnt_in_winter_stays_at_eight_in_summer():
    winter = pd.date_range("2024-01-01", periods=24 * 30, freq="h")
    model = fit(
        {"date": winter.to_numpy()},
        100.0 * (winter.hour == 8) + 0.5,
        timezone=NEW_YORK,
        task="regression",
    )
    spring = pd.date_range("2024-03-25", periods=24, freq="h")
    for times in (spring, spring.tz_localize(NEW_YORK).tz_convert("UTC")):
        assert predict(model, pd.Series(times)).argmax() == 8
