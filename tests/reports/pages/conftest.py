import asyncio
import shutil

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import sync_playwright

from paperdesk.reports.dashboard.server import dashboard
from paperdesk.workspace import Workspace
from tests.reports.pages.accounts import build
from tests.reports.pages.browsing import CHROMIUM


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """Shared, so only to be read."""
    home = Workspace.at(tmp_path_factory.mktemp("desk"))
    build(home)
    return home


@pytest.fixture
def desk_copy(desk, workspace):
    shutil.copytree(desk.root, workspace.root)
    return workspace


@pytest.fixture
def client(desk):
    return TestClient(dashboard(desk), base_url="http://127.0.0.1")


@pytest.fixture(scope="session")
def _chromium():
    with sync_playwright() as playwright:
        loop = asyncio.get_running_loop()
        yield playwright.chromium.launch(executable_path=CHROMIUM), loop
        asyncio._set_running_loop(loop)


@pytest.fixture(scope="module")
def browser(_chromium):
    """One for the whole run. Playwright leaves its event loop running, which other modules must not see."""
    chromium, loop = _chromium
    asyncio._set_running_loop(loop)
    yield chromium
    asyncio._set_running_loop(None)
