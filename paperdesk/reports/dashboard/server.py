"""The dashboard's server. It only reads, and by default answers to this machine alone."""

import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import get_origin

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.params import Query
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from paperdesk.docstrings import documented
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.progress import say
from paperdesk.reports.dashboard import (
    backtest,
    blotter,
    compare,
    days,
    morning,
    sheet,
    sweeps,
    symbol,
    trades,
    why,
)
from paperdesk.reports.dashboard.layout import AccountQuery, html
from paperdesk.reports.pages.document import ASSETS, Document, asset
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import needs_upgrade
from paperdesk.store.queries.account import snapshot
from paperdesk.workspace import Home, Workspace

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# `sheet` answers to any tab's address, so it comes last.
_PAGES = (morning, blotter, days, symbol, trades, why, backtest, compare, sweeps, sheet)


def dashboard(workspace: Workspace, allow_hosts: Sequence[str] = ()) -> FastAPI:
    if wild := [name for name in allow_hosts if "*" in name or "/" in name]:
        raise InputError(f"Give --allow-host one plain name or address, not {wild[0]!r}.")
    app = FastAPI(openapi_url=None)
    app.state.workspace = workspace
    checks = [Depends(lambda: _check_ledger(workspace)), Depends(_check_query)]
    for pages in _PAGES:
        app.include_router(pages.router, dependencies=checks)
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
        The address to listen on. There is no password, so anyone who can reach it can read the pages.
    allow_hosts
        Other host names that a browser may use to reach the dashboard.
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
    """Build Today and two of the newest account's tabs, so that no visitor waits for libraries and data."""
    with suppress(PaperdeskError, HTTPException):
        _check_ledger(workspace)
        morning.today(workspace)
        with snapshot(workspace) as ledger:
            newest = all_accounts(ledger)[-1:]
        for account in newest:
            for section in ("returns", "risk"):  # the risk model then serves every account on that data
                sheet.sheet_section(AccountQuery(workspace, account.name), section)


def _check_ledger(workspace: Workspace) -> None:
    """Opening a ledger creates or migrates it, and the dashboard must do neither."""
    if not workspace.ledger.exists():
        raise HTTPException(200, "There is no account yet. Make some with `paperdesk demo`.")
    if needs_upgrade(workspace):
        raise PaperdeskError("The ledger is from an older Paperdesk. Run `paperdesk accounts` to upgrade it.")


def _check_query(request: Request) -> None:
    """FastAPI would ignore a parameter that the page does not take, and all but the last of a repeat."""
    declared = get_flat_params(request.scope["route"].dependant)
    taken = {one.alias: one.field_info.annotation for one in declared if isinstance(one.field_info, Query)}
    for name in request.query_params:
        if not taken:
            raise InputError(f"This page takes no parameters. Remove {name!r} from the address.")
        if name not in taken:
            raise unknown_name("parameter of this page", name, taken)
        if len(request.query_params.getlist(name)) > 1 and get_origin(taken[name]) is not list:
            raise InputError(f"The address gives {name!r} more than once. Give it once.")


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
    return HTMLResponse(html(Document("Nothing to show", parts=[text])), status)


async def _add_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await answer(request)
    response.headers.update(_HEADERS)
    return response
