"""Helpers for the tests of the web page."""

import re

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert('x')>"
LEVEL = "it's <b>$(exit 1)</b>"
PATIENCE = 120_000  # milliseconds; it only keeps a broken test from hanging


def trained(client, houses, **options):
    form = {"n_estimators": 12, "folds": 3, "name": MARKUP} | options
    response = client.post("/models", data=form, files={"file": houses.read_bytes()})
    assert response.status_code == 201, response.text
    return f"models/{response.json()['id']}"


def chart(page, name):
    return page.get_by_role("img", name=re.compile(f"^{re.escape(name)}"))


def drawn(page, name):
    """The series of a chart, by label."""
    script = "c => Object.fromEntries(Chart.getChart(c).data.datasets.map(d => [d.label, d.data]))"
    return chart(page, name).evaluate(script)


def settled(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)


def choose(page, content, name="table.csv"):
    """Give a file to the first drop zone that is in view."""
    data = content if isinstance(content, bytes) else content.encode()
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    page.locator(".drop:visible input").first.set_input_files(file)


def tick(page, group, *names):
    for name in names:
        page.get_by_role("group", name=group).get_by_label(name, exact=True).check()


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def cells(place):
    """The text of each cell [row][column] of the tables' bodies within a locator."""
    return [row.locator("th, td").all_inner_texts() for row in place.locator("tbody tr").all()]


def shown_model(page, client):
    """Wait for a model's overview, and return that model."""
    expect(page.get_by_role("heading", name="Figures")).to_be_visible()
    return client.get("/models/" + page.url.split("/models/")[1][:32]).json()


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path().read_bytes()
