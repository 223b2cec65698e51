"""What the dashboard's pages share: addresses, tabs, forms and the frame around a document."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

import pandas as pd
from fastapi import Depends, Request

from paperdesk.reports.caveats import warnings_about
from paperdesk.reports.display import PERCENT
from paperdesk.reports.pages.document import Document, Figure, render
from paperdesk.reports.pages.tables import label
from paperdesk.reports.tear_sheet import account_description
from paperdesk.store.queries.account import AccountRows
from paperdesk.workspace import Workspace

_TABS = ("returns", "latest", "backtest", "trading", "attribution", "model", "blotter", "why", "settings")
LINKED = "A symbol links to the trail behind it."


@dataclass(frozen=True)
class Field:
    name: str
    value: object
    kind: str = "text"
    choices: Sequence[str] = ()


def html(document: Document, **more: Any) -> str:
    charted = any(isinstance(part, Figure) for part in document.parts)
    defaults: dict[str, Any] = {"tabs": {}, "fields": [], "pager": {}}
    return render("dashboard.html", **defaults | more, document=document, charted=charted)


def with_tabs(
    rows: AccountRows, tab: str, document: Document, fields: Sequence[Field] = (), **more: Any
) -> str:
    account = rows.account
    absent = {"model": not rows.has_models(), "backtest": account.kind != "live"}
    tabs = {name: address(name, account.name) for name in _TABS if not absent.get(name)}
    fields = [Field("name", account.name, "hidden"), *fields] if fields else []
    return html(document, tabs=tabs, tab=tab, fields=fields, **more)


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Served = Annotated[Workspace, Depends(_workspace)]


def address(tab: str, account: str, /, **query: object) -> str:
    """The name goes in the query, where a slash or two dots in it mean nothing."""
    given = {key: value for key, value in query.items() if value}
    return f"/account/{tab}?{urlencode({'name': account, **given})}"


def account_page(rows: AccountRows) -> Document:
    account = rows.account
    return Document(account.name, f"{account_description(account)}.", warnings=warnings_about(rows))


def add_linked_table(
    page: Document, name: str, frame: pd.DataFrame, accounts: Iterable[str], note: str = LINKED
) -> None:
    """A table whose symbols link to `why`, on the day of the fill where there was one."""
    days = frame["date"].dt.strftime("%Y-%m-%d")
    days = frame["filled_on"].fillna(days) if "filled_on" in frame else days
    trails = zip(accounts, frame["symbol"], days, strict=False)
    links = {"symbol": [address("why", account, symbol=symbol, date=day) for account, symbol, day in trails]}
    if "account" in frame:
        links["account"] = [address("latest", account) for account in frame["account"]]
    shown = frame.dropna(axis=1, how="all").reset_index(drop=True)
    page.table(name, label(name), shown, PERCENT, note if len(frame) else "", links=links)
