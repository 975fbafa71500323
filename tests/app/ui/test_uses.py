"""Later dates and new entities, from the training form to the monitor."""

import numpy as np
import polars as pl
from playwright.sync_api import expect

from app.cli import main
from tests.app.ui.pages import MARKUP, cells, choose, section, settled, shown_model


def sales(first_day=0):
    """Sales that rise with the day, and differ by customer."""
    rng, n = np.random.default_rng(0), 600
    day, customer, x = np.arange(n) + first_day, rng.integers(40, size=n), rng.normal(size=n)
    table = {
        MARKUP: (np.datetime64("2021-01-01") + day).astype(str),
        "customer_id": [f"c{each}" for each in customer],
        "x": x.round(2),
        "sales": (0.1 * day + 30 * rng.normal(size=40)[customer] + 5 * x).round(1),
    }
    return pl.DataFrame(table).write_csv()


def training_form(visit):
    page = visit("train")
    choose(page, sales())
    page.get_by_label("Column to predict").first.select_option("sales")
    page.get_by_text("More options").click()
    page.get_by_label("Effort").select_option("fast")
    settled(page)
    expect(page.get_by_text(f'"{MARKUP}" looks like the time')).to_be_visible()
    expect(page.get_by_text('"customer_id" looks like whom')).to_be_visible()
    return page


def test_what_was_found_is_told_alike_everywhere(visit, client, server, monkeypatch, capfd):
    page = training_form(visit)
    page.get_by_label("Gap before").fill("10")
    page.get_by_role("button", name="Train").click()
    model = shown_model(page, client)
    path = f"/models/{model['id']}"

    monkeypatch.setenv("GBDT_URL", server.url)
    main(["show", model["id"]])
    remarks = capfd.readouterr().err
    report = client.get(f"{path}/report").text
    overview = section(page, "How good it is for each use").inner_text()
    assert set(model["metrics"]["uses"]) == {"familiar", "later", "new_entities"}
    for figures in model["metrics"]["uses"].values():
        for text in (remarks, report, overview):
            assert f"the RMSE is {figures['rmse']:.4g}," in text
    assert MARKUP not in report

    fold = model["metrics"]["validation"]["by_fold"][0]
    shown = {name: first for name, first, _ in cells(section(page, "By fold"))}
    gap = np.datetime64(shown["Held out from"]) - np.datetime64(shown["Trained up to"])
    assert gap == np.timedelta64(11, "D")
    assert f"from {fold['start']} to {fold['end']}" in remarks
    assert f"<td>{fold['start'][:7]}</td>" in report

    client.post(f"{path}/predict", files={"file": sales(first_day=600).encode()}).raise_for_status()
    page.get_by_role("link", name="Monitor").click()
    expect(page.get_by_text("New values are normal in")).to_contain_text("customer_id")
    assert [row[0] for row in cells(section(page, "Served rows"))] == ["x"]
    assert client.get(f"{path}/monitor").json()["days"][0]["max_psi"] < 0.1


def test_what_was_found_can_be_overruled(visit, client):
    page = training_form(visit)
    page.get_by_label("Gap before").fill("10")
    page.get_by_label("Look for such columns").select_option("random")
    expect(page.get_by_text("will be measured on shuffled rows")).to_be_visible()
    expect(page.get_by_label("Gap before")).to_be_hidden()
    page.get_by_label("Column of entities").select_option("customer_id")
    expect(page.get_by_text("will not learn from that column")).to_be_visible()
    page.get_by_role("button", name="Train").click()

    model = shown_model(page, client)
    assert model["params"] == {"effort": "fast", "holdout": "random"}
    assert model["chosen"]["time"] is None
    expect(page.get_by_text('On new values of "customer_id", the RMSE')).to_be_visible()
