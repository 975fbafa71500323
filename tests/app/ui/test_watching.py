"""The tab on which a live model is watched, over several days."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from app.settings import Settings
from app.store import Store
from app.store.tables import kept_predictions, served_days
from tests.app.ui.pages import cells, chart, choose, drawn, section, settled


def flats(n_rows, seed, scale=1):
    rng = np.random.default_rng(seed)
    area = rng.normal(100, 20, n_rows)
    ids = [f"{seed}-{k}" for k in range(n_rows)]
    return pl.DataFrame({"id": ids, "area": scale * area, "rent": area + rng.normal(0, 5, n_rows)})


def day(n_ago):
    return str(datetime.now(UTC).date() - timedelta(n_ago))


def serve(client, name, rows, **options):
    body = {"data": rows.to_dicts(), "row_id": "id"} | options
    return client.post(f"/models/{name}/predict", json=body).raise_for_status().json()


def backdate(server, model_id, n_days):
    """Move all that a model has served today into the past."""
    server.client.get(f"/models/{model_id}/monitor").raise_for_status()  # which stores the counts
    database = Store(Settings(data_dir=server.data_dir)).database
    with closing(database), database.writing() as connection:
        days = update(served_days).where(served_days.c.model_id == model_id)
        connection.execute(days.values(day=day(n_days)))
        kept = update(kept_predictions).where(kept_predictions.c.model_id == model_id)
        connection.execute(kept.values(served_at=kept_predictions.c.served_at - n_days * 86_400))


@pytest.fixture(scope="module")
def fit(train):
    data = flats(400, 0).drop("id").to_dict(as_series=False)
    return lambda: train(data=data, target="rent", n_estimators=20, folds=3)["id"]


def test_the_latest_day_is_the_headline_and_other_dates_can_be_chosen(visit, server, client, fit):
    model, usual, doubled = fit(), flats(600, 1), flats(40, 2, scale=2)
    answers = [serve(client, model, usual, interval=0.8)]
    backdate(server, model, 40)
    answers.append(serve(client, model, doubled, interval=0.8))
    page = visit(f"models/{model}/monitor", refusals=[422])
    headline = section(page, "Served rows")
    expect(headline).to_contain_text(f"40 rows on {day(0)}")
    expect(headline).to_contain_text("Drifted: area")
    assert cells(section(page, "Drift by day"))[1] == [day(40), "600", "nothing"]

    page.get_by_text("Add true outcomes").click()
    choose(page, pl.concat([usual, doubled]).with_columns(agent=pl.lit("Ada")).write_csv())
    expect(page.get_by_role("alert")).to_contain_text("Column of ids")
    page.get_by_label("Column of ids").fill("id")
    page.get_by_label("Column of ids").press("Enter")
    expect(page.get_by_text("640 outcomes joined")).to_be_visible()
    page.get_by_role("combobox", name="Metric").select_option("mae")
    errors, covered = [], []
    for answer, rows in zip(answers, (usual, doubled), strict=True):
        rent, (low, high) = rows["rent"].to_numpy(), np.transpose(answer["intervals"])
        errors.append(np.abs(rent - answer["predictions"]).mean())
        covered.append(np.mean((low <= rent) & (rent <= high)))
    assert [p["y"] for p in drawn(page, "Live metrics by day")["Live"]] == pytest.approx(errors)
    assert [p["y"] for p in drawn(page, "Coverage by day")["Covered"]] == pytest.approx(covered)

    page.get_by_label("Period").select_option("month")
    expect(chart(page, "Drift by month")).to_be_visible()
    page.get_by_label("Last day").fill(day(1))
    expect(headline).to_contain_text("Nothing has drifted")
    page.get_by_label("First day").fill(day(0))
    expect(page.get_by_role("alert")).to_contain_text("is after")
    page.get_by_label("First day").fill(day(2))
    expect(headline).to_contain_text("No rows were served on these days")


def test_an_alias_is_watched_across_its_moves(visit, server, client, fit):
    old, new = fit(), fit()
    client.put("/aliases/rents", json={"model_id": old}).raise_for_status()
    serve(client, "rents", flats(50, 1))
    backdate(server, old, 1)
    client.put("/aliases/rents", json={"model_id": new}).raise_for_status()
    serve(client, "rents", flats(9, 2, scale=100))
    page = visit(f"models/{new}/monitor")
    expect(section(page, "Served rows")).to_contain_text("rows to tell drift")
    page.get_by_label("Rows served by").select_option("rents")
    days = section(page, "Drift by day")
    expect(days).to_contain_text(old[:8])
    assert cells(days) == [
        [day(0), "9", "too few rows to tell", new[:8]],
        [day(1), "50", "nothing", old[:8]],
    ]
    client.delete("/aliases/rents").raise_for_status()


def test_an_imported_model_is_given_a_reference_table(visit, client, fit):
    exported = client.get(f"/models/{fit()}/export").content
    imported = client.post("/models/import", content=exported).json()["id"]
    page = visit(f"models/{imported}/monitor", refusals=[409, 422])
    expect(page.get_by_text("nothing to show without a reference")).to_be_visible()
    expect(page.get_by_text("Check a file for drift")).to_have_count(0)
    choose(page, flats(200, 1).drop("area").write_csv())
    page.get_by_role("button", name="Save a copy").click()
    expect(page.get_by_role("alert")).to_contain_text("area")

    choose(page, flats(200, 1).write_csv())
    settled(page)
    page.get_by_role("button", name="Save a copy").click()
    page.get_by_text("Check a file for drift").click()
    choose(page, flats(200, 2, scale=2).write_csv())
    expect(section(page, "This file")).to_contain_text("Drifted: area")
