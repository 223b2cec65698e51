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
from paperdesk.store.queries.account import AccountRows, live_rows, snapshot
from paperdesk.store.queries.holdings import holdings
from paperdesk.store.queries.listings import list_accounts, list_models
from paperdesk.workspace import Home, Workspace


@documented
def account(name: AccountLike, *, start: DateLike = None, end: DateLike = None, home: Home = None) -> Account:
    """Open an existing account as an `Account`, optionally limited to a range of days.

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
    """Return an account's summary as a Series or, with `by`, a breakdown of its PnL as a DataFrame.

    The PnL is after costs. Returns and other ratios are fractions, so 0.05 means 5%.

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
    """Return an account's annual alpha and Fama-French loadings, one row each, with Newey-West errors.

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
        if not (live := live_rows(ledger, *date_range(start, end))):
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
    """Return an account's fills in the order in which they happened. A sale has a negative quantity.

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
    """Return an account's round trips, open and closed, each with its `pnl` after costs.

    A round trip is one long or short holding, from its first share to its last. With `start` or `end`, you
    get the trips that were held in that range, with the PnL that they made within it. The trips' PnL plus the
    account's interest always equals the account's PnL.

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
    """Return an account's orders by the day on which they were placed, with how each ended and why.

    >>> paperdesk.orders("first", status="rejected")

    Parameters
    ----------
    status
        Return only the orders with this status, such as 'open' or 'filled'.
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
    """Return an account's holdings at a close, with the shares, value and weight of each.

    >>> paperdesk.positions("first", date="2022-06-30")

    Parameters
    ----------
    date
        Use the last close on or before this day. The default is the account's last close.
    history
        Return the holdings at every close up to `date`.
    """
    with Account.of(account, home, end=date).read() as rows:
        return rows.positions(symbol) if history else holdings(rows, symbol)


@documented
def why(account: AccountLike, symbol: str, date: dt.date | str, *, home: Home = None) -> pd.DataFrame:
    """Explain why a stock was or was not traded on a day, with one row for each order or decision.

    The `answer` column gives the explanation in words. The other columns trace the fill back to its order,
    target, score and model.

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
    """Compare accounts over the days that they share, with one row for each account.

    The columns show the settings that differ and the main results. `p_value` tests each account's Sharpe
    ratio against the first account's.

    >>> paperdesk.compare("first", "second", start="2022")

    Parameters
    ----------
    accounts
        Two or more account names or `Account` objects.
    """
    from paperdesk.reports.comparison import compare_accounts  # loads the strategies: a tenth of `pnl`'s time

    with ExitStack() as reading:
        chosen = [Account.of(account, home, start, end) for account in accounts]
        return compare_accounts([reading.enter_context(account.read()) for account in chosen])


@documented
def accounts(*, home: Home = None) -> pd.DataFrame:
    """List all backtests and live accounts, with the strategy, status and result of each.

    >>> paperdesk.accounts().query("kind == 'live'")
    """
    with snapshot(Workspace.at(home)) as ledger:
        return list_accounts(ledger)


@documented
def models(account: AccountLike | None = None, *, home: Home = None) -> pd.DataFrame:
    """List the trained models that an account has traded with.

    Without an account, the list covers all accounts, and includes models that were retrained or imported.

    >>> paperdesk.models("first")
    """
    workspace, name = locate(account, home)
    with snapshot(workspace) as ledger:
        return list_models(ledger, None if name is None else find_account(ledger, name))


@documented
def status(
    account: AccountLike | None = None, *, now: dt.datetime | None = None, home: Home = None
) -> pd.DataFrame:
    """Return each live account's last booked day, next run, model age in days and any trouble.

    Give an account to get only its row. `needs_person` says whether the account needs your attention.

    >>> paperdesk.status("paper")
    """
    workspace, name = locate(account, home)
    with Ledger.open(workspace, reading=True) as ledger:
        return account_status(ledger, now, name)
