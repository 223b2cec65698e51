"""What the tests in a real browser share."""

import shutil
import socket
from contextlib import contextmanager
from threading import Thread

import pytest
import uvicorn
from playwright.sync_api import expect

from paperdesk.reports.dashboard.server import dashboard

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
PATIENCE = 60_000  # milliseconds
expect.set_options(timeout=PATIENCE)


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
    expect(page.locator(".chart:not(:has(.main-svg .cartesianlayer .trace, .main-svg .hm))")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page.locator(".chart").count()


@contextmanager
def serving(workspace):
    """The dashboard's origin, served from a thread of this process."""
    server = uvicorn.Server(uvicorn.Config(dashboard(workspace), log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
