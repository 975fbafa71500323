"""The web page in a real Chromium. Any console error, or request to another host, fails a test."""

import csv
import json
import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the page's tests need chromium on the PATH")

MARKUP = "<img src=x onerror=alert('x')>"
LEVEL = "it's <b>$(exit 1)</b>"
PATIENCE = 120_000  # milliseconds; it only keeps a broken test from hanging


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, server):
    """Open the page. `refusals` are the statuses that the test sets out to provoke."""
    faults, contexts = [], []

    def open_page(fragment="", url=server.url, refusals=(), **device):
        def on_console(message):
            provoked = any(f"status of {status}" in message.text for status in refusals)
            if message.type == "error" and not provoked:
                faults.append(message.text)

        def on_request(request):
            if not request.url.removeprefix("blob:").startswith(url):
                faults.append(request.url)

        def on_dialog(dialog):
            if dialog.type != "confirm":
                faults.append(dialog.message)
            dialog.accept()

        contexts.append(browser.new_context(**device))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE)
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", on_request)
        page.on("dialog", on_dialog)
        page.goto(f"{url}/#/{fragment}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    rng, n = np.random.default_rng(0), 300
    size, city = rng.uniform(20, 120, n).round(), rng.choice([LEVEL, "Oslo", "Rome"], n)
    price = size / 10 + 3 * (city == LEVEL) + rng.random(n)
    table = {
        MARKUP: size,
        "city": city,
        "street": [f"street {i % 60}" for i in range(n)],
        "sold": (np.datetime64("2023-01-01") + rng.integers(700, size=n)).astype(str),
        "grade": np.array(["low", MARKUP, "top"])[np.digitize(price, [7, 10])],
        "price": price.round(2),
    }
    path = tmp_path_factory.mktemp("tables") / "houses.csv"
    pl.DataFrame(table).write_csv(path)
    return path


def trained(client, houses, **options):
    form = {"n_estimators": 12, "folds": 3, "name": MARKUP} | options
    response = client.post("/models", data=form, files={"file": houses.read_bytes()})
    assert response.status_code == 201, response.text
    return f"models/{response.json()['id']}"


@pytest.fixture(scope="module")
def regressor(client, houses):
    return trained(client, houses, target="price", ignore="grade")


def chart(page, name):
    return page.get_by_role("img", name=re.compile(f"^{re.escape(name)}"))


def drawn(page, name):
    """The series of a chart, by label."""
    script = "c => Object.fromEntries(Chart.getChart(c).data.datasets.map(d => [d.label, d.data]))"
    return chart(page, name).evaluate(script)


def settled(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)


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
    page.get_by_label("Column to predict").select_option("price")
    page.get_by_label(f"Read {MARKUP} as").select_option("category")
    page.get_by_label("Validate on").select_option("sold")
    page.get_by_label("Effort").select_option("fast")
    page.get_by_label("Name").press("Enter")

    expect(page.get_by_role("columnheader", name="Constant baseline")).to_be_visible()
    expect(chart(page, "Predicted against actual")).to_be_visible()
    path = page.url.partition("#")[2]
    model = client.get(path).json()
    assert [feature["name"] for feature in model["features"]] == [MARKUP, "city", "street", "sold"]
    assert model["features"][0]["type"] == "category"
    assert model["provenance"]["options"]["time"] == "sold"

    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="houses").click()
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url("**/#/")
    assert client.get(path).status_code == 404


def test_a_file_in_another_encoding_is_refused_until_it_is_named(visit):
    page = visit("train", refusals=[400, 422])
    table = {"name": "t.csv", "mimeType": "text/csv", "buffer": "größe,y\n1,2\n".encode("cp1252")}
    page.locator("input[type=file]").set_input_files(table)
    expect(page.get_by_role("alert")).to_contain_text("encoding")
    page.get_by_text("Reading options").click()
    page.get_by_label("Encoding").fill("cp1252")
    page.get_by_label("Encoding").press("Tab")
    expect(page.get_by_role("rowheader", name="größe")).to_be_visible()


def test_a_training_is_shown_live_and_can_be_cancelled(visit, client):
    x = np.random.default_rng(0).normal(size=(20_000, 4))
    endless = {"n_estimators": 100_000, "learning_rate": 0.001, "wait": False}
    model = client.post("/models", json={"X": x.tolist(), "y": x.sum(1).tolist(), **endless}).json()
    try:
        page = visit(f"models/{model['id']}")
        expect(page.get_by_text(re.compile(r"^\d+%"))).to_be_visible()
        assert drawn(page, "Loss by round")["Training rows"]
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("This training was cancelled.")).to_be_visible()
    finally:
        client.delete(f"/models/{model['id']}")


