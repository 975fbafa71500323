"""Reading, trying and looking after a model on the page."""

import csv
import json
import os
import re
import subprocess

import lightgbm
import numpy as np
import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.app.ui.pages import (
    LEVEL,
    MARKUP,
    cells,
    chart,
    choose,
    download,
    drawn,
    section,
    settled,
    shown_model,
)


def test_importance_dependence_and_trees(visit, regressor):
    page = visit(f"{regressor}/columns")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(chart(page, f"Importance: {MARKUP}")).to_be_visible()
    for column in (MARKUP, "city", "sold"):
        page.get_by_role("combobox", name="Column").select_option(column)
        expect(chart(page, f"Dependence on {column}")).to_be_visible()

    page.get_by_text("Show as a table").last.click()
    expect(section(page, "Dependence").locator("tbody td").first).to_have_text(
        re.compile(r"^2023-01-\d\d$")
    )
    page.get_by_role("combobox", name="Column").select_option("street")
    expect(page.get_by_text("the 30 commonest of its 60 levels")).to_be_visible()

    page.get_by_role("link", name="Trees").press("Enter")
    expect(page.locator(".rules")).to_contain_text(f"{MARKUP} < ")
    assert page.locator("main img, main b").count() == 0
    page.get_by_role("slider", name="Round").press("ArrowRight")
    page.get_by_label("Show as").select_option("svg")
    diagram = chart(page, "Diagram of the tree of round 2")
    width = diagram.bounding_box()["width"]
    page.get_by_label("Zoom").fill("0.5")
    assert diagram.bounding_box()["width"] == pytest.approx(width / 2, abs=1)


def test_an_imported_tree_has_rules_in_the_users_terms(visit, tmp_path):
    garden = np.arange(80) % 2
    data = lightgbm.Dataset(garden[:, None], 3.0 * garden, feature_name=["garden"])
    lightgbm.train({"verbose": -1}, data, 1).save_model(tmp_path / "model.txt")
    page = visit()
    page.get_by_text("Import a model").click()
    page.get_by_label("Saved model").set_input_files(tmp_path / "model.txt")
    page.get_by_label("Format").select_option("lightgbm")
    page.get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Trees").click()
    expect(page.locator(".rules")).to_contain_text("garden ≤ 0?")


def test_try_a_row_and_run_its_curl_command(visit, regressor):
    page = visit(f"{regressor}/try")
    page.get_by_role("textbox", name=MARKUP).fill("100")
    page.get_by_role("combobox", name="city").select_option(label=LEVEL)
    settled(page)
    expect(page.locator("pre")).to_contain_text(":100,")
    expect(page.get_by_text("90% interval")).to_be_visible()

    run = subprocess.run(
        ["sh", "-c", page.locator("pre").inner_text()],
        capture_output=True,
        check=True,
        env={"PATH": os.environ["PATH"]},
    )
    answer = json.loads(run.stdout)
    [prediction] = answer["predictions"]
    assert answer["warnings"] == []
    assert float(page.locator(".answer").inner_text()) == pytest.approx(prediction, rel=1e-3)
    [steps] = drawn(page, "Waterfall").values()
    assert steps[-1][1] == pytest.approx(prediction)
    assert drawn(page, "Running sum")["Running sum"][-1]["y"] == pytest.approx(prediction)


def test_a_row_is_read_as_it_was_meant_and_is_kept(visit, regressor):
    page = visit(f"{regressor}/try")
    size = page.get_by_role("textbox", name=MARKUP)
    size.fill("1,205")
    expect(page.get_by_role("alert")).to_contain_text("meant as 1205 or as 1.205?")
    size.fill("120,5")
    page.get_by_role("combobox", name="city").select_option(label="Another level…")
    page.get_by_label("Another level of city").fill("Paris")
    expect(page.locator("main .warning")).to_contain_text("Paris")
    page.get_by_role("link", name="Trees").click()
    page.get_by_role("link", name="Try a row").click()
    expect(page.locator("pre")).to_contain_text(":120.5")
    expect(page.locator("pre")).to_contain_text('"Paris"')


def test_a_large_answer_differs_from_the_ends_of_its_interval(visit, train):
    x = np.random.default_rng(0).random(200)
    model = train(X=x[:, None].tolist(), y=(5000 + x / 2).tolist(), n_estimators=60, folds=3)
    page = visit(f"models/{model['id']}/try")
    answer = page.locator(".answer").inner_text()
    low, high = page.get_by_text("90% interval").inner_text().split(": ")[1].split(" to ")
    assert float(low) < float(answer) < float(high)
    assert chart(page, "Waterfall").get_attribute("aria-label").endswith(f"This row {answer}")


