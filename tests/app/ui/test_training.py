"""Training from the page, and the list of models."""

import io
import os
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect

from tests.app.ui.pages import (
    MARKUP,
    chart,
    choose,
    download,
    drawn,
    settled,
    shown_model,
    tick,
    trained,
)

PENGUINS = Path("examples/penguins.csv")


def test_drop_a_file_train_and_delete(visit, client, houses):
    page = visit("train")
    dropped = page.evaluate_handle(
        """text => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "houses.csv"));
            return transfer;
        }""",
        houses.read_text(),
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_label(f"Read {MARKUP} as")).to_have_value("number")
    expect(page.get_by_label("Read sold as")).to_have_value("datetime")
    page.get_by_label("Read grade as").select_option("ignore")
    page.get_by_label("Column to predict").first.select_option("price")
    page.get_by_label(f"Read {MARKUP} as").select_option("category")
    page.get_by_text("More options").click()
    page.get_by_label("Column of time").select_option("sold")
    page.get_by_label("Effort").select_option("fast")
    page.get_by_label("Name", exact=True).press("Enter")

    expect(page.get_by_role("columnheader", name="Constant baseline")).to_be_visible()
    expect(chart(page, "Predicted against actual")).to_be_visible()
    path = page.url.partition("#")[2]
    model = client.get(path).json()
    assert [feature["name"] for feature in model["features"]] == [MARKUP, "city", "street", "sold"]
    assert model["features"][0]["type"] == "category"
    assert model["provenance"]["options"]["time"] == "sold"

    page.get_by_role("link", name="Models", exact=True).click()
    page.get_by_role("link", name="houses").click()
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url("**/#/")
    assert client.get(path).status_code == 404


def test_a_training_is_shown_live_and_can_be_cancelled(visit, client):
    x = np.random.default_rng(0).normal(size=(20_000, 4))
    endless = {"n_estimators": 100_000, "learning_rate": 0.001, "wait": False}
    model = client.post("/models", json={"X": x.tolist(), "y": x.sum(1).tolist(), **endless}).json()
    try:
        page = visit(f"models/{model['id']}")
        expect(page.get_by_text(re.compile(r"^\d+%"))).to_be_visible()
        assert drawn(page, "Loss by round")["Training rows"]
        page.get_by_role("button", name="Cancel").first.click()
        expect(page.get_by_text("This training was cancelled.")).to_be_visible()
    finally:
        client.delete(f"/models/{model['id']}")


def test_the_list_follows_models_that_come_and_go(visit, client, houses):
    page = visit()
    settled(page)
    path = trained(client, houses, target="price", name="came later")
    expect(page.get_by_role("link", name="came later")).to_be_visible()
    client.delete(f"/{path}").raise_for_status()
    expect(page.get_by_role("link", name="came later")).to_have_count(0)


def train_quickly(page, target):
    page.get_by_label("Column to predict").first.select_option(target)
    if not page.get_by_label("Effort").is_visible():
        page.get_by_text("More options").click()
    page.get_by_label("Effort").select_option("fast")
    page.get_by_role("button", name="Train", exact=True).click()


def test_choices_outlast_a_reading_option_and_a_category_target_is_a_classifier(visit, client):
    page = visit("train")
    rows = "".join(f"{i % 7},{i % 5},{i},{1 + i % 3}\n" for i in range(60))
    choose(page, "[1],{},constructor,grade\n" + rows)
    page.get_by_label("Column to predict").first.select_option("grade")
    expect(page.get_by_text("The task is regression")).to_be_visible()
    page.get_by_label("Read grade as").select_option("category")
    page.get_by_label("Read [1] as").select_option("ignore")
    page.get_by_label("Name", exact=True).fill("   ")
    expect(page.get_by_text("The task is multiclass (1, 2, 3)")).to_be_visible()

    page.get_by_text("Reading options").click()
    page.get_by_label("Also missing").fill("4")
    page.get_by_label("Also missing").press("Tab")
    expect(page.get_by_role("row", name="{}")).to_contain_text("12")
    expect(page.get_by_label("Read [1] as")).to_have_value("ignore")
    expect(page.get_by_label("Column to predict").first).to_have_value("grade")
    train_quickly(page, "grade")
    model = shown_model(page, client)
    assert (model["task"], model["name"]) == ("multiclass", None)
    assert [feature["name"] for feature in model["features"]] == ["{}", "constructor"]


