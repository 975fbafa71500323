"""Forecasts on the page: the form, its preview, and the charts of many series."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.app.ui.pages import (
    MARKUP,
    cells,
    chart,
    choose,
    download,
    drawn,
    section,
    settled,
    shown_model,
    tick,
)

DAYS = (np.datetime64("2024-01-01") + np.arange(43)).astype(str)
LAST_KNOWN = str(DAYS[-4])
NAMES = {"task": "forecast", "target": "sales", "time": "day", "series": "shop", "horizon": 3}


def sales(shops):
    rng, n_rows = np.random.default_rng(0), len(shops) * len(DAYS)
    promo = rng.integers(2, size=n_rows)
    columns = {
        "shop": np.repeat(shops, len(DAYS)),
        "day": np.tile(DAYS, len(shops)),
        "promo": promo,
        "customers": rng.integers(90, size=n_rows),
        "sales": 1 + rng.poisson(2 + 4 * promo),
    }
    table = pl.DataFrame(columns)
    return table.filter(pl.col("day") <= LAST_KNOWN), table.filter(pl.col("day") > LAST_KNOWN)


def trained(client, table, **options):
    form = NAMES | {"n_estimators": 5} | options
    response = client.post("/models", data=form, files={"file": table.write_csv().encode()})
    assert response.status_code == 201, response.text
    return f"models/{response.json()['id']}"


def forecast_form(visit, table):
    page = visit("train")
    choose(page, table.write_csv())
    page.get_by_label("Kind of answer").select_option("forecast")
    page.get_by_label("Steps ahead").fill("3")
    return page


def control(page, label):
    return page.get_by_label(label).filter(visible=True).first


def roles(page):
    settled(page)
    return {row[0]: row[2] for row in cells(section(page, "How the columns are read"))}


def train(page, client):
    page.get_by_role("button", name="Train", exact=True).click()
    return shown_model(page, client)


def test_the_preview_is_what_training_does_with_a_planners_options(visit, client):
    past, _ = sales(["Oslo", "Rome"])
    page = forecast_form(visit, past.filter(pl.col("customers") < 75).with_columns(share=2))
    control(page, "Column to predict").select_option("sales")
    control(page, "Column of dates").select_option("day")
    tick(page, "Columns that name a series", "shop")
    expect(page.get_by_role("alert")).to_contain_text("“An absent date means”")
    control(page, "An absent date means").select_option("zero")
    expect(page.get_by_text("No column is known ahead.")).to_be_visible()

    ahead = page.get_by_role("group", name="Known ahead")
    expect(ahead.locator("label:visible")).to_have_text(["promo", "customers", "share"])
    ahead.get_by_label("promo").check()
    control(page, "Holidays of the country").fill("US")
    page.get_by_text("More options").click()
    control(page, "Weight").select_option("share")
    control(page, "Loss").select_option("poisson")
    control(page, "Effort").select_option("fast")
    assert roles(page) == {
        "shop": "series",
        "day": "time",
        "promo": "input, known ahead",
        "customers": "input, past only",
        "sales": "target",
        "share": "weight",
    }
    expect(page.get_by_label("As customers rises")).to_be_hidden()

    model = train(page, client)
    assert (model["params"]["loss"], model["params"]["effort"]) == ("poisson", "fast")
    assert model["provenance"]["options"]["weight"] == "share"
    facts = dict(cells(section(page, "What the forecast reads")))
    assert (facts["Known ahead"], facts["Past only"]) == ("promo", "customers")
    assert (facts["An absent date means"], facts["Holidays"]) == ("A value of 0", "US")
    metrics = {row[0] for row in cells(section(page, "Figures"))}
    assert metrics >= {"WAPE", "Pinball loss", "Coverage of the 90% interval"}


def test_a_column_for_each_series_with_the_time_in_parts(visit, client):
    months = np.arange(48)
    columns = {"month": months % 12 + 1, "year": 2020 + months // 12}
    page = forecast_form(visit, pl.DataFrame(columns | {"a": months % 12, "b": months % 6 + 0.5}))
    control(page, "The table has").select_option("series")
    tick(page, "Columns to predict", "a", "b")
    control(page, "Column of dates").select_option("year")
    control(page, "Next part of the time").select_option("month")
    assert roles(page) == {"month": "time", "year": "time", "a": "target", "b": "target"}
    answer = client.post(f"/models/{train(page, client)['id']}/forecast", json={}).json()
    assert (answer["series"][0], answer["times"][0]) == ("a", "2024-01-01")


def test_a_column_for_each_date(visit, client):
    past, _ = sales(["Oslo", "Rome"])
    page = forecast_form(visit, past.pivot("day", index="shop", values="sales"))
    control(page, "The table has").select_option("dates")
    expect(page.get_by_text("2 series, with a step of 1 day.")).to_be_visible()
    assert train(page, client)["forecast"]["series"] == ["shop"]


def test_a_chart_names_its_series_and_a_newer_table_can_be_put_away(visit, client):
    past, future = sales([MARKUP, *(f"Shop {k}" for k in range(59))])
    model = trained(client, past)
    page = visit(f"{model}/forecast")
    expect(page.get_by_role("heading", name=f"Forecast of {MARKUP}")).to_be_visible()
    box = page.get_by_role("combobox", name="Series")
    box.fill("no such shop")
    expect(page.get_by_role("alert")).to_contain_text("None of the 60 series")
    expect(chart(page, "Forecast")).to_have_count(0)

    box.fill("SHOP 17")
    page.get_by_label("Interval").select_option("80")
    page.get_by_label("Quantiles").fill("0.25, 0.75")
    page.get_by_label("Quantiles").blur()
    settled(page)
    asked = {"series_ids": ["Shop 17"], "interval": 0.8, "quantiles": [0.25, 0.75]}
    answer = client.post(f"/{model}/forecast", json=asked).json()
    own = drawn(page, "Forecast of Shop 17")
    assert [point["y"] for point in own["Forecast"]] == answer["predictions"]
    assert own["Quantile 0.75"][0]["y"] == answer["quantiles"][0][1]
    assert own["80% interval, high"][0]["y"] == answer["intervals"][0][1]
    assert b"quantile_0.25" in download(page, "Download every series").splitlines()[0]

    page.get_by_text("Forecast from a newer table").click()
    choose(page, future.write_csv(), "march.csv")
    expect(page.get_by_text('Forecasting from "march.csv".')).to_be_visible()
    assert drawn(page, "Forecast of Shop 17")["Forecast"][0]["x"] > own["Forecast"][-1]["x"]
    page.get_by_role("button", name="Forecast without it").click()
    expect(page.get_by_text("march.csv")).to_have_count(0)
    assert drawn(page, "Forecast of Shop 17") == own


def test_a_model_that_reads_ahead_asks_for_a_table_and_is_measured_by_step(visit, client):
    past, future = sales(["Oslo", "Rome"])
    model = trained(client, past, known_ahead="promo")
    page = visit(f"{model}/forecast", refusals=[422])
    expect(page.get_by_text("must hold what is known ahead: promo")).to_be_visible()
    choose(page, future.drop("sales").write_csv())
    expect(page.get_by_role("alert")).to_contain_text("ticked under “Known ahead”")
    choose(page, future.select("shop", "day", "promo").write_csv())
    assert len(drawn(page, "Forecast of Oslo")["Forecast"]) == 3

    page.get_by_role("link", name="Evaluate").click()
    page.get_by_label("Segment by").select_option(label="Steps ahead")
    choose(page, future.write_csv())
    expect(section(page, "By segment")).to_be_visible()
    counts = [row[:2] for row in cells(section(page, "By segment"))]
    assert counts == [["1", "2"], ["2", "2"], ["3", "2"]]


@pytest.mark.parametrize("offset", ["+09:00", "-05:00"])
def test_a_chart_shows_the_local_time(visit, client, offset):
    past, _ = sales(["Oslo"])
    model = trained(client, past.with_columns(pl.col("day") + f"T08:00:00{offset}"))
    page = visit(f"{model}/forecast")
    first = drawn(page, "Forecast of Oslo")["Forecast"][0]["x"]
    assert np.datetime64(first, "ms") == np.datetime64(f"{DAYS[-3]}T08:00")


def test_the_dependence_of_counts_is_plotted_on_the_scale_that_it_names(visit, client):
    past, _ = sales(["Oslo", "Rome"])
    model = trained(client, past, known_ahead="promo", loss="poisson")
    page = visit(f"{model}/columns")
    page.get_by_role("combobox", name="Column").select_option("promo")
    settled(page)
    points = drawn(page, "Dependence on promo")["log of the ratio to the series' level"]
    curve = client.get(f"/{model}/dependence", params={"feature": "promo"}).json()
    assert [point["y"] for point in points] == curve["raw"]
