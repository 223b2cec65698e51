"""The sections of the tear sheet, each as a tab."""

from dataclasses import replace
from datetime import date
from functools import lru_cache

from fastapi import APIRouter, Response

from paperdesk.errors import unknown_name
from paperdesk.reports.dashboard.layout import Asked, Links, link, links_of, problems_of, with_tabs
from paperdesk.reports.data_cache import load_data
from paperdesk.reports.pages.tables import Table
from paperdesk.reports.tear_sheet import SECTIONS, tear_sheet
from paperdesk.store.queries.account import AccountRows, read_account
from paperdesk.workspace import Workspace

router = APIRouter()


@router.get("/account/{section}")
def sheet_section(asked: Asked, section: str) -> Response:
    if section not in SECTIONS:
        raise unknown_name("page", section, SECTIONS)

    def build(rows: AccountRows) -> str:
        data = load_data(asked.home, rows.account)
        state = repr(rows.account), data and data.version.fingerprint, *problems_of(rows)
        return _section(asked.home, asked.name, rows.start, rows.end, section, state)

    return asked.answer(section, build)


@lru_cache(maxsize=64)
def _section(
    home: Workspace, name: str, start: date | None, end: date | None, section: str, state: object
) -> str:
    """Built again only when the account's record, data or health has changed: open pages keep asking."""
    with read_account(home, name, start, end) as rows:
        document = tear_sheet(rows, home, section)
        if section != SECTIONS[0]:
            document.tiles = []
        document.parts = [
            replace(part, links=links_of(rows, part.frame)) if isinstance(part, Table) else part
            for part in document.parts
        ]
        if section == "trades":
            document.parts.insert(0, Links({"List every round trip": link(rows, "trips")}))
        if not document.parts:  # as for the risk of an account in cash, or on too short a history
            document.note("There is nothing to show here for these days.")
        return with_tabs(rows, section, document)
