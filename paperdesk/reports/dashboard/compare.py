"""Accounts side by side."""

from collections.abc import Sequence
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from paperdesk.dates import date_range
from paperdesk.errors import InputError
from paperdesk.reports import metrics
from paperdesk.reports.caveats import labelled_warnings
from paperdesk.reports.comparison import METRICS, on_shared_dates, setting_name, side_by_side
from paperdesk.reports.dashboard.layout import Field, Links, Served, html, link, range_fields
from paperdesk.reports.display import ANNUAL_RETURNS, HEADINGS, PERCENT, UNDER_A_YEAR, under_a_year
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.pages.settings import setting_text
from paperdesk.reports.performance import Performance
from paperdesk.store.accounts import all_accounts, find_account
from paperdesk.store.queries.account import AccountRows, snapshot

_MOST_ACCOUNTS = 10  # as many as the charts have colours
router = APIRouter()


@router.get("/compare")
def compare(
    home: Served, account: Annotated[list[str], Query(default_factory=list)], start: str = "", end: str = ""
) -> Response:
    names, status = list(dict.fromkeys(filter(None, account))), 200
    page = Document("Compare", "Accounts side by side, over the days that they share.")
    with snapshot(home) as ledger:
        choices = ["", *(known.name for known in all_accounts(ledger))]
        try:
            span = date_range(start or None, end or None)
            chosen = [AccountRows(ledger, find_account(ledger, name), *span) for name in names]
            if len(chosen) > _MOST_ACCOUNTS:
                raise InputError(f"Choose up to {_MOST_ACCOUNTS} accounts. `paperdesk compare` takes more.")
            if len(chosen) > 1:
                _add_comparison(page, chosen)
            else:
                page.note("Choose two or more accounts. Each is tested against the first.")
            dates = range_fields(*span)
        except InputError as error:
            page.warnings, status, dates = [str(error)], 400, range_fields(start, end)
    slots = [*names, *[""] * max(2 - len(names), 1)]
    fields = [Field("account", name, choices=choices, blank="none") for name in slots]
    return HTMLResponse(html(page, fields=[*fields, *dates]), status)


def _add_comparison(page: Document, accounts: Sequence[AccountRows]) -> None:
    accounts = on_shared_dates(accounts)
    performances = [Performance.of(rows) for rows in accounts]
    table = side_by_side(accounts, performances).set_index("account")
    page.warnings = labelled_warnings(*accounts)
    if table["start"].nunique(dropna=False) > 1 or table["end"].nunique(dropna=False) > 1:
        page.warnings.append("These accounts do not cover the same days. Each is shown over its own.")
    if any(under_a_year(row) for _, row in table.iterrows()):
        table = table.drop(columns=ANNUAL_RETURNS, errors="ignore")
        page.warnings.append(UNDER_A_YEAR)
    page.parts.append(Links({rows.account.name: link(rows, "returns") for rows in accounts}))

    returns = dict(zip(table.index, (one.returns for one in performances), strict=True))
    growth = pd.DataFrame({name: (1 + one).cumprod() - 1 for name, one in returns.items()})
    falls = pd.DataFrame({name: metrics.drawdown(one) for name, one in returns.items()})
    for title, curves in {"Return": growth, "Drawdown": falls}.items() if len(growth) else ():
        page.figure(title, charts.lines(curves, percent=True).update_traces(connectgaps=True), half=True)

    tests = table[["sharpe_difference", "p_value", "verdict"]][1:]
    note = "Ledoit and Wolf's test, with Holm's adjustment where there are several."
    page.table("tests", f"Sharpe ratio against {table.index[0]}", tests, note=note)
    measures = table[[name for name in METRICS if name in table]]
    _add_columns(page, "measure", "Measures", measures.rename(columns=HEADINGS))
    settings = table.filter(regex=r"^(kind$|option\.|set\.)").rename(columns=setting_name)
    _add_columns(page, "setting", "Settings that differ", settings.map(lambda it: setting_text(it) or "none"))


def _add_columns(page: Document, subject: str, title: str, table: pd.DataFrame) -> None:
    """A column an account. They are numbered, so that no account's name is taken for a known column's."""
    headings = {str(place): name for place, name in enumerate(table.index)}
    turned = table.astype(object).set_axis(list(headings)).T.rename_axis(subject)
    page.table(f"{subject}s", title, turned, PERCENT, headings=headings)
