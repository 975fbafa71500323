"""The training form: what it refuses, how that is mended, and whose choices it keeps."""

from pathlib import Path

from playwright.sync_api import expect

from app.requests.options import known_options
from app.requests.titles import TITLES
from app.requests.training import RetrainRequest
from tests.app.ui.pages import choose, shown_model, tick

SIGNED = "x,y\n" + "".join(f"{i % 9},{i - 5}\n" for i in range(40))


def filled(visit, table, target, name="table.csv", page=None):
    page = page or visit("train", refusals=[400, 422])
    choose(page, table, name)
    page.get_by_label("Column to predict").select_option(target)
    page.get_by_text("More options", exact=True).click()
    page.get_by_label("Effort").select_option("fast")
    return page


def press_train(page, **how):
    page.get_by_role("button", name="Train", exact=True).click(**how)


def test_the_service_gives_the_titles_and_the_option_that_it_refuses(client):
    assert TITLES.keys() <= known_options(RetrainRequest).keys()
    parameters = client.get("/openapi.json").json()["paths"]["/models"]["post"]["parameters"]
    titles = {each["name"]: each["schema"].get("title") for each in parameters}
    assert titles["missing_values"] == "Also missing"
    refusal = client.post("/models", json={"X": [[1], [2]], "y": [1, 2], "quantiles": [5]})
    assert (refusal.status_code, refusal.json()["option"]) == (422, "quantiles")


def test_several_targets_are_ticked_and_their_gaps_dropped(visit, client):
    page = filled(visit, Path("examples/penguins.csv").read_bytes(), "sex")
    page.get_by_label("Kind of answer").select_option("multioutput")
    press_train(page)
    expect(page.get_by_text("Tick the “Columns to predict”.")).to_be_visible()
    tick(page, "Columns to predict", "body_mass_g", "bill_depth_mm")
    page.get_by_label("Drop the rows that have no target").check()
    page.get_by_label("Search for splits").select_option("exact")
    press_train(page)
    model = shown_model(page, client)
    assert (model["n_rows"], model["mode"]) == (342, "auto")
    assert model["params"]["split_search"] == "exact"


def test_what_cannot_be_learnt_is_refused_in_the_form_and_mended_there(visit, client):
    page = visit("train", refusals=[400, 422])
    choose(page, "x,y\n", "empty.csv")
    expect(page.get_by_role("alert")).to_contain_text("no rows")
    expect(page.get_by_role("button", name="Train", exact=True)).to_have_count(0)

    rows = "".join(f"{i % 7},same,{1 + i * 7 % 31},{1 + i % 2}\n" for i in range(60))
    filled(visit, "x,kind,days,status\n" + rows, "kind", page=page)
    press_train(page)
    expect(page.get_by_role("alert")).to_have_count(2)
    expect(page.get_by_role("alert").first).to_contain_text("“Column to predict”")
    page.get_by_label("Column to predict").select_option("days")
    page.get_by_label("Kind of answer").select_option("survival")
    page.get_by_label("Column of events").select_option("status")
    expect(page.get_by_role("alert")).to_contain_text("Set “Value that marks the event” to")
    page.get_by_label("Value that marks the event").fill("2")
    press_train(page)
    assert shown_model(page, client)["task"] == "survival"


def test_a_list_keeps_its_commas_and_a_slow_click_is_not_lost(visit, client):
    cells = ["-999,0", "0", "1,5", "2,5"]
    table = "a;y\n" + "".join(f"{cells[i % 4]};{i}\n" for i in range(40))
    page = filled(visit, table, "y")
    page.get_by_text("Reading options", exact=True).click()
    page.get_by_label("Also missing").fill("-999,0")
    page.get_by_label("Also missing").blur()
    n_missing = page.get_by_role("row", name="a number").locator("td").nth(2)
    expect(n_missing).to_have_text("10")
    choose(page, table + "-999,0;40\n")
    expect(n_missing).to_have_text("11")
    page.get_by_label("Another item").fill("2,5")
    press_train(page, delay=400)
    options = shown_model(page, client)["provenance"]["options"]
    assert options["missing_values"] == ["-999,0", "2,5"]


def test_a_refused_value_names_its_control_and_each_model_keeps_its_form(visit):
    page = filled(visit, SIGNED, "y", "first.csv")
    page.get_by_label("Quantiles").fill("5")
    page.get_by_text("More options", exact=True).click()
    press_train(page)
    expect(page.get_by_role("alert")).to_contain_text("“Quantiles” under “More options” is")
    expect(page.get_by_label("Quantiles")).to_be_focused()
    page.get_by_label("Quantiles").fill("")
    page.get_by_label("Loss").select_option("poisson")
    press_train(page)
    expect(page.get_by_role("link", name="Train again")).to_be_visible()
    first = page.url

    page.evaluate("location.hash = '#/train'")
    filled(visit, SIGNED, "x", "second.csv", page)
    page.goto(first)
    page.get_by_role("link", name="Train again").click()
    expect(page.get_by_text("first.csv")).to_be_visible()
    expect(page.get_by_label("Loss")).to_have_value("poisson")
    page.goto(first)
    page.reload()
    expect(page.get_by_role("link", name="Train a new model")).to_be_visible()


def test_a_retraining_leaves_out_a_column_that_the_table_lacks(visit, client):
    rows = [(i % 9, i % 4, i * 7 % 11, i % 9 + i % 4) for i in range(40)]
    table = "x,z,note,y\n" + "".join(f"{x},{z},{note},{y}\n" for x, z, note, y in rows)
    form = {"target": "y", "ignore": "note", "n_estimators": 3}
    parent = client.post("/models", data=form, files={"file": table.encode()}).json()
    page = visit(f"models/{parent['id']}/retrain", refusals=[422])
    choose(page, "x,note,y\n" + "".join(f"{x},{note},{y}\n" for x, _, note, y in rows))
    expect(page.get_by_role("group").locator(".check:visible")).to_have_text(["z"])
    tick(page, "Columns to leave out", "z")
    page.get_by_role("button", name="Retrain").click()
    assert [feature["name"] for feature in shown_model(page, client)["features"]] == ["x"]
