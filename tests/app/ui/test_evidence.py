"""The tabs on which a model is judged and released: thresholds, segments, reports and aliases."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.app.ui.pages import MARKUP, cells, choose, download, drawn, section, shown_model


@pytest.fixture(scope="module")
def loans():
    """Nobody in the region "calm" defaults. No model has the column "sex"."""
    rng, n = np.random.default_rng(0), 400
    debt, region = rng.random(n), rng.choice(["calm", "north", "south"], n, p=[0.5, 0.25, 0.25])
    columns = {
        "debt": debt,
        "noise": rng.random(n),
        "region": region,
        "sex": rng.choice(["f", "m"], n),
        "size": rng.uniform(0.5, 9, n),
        "loss": 10 * debt + rng.random(n),
        "defaults": (region != "calm") & (debt + rng.random(n) / 2 > 0.8),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def fit(train, loans):
    def fitted(**options):
        defaults = {"target": "defaults", "columns": ["debt", "region"], "n_estimators": 8}
        return train(data=loans.to_dict(as_series=False), folds=3, **defaults | options)

    return fitted


@pytest.fixture(scope="module")
def good(fit):
    return fit(name="Good", threshold=0.02)


@pytest.fixture(scope="module")
def poor(fit):
    return fit(name="Poor", columns=["noise"])


def test_the_models_own_threshold_comes_first_and_any_can_be_kept(visit, client, good):
    page = visit(f"models/{good['id']}")
    card = section(page, "Threshold and confusion matrix")
    box = card.get_by_role("textbox", name="Threshold")
    expect(box).to_have_value("0.02")
    matrix = good["metrics"]["validation"]["confusion_matrix"]
    assert [list(map(int, row[1:])) for row in cells(card)] == matrix

    box.fill("7")
    box.press("Enter")
    expect(card.get_by_role("alert")).to_contain_text("above 0 and below 1")
    box.fill("0.013")
    page.get_by_role("button", name="Save a copy").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Good at 0.013")
    assert shown_model(page, client)["threshold"] == 0.013


def test_weighted_rows_are_shown_as_shares(visit, fit):
    model = fit(weight="size")
    card = section(visit(f"models/{model['id']}"), "Threshold and confusion matrix")
    expect(card).to_contain_text("total weight")
    matrix = np.array(model["metrics"]["validation"]["confusion_matrix"])
    shown = [[float(cell.removesuffix("%")) for cell in row[1:]] for row in cells(card)]
    np.testing.assert_allclose(shown, 100 * matrix / matrix.sum(), atol=0.051)


def test_a_comparison_names_the_better_model_and_segments_keep_their_figures(
    visit, client, loans, good, poor
):
    page = visit(f"models/{poor['id']}/evaluate", viewport={"width": 390, "height": 800})
    page.get_by_label("Compare with").select_option(good["id"])
    page.get_by_label("Segment by").select_option("noise")
    choose(page, loans.write_csv())
    comparison = section(page, "Comparison")
    expect(comparison.get_by_role("status")).to_have_text("Good is better.")
    better = {row[0]: row[1] for row in cells(comparison)}
    assert better["AUC"] == better["Log loss"] == "Good"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.get_by_label("Segment by").select_option("region")
    segments = section(page, "By segment")
    expect(segments).to_contain_text("calm")
    auc = segments.locator("thead th").all_inner_texts().index("AUC")
    assert [row[0] for row in cells(segments) if row[auc] == "–"] == ["calm"]

    box = page.get_by_label("Threshold")
    box.fill("half")
    box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text('"Threshold" takes a number')
    box.fill("0.23")
    box.press("Enter")
    expect(section(page, "Confusion matrix")).to_contain_text("0.23")
    rows = {"data": loans.to_dicts()}
    answer = client.post(f"/models/{poor['id']}/predict", json=rows).json()
    scored = loans.with_columns(selected=np.array(answer["probabilities"])[:, 1] > 0.23)
    rates, means = section(page, "Rates by segment"), section(page, "Actual against predicted")
    for (name, selected, *_), (_, _, actual, _) in zip(cells(rates), cells(means), strict=True):
        own = scored.filter(region=name)
        assert float(selected.split("%")[0]) == pytest.approx(
            100 * own["selected"].mean(), abs=0.06
        )
        assert float(actual.split("%")[0]) == pytest.approx(100 * own["defaults"].mean(), abs=0.06)
        assert " to " in selected


def test_a_regression_has_lift_and_gini(visit, fit, loans):
    page = visit(f"models/{fit(target='loss')['id']}/evaluate")
    choose(page, loans.write_csv())
    expect(section(page, "Figures")).to_contain_text("Gini")
    actual = [point["y"] for point in drawn(page, "Lift")["Actual"]]
    assert actual[0] > 8 > 3 > actual[-1]


def test_a_report_takes_a_test_table_segments_and_notes(visit, loans, good):
    page = visit(f"models/{good['id']}/release", refusals=[422])
    page.get_by_text("Add a test table").click()
    page.get_by_label("Notes for the reviewer").fill(f"Checked twice. {MARKUP}")
    choose(page, loans.drop("defaults").write_csv())
    page.get_by_role("button", name="Download with this table").click()
    expect(page.get_by_role("alert")).to_contain_text("defaults")

    choose(page, loans.rename({"sex": "applicant"}).write_csv())
    page.get_by_label("Segment by").select_option("applicant")
    report = download(page, "Download with this table").decode()
    assert "Checked twice. &lt;img" in report
    assert "applicant" in report


def test_an_alias_is_changed_once_and_only_after_a_yes(visit, client, fit, good):
    newer = fit(name="Newer")
    for alias, model in [("loans-a", good), ("loans-a", newer), ("loans-b", newer)]:
        client.put(f"/aliases/{alias}", json={"model_id": model["id"]}).raise_for_status()
    address = f"models/{newer['id']}/release"
    page = visit(address, viewport={"width": 390, "height": 800})
    stale = visit(address, refusals=[409])
    expect(stale.get_by_role("button", name="Roll back loans-a")).to_be_visible()
    roll_back = page.get_by_role("button", name="Roll back loans-a")
    place = roll_back.bounding_box()
    assert place["x"] + place["width"] <= 390

    def live():
        return client.get("/aliases/loans-a").json()["model_id"]

    page.evaluate("() => { window.asked = []; window.confirm = (text) => !asked.push(text); }")
    for button in (roll_back, page.get_by_role("button", name="Remove loans-a")):
        button.click()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
    first, second = page.evaluate("asked")
    assert "back to Good" in first
    assert second.startswith('Remove "loans-a"?')
    assert live() == newer["id"]

    page.reload()
    roll_back.dblclick()
    expect(page.get_by_text('"loans-a" now points at Good')).to_be_visible()
    expect(roll_back).to_have_count(0)
    stale.get_by_role("button", name="Roll back loans-a").click()
    expect(stale.get_by_role("alert")).to_contain_text("has moved since")
    expect(section(stale, "Aliases")).to_contain_text("loans-a points at Good")
    assert live() == good["id"]

    page.get_by_role("button", name="Remove loans-a").dblclick(delay=150)
    expect(page.get_by_text('"loans-a" was removed')).to_be_visible()
    assert client.get("/aliases/loans-a").status_code == 404
    assert client.delete("/aliases/loans-b").status_code == 204


def test_delete_is_offered_only_while_no_alias_points_at_the_model(visit, client, fit):
    model = fit(name="Live")
    client.put("/aliases/loans-c", json={"model_id": model["id"]}).raise_for_status()
    page = visit(f"models/{model['id']}/release")
    delete = page.get_by_role("button", name="Delete")
    expect(page.get_by_text('It cannot be deleted while "loans-c" points at it.')).to_be_visible()
    expect(delete).to_have_count(0)

    page.get_by_role("button", name="Remove loans-c").click()
    delete.click()
    page.wait_for_url("**/#/")
    assert client.get(f"/models/{model['id']}").status_code == 404
