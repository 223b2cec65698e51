"""Every round trip, a page at a time. The Trades tab itself is the tear sheet's section."""

from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Query, Response

from paperdesk.errors import InputError, counted, unknown_name
from paperdesk.market.symbols import canonical
from paperdesk.reports.dashboard.layout import Asked, Field, account_page, link, links_of, pager, with_tabs
from paperdesk.reports.pages.document import Document
from paperdesk.reports.trades import round_trips
from paperdesk.store.queries.account import AccountRows

PAGE_ROWS = 100
_COLUMNS = [
    *("symbol", "side", "pnl", "return", "entry_date", "exit_date", "holding_days"),
    *("quantity", "entry_price", "exit_price"),
]
_NOTE = (
    "Newest first, with what each made within the range, after costs. "
    "One without an exit date is still open, and what it holds counts as sold at the last close."
)
router = APIRouter()


@router.get("/account/trips")
def trips(asked: Asked, symbol: str = "", page: Annotated[int, Query(ge=1, le=10**9)] = 1) -> Response:
    fields = [Field("symbol", symbol)]

    def build(rows: AccountRows) -> str:
        traded = rows.securities()["symbol"]
        if symbol and canonical(symbol) not in {*traded, *traded.index}:
            raise unknown_name("traded symbol", symbol, traded)
        found, document = round_trips(rows, symbol or None, page * PAGE_ROWS), account_page(rows)
        count = found.attrs["rows"]
        if page > (last := max(-(-count // PAGE_ROWS), 1)):
            raise InputError(f"There is no page {page}: the round trips fill {counted(last, 'page')}.")
        add_trips(document, rows, found.head(len(found) - (page - 1) * PAGE_ROWS))
        turns = pager(
            page, last, counted(count, "trip"), lambda to: link(rows, "trips", symbol=symbol, page=to)
        )
        return with_tabs(rows, "trades", document, fields, pager=turns)

    return asked.answer("trades", build, fields)


def add_trips(page: Document, rows: AccountRows, found: pd.DataFrame) -> None:
    found = found[::-1]
    page.table(
        "trips",
        "Round trips",
        found[_COLUMNS],
        ["return"],
        _NOTE * bool(len(found)),
        links=links_of(rows, found),
    )
