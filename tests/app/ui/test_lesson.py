"""Watch it learn, keys, and the interactive documentation."""

import re

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.app.ui.pages import MARKUP, cells, drawn, section, settled


def boost(page, text):
    page.get_by_label("Table, as CSV").fill(text)
    page.get_by_role("button", name="Boost").click()


def test_the_books_tables_are_written_out_and_nothing_is_stored(visit):
    page, stored = visit(), []
    page.on("request", lambda r: r.method == "POST" and "/models" in r.url and stored.append(r.url))
    page.get_by_role("link", name="Watch it learn").click()
    expect(page.get_by_text("Round 1 of 6")).to_be_visible()
    candidates = cells(section(page, "2. Candidate splits"))
    assert [row[0] for row in candidates] == [f"x < {k}.5" for k in range(1, 10)]
    book = [15.723, 12.083, 8.366, 5.775, 3.911, 1.930, 8.010, 11.735, 15.739]
    assert [float(row[1]) for row in candidates] == pytest.approx(book, abs=0.006)
    assert cells(section(page, "All rounds"))[1] == ["2", "x < 3.5", "-0.5133", "0.22", "0.8007"]
    page.get_by_role("slider").press("End")
    expect(page.get_by_text("The sum of squared errors is now 0.1722.")).to_be_visible()
    sixth = cells(section(page, "The rows in this round"))[5]
    assert list(map(float, sixth)) == pytest.approx([6, 7.05, 0.268, 0.038, 6.82, 0.23], abs=0.005)
    assert not stored


def test_a_typed_table_is_kept_and_its_winner_and_classes_are_shown(visit):
    page = visit("learn", viewport={"width": 360, "height": 640})
    text = "year,sky,play\n2020,sun,yes\n2021,rain,no\n2020,rain,no\n2021,sun,yes\n2021,sun,yes"
    settled(page)
    boost(page, text)
    expect(page.get_by_text('Here 1 stands for "yes" and 0 for "no"')).to_be_in_viewport()
    page.reload()
    expect(page.get_by_label("Table, as CSV")).to_have_value(text)
    expect(page.locator("tr.winner").first).to_contain_text("sky is")
    winner, other = cells(section(page, "2. Candidate splits"))
    assert (float(winner[1]), other[0]) == (0, "year < 2020.5")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x,y\n1,a\n2,b\n3,c", "“Column to predict”"),
        ("x,y\n1,5.1\n2,5.o\n3,7\n4,8", '"5.o"'),
        ("x,y", "a line for each row"),
    ],
)
def test_advice_can_be_followed_on_the_screen(visit, text, advice):
    page = visit("learn", refusals=[400, 422], viewport={"width": 360, "height": 640})
    settled(page)
    boost(page, text)
    expect(page.get_by_role("alert")).to_contain_text(advice)
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.get_by_role("alert")).not_to_contain_text(re.compile("curl|task|loss|_"))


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


def test_the_page_asks_for_a_key(visit, start_app):
    locked = start_app(api_keys="the-right-key", predict_keys="a-weaker-key")
    page = visit(url=locked.url, refusals=[401, 403])
    page.get_by_label("API key").fill("a-wrong-key")
    page.get_by_label("API key").press("Enter")
    expect(page.get_by_text("not accepted")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    assert page.evaluate("sessionStorage.apiKey") is None
    page.get_by_role("button", name="Enter a key").click()
    for key, answer in [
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


def test_a_file_uploads_in_the_interactive_documentation(visit, server, houses, regressor):
    page = visit()
    for route, fields, status in [
        ("/models", {"target": "price", "n_estimators": "2"}, 201),
        ("/models/{model_id}/predict", {}, 200),
    ]:
        page.goto(f"{server.url}/docs")
        block = page.locator(".opblock-post", has=page.locator(f'[data-path="{route}"]'))
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
        block.get_by_label("Request content type").select_option("multipart/form-data")
        block.locator('tr[data-property-name="file"] input[type=file]').set_input_files(houses)
        for name, value in fields.items():
            block.locator(f'tr[data-property-name="{name}"] input[type=text]').fill(value)
        if "model_id" in route:
            block.get_by_placeholder("model_id").fill(regressor.split("/")[1])
        page.wait_for_timeout(500)  # its boxes report what was typed after a delay
        with page.expect_response(lambda response: response.request.method == "POST") as sent:
            block.get_by_role("button", name="Execute").click()
        assert sent.value.status == status, sent.value.text()
