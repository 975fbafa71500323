"""The web page in a real Chromium. Any console error, or request to another host, fails a test."""

import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.app.ui.pages import LEVEL, MARKUP, PATIENCE, trained

PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")  # the quickest first

# Each test opens a window, and Chromium would draw its toolbar in web pages of its own. This list
# replaces Playwright's, so its last line repeats what matters of that one.
DISABLED_FEATURES = (
    "InitialWebUI,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,WebUIReloadButton,"
    "WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,WebUIOmniboxPopup,"
    "DialMediaRouteProvider,HttpsUpgrades,MediaRouter,OptimizationHints,PaintHolding,Translate"
)


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, PROGRAMS)), None)):
        pytest.skip("the page's tests need chromium on the PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", f"--disable-features={DISABLED_FEATURES}"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser, server):
    """Open the page. `refusals` are the statuses and errors that the test sets out to provoke."""
    faults, contexts = [], []

    def open_page(fragment="", url=server.url, refusals=(), **device):
        def on_console(message):
            provoked = any(str(refusal) in message.text for refusal in refusals)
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


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
def regressor(client, houses):
    return trained(client, houses, target="price", ignore="grade")
