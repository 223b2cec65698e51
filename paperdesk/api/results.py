"""Reading results: PnL, fills, orders, positions, accounts and models."""

import datetime as dt
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.dates import DateLike, date_range
from paperdesk.errors import InputError
from paperdesk.reports.account import Account
from paperdesk.reports.benchmark import loadings_with_errors
from paperdesk.reports.breakdowns import breakdown
from paperdesk.reports.performance import Performance
from paperdesk.reports.summary import summarise
from paperdesk.store.accounts import find_account
from paperdesk.store.queries.account import AccountRows, live_accounts, read_account, snapshot
from paperdesk.store.queries.holdings import holdings
from paperdesk.store.queries.listings import list_accounts, list_models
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
    benchmark: str | None = None,
    home: Home = None,
) -> pd.Series | pd.DataFrame:
    """The summary or, with `by`, a breakdown: day, month, year, symbol, sector or side."""
    workspace = Workspace.at(home)
    with _chosen(workspace, account, all_live, start, end) as chosen:
        return summarise(chosen, workspace, benchmark) if by is None else breakdown(chosen, by)


def factors(
    account: str | None = None,
    *,
    start: DateLike = None,
    end: DateLike = None,
    all_live: bool = False,
    home: Home = None,
) -> pd.DataFrame:
    """Annual alpha and Fama-French loadings, with Newey-West errors."""
    workspace = Workspace.at(home)
    with _chosen(workspace, account, all_live, start, end) as chosen:
        data = DataSet(workspace, chosen[0].account.data).version()
        return loadings_with_errors(data, Performance.of(*chosen))


@contextmanager
def _chosen(
    workspace: Workspace, account: str | None, all_live: bool, start: DateLike, end: DateLike
) -> Iterator[list[AccountRows]]:
    if all_live == (account is not None):
        raise InputError("Name one account, or pass --all for all live accounts together.")
    span = date_range(start, end)
    if account is not None:
        with read_account(workspace, account, *span) as rows:
            yield [rows]
        return
    with snapshot(workspace) as ledger:
        if not (live := live_accounts(ledger, *span)):
            raise InputError("There is no live account. Open one with `paperdesk account create`.")
        yield live


def fills(
    account: str,
    *,
    symbol: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    last: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """In the order in which they happened; all, or the `last` so many. A sale's quantity is negative."""
    with Account(account, Workspace.at(home)).between(start, end).read() as rows:
        return rows.fills(symbol, last)


def orders(
    account: str,
    *,
    symbol: str | None = None,
    status: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    last: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """By the day on which each was placed, with how it ended and why; all, or the `last` so many."""
    with Account(account, Workspace.at(home)).between(start, end).read() as rows:
        return rows.orders(symbol, status, last)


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
        return rows.positions(symbol) if history else holdings(rows, symbol)


def why(account: str, symbol: str, date: dt.date | str, *, home: Home = None) -> pd.DataFrame:
    """Why the symbol was or was not traded that day: a row for each order or decision concerned."""
    return Account(account, Workspace.at(home)).why(symbol, date)


def compare(
    *accounts: str | Account, start: DateLike = None, end: DateLike = None, home: Home = None
) -> pd.DataFrame:
    """One row an account: the settings that differ, its metrics, and its Sharpe ratio against the first's."""
    from paperdesk.reports.comparison import compare_accounts

    span = date_range(start, end)
    given = [own if isinstance(own, Account) else Account(own, Workspace.at(home)) for own in accounts]
    with ExitStack() as reading:
        ranged = [own.between(*span) if any(span) else own for own in given]
        return compare_accounts([reading.enter_context(own.read()) for own in ranged])


def accounts(*, home: Home = None) -> pd.DataFrame:
    with snapshot(Workspace.at(home)) as ledger:
        return list_accounts(ledger)


def models(account: str | None = None, *, home: Home = None) -> pd.DataFrame:
    """The models that one account, or any, has traded with."""
    with snapshot(Workspace.at(home)) as ledger:
        return list_models(ledger, None if account is None else find_account(ledger, account))
