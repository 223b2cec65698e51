"""Reading results: PnL, fills, orders, positions, accounts and models."""

from dataclasses import replace
from datetime import date

import pandas as pd

from paperdesk.errors import InputError
from paperdesk.reports.account import Account, DateLike, date_range
from paperdesk.reports.breakdowns import breakdown
from paperdesk.reports.summary import summarise
from paperdesk.store.accounts import all_accounts, find_account
from paperdesk.store.queries import AccountRows, list_accounts, list_models, snapshot
from paperdesk.workspace import Home, Workspace


def account(name: str, *, start: DateLike = None, end: DateLike = None, home: Home = None) -> Account:
    """An account that is in the ledger, optionally over some of its days."""
    found = Account(name, Workspace.at(home)).between(start, end)
    with found.read():
        return found


def pnl(
    account: str | None = None,
    *,
    by: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    all_live: bool = False,
    home: Home = None,
) -> pd.Series | pd.DataFrame:
    """The summary or, with `by`, a breakdown: day, month, year, symbol, sector or side."""
    if all_live == (account is not None):
        raise InputError("Name one account, or pass --all for all live accounts together.")
    span = date_range(start, end)
    with snapshot(Workspace.at(home)) as ledger:
        live = (record for record in all_accounts(ledger) if record.kind == "live")
        records = list(live) if account is None else [find_account(ledger, account)]
        if not records:
            raise InputError("There is no live account. Open one with `paperdesk account create`.")
        chosen = [AccountRows(ledger, record, *span) for record in records]
        return summarise(chosen) if by is None else breakdown(chosen, by)


def fills(
    account: str,
    *,
    symbol: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    home: Home = None,
) -> pd.DataFrame:
    """In the order in which they happened. A sale's quantity is negative."""
    with Account(account, Workspace.at(home)).between(start, end).read() as rows:
        return rows.fills(symbol)


def orders(
    account: str,
    *,
    symbol: str | None = None,
    status: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    home: Home = None,
) -> pd.DataFrame:
    """By the day on which each was placed, with how it ended and why."""
    with Account(account, Workspace.at(home)).between(start, end).read() as rows:
        return rows.orders(symbol, status)


def positions(
    account: str,
    *,
    date: DateLike = None,
    history: bool = False,
    symbol: str | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """The holdings at the last close on or before `date`; with `history`, at every close until then."""
    with Account(account, Workspace.at(home)).between(None, date).read() as rows:
        return (rows if history else _last_day_only(rows)).positions(symbol)


def _last_day_only(rows: AccountRows) -> AccountRows:
    day = rows.last_day()
    return replace(rows, start=date.fromisoformat(day)) if day else rows


def accounts(*, home: Home = None) -> pd.DataFrame:
    with snapshot(Workspace.at(home)) as ledger:
        return list_accounts(ledger)


def models(account: str | None = None, *, home: Home = None) -> pd.DataFrame:
    """The models that one account, or any, has traded with."""
    with snapshot(Workspace.at(home)) as ledger:
        return list_models(ledger, None if account is None else find_account(ledger, account))
