"""The trail behind one symbol on one day."""

import pandas as pd
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from paperdesk.dates import to_date
from paperdesk.errors import InputError
from paperdesk.reports.dashboard.layout import Field, Served, account_page, with_tabs
from paperdesk.reports.display import sections
from paperdesk.reports.pages.document import Document, Record
from paperdesk.reports.pages.tables import label
from paperdesk.reports.why import STEPS, explain
from paperdesk.store.queries.account import read_account

router = APIRouter(default_response_class=HTMLResponse)


@router.get("/account/why")
def why(home: Served, name: str, symbol: str = "", date: str = "") -> str:
    with read_account(home, name) as rows:
        document = account_page(rows)
        if symbol and date:
            try:
                add_trails(document, explain(rows, home, symbol, to_date(date)))
            except InputError as error:  # a mistyped symbol must not lose the form
                document.warnings.append(str(error))
        else:
            document.note("Name a symbol and a day, to see why it was or was not traded.")
        fields = [Field("symbol", symbol), Field("date", date or rows.account.last_day, "date")]
        return with_tabs(rows, "why", document, fields)


def add_trails(page: Document, trails: pd.DataFrame) -> None:
    for count, (_, trail) in enumerate(trails.iterrows(), 1):
        several = f" ({count} of {len(trails)})" if len(trails) > 1 else ""
        page.heading(f"{trail['symbol']} on {trail['date']}{several}")
        page.note(trail["answer"])
        for step, fields in sections(trail, STEPS).items():
            page.parts.append(Record(step, {label(name): text for name, text in fields}))