def test_reading_options_start_afresh_with_each_file(visit):
    page = visit("train")
    choose(page, "a;y\n1,5;1\n2,5;2\n")
    page.get_by_text("Reading options").click()
    page.get_by_label("Decimal mark").select_option(",")
    expect(page.get_by_text("Reading options: Decimal mark")).to_be_visible()
    choose(page, "b,y\n5.881,1\n2.5,2\n", "other.csv")
    expect(page.get_by_role("row", name="b number")).to_contain_text("5.881")
    expect(page.get_by_label("Decimal mark")).to_have_value("")


def test_gaps_in_the_target_are_told_beforehand(visit, client):
    page = visit("train")
    choose(page, PENGUINS.read_bytes())
    train_quickly(page, "sex")
    expect(page.get_by_text('"sex" is missing in 11 rows')).to_be_visible()
    assert page.url.endswith("#/train")
    page.get_by_label("Drop the rows that have no target").check()
    page.get_by_label("As body_mass_g rises").select_option("1")
    page.get_by_role("button", name="Train", exact=True).click()
    model = shown_model(page, client)
    assert (model["n_rows"], model["params"]["monotone"]) == (333, {"body_mass_g": 1})


def test_a_failure_keeps_the_form(visit, client):
    page = visit("train")
    choose(page, "x,y\n" + "".join(f"{i % 9},{i - 5}\n" for i in range(40)))
    page.get_by_text("More options").click()
    page.get_by_label("Loss").select_option("poisson")
    train_quickly(page, "y")
    page.get_by_role("link", name="Train again").click()
    expect(page.get_by_label("Column to predict").first).to_have_value("y")
    page.get_by_label("Loss").select_option("")
    page.get_by_role("button", name="Train", exact=True).click()
    assert shown_model(page, client)["params"]["effort"] == "fast"


def test_sheets_and_encodings_are_lists(visit):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line in (["About", "these data"], ["They were", "gathered"], ["last", "year"]):
        book.active.append(line)
    sheet = book.create_sheet("Sales")
    for line in (["units", "price"], [1, 2], [3, 4]):
        sheet.append(line)
    book.save(file)
    page = visit("train", refusals=[400])
    choose(page, file.getvalue(), "book.xlsx")
    page.get_by_label("Sheet").select_option("Sales")
    expect(page.get_by_role("rowheader", name="units")).to_be_visible()

    choose(page, "größe,y\n1,2\n".encode("cp1252"))
    expect(page.get_by_role("alert")).to_contain_text("or set “Encoding” under “Reading options”.")
    page.get_by_label("Encoding").select_option(label="Western European (Windows)")
    expect(page.get_by_role("rowheader", name="größe")).to_be_visible()