@pytest.fixture(scope="module")
def mixed():
    rng, n = np.random.default_rng(0), 240
    x, words = rng.random(n), rng.choice(["lovely", "awful"], n)
    return {
        "x": x.tolist(),
        "note": [f"the stay was {word} on night {k}" for k, word in enumerate(words)],
        "kind": rng.choice(["a", "b"], n).tolist(),
        "query": (np.arange(n) // 8).tolist(),
        "count": rng.poisson(1 + 4 * x).tolist(),
        "late": (x + (words == "awful") + rng.random(n) > 1.5).tolist(),
        "ended": (rng.random(n) < 0.7).tolist(),
        "grade": np.array(["low", "mid", "top"])[(3 * x).astype(int)].tolist(),
    }


TASKS = {
    "binary": {"target": "late"},
    "multiclass": {"target": "grade"},
    "count": {"target": "count", "loss": "poisson"},
    "quantiles": {"target": "count", "quantiles": [0.1, 0.9]},
    "ranking": {"target": "count", "task": "ranking", "group": "query"},
    "survival": {"target": "count", "event": "ended"},
    "multioutput": {"targets": ["count", "query"]},
    "multilabel": {"targets": ["late", "ended"]},
}


def on_mixed(train, mixed, name):
    options = {"columns": ["x", "note", "kind"], "types": {"note": "text"}, **TASKS[name]}
    return f"models/{train(data=mixed, n_estimators=8, folds=3, **options)['id']}"


@pytest.mark.parametrize("name", TASKS)
def test_every_tab_opens_and_the_waterfall_ends_in_the_answer(visit, client, train, mixed, name):
    path = on_mixed(train, mixed, name)
    page = visit(path)
    expect(page.get_by_role("heading", name="Figures")).to_be_visible()
    for link in page.get_by_role("navigation", name="Model").get_by_role("link").all():
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        settled(page)
    page.get_by_role("link", name="Try a row").click()
    body = re.search(r"-d '(.*)'", page.locator("pre").inner_text())[1]
    answer = client.post(f"/{path}/predict", json=json.loads(body)).json()
    [chances] = answer["probabilities"] or [None]
    [values] = answer.get("target_probabilities") or answer["predictions"]
    expected = np.ravel(values)[0] if not chances else max(chances) if chances[2:] else chances[1]
    [steps] = drawn(page, "Waterfall").values()
    has_threshold = name in ("binary", "multilabel")
    assert steps[-1 - has_threshold][1] == pytest.approx(expected)
    assert drawn(page, "Running sum")["Running sum"][-1]["y"] == pytest.approx(expected)
    note = section(page, "Why, by column").inner_text()
    assert "base value" in note
    assert ("threshold, 50.0%" in note) == has_threshold
    if name == "survival":
        curve = [point["y"] for point in drawn(page, "Survival curve")["Chance of lasting"]]
        assert curve == sorted(curve, reverse=True) != curve[::-1]


def test_words_threshold_comparison_aliases_drift_and_retraining(visit, client, train, mixed):
    path, table = on_mixed(train, mixed, "binary"), pl.DataFrame(mixed)
    page = visit(f"{path}/try")
    page.get_by_role("textbox", name="note").fill("an awful stay")
    expect(section(page, "Words")).to_contain_text("awful")

    page.get_by_role("link", name="Overview").click()
    card = section(page, "Threshold and confusion matrix")
    expect(chart(page, "Calibration")).to_be_visible()
    matrix = client.get(f"/{path}").json()["metrics"]["validation"]["confusion_matrix"]
    assert [list(map(int, row[1:])) for row in cells(card)] == matrix
    page.get_by_role("slider", name="Threshold").fill("5")
    assert int(cells(card)[1][2]) > matrix[1][1]

    page.get_by_role("link", name="Release").click()
    assert b"<html" in download(page, "Download the report")
    assert json.loads(download(page, "Export"))["format_version"] == 3
    client.put("/aliases/on-page", json={"model_id": path.split("/")[1]}).raise_for_status()
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("slider", name="Threshold").fill("5")
    page.get_by_role("button", name="Save a copy").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("late at 0.3")
    copy = shown_model(page, client)
    assert copy["threshold"] == 0.3

    page.get_by_role("link", name="Evaluate").click()
    page.get_by_label("Compare with").select_option(path.split("/")[1])
    page.get_by_label("Segment by").select_option("kind")
    choose(page, table.write_csv())
    accuracy = section(page, "Comparison").get_by_role("row", name="Accuracy")
    expect(accuracy.get_by_role("cell").first).to_have_text("late")
    assert sorted(row[0] for row in cells(section(page, "By segment"))) == ["a", "b"]

    page.get_by_role("link", name="Release").click()
    page.get_by_role("textbox", name="Alias").fill("on-page")
    page.get_by_role("button", name="Point it at this model").click()
    page.get_by_role("button", name="Roll back on-page").click()
    expect(section(page, "Aliases")).to_contain_text(f"points at late ({path.split('/')[1][:8]})")
    assert client.get("/aliases/on-page").json()["model_id"] == path.split("/")[1]

    shifted = table.with_columns(pl.col("x") * 1000).with_row_index("id")
    served = {"data": shifted.to_dicts(), "row_id": "id"}
    client.post(f"/models/{copy['id']}/predict", json=served).raise_for_status()
    page.get_by_role("link", name="Monitor").click()
    expect(section(page, "Served rows")).to_contain_text("Drifted: x")
    assert len(drawn(page, "Drift by day")["Drifted"]) == 1
    page.get_by_text("Add true outcomes").click()
    choose(page, shifted["id", "late"].write_csv())
    expect(section(page, "Live figures")).to_contain_text("On 240 rows")

    page.get_by_role("link", name="Retrain").click()
    choose(page, table[:200].write_csv())
    page.get_by_role("button", name="Retrain").click()
    child = shown_model(page, client)
    assert (child["parent"], child["n_rows"]) == (copy["id"], 200)


def test_a_blend_is_shown_by_its_members(visit, train, mixed):
    model = train(data=mixed, target="count", columns=["x", "kind"])
    page, members = visit(f"models/{model['id']}"), model["chosen"]["blend"]
    rates = section(page, "The members of the blend").get_by_role("row", name="learning_rate")
    expect(rates.locator("td")).to_have_text([str(member["learning_rate"]) for member in members])
    expect(section(page, "Loss by round")).to_contain_text(f"member 1 of {len(members)}")


def test_a_scored_file_downloads_at_the_first_click_and_its_warnings_are_counted(
    visit, client, houses, regressor
):
    table = pl.read_csv(houses).with_columns(city=pl.col("city").replace("Oslo", "Bergen"))
    page = visit(f"{regressor}/score")
    page.get_by_label("Answer with").select_option("explain")
    choose(page, table.write_csv(), "houses.csv")
    expect(section(page, "Warnings")).to_contain_text("A level that training never saw")
    assert cells(section(page, "Warnings"))[0][::2] == [
        "city",
        str((table["city"] == "Bergen").sum()),
    ]
    page.get_by_label("Column to copy through").fill("street")
    rows = list(csv.DictReader(download(page, "Download houses-scored.csv").decode().splitlines()))
    answer = client.post(f"/{regressor}/predict", files={"file": table.write_csv()}).json()
    assert [float(row["prediction"]) for row in rows] == answer["predictions"]
    assert {"street", f"effect_{MARKUP}"} <= set(rows[0])


@pytest.mark.parametrize(
    ("width", "scheme", "target"), [(360, "dark", "late"), (1280, "light", "count")]
)
def test_every_screen_fits_and_is_accessible(visit, train, mixed, houses, width, scheme, target):
    path = on_mixed(train, mixed, "binary" if target == "late" else target)
    page = visit(path, viewport={"width": width, "height": 740}, color_scheme=scheme)
    tabs = "Columns,Trees,Try a row,Score a file,Evaluate,Monitor,Retrain,Release,Overview"
    for name in [*tabs.split(","), "Models", "Watch it learn", "Train"]:
        link = page.get_by_role("link", name=name, exact=True)
        link.press("Enter")
        expect(link).to_have_attribute("aria-current", "page")
        settled(page)
        if page.locator(".drop:visible").count():
            choose(page, pl.DataFrame(mixed).write_csv())
            expect(page.locator("section.card").first).to_be_visible()
            settled(page)
        assert page.evaluate("document.documentElement.scrollWidth") == width, name
        found = Axe().run(page)
        assert not found.violations_count, f"{name}: {found.generate_report()}"


def test_the_overview_names_a_positive_class_that_comes_first(visit, train):
    labels = ["fraud" if x > 170 or x % 25 == 0 else "legit" for x in range(200)]
    model = train(data={"x": list(range(200)), "y": labels}, target="y", n_estimators=20, folds=3)
    page = visit(f"models/{model['id']}")
    card = section(page, "Threshold and confusion matrix")
    expect(card).to_contain_text("Precision and recall are those of fraud")
    matrix = model["metrics"]["validation"]["confusion_matrix"]
    assert [list(map(int, row[1:])) for row in cells(card)] == matrix
    assert cells(section(page, "Figures"))[-1][:2] == ["Positive class", "fraud"]
