"""The pages in a real browser."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import paperdesk
from tests.reports.pages.accounts import FORMULA, LINK, SCRIPT

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
PATIENCE = 60_000  # milliseconds


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def watched(browser, origin, width):
    """Fails on any console message, script error, dialog, or request that leaves the origin."""
    page, faults = browser.new_page(viewport={"width": width, "height": 800}), []
    page.set_default_timeout(PATIENCE)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def drawn(page):
    """How many charts the page has, once all are drawn and nothing sticks out sideways."""
    page.wait_for_load_state()
    expect(page.locator(".chart:not(:has(.main-svg .cartesianlayer .trace, .main-svg .hm))")).to_have_count(
        0, timeout=PATIENCE
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page.locator(".chart").count()


def test_the_report_draws_everything_without_a_network(browser, desk, tmp_path):
    file = tmp_path / "report.html"
    paperdesk.report(SCRIPT, file, home=desk)
    with watched(browser, file.as_uri(), 1200) as page:
        page.goto(file.as_uri())
        assert drawn(page) == 12
        assert page.locator("h1").inner_text() == SCRIPT
        assert LINK in page.get_by_label("PnL by sector").locator(".ytick").all_text_contents()
        assert page.locator("main a, main img").count() == 0


@pytest.fixture
def served(desk_copy):
    command = [sys.executable, "-m", "paperdesk", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stderr.readline())[0]
        finally:
            server.terminate()


def test_on_a_phone_the_dashboard_leads_from_an_account_to_why_and_refreshes(browser, served):
    with watched(browser, served, 375) as page:
        page.clock.install()
        page.goto(served)
        page.get_by_role("link", name=FORMULA).click()
        assert drawn(page) == 3
        expect(page.locator(".summary")).to_contain_text("2017-02-28")
        paperdesk.run_once("2017-03-01", account=FORMULA)
        page.clock.fast_forward(31_000)
        expect(page.locator(".summary")).to_contain_text("2017-03-01", timeout=PATIENCE)
        assert drawn(page) == 3

        page.get_by_role("link", name="Blotter").click()
        page.get_by_label("Side").select_option("buy")
        page.get_by_label("Status").select_option("filled")
        page.get_by_role("button").click()
        page.wait_for_url(re.compile("side=buy"))
        drawn(page)
        first = page.locator("#orders tbody tr").first
        quantity = first.locator("td").nth(2).inner_text()
        first.get_by_role("link").click()
        expect(page.locator("main")).to_contain_text("Bought", timeout=PATIENCE)
        bought = re.search(r"Bought (\S+) shares", page.locator("main").inner_text())[1]
        assert f"{float(bought.replace(',', '')):,.2f}" == quantity  # the blotter rounds fractions of shares
        expect(page.locator("main")).to_contain_text("Model hash")
        drawn(page)