def test_the_true_cause_is_given_for_an_image_and_a_changed_file(visit, tmp_path):
    page = visit("train", refusals=[415, "ERR_UPLOAD_FILE_CHANGED"])
    choose(page, page.screenshot(), "photo.png")
    expect(page.get_by_role("alert")).to_contain_text("An image is not supported.")
    expect(page.get_by_role("alert")).not_to_contain_text("form field")

    (path := tmp_path / "rows.csv").write_text("x,y\n1,2\n2,3\n")
    page.locator("input[type=file]").set_input_files(path)
    page.get_by_label("Column to predict").first.select_option("y")
    expect(page.get_by_text("The task is")).to_be_visible()
    path.write_text("x,y\n1,2\n2,3\n3,4\n")
    os.utime(path, (1, 1))
    page.get_by_role("button", name="Train", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text('"rows.csv" has changed or moved')


def test_the_page_reconnects_after_a_restart(visit, start_server):
    own = start_server(drain_seconds=0, lease_seconds=2)
    x = np.random.default_rng(0).normal(size=(20_000, 4))
    endless = {"n_estimators": 100_000, "learning_rate": 0.001, "wait": False}
    model = own.client.post(
        "/models", json={"X": x.tolist(), "y": x.sum(1).tolist(), **endless}
    ).json()
    page = visit(f"models/{model['id']}", own.url, refusals=["net::ERR_", 404, 503])
    expect(page.get_by_text(re.compile(r"^\d+%"))).to_be_visible()
    own.kill()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    own.start(same_port=True)
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    expect(page.get_by_text("The training was interrupted, and began again.")).to_be_visible()
    own.client.delete(f"/models/{model['id']}").raise_for_status()
    expect(page.get_by_text("This model was deleted.")).to_be_visible()


def test_sixty_models_can_be_searched_and_renamed_and_the_place_is_kept(visit, start_app):
    own = start_app()
    body = {"X": [[1], [2], [3]], "y": [1, 2, 4], "n_estimators": 1, "name": "W" * 200}
    first = own.client.post("/models", json=body).json()["id"]
    for k in range(60):
        own.client.post(f"/models/{first}/copy", json={"name": f"copy {k}"}).raise_for_status()
    page = visit(url=own.url)
    page.get_by_role("button", name="Show more").click()
    link = page.get_by_role("link", name="copy 2", exact=True)
    link.scroll_into_view_if_needed()
    assert page.evaluate("document.querySelector('table').offsetWidth < innerWidth")
    place = page.evaluate("scrollY")
    link.click()
    page.get_by_text("Rename or tag").click()
    page.get_by_label("Name", exact=True).fill("the one")
    page.get_by_label("Tags").fill("live, 2026")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("the one")
    page.go_back()
    expect(page.get_by_role("link", name="the one")).to_be_in_viewport()
    assert page.evaluate("scrollY") == place > 0
    page.get_by_role("button", name="live").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_label("With the tag").fill("")
    page.get_by_label("Search").fill("copy 59")
    expect(page.locator("tbody th")).to_have_text(["copy 59"])


def test_a_forecast_is_trained_and_drawn_after_its_history(visit, client):
    days = np.datetime64("2024-01-01") + np.arange(90)
    lines = [
        f"{shop},{day},{base + k % 7 + k * 37 % 5 / 4}"
        for shop, base in (("Oslo", 9), ("Rome", 50))
        for k, day in enumerate(days)
    ]
    page = visit("train")
    choose(page, "\n".join(["shop,day,sales", *lines]))
    page.get_by_label("Kind of answer").select_option("forecast")
    page.get_by_label("Column of dates").select_option("day")
    tick(page, "Columns that name a series", "shop")
    page.get_by_label("Steps ahead").fill("7")
    page.get_by_label("Column to predict").first.select_option("sales")
    page.get_by_role("button", name="Train", exact=True).click()
    model = shown_model(page, client)
    page.get_by_role("link", name="Forecast").click()
    page.get_by_role("combobox", name="Series").select_option(label="Rome")
    settled(page)
    asked = {"series_ids": ["Rome"], "interval": 0.9}
    answer = client.post(f"/models/{model['id']}/forecast", json=asked).json()
    series = drawn(page, "Forecast")
    assert [point["y"] for point in series["Forecast"]] == answer["predictions"]
    assert series["90% interval, high"][0]["y"] == answer["intervals"][0][1]
    assert series["History"][-1]["x"] < series["Forecast"][0]["x"]
    assert drawn(page, "Waterfall")["undefined"][-1][1] == pytest.approx(answer["predictions"][0])
    assert len(download(page, "Download every series").splitlines()) == 15
