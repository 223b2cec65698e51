"""Reading results: PnL, fills, orders, positions, accounts, models and status."""

import datetime as dt
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.dates import DateLike, date_range
from paperdesk.docstrings import documented
from paperdesk.errors import InputError
from paperdesk.reports.account import Account, AccountLike, locate
from paperdesk.reports.benchmark import loadings_with_errors
from paperdesk.reports.breakdowns import breakdown
from paperdesk.reports.performance import Performance
from paperdesk.reports.summary import summarise
from paperdesk.reports.trades import round_trips
from paperdesk.scheduler.status import account_status
from paperdesk.store.accounts import find_account
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import AccountRows, live_accounts, snapshot
from paperdesk.store.queries.holdings import holdings
from paperdesk.store.queries.listings import list_accounts, list_models
from paperdesk.workspace import Home, Workspace


@documented
def account(name: AccountLike, *, start: DateLike = None, end: DateLike = None, home: Home = None) -> Account:
    """An account that is in the ledger, optionally over some of its days.

    >>> paperdesk.account("first", start="2022").equity

    Parameters
    ----------
    name
        The account's name, or an `Account`.
    """
    found = Account.of(name, home, start, end)
    with found.read():
        return found


@documented
def pnl(
    account: AccountLike | None = None,
    *,
    by: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    all_live: bool = False,
    benchmark: str | None = None,
    home: Home = None,
) -> pd.Series | pd.DataFrame:
    """The summary, as a Series, or a breakdown, as a frame. Ratios are fractions.

    >>> paperdesk.pnl("first", by="year")

    Parameters
    ----------
    by
        Break the PnL down by 'day', 'month', 'year', 'symbol', 'sector', 'side', 'factor' or 'strategy'.
    """
    with _chosen(account, all_live, start, end, home) as (workspace, chosen):
        return summarise(chosen, workspace, benchmark) if by is None else breakdown(chosen, by, workspace)


@documented
def factors(
    account: AccountLike | None = None,
    *,
    start: DateLike = None,
    end: DateLike = None,
    all_live: bool = False,
    home: Home = None,
) -> pd.DataFrame:
    """Annual alpha and Fama-French loadings, a row each, with Newey-West errors.

    >>> paperdesk.factors("first", start="2022")
    """
    with _chosen(account, all_live, start, end, home) as (workspace, chosen):
        data = DataSet(workspace, chosen[0].account.data).version()
        return loadings_with_errors(data, Performance.of(*chosen))


@contextmanager
def _chosen(
    account: AccountLike | None, all_live: bool, start: DateLike, end: DateLike, home: Home
) -> Iterator[tuple[Workspace, list[AccountRows]]]:
    if all_live == (account is not None):
        raise InputError("Name one account, or pass --all for all live accounts together.")
    if account is not None:
        with (found := Account.of(account, home, start, end)).read() as rows:
            yield found.workspace, [rows]
        return
    with snapshot(workspace := Workspace.at(home)) as ledger:
        if not (live := live_accounts(ledger, *date_range(start, end))):
            raise InputError("There is no live account. Open one with `paperdesk account create`.")
        yield workspace, live


@documented
def fills(
    account: AccountLike,
    *,
    symbol: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    last: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """A row a fill, in the order in which they happened. A sale's quantity is negative.

    >>> paperdesk.fills("first", symbol="KO", last=10)
    """
    with Account.of(account, home, start, end).read() as rows:
        return rows.fills(symbol, last)


@documented
def trades(
    account: AccountLike,
    *,
    symbol: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    last: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """A row a round trip, from a holding's first share to its last, with its net `pnl`. Open ones count.

    A range keeps the trips that were held in it, with what they made within it. With the interest, they
    always sum to the account's PnL.

    >>> paperdesk.trades("first", start="2022").nsmallest(5, "pnl")
    """
    with Account.of(account, home, start, end).read() as rows:
        return round_trips(rows, symbol, last)


@documented
def orders(
    account: AccountLike,
    *,
    symbol: str | None = None,
    status: str | None = None,
    start: DateLike = None,
    end: DateLike = None,
    last: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """A row an order, by the day on which it was placed, with how it ended and why.

    >>> paperdesk.orders("first", status="rejected")

    Parameters
    ----------
    status
        Only orders with this status, such as 'open' or 'filled'.
    """
    with Account.of(account, home, start, end).read() as rows:
        return rows.orders(symbol, status, last)


@documented
def positions(
    account: AccountLike,
    *,
    date: DateLike = None,
    history: bool = False,
    symbol: str | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """A row a holding, with its shares, value and weight at a close.

    >>> paperdesk.positions("first", date="2022-06-30")

    Parameters
    ----------
    date
        Take the last close on or before this day. By default the account's last.
    history
        Take every close until then.
    """
    with Account.of(account, home, end=date).read() as rows:
        return rows.positions(symbol) if history else holdings(rows, symbol)


@documented
def why(account: AccountLike, symbol: str, date: dt.date | str, *, home: Home = None) -> pd.DataFrame:
    """Why the symbol was or was not traded that day: a row for each order or decision concerned.

    >>> paperdesk.why("first", "KO", "2022-03-01")["answer"]

    Parameters
    ----------
    symbol
        The ticker.
    date
        The trading day, as a date or 'YYYY-MM-DD'.
    """
    return Account.of(account, home).why(symbol, date)


@documented
def compare(
    *accounts: AccountLike, start: DateLike = None, end: DateLike = None, home: Home = None
) -> pd.DataFrame:
    """One row an account: the settings that differ, its metrics, and its Sharpe ratio against the first's.

    >>> paperdesk.compare("first", "second", start="2022")

    Parameters
    ----------
    accounts
        Two or more names or `Account` objects. They are cut to the days that all share.
    """
    from paperdesk.reports.comparison import compare_accounts  # loads the strategies: a tenth of `pnl`'s time

    with ExitStack() as reading:
        chosen = [Account.of(account, home, start, end) for account in accounts]
        return compare_accounts([reading.enter_context(account.read()) for account in chosen])


@documented
def accounts(*, home: Home = None) -> pd.DataFrame:
    """A row an account, backtest or live, with its strategy, status and result.

    >>> paperdesk.accounts().query("kind == 'live'")
    """
    with snapshot(Workspace.at(home)) as ledger:
        return list_accounts(ledger)


@documented
def models(account: AccountLike | None = None, *, home: Home = None) -> pd.DataFrame:
    """A row a model that the account, or by default any account, has traded with.

    Without an account, those that were retrained or imported are listed too.

    >>> paperdesk.models("first")
    """
    workspace, name = locate(account, home)
    with snapshot(workspace) as ledger:
        return list_models(ledger, None if name is None else find_account(ledger, name))


@documented
def status(
    account: AccountLike | None = None, *, now: dt.datetime | None = None, home: Home = None
) -> pd.DataFrame:
    """A row a live account, by default each: its last day, next run, model age in days, and any trouble.

    >>> paperdesk.status("paper")
    """
    workspace, name = locate(account, home)
    with Ledger.open(workspace, reading=True) as ledger:
        return account_status(ledger, now, name)
