"""What the tests in a real browser share."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
PATIENCE = 60_000  # milliseconds


@contextmanager
def watched(browser, origin, width, **device):
    """Fails on any console message, script error, dialog, or request that leaves the origin."""
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, **device), []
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
