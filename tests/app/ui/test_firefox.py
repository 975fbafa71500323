"""The page's main path in Firefox, which Playwright can drive only in a build of its own."""

import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from tests.app.ui.pages import PATIENCE

pytestmark = pytest.mark.slow


@pytest.fixture
def firefox():
    program, driver = shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("this test needs firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(PATIENCE / 1000)
        yield browser


def test_train_and_try_a_row(firefox, server):
    def find(path):
        return firefox.find_element(By.XPATH, path)

    firefox.get(f"{server.url}/#/train")
    find("//input[@type='file']").send_keys(str(Path("examples/penguins.csv").resolve()))
    target = find("//label[contains(., 'Column to predict')]//select[option='species']")
    Select(target).select_by_visible_text("species")
    find("//main[not(.//*[@aria-busy='true'])]//button[.='Train']").click()

    assert find("//th[.='Constant baseline']").is_displayed()
    find("//a[.='Try a row']").click()
    assert find("//*[contains(@class, 'answer')]").text.startswith(
        ("Adelie", "Chinstrap", "Gentoo")
    )
    chart = find("//canvas[starts-with(@aria-label, 'Waterfall')]")
    assert (
        firefox.execute_script("return Chart.getChart(arguments[0]).data.labels.length", chart) > 3
    )