def test_importance_dependence_and_trees(visit, regressor):
    page = visit(f"{regressor}/columns")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(chart(page, f"Importance: {MARKUP}")).to_be_visible()
    for column in (MARKUP, "city", "sold"):
        page.get_by_label("Column").first.select_option(column)
        expect(chart(page, f"Dependence on {column}")).to_be_visible()

    page.get_by_role("link", name="Trees").press("Enter")
    page.get_by_role("slider").press("ArrowRight")
    expect(chart(page, "Diagram of tree 1")).to_be_visible()
    page.get_by_label("Show as").select_option("text")
    expect(page.locator("pre")).to_contain_text(f"{MARKUP} < ")
    assert page.locator("main img, main b").count() == 0


def test_try_a_row_and_run_its_curl_command(visit, regressor):
    page = visit(f"{regressor}/try")
    page.get_by_role("spinbutton", name=MARKUP).fill("100")
    page.get_by_role("combobox", name="city").select_option(LEVEL)
    page.get_by_role("button", name="Predict").click()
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


def test_score_a_file(visit, client, houses, regressor):
    page = visit(f"{regressor}/score")
    page.get_by_label("Answer with").select_option("explain")
    page.locator("input[type=file]").set_input_files(houses)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download houses-scored.csv").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    answer = client.post(f"/{regressor}/predict", files={"file": houses.read_bytes()}).json()
    assert [float(row["prediction"]) for row in rows] == answer["predictions"]
    assert f"effect_{MARKUP}" in rows[0]


def test_a_classifier_on_a_dark_phone(visit, client, houses):
    path = trained(client, houses, target="grade", ignore="price")
    page = visit(path, viewport={"width": 360, "height": 740}, color_scheme="dark")
    expect(page.get_by_role("columnheader", name=MARKUP)).to_be_visible()  # the confusion matrix
    for name in ("Columns", "Trees", "Try a row", "Score a file", "Overview", "Models", "Train"):
        link = page.get_by_role("link", name=name, exact=True)
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        settled(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, name


def test_watch_the_worked_example(visit, client):
    page = visit("learn")
    expect(page.get_by_text("The root takes x < 6.5.")).to_be_visible()
    assert drawn(page, "2. Candidate")["Winner"] == [{"x": 6.5, "y": pytest.approx(1.930008333)}]
    page.get_by_role("button", name="Next").click()
    expect(page.locator("tr.winner")).to_contain_text("x < 3.5")
    assert drawn(page, "1. Residuals")["This tree"][0]["y"] == pytest.approx(-0.513333333)
    page.get_by_role("slider").press("End")
    assert drawn(page, "3. The fit")["Prediction"][5] == {"x": 6, "y": pytest.approx(6.819699074)}
    assert client.get("/models", params={"name": "Watch it learn"}).json()["items"] == []


def test_the_list_follows_models_that_come_and_go(visit, client, houses):
    page = visit()
    settled(page)
    path = trained(client, houses, target="price", name="came later")
    expect(page.get_by_role("link", name="came later")).to_be_visible()
    client.delete(f"/{path}").raise_for_status()
    expect(page.get_by_role("link", name="came later")).to_have_count(0)


def test_watch_a_table_of_ones_own(visit, houses, tmp_path):
    page = visit("learn", refusals=[422])
    settled(page)
    pl.read_csv(houses).write_parquet(tmp_path / "houses.parquet")
    page.locator("input[type=file]").set_input_files(tmp_path / "houses.parquet")
    page.get_by_role("button", name="Boost").click()
    for column in (MARKUP, "city", "sold"):
        page.get_by_label("Plot against").select_option(column)
        assert len(drawn(page, "3. The fit")["Rows"]) == 300
    page.get_by_label("Column to predict").fill("cost")
    page.get_by_role("button", name="Boost").click()
    expect(page.get_by_role("alert")).to_contain_text('"cost"')


def test_the_page_asks_for_a_key(visit, start_server):
    locked = start_server(api_keys="the-right-key", predict_keys="a-weaker-key")
    page = visit(url=locked.url, refusals=[401, 403])
    for key, answer in [
        ("a-wrong-key", "not accepted"),
        ("a-weaker-key", "may only predict"),
        ("the-right-key", "No models yet"),
    ]:
        page.get_by_label("API key").fill(key)
        page.get_by_label("API key").press("Enter")
        expect(page.get_by_text(answer)).to_be_visible()
    page.reload()
    expect(page.get_by_text("No models yet")).to_be_visible()
    page.get_by_role("button", name="Forget key").click()
    expect(page.get_by_role("dialog")).to_be_visible()


def test_the_page_has_a_content_security_policy(client):
    for path in ("/", "/ui/index.html"):
        assert "default-src 'none'" in client.get(path).headers["content-security-policy"]
