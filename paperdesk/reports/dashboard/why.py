"""The trail behind one symbol on one day."""

import pandas as pd
from fastapi import APIRouter, Response

from paperdesk.dates import to_date
from paperdesk.reports.dashboard.layout import (
    Asked,
    Field,
    Links,
    account_page,
    link,
    range_warnings,
    with_tabs,
)
from paperdesk.reports.display import sections
from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.pages.tables import label
from paperdesk.reports.why import STEPS, explain
from paperdesk.store.queries.account import AccountRows

router = APIRouter()


@router.get("/account/why")
def why(asked: Asked, symbol: str = "", date: str = "") -> Response:
    def fields(day: str | None) -> list[Field]:
        return [Field("symbol", symbol), Field("date", day, "date")]

    def build(rows: AccountRows) -> str:
        day = str(to_date(date)) if date else rows.last_day()
        page = account_page(rows)
        if symbol and day:
            trails = explain(AccountRows(rows.ledger, rows.account), asked.home, symbol, to_date(day))
            about_symbol = link(rows, "symbol", symbol=trails["security"].iloc[0])
            page.parts.append(
                Links({"The whole day": link(rows, "day", date=day), "This symbol": about_symbol})
            )
            page.warnings += range_warnings(rows, day)
            _add_trails(page, trails)
        else:
            page.note("Name a symbol and a day, to see why it was or was not traded.")
        return with_tabs(rows, "why", page, fields(day))

    return asked.answer("why", build, fields(date))


def _add_trails(page: Document, trails: pd.DataFrame) -> None:
    for count, (_, trail) in enumerate(trails.iterrows(), 1):
        several = f" ({count} of {len(trails)})" if len(trails) > 1 else ""
        page.heading(f"{trail['symbol']} on {trail['date']}{several}")
        page.note(trail["answer"])
        for step, fields in sections(trail, STEPS).items():
            page.parts.append(Record(step, {label(name): text for name, text in fields}))
