"""The sections of the tear sheet, each as a tab."""

from functools import lru_cache

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from paperdesk.errors import unknown_name
from paperdesk.reports.account import Account
from paperdesk.reports.dashboard.layout import Served, with_tabs
from paperdesk.reports.data_cache import load_data
from paperdesk.reports.tear_sheet import SECTIONS, tear_sheet
from paperdesk.store.queries.account import read_account
from paperdesk.workspace import Workspace

router = APIRouter(default_response_class=HTMLResponse)


@router.get("/account/{section}")
def sheet_section(home: Served, section: str, name: str) -> str:
    if section not in SECTIONS:
        raise unknown_name("page", section, SECTIONS)
    record = Account(name, home).record
    data = load_data(home, record)
    return _section(home, name, section, repr(record), data and data.version.fingerprint)


@lru_cache(maxsize=64)
def _section(home: Workspace, name: str, section: str, *state: object) -> str:
    """Built again only when the account's record or its data has changed, since open pages keep asking."""
    with read_account(home, name) as rows:
        document = tear_sheet(rows, home, section)
        if section != SECTIONS[0]:
            document.tiles = []
        return with_tabs(rows, section, document)
