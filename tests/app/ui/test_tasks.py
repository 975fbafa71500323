"""Each task in its own words and units, and the page at a phone's width."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.app.ui.pages import cells, choose, download, section, settled

PHONE = {"viewport": {"width": 390, "height": 740}}


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 240
    x = rng.random(n)
    columns = {
        "x": x,
        "query": np.arange(n) % 30,
        "days": 1 + rng.poisson(5 + 30 * x),
        "ended": rng.random(n) < 0.7,
        "rate": 0.05 + x / 100,
        "price": 300_000 + 90_000 * x,
    }
    return pl.DataFrame(columns)


@pytest.fixture
def fit(train, table):
    def fitted(**options):
        data = table.to_dict(as_series=False)
        return f"models/{train(data=data, columns=['x'], n_estimators=8, folds=3, **options)['id']}"

    return fitted


def scored(page, table):
    page.get_by_role("link", name="Score a file").click()
    choose(page, table.write_csv())
    return pl.read_csv(download(page, "Download table-scored.csv"))


def test_survival_speaks_of_risk_and_only_a_scored_file_is_served(visit, client, fit, table):
    path = fit(target="days", event="ended")
    page = visit(f"{path}/try")
    expect(section(page, "Why, by column")).to_contain_text("log of the relative risk")
    assert "log of days" not in page.locator("main").inner_text()
    assert "monitor" not in page.locator("pre.command").inner_text()

    assert sum(name.startswith("survival_") for name in scored(page, table).columns) == 3
    page.get_by_label("Time 1").fill("12,5")
    answers = pl.read_csv(download(page, "Download table-scored.csv"))
    request = {"data": {"x": table["x"].to_list()}, "times": [12.5], "monitor": False}
    expected = client.post(f"/{path}/predict", json=request).json()["survival"]
    np.testing.assert_allclose(answers["survival_12.5"], np.ravel(expected))
    assert client.get(f"/{path}/monitor").json()["n_rows"] == table.height


def test_a_scored_file_has_ranks_or_intervals(visit, fit, table):
    answers = scored(visit(fit(target="days", task="ranking", group="query")), table)
    rank = pl.col("prediction").rank("ordinal", descending=True).over("query")
    expected = answers.with_columns(table["query"]).select(rank).to_series()
    assert answers["rank"].to_list() == expected.to_list()

    answers = scored(visit(fit(target="days")), table)
    assert 0.8 < table["days"].is_between(answers["low"], answers["high"]).mean() < 1


def test_each_target_has_its_own_name_and_digits(visit, client, fit):
    path = fit(targets=["rate", "price"])
    page = visit(path, **PHONE)
    by_target = client.get(f"/{path}").json()["metrics"]["validation"]["by_target"]
    error = pytest.approx(by_target["rate"]["rmse"], rel=0.05)
    for title in ("By target", "Figures"):
        expect(section(page, title)).to_be_visible()
        assert {row[0]: float(row[1]) for row in cells(section(page, title))}["RMSE"] == error

    page.get_by_role("link", name="Try a row").click()
    assert 0.05 < float(page.locator(".answer").first.inner_text()) < 0.06
    page.get_by_role("link", name="Trees").click()
    expect(section(page, "Trees")).to_contain_text("raw score: rate.")
    page.get_by_label("Output").select_option(label="price")
    expect(section(page, "Trees")).to_contain_text("raw score: price.")


def test_long_names_long_rules_and_tags_at_a_phones_width(visit, train):
    name = "n" * 190
    levels = [f"level {i % 300}" for i in range(6000)]
    data = {name: levels, f"{name}_y": [i % 2 + 0.5 for i in range(6000)]}
    options = {"data": data, "target": f"{name}_y", "n_estimators": 1, "max_depth": 1}
    model = train(**options, name=name, tags=["narrow-v1"])
    train(**options, tags=["narrow-v10"])
    page = visit(f"models/{model['id']}/trees", **PHONE)
    expect(page.get_by_text("levels of this rule")).to_be_visible()
    for tab in ("Overview", "Try a row", "Score a file", "Models"):
        link = page.get_by_role("link", name=tab, exact=True)
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        settled(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, tab

    page.get_by_role("button", name="narrow-v1", exact=True).click()
    expect(page.locator("tbody tr")).to_have_count(1)
    last = page.locator("tbody td").last.bounding_box()
    assert last["x"] + last["width"] <= 390
