"""An account's orders, filtered and a page at a time."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query, Response

from paperdesk.accounting.records import Status
from paperdesk.errors import counted
from paperdesk.reports.dashboard.layout import (
    WHY_NOTE,
    Asked,
    Field,
    account_page,
    add_linked_table,
    link,
    pager,
    with_tabs,
)
from paperdesk.store.queries.account import AccountRows
from paperdesk.store.queries.blotter import SIDES, Blotter

_DATES = "The range chooses by the day of the fill or, without one, by the day on which the order ended."
router = APIRouter()


@router.get("/account/blotter")
def blotter(
    asked: Asked,
    symbol: str = "",
    side: str = "",
    status: str = "",
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> Response:
    filters = {"symbol": symbol.strip(), "side": side.strip().lower(), "status": status.strip().lower()}
    choices = {"side": ("", *SIDES), "status": ("", *get_args(Status))}
    fields = [Field(name, value, choices=choices.get(name, ())) for name, value in filters.items()]

    def build(rows: AccountRows) -> str:
        orders, number, last, matching = Blotter(rows, **filters).page(page)
        document = account_page(rows)
        days = orders["filled_on"].fillna(orders["date"].dt.strftime("%Y-%m-%d"))
        shown = orders.rename(columns={"date": "placed"})
        add_linked_table(document, rows, "orders", shown, days, f"{_DATES} {WHY_NOTE}")
        turns = pager(
            number, last, counted(matching, "order"), lambda to: link(rows, "blotter", **filters, page=to)
        )
        return with_tabs(rows, "blotter", document, fields, pager=turns)

    return asked.answer("blotter", build, fields)
