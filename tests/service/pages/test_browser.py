"""The pages in headless Chromium."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from betahat_service.schemas.specs import TYPES
from tests.contract.cases import EVERY, FORMULA
from tests.server import wait_until
from tests.service.pages.document import TEXTS, fit_awkward_text, fit_columns

pytestmark = pytest.mark.system

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *["--no-sandbox"] * (os.getuid() == 0),  # Chromium does not start as root with it
]
_PHONE = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
_CUT_OFF = """return [...document.querySelectorAll("svg text")].filter(text => {
    const own = text.getBoundingClientRect(), plot = text.closest("svg").getBoundingClientRect();
    return own.left < plot.left - 2 || own.right > plot.right + 2;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "Install Debian's chromium and chromium-driver."
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in _FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as running:
        running.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", _PHONE)
        yield running


def requested(browser):
    """Since the last call."""
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    urls = {
        e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"
    }
    return {url for url in urls if not url.startswith("data:")}


def assert_stands_alone(browser, url):
    requested(browser)
    browser.get(url)
    assert browser.get_log("browser") == []
    assert requested(browser) == {url}
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.execute_script(_CUT_OFF) == []


@pytest.mark.parametrize("model_type", TYPES)
def test_a_report_of_each_type(browser, server, model_type):
    *_, case = (own.values[0] for own in EVERY if own.values[0].spec["type"] == model_type)
    model = fit_columns(server.client, case.spec, case.rows(), formula=FORMULA)
    assert_stands_alone(browser, f"{server.url}/v1/models/{model}/report")
    plots = browser.find_elements(By.CSS_SELECTOR, "figure > svg")
    assert len(plots) >= 7
    assert min(plot.size["width"] for plot in plots) > 250


def test_a_saved_report_shows_users_text_as_text(browser, server, tmp_path):
    model = fit_awkward_text(server.client, {"type": "logistic"})
    saved = tmp_path / "report.html"
    saved.write_bytes(server.client.get(f"/v1/models/{model}/report").content)
    assert_stands_alone(browser, saved.as_uri())
    assert {text.text for text in browser.find_elements(By.CSS_SELECTOR, "svg text")} >= set(TEXTS)
    assert browser.find_elements(By.CSS_SELECTOR, "script, img") == []


def test_the_list_leads_to_a_report(browser, server):
    fit_awkward_text(server.client, {"type": "lda"}, name="awkward")
    assert_stands_alone(browser, f"{server.url}/")
    browser.find_element(By.LINK_TEXT, "awkward@1").click()
    assert browser.find_element(By.TAG_NAME, "h1").text == "awkward@1"


def test_the_docs_send_a_request(browser, server):
    def first(selector):
        return wait_until(lambda: browser.find_elements(By.CSS_SELECTOR, selector))[0]

    requested(browser)
    browser.get(f"{server.url}/docs")
    for button in ('[data-path="/health"]', ".try-out__btn", ".execute"):
        browser.execute_script("arguments[0].click()", first(button))
    assert first(".live-responses-table tbody .response-col_status").text == "200"
    assert browser.get_log("browser") == []
    urls = requested(browser)
    assert f"{server.url}/health" in urls
    assert all(url.removeprefix("blob:").startswith(f"{server.url}/") for url in urls)
