"""The dashboard's addresses. Every one only reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse

from paperdesk.accounting.records import Status
from paperdesk.dates import to_date
from paperdesk.errors import InputError, unknown_name
from paperdesk.reports.account import Account
from paperdesk.reports.dashboard import views
from paperdesk.reports.dashboard.against import against_backtest, own_backtest
from paperdesk.reports.loaded import load_data
from paperdesk.reports.pages.document import Document, Figure
from paperdesk.reports.pages.rendering import render
from paperdesk.reports.tear_sheet.sheet import SECTIONS, tear_sheet
from paperdesk.reports.why.trails import explain
from paperdesk.store.accounts import all_accounts, find_account
from paperdesk.store.queries.account import AccountRows, read_account, snapshot
from paperdesk.store.queries.blotter import blotter_page
from paperdesk.workspace import Workspace

_TABS = ("returns", "latest", "backtest", "trading", "attribution", "model", "blotter", "why", "settings")
router = APIRouter(default_response_class=HTMLResponse)


@dataclass(frozen=True)
class Field:
    name: str
    value: object
    kind: str = "text"
    choices: Sequence[str] = ()


def page(document: Document, **more: Any) -> str:
    charted = any(isinstance(part, Figure) for part in document.parts)
    return render(
        "dashboard.html", **{"tabs": {}, "fields": [], "pager": {}} | more, document=document, charted=charted
    )


def _account_page(
    rows: AccountRows, tab: str, document: Document, fields: Sequence[Field] = (), **more: Any
) -> str:
    account = rows.account
    absent = {"model": not rows.has_models(), "backtest": account.kind != "live"}
    tabs = {own: views.address(own, account.name) for own in _TABS if not absent.get(own)}
    fields = [Field("name", account.name, "hidden"), *fields] if fields else []
    return page(document, tabs=tabs, tab=tab, fields=fields, **more)


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Served = Annotated[Workspace, Depends(_workspace)]


@router.get("/")
def accounts(home: Served) -> str:
    with snapshot(home) as ledger:
        return page(views.overview(ledger))


@router.get("/today")
def today(home: Served) -> str:
    with snapshot(home) as ledger:
        return page(views.today(ledger))


@router.get("/account/latest")
def latest_day(home: Served, name: str) -> str:
    with read_account(home, name) as rows:
        return _account_page(rows, "latest", views.latest_day(rows))


@router.get("/account/blotter")
def blotter(
    home: Served,
    name: str,
    symbol: str = "",
    side: str = "",
    status: str = "",
    start: str = "",
    end: str = "",
    number: Annotated[int, Query(alias="page", ge=1, le=10**9)] = 1,
) -> str:
    fields = [
        Field("symbol", symbol),
        Field("side", side, choices=("", "buy", "sell")),
        Field("status", status, choices=("", *get_args(Status))),
        Field("start", start, "date"),
        Field("end", end, "date"),
    ]
    filters = {field.name: field.value for field in fields}
    with Account(name, home).between(start or None, end or None).read() as rows:
        orders, more = blotter_page(rows, number, symbol.strip() or None, side or None, status or None)
        document = views.titled(rows.account)
        views.explained(document, "orders", orders, repeat(name))
        turns = {"Newest": number > 2 and 1, "Newer": number - 1, "Older": more and number + 1}
        pager = {turn: views.address("blotter", name, **filters, page=to) for turn, to in turns.items() if to}
        return _account_page(rows, "blotter", document, fields, pager=pager)


@router.get("/account/why")
def why(home: Served, name: str, symbol: str = "", date: str = "") -> str:
    with read_account(home, name) as rows:
        document = views.titled(rows.account)
        if symbol and date:
            try:
                views.why(document, explain(rows, home, symbol, to_date(date)))
            except InputError as error:  # a mistyped symbol must not lose the form
                document.warnings.append(str(error))
        else:
            document.note("Name a symbol and a day, to see why it was or was not traded.")
        fields = [Field("symbol", symbol), Field("date", date or rows.account.last_day, "date")]
        return _account_page(rows, "why", document, fields)


@router.get("/account/backtest")
def backtest(home: Served, name: str, against: str = "") -> str:
    with read_account(home, name) as rows:
        document = views.titled(rows.account)
        backtests = [own for own in all_accounts(rows.ledger) if own.kind == "backtest"]
        chosen = find_account(rows.ledger, against) if against else own_backtest(rows, backtests)
        if chosen:
            against_backtest(document, rows, chosen)
        else:
            document.note(
                "No backtest has this account's strategy and settings. Run one with `paperdesk backtest`."
            )
        choices = ["", *(own.name for own in backtests)]
        fields = [Field("against", chosen and chosen.name, choices=choices)] if backtests else []
        return _account_page(rows, "backtest", document, fields)


@router.get("/account/{section}")
def sheet_section(home: Served, section: str, name: str) -> str:
    if section not in SECTIONS:
        raise unknown_name("page", section, SECTIONS)
    record = Account(name, home).record
    data = load_data(home, record.data)
    return _section(home, name, section, repr(record), data and data.version.fingerprint)


@lru_cache(maxsize=64)
def _section(home: Workspace, name: str, section: str, *state: object) -> str:
    """Built again only when the account's record or its data has changed, since open pages keep asking."""
    with read_account(home, name) as rows:
        document = tear_sheet(rows, home, section)
        if section != SECTIONS[0]:
            document.tiles = []
        return _account_page(rows, section, document)
