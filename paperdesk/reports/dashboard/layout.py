"""What the dashboard's pages share: addresses, tabs, forms and the frame around a document."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any
from urllib.parse import urlencode

import pandas as pd
from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from paperdesk.dates import date_range
from paperdesk.errors import InputError
from paperdesk.reports.caveats import warnings_about
from paperdesk.reports.display import PERCENT
from paperdesk.reports.pages.document import Document, Figure, render
from paperdesk.reports.pages.tables import label
from paperdesk.reports.tear_sheet import account_description
from paperdesk.scheduler.status import Problem, live_health
from paperdesk.store.queries.account import AccountRows, read_account
from paperdesk.workspace import Workspace

_TABS = (
    *("returns", "latest", "days", "backtest", "trading", "trades", "attribution"),
    *("risk", "model", "blotter", "symbol", "why", "settings"),
)
WHY_NOTE = "A symbol links to the trail behind it."


@dataclass(frozen=True)
class Field:
    name: str
    value: object
    kind: str = "text"
    choices: Sequence[str] = ()
    blank: str = "any"  # what the empty choice is called


@dataclass(frozen=True)
class Links:
    addresses: Mapping[str, str]  # by their text; an empty one is the present page
    template = "links.html"


def html(document: Document, **more: Any) -> str:
    charted = any(isinstance(part, Figure) for part in document.parts)
    defaults: dict[str, Any] = {"tabs": {}, "fields": [], "pager": {}, "problems": []}
    return render("dashboard.html", **defaults | more, document=document, charted=charted)


def with_tabs(
    rows: AccountRows, tab: str, document: Document, fields: Sequence[Field] = (), **more: Any
) -> str:
    """The range of `rows` goes into the form, unless `fields` has one, and into every tab's address."""
    account = rows.account
    absent = {"model": not rows.has_models(), "backtest": account.kind != "live"}
    tabs = {name: link(rows, name) for name in _TABS if not absent.get(name)}
    span = [] if any(field.name == "start" for field in fields) else range_fields(rows.start, rows.end)
    fields = [Field("name", account.name, "hidden"), *fields, *span]
    problems = problems_of(rows)
    said = {problem.message for problem in problems}
    document = replace(document, warnings=[text for text in document.warnings if text not in said])
    return html(document, tabs=tabs, tab=tab, fields=fields, problems=problems, **more)


def problems_of(rows: AccountRows) -> list[Problem]:
    """What `status` says of a live account today, whatever the range."""
    return [
        problem for health in live_health(rows.ledger, only=rows.account.name) for problem in health.problems
    ]


def range_fields(start: object, end: object) -> list[Field]:
    return [Field("start", start, "date"), Field("end", end, "date")]


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Served = Annotated[Workspace, Depends(_workspace)]


@dataclass(frozen=True)
class AccountQuery:
    """What the address of every tab holds: an account's name and a range of days."""

    home: Served
    name: str
    start: str = ""
    end: str = ""

    def answer(self, tab: str, build: Callable[[AccountRows], str], fields: Sequence[Field] = ()) -> Response:
        """What `build` makes of the range. Bad input gets its message above the form, as it was filled in."""
        with read_account(self.home, self.name) as rows:
            try:
                start, end = date_range(self.start or None, self.end or None)
                rows = replace(rows, start=start, end=end)
                return HTMLResponse(build(rows))
            except InputError as error:
                page = Document(self.name, f"{account_description(rows.account)}.", warnings=[str(error)])
                typed = [*fields, *range_fields(rows.start or self.start, rows.end or self.end)]
                return HTMLResponse(with_tabs(rows, tab, page, typed), 400)


Asked = Annotated[AccountQuery, Depends()]


def link(rows: AccountRows, tab: str, /, **query: object) -> str:
    """To another page about the same account and range."""
    return address(tab, rows.account.name, **{"start": rows.start, "end": rows.end} | query)


def links_of(rows: AccountRows, frame: pd.DataFrame) -> dict[str, list[str]]:
    """By column: from each symbol to its page, and from each date to that day."""
    links = {
        name: ["" if pd.isna(day) else link(rows, "day", date=day.date()) for day in frame[name]]
        for name in frame.columns.intersection(["date", "entry_date", "exit_date"])
    }
    if "symbol" in frame:
        named = frame.get("security", frame["symbol"])
        links["symbol"] = ["" if pd.isna(name) else link(rows, "symbol", symbol=name) for name in named]
    return links


def pager(
    number: int,
    last: int,
    counts: str,
    address_of: Callable[[int], str],
    words: Sequence[str] = ("Newest", "Newer", "Older", "Oldest"),
) -> dict[str, str | None]:
    """The links under page `number` of a long table. `counts` says how many rows it has."""
    place = f"Page {number:,} of {last:,}, {counts}"
    turns = zip([*words[:2], place, *words[2:]], [1, number - 1, number, number + 1, last], strict=True)
    return {
        turn: address_of(to) if to != number and 1 <= to <= last else None
        for turn, to in turns
        if last > 1 or turn == place
    }


def range_warnings(rows: AccountRows, day: str) -> list[str]:
    """A warning, on a page about one day, if the range does not hold it."""
    within = str(rows.start or day) <= day <= str(rows.end or day)
    return [] if within else [f"{day} lies outside the chosen range, which the other tabs keep."]


def address(tab: str, account: str, /, **query: object) -> str:
    """The name goes in the query, where a slash or two dots in it mean nothing."""
    given = {key: value for key, value in query.items() if value}
    return f"/account/{tab}?{urlencode({'name': account, **given})}"


def account_page(rows: AccountRows) -> Document:
    account = rows.account
    span = f", from {rows.start}" * bool(rows.start) + f", up to {rows.end}" * bool(rows.end)
    return Document(account.name, f"{account_description(account)}{span}.", warnings=warnings_about(rows))


def why_links(rows: AccountRows, symbols: Iterable[str], days: Iterable[object]) -> list[str]:
    return [link(rows, "why", symbol=symbol, date=day) for symbol, day in zip(symbols, days, strict=False)]


def add_linked_table(
    page: Document,
    rows: AccountRows,
    name: str,
    frame: pd.DataFrame,
    days: Iterable[str],
    note: str = WHY_NOTE,
) -> None:
    """A table whose symbols link to `why`, each on its day."""
    links = {"symbol": why_links(rows, frame["symbol"], days)}
    shown = frame.dropna(axis=1, how="all").reset_index(drop=True)
    page.table(name, label(name), shown, PERCENT, note if len(frame) else "", links=links)
