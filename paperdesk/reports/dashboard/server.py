"""The dashboard's server and addresses. It only reads, and by default answers to this machine alone."""

import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Annotated, Any, get_args

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from paperdesk.accounting.records import Status
from paperdesk.dates import to_date
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.progress import say
from paperdesk.reports.account import Account
from paperdesk.reports.dashboard import views
from paperdesk.reports.data_cache import load_data
from paperdesk.reports.pages.document import ASSETS, Document, Figure, asset, render
from paperdesk.reports.tear_sheet import SECTIONS, tear_sheet
from paperdesk.reports.why import explain
from paperdesk.store.accounts import all_accounts, find_account
from paperdesk.store.ledger import needs_upgrade
from paperdesk.store.queries.account import AccountRows, blotter_page, read_account, snapshot
from paperdesk.workspace import Home, Workspace

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_TABS = ("returns", "latest", "backtest", "trading", "attribution", "model", "blotter", "why", "settings")
router = APIRouter(default_response_class=HTMLResponse)


def dashboard(workspace: Workspace, allow_hosts: Sequence[str] = ()) -> FastAPI:
    if wild := [name for name in allow_hosts if "*" in name or "/" in name]:
        raise InputError(f"Give --allow-host one plain name or address, not {wild[0]!r}.")
    app = FastAPI(openapi_url=None)
    app.state.workspace = workspace
    app.include_router(router, dependencies=[Depends(lambda: _check_ledger(workspace))])
    app.get("/static/{name}")(_static)
    for failure in (PaperdeskError, RequestValidationError, HTTPException):
        app.exception_handler(failure)(_error_page)
    app.middleware("http")(_add_headers)
    # Another site can point its own name at this machine, and then read pages that answer to any name.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*_LOOPBACK, *allow_hosts], www_redirect=False)
    return app


@documented
def serve(
    *, host: str = "127.0.0.1", port: int = 8750, allow_hosts: Sequence[str] = (), home: Home = None
) -> None:
    """Serve the read-only dashboard until interrupted.

    >>> paperdesk.serve(port=8000)

    Parameters
    ----------
    host, port
        Where to listen. There is no password, so anyone who can reach the address can read the pages.
    allow_hosts
        Other names by which a browser may ask for the dashboard.
    """
    name, family = (f"[{host}]", socket.AF_INET6) if ":" in host else (host, socket.AF_INET)
    app = dashboard(Workspace.at(home), [name, *allow_hosts])
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        remedy = "Choose another --port or --host."
        raise InputError(f"Cannot listen on {name}:{port}: {error.strerror}. {remedy}") from None
    with listener, suppress(KeyboardInterrupt):
        _warm_up(app.state.workspace)
        if name not in _LOOPBACK:
            say("The dashboard has no password: anyone who can reach this address can read it.")
        say(f"Serving on http://{name}:{listener.getsockname()[1]}/ (Ctrl-C stops it)")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _warm_up(workspace: Workspace) -> None:
    """Build the newest account's first page, so that no visitor waits for libraries and data to load."""
    with suppress(PaperdeskError, HTTPException):
        _check_ledger(workspace)
        with snapshot(workspace) as ledger:
            newest = all_accounts(ledger)[-1:]
        for account in newest:
            sheet_section(workspace, "returns", account.name)


def _check_ledger(workspace: Workspace) -> None:
    """Opening a ledger creates or migrates it, and the dashboard must do neither."""
    if not workspace.ledger.exists():
        raise HTTPException(200, "There is no account yet. Make some with `paperdesk demo`.")
    if needs_upgrade(workspace):
        raise PaperdeskError("The ledger is from an older Paperdesk. Run `paperdesk accounts` to upgrade it.")


def _static(name: str) -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(asset(name), media_type=kind, headers={"Cache-Control": "max-age=86400"})


def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, text = 400, f"In the address, {first['loc'][-1]}: {first['msg']}."
    else:
        status, text = 400 if isinstance(error, InputError) else 503, str(error)
    return HTMLResponse(_html(Document("Nothing to show", parts=[text])), status)


async def _add_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await answer(request)
    response.headers.update(_HEADERS)
    return response


@dataclass(frozen=True)
class Field:
    name: str
    value: object
    kind: str = "text"
    choices: Sequence[str] = ()


def _html(document: Document, **more: Any) -> str:
    charted = any(isinstance(part, Figure) for part in document.parts)
    defaults: dict[str, Any] = {"tabs": {}, "fields": [], "pager": {}}
    return render("dashboard.html", **defaults | more, document=document, charted=charted)


def _with_tabs(
    rows: AccountRows, tab: str, document: Document, fields: Sequence[Field] = (), **more: Any
) -> str:
    account = rows.account
    absent = {"model": not rows.has_models(), "backtest": account.kind != "live"}
    tabs = {name: views.address(name, account.name) for name in _TABS if not absent.get(name)}
    fields = [Field("name", account.name, "hidden"), *fields] if fields else []
    return _html(document, tabs=tabs, tab=tab, fields=fields, **more)


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Served = Annotated[Workspace, Depends(_workspace)]


@router.get("/")
def accounts(home: Served) -> str:
    with snapshot(home) as ledger:
        return _html(views.overview(ledger))


@router.get("/today")
def today(home: Served) -> str:
    with snapshot(home) as ledger:
        return _html(views.today(ledger))


@router.get("/account/latest")
def latest_day(home: Served, name: str) -> str:
    with read_account(home, name) as rows:
        return _with_tabs(rows, "latest", views.latest_day(rows))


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
        document = views.account_page(rows)
        views.add_linked_table(document, "orders", orders, repeat(name))
        turns = {"Newest": number > 2 and 1, "Newer": number - 1, "Older": more and number + 1}
        pager = {turn: views.address("blotter", name, **filters, page=to) for turn, to in turns.items() if to}
        return _with_tabs(rows, "blotter", document, fields, pager=pager)


@router.get("/account/why")
def why(home: Served, name: str, symbol: str = "", date: str = "") -> str:
    with read_account(home, name) as rows:
        document = views.account_page(rows)
        if symbol and date:
            try:
                views.add_trails(document, explain(rows, home, symbol, to_date(date)))
            except InputError as error:  # a mistyped symbol must not lose the form
                document.warnings.append(str(error))
        else:
            document.note("Name a symbol and a day, to see why it was or was not traded.")
        fields = [Field("symbol", symbol), Field("date", date or rows.account.last_day, "date")]
        return _with_tabs(rows, "why", document, fields)


@router.get("/account/backtest")
def backtest(home: Served, name: str, against: str = "") -> str:
    with read_account(home, name) as rows:
        document = views.account_page(rows)
        backtests = [account for account in all_accounts(rows.ledger) if account.kind == "backtest"]
        chosen = find_account(rows.ledger, against) if against else views.matching_backtest(rows, backtests)
        if chosen:
            views.add_backtest(document, rows, chosen)
        else:
            remedy = "Run one with `paperdesk backtest`."
            document.note(f"No backtest has this account's strategy and settings. {remedy}")
        choices = ["", *(account.name for account in backtests)]
        fields = [Field("against", chosen and chosen.name, choices=choices)] if backtests else []
        return _with_tabs(rows, "backtest", document, fields)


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
        return _with_tabs(rows, section, document)
