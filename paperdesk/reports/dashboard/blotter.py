"""An account's orders, filtered and a page at a time."""

from itertools import repeat
from typing import Annotated, get_args

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from paperdesk.accounting.records import Status
from paperdesk.reports.account import Account
from paperdesk.reports.dashboard.layout import (
    Field,
    Served,
    account_page,
    add_linked_table,
    address,
    with_tabs,
)
from paperdesk.store.queries.account import blotter_page

router = APIRouter(default_response_class=HTMLResponse)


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
        document = account_page(rows)
        add_linked_table(document, "orders", orders, repeat(name))
        turns = {"Newest": number > 2 and 1, "Newer": number - 1, "Older": more and number + 1}
        pager = {turn: address("blotter", name, **filters, page=to) for turn, to in turns.items() if to}
        return with_tabs(rows, "blotter", document, fields, pager=pager)
