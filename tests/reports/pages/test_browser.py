"""The pages in a real browser."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import paperdesk
from tests.reports.pages.accounts import FORMULA
from tests.reports.pages.browsing import PATIENCE, drawn, needs_chromium, watched

pytestmark = needs_chromium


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
        page.get_by_role("link", name=FORMULA).first.click()
        page.get_by_role("link", name="Returns").click()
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
        quantity = first.locator("td").nth(3).inner_text()
        first.get_by_role("link").click()
        expect(page.locator("main")).to_contain_text("Bought", timeout=PATIENCE)
        bought = re.search(r"Bought (\S+) shares", page.locator("main").inner_text())[1]
        assert f"{float(bought.replace(',', '')):,.2f}" == quantity  # the blotter rounds fractions of shares
        expect(page.locator("main")).to_contain_text("Model hash")
        drawn(page)
