"""Numbers and dates as people write them."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdt_core.data import TableOptions, as_table
from gbdt_core.data.encoding import Encoder
from gbdt_core.errors import GBDTError
from tests.core.data.learning import prepare


def learn(options=None, **columns):
    n_rows = len(next(iter(columns.values())))
    table = as_table(columns | {"y": np.arange(n_rows) + 0.5})
    return prepare(table, TableOptions(target="y", **options or {}))


@pytest.fixture(params=["few", "bulk"])
def read(request):
    """A column's values. Long Polars columns are read by other code than short lists are."""

    def values(cells, **options):
        column = cells if request.param == "few" else pl.Series(cells * 150)
        data = learn(options, x=column)
        assert data.schema.columns[0].type != "category"
        return data.values[: len(cells), 0].tolist()

    return values


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\N{NO-BREAK SPACE}234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("1.234.567", 1234567),
        ("0,125", 0.125),
        ("12.3%", 0.123),
        ("12,3 %", 0.123),
        ("$1,200.00", 1200),
        ("-$5", -5),
        ("5,50 €", 5.5),
        ("(3.50)", -3.5),
        ("3.5-", -3.5),
        ("\N{MINUS SIGN}3", -3),
        ("\uff11\uff12", 12),
        (" 1.5E+3 ", 1500),
        (".5", 0.5),
        ("-inf", -np.inf),
    ],
)
def test_numbers(read, text, value):
    assert read([text, "0"]) == [value, 0]


@pytest.mark.parametrize("text", ["", " ", "NA", "n/a", "NaN", "NULL", "None", "-", "?", "#DIV/0!"])
def test_missing_among_numbers(read, text):
    np.testing.assert_array_equal(read(["1", text, "2"]), [1, np.nan, 2])


@pytest.mark.parametrize("text", ["1,23,4", "1.2.3", "12 kg", "--5", "(5", "10²", "1_000", "0x1F"])
def test_what_is_no_number(text):
    assert learn(x=[text, "7"]).schema.columns[0].type == "category"


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31",
        "2024-01-31T13:05:09Z",
        "2024-01-31 13:05:09.250",
        "2024-01-31T13:05:09+05:30",
        "2024-01-31T13:05:09-0400",
        "2024-01-31 13:05",
        "2024-01-31 13:05:09 UTC",
        "2024/1/31",
        "1/31/2024 1:05 PM",
        "1/31/2024 12:05:09 AM",
        "1/31/24",
        "31.01.2024 13:05",
        "31-Jan-24",
        "31 January 2024",
        "Jan 31, 2024",
        "Wed, 31 Jan 2024 13:05:09 GMT",
        "2024-02",
    ],
)
def test_dates_agree_with_pandas(read, text):
    expected = pd.Timestamp(text)
    in_its_zone = pd.Timestamp("2020-05-05", tz=expected.tz)
    assert read([text, "2020-05-05"]) == [expected.timestamp(), in_its_zone.timestamp()]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)), min_size=2, unique=True))
def test_dates_are_the_same_in_every_container(moments):
    expected = [moment.replace(tzinfo=UTC).timestamp() for moment in moments]
    texts = [moment.isoformat() for moment in moments]
    zoned = pd.Series(moments).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for column in (moments, texts, pl.Series(texts * 150), pl.Series(moments), zoned):
        assert learn(x=column).values[: len(moments), 0].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (["1,234", "5,678"], "decimal"),
        (["03/04/2024", "05/06/2024"], "date_order"),
        (["24-03-15", "23-04-20"], "date_order"),
        (["03/04/2024", "13/01/2024", "01/13/2024"], "date_order"),
    ],
)
def test_ambiguity_is_refused_with_its_option(read, cells, option):
    with pytest.raises(GBDTError, match=f'"x", row 1: "{cells[0]}".*{option}'):
        read(cells)


def test_an_option_settles_it(read):
    assert read(["1,234", "5"], decimal=".") == [1234, 5]
    assert read(["1,234", "5"], decimal=",") == [1.234, 5]
    assert read(["1.234", "5"], decimal=",") == [1234, 5]
    for order, day in {"dmy": "2005-04-03", "mdy": "2005-03-04", "ymd": "2003-04-05"}.items():
        assert read(["03/04/05", "01/01/01"], date_order=order)[0] == pd.Timestamp(day).timestamp()


def test_an_option_that_the_cells_contradict_is_refused(read):
    with pytest.raises(GBDTError, match=r'row 2: "01/13/2024".*date_order'):
        read(["03/04/2024", "01/13/2024"], date_order="dmy")


def test_other_cells_settle_it(read):
    assert read(["1,234", "0,5"]) == [1.234, 0.5]
    assert read(["1.234", "0,5"]) == [1234, 0.5]
    assert read(["1.234", "5"]) == [1.234, 5]
    assert learn(a=["1.234", "5"], b=["0,5", "2"]).values[0].tolist() == [1234, 0.5]


def test_a_real_number_is_never_in_doubt():
    assert learn(x=[1.234, "0,5"]).values[:, 0].tolist() == [1.234, 0.5]


def test_training_settles_a_later_table_unless_that_speaks_for_itself():
    schema = learn(x=["0,5", "2"], day=["31/01/2024", "01/12/2024"]).schema
    april, march = (pd.Timestamp(day).timestamp() for day in ("2024-04-03", "2024-03-04"))
    doubtful = {"x": ["1,234"], "day": ["03/04/2024"]}
    assert Encoder(schema).encode(as_table(doubtful)).values.tolist() == [[1.234, april]]
    clear = {"x": ["1,234", "0.5"], "day": ["03/04/2024", "03/24/2024"]}
    table = TableOptions(date_order="mdy").apply(as_table(clear))
    assert Encoder(schema).encode(table).values[0].tolist() == [1234, march]


def test_percent_signs_must_not_change_the_scale():
    plain, signed = learn(x=[12.0, 30.0]).schema, learn(x=["12%", "30%"]).schema
    assert Encoder(signed).encode(as_table({"x": ["20%", 0.2]})).values[:, 0].tolist() == [0.2, 0.2]
    with pytest.raises(GBDTError, match=r'"20%".*no percent signs'):
        Encoder(plain).encode(as_table({"x": ["20%"]}))
    with pytest.raises(GBDTError, match=r'"20" has no percent sign'):
        Encoder(signed).encode(as_table({"x": ["20"]}))


def test_dates_beyond_the_calendar_count_as_its_ends():
    days = pl.Series([2**31 - 1, 0], dtype=pl.Int32).cast(pl.Date)
    zoned = pl.Series([2**62, 0]).cast(pl.Datetime("us", "Asia/Tokyo"))
    ranges = [column["range"] for column in learn(a=days, b=zoned).schema.describe()]
    assert [(low, high[:7]) for low, high in ranges] == [("1970-01-01", "9999-12")] * 2
