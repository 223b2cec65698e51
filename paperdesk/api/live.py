"""Opening, running and looking after live accounts."""

from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path
from typing import Unpack

import pandas as pd

from paperdesk.api.options import (
    DataLike,
    Settings,
    StrategyLike,
    account_settings,
    check_option_names,
    with_options,
)
from paperdesk.api.results import status
from paperdesk.brokers.port import OutsideBroker
from paperdesk.dates import DateLike, date_range, to_date, utc_time
from paperdesk.docstrings import documented
from paperdesk.engine.options import OPTIONS, SET_OPTIONS, LiveOptions, SetOptions
from paperdesk.engine.records import ChangeKind
from paperdesk.errors import listed
from paperdesk.progress import say
from paperdesk.reports.account import Account, AccountLike, locate
from paperdesk.scheduler.cash_flows import request_cash_flow
from paperdesk.scheduler.clock import serve
from paperdesk.scheduler.control import request, set_from, update_code
from paperdesk.scheduler.new_account import open_account, unaffordable
from paperdesk.scheduler.outside.reconciliation import settle
from paperdesk.scheduler.runner import Progress, Runner, only_runner
from paperdesk.scheduler.verify.causes import verify_account
from paperdesk.source import class_reference
from paperdesk.store.ledger import Ledger
from paperdesk.strategies.base import Strategy
from paperdesk.workspace import Home, Workspace


@with_options(OPTIONS)
def create_account(
    name: str,
    strategy: StrategyLike,
    data: DataLike,
    *,
    settings: Settings = None,
    home: Home = None,
    **options: Unpack[LiveOptions],
) -> Account:
    """Open a live paper account, which `run_once` or `run` then trades.

    Without `start`, the account begins on the data's latest day. At an outside broker, it starts with all
    of the broker's cash unless you give `cash`.

    >>> paperdesk.create_account("new", "equal-weight", "us", cash=50_000, max_drawdown=0.2)

    Parameters
    ----------
    name
        The new account's name.
    """
    workspace = Workspace.at(home)
    plan = open_account(workspace, name, account_settings(strategy, data, settings, options, home, live=True))
    if len(dear := unaffordable(plan)):
        say(
            f"With {plan.settings.cash:,.0f}, a position would come to less than one share of "
            f"{listed(dear['symbol'].tolist())}. About {dear['capital'].max():,.0f} would buy one of each.",
        )
    return Account(name, workspace)


@documented
def halt(
    account: AccountLike | None = None, *, reason: str = "on request", home: Home = None
) -> pd.DataFrame:
    """Cancel an account's open orders, and place no more until `resume`. The positions stay.

    Without `account`, every live account is halted. Returns each account's status.

    >>> paperdesk.halt("paper", reason="bad data")

    Parameters
    ----------
    reason
        The reason for the halt, which `status` shows.
    """
    return _request("halt", account, home, reason)


@documented
def resume(account: AccountLike | None = None, *, home: Home = None) -> pd.DataFrame:
    """Lift an account's halt. A decision that the halt stopped is made at the next close.

    Without `account`, every halted account is resumed. Returns each account's status.

    >>> paperdesk.resume("paper")
    """
    return _request("resume", account, home)


@documented
def close_account(account: AccountLike, *, home: Home = None) -> pd.DataFrame:
    """Close a live account's positions over the next runs, and then retire it. Its history is kept.

    >>> paperdesk.close_account("paper")
    """
    return _request("close", Account.of(account, home), home)


def _request(kind: ChangeKind, account: AccountLike | None, home: Home, reason: str = "") -> pd.DataFrame:
    workspace, name = locate(account, home)
    names = request(workspace, kind, name, reason or "on request")
    table = status(home=workspace)
    return table.loc[table["account"].isin(names), ["account", "status", "last_day"]].reset_index(drop=True)


@documented
def deposit(account: AccountLike, amount: float, *, home: Home = None) -> pd.Series:
    """Add cash to a live account at the next close that is booked. It is invested, and never counts as PnL.

    Returns this `cash_flow`, the net amount that is `waiting` to be booked, and the latest `equity`.

    >>> paperdesk.deposit("paper", 5_000)

    Parameters
    ----------
    amount
        A positive sum of money.
    """
    found = Account.of(account, home)
    return pd.Series(request_cash_flow(found.workspace, found.name, "deposit", amount), dtype=object)


@documented
def withdraw(account: AccountLike, amount: float, *, home: Home = None) -> pd.Series:
    """Take cash out of a live account at the next close that is booked. It never counts as PnL.

    If the account has too little cash, it sells part of every holding and pays the remainder afterwards.
    Returns the same values as `deposit`.

    >>> paperdesk.withdraw("paper", 5_000)

    Parameters
    ----------
    amount
        A positive sum of money, less than the account's equity.
    """
    found = Account.of(account, home)
    return pd.Series(request_cash_flow(found.workspace, found.name, "withdraw", amount), dtype=object)


@with_options(SET_OPTIONS)
def set_account(
    account: AccountLike,
    *,
    start: DateLike = None,
    settings: Settings = None,
    home: Home = None,
    **options: Unpack[SetOptions],
) -> pd.Series:
    """Change a live account's limits, costs or strategy settings. Returns the new values.

    Options that you leave out do not change. Passing None removes a limit, or restores the default of any
    other option.

    >>> paperdesk.set_account("paper", max_position=0.1, cost="5bps")

    Parameters
    ----------
    start
        The day from which the change applies. By default, it is the next day that is booked.
    """
    found, day = Account.of(account, home), date_range(start or None, None)[0]
    check_option_names(options, found.record.settings["strategy"])
    return pd.Series(set_from(found.workspace, found.name, options, settings or {}, day), dtype=object)


@documented
def update_account(
    account: AccountLike,
    strategy: str | Path | type[Strategy] | None = None,
    *,
    broker: str | Path | type[OutsideBroker] | None = None,
    settings: Settings = None,
    home: Home = None,
) -> pd.Series:
    """Switch a live account to the current version of your code, from the next day that is booked.

    The code is checked first. Returns the files and settings that change, or an empty Series if none do.

    >>> paperdesk.update_account("mine")  # doctest: +SKIP

    Parameters
    ----------
    strategy
        "FILE.py", "FILE.py:Class" or the class itself. Give it only if the strategy was moved or renamed.
    broker
        Your broker adapter, in the same forms, if it was moved or renamed.
    settings
        Values for the new code's settings. A setting that was at its default takes the new default.
    """
    found = Account.of(account, home)
    places = [
        class_reference(given) if isinstance(given, type) else None if given is None else str(given)
        for given in (strategy, broker)
    ]
    changed = update_code(found.workspace, found.name, places[0], places[1], settings or {})
    return pd.Series(changed, dtype=object)


@documented
def settle_account(account: AccountLike, *, home: Home = None) -> pd.DataFrame:
    """Adopt the positions that an outside broker holds, and lift the halt that the mismatch caused.

    Returns the positions in which the broker and the ledger differed.

    >>> paperdesk.settle_account("at-alpaca")
    """
    found = Account.of(account, home)
    with Ledger.open(found.workspace) as ledger:
        return settle(ledger, found.workspace, found.name)


@documented
def verify(account: AccountLike, *, home: Home = None) -> pd.DataFrame:
    """Replay an account, and compare the replay with what the account recorded.

    Returns one row for each cause of a difference, earliest first, or an empty table if the two agree.
    `pnl_gap` is the account's PnL less the replay's. Where `as_known` is False, the account matched the
    data that it had at the time, and the data was revised later. If any days from before an upgrade were
    accepted without being replayed, `attrs["as_booked"]` says which and why.

    >>> paperdesk.verify("paper").empty
    """
    found = Account.of(account, home)
    return verify_account(found.workspace, found.name)


@documented
def run_once(
    as_of: DateLike = None,
    *,
    account: AccountLike | None = None,
    now: datetime | None = None,
    jobs: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """Book the days that are due, for one live account or by default for all of them.

    Returns one row for each account, with the number of `days` booked and any `error` or `trouble`.

    >>> paperdesk.run_once("2022-06-30", account="paper")
    """
    runner, names = _runner(as_of, account, now, jobs, home)
    with only_runner(runner.workspace):
        done = runner.run(names)
    return pd.DataFrame(map(asdict, done), columns=[field.name for field in fields(Progress)])


@documented
def dry_run(
    as_of: DateLike = None,
    *,
    account: AccountLike | None = None,
    now: datetime | None = None,
    jobs: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """Show the orders that `run_once` would end up placing. It pulls data, but books and sends nothing.

    >>> paperdesk.dry_run("2022-06-30", account="paper")
    """
    runner, names = _runner(as_of, account, now, jobs, home)
    return runner.dry_run(names)


@documented
def run(*, jobs: int | None = None, home: Home = None) -> None:
    """Book what is due for every live account, now and after each close, until SIGTERM or Ctrl-C.

    >>> paperdesk.run(jobs=2)
    """
    serve(Runner(Workspace.at(home), utc_time, jobs))


def _runner(
    as_of: DateLike, account: AccountLike | None, now: datetime | None, jobs: int | None, home: Home
) -> tuple[Runner, list[str] | None]:
    """For a single run, with the names of the accounts to run. None stands for all."""
    workspace, name = locate(account, home)
    now = now and utc_time(now)  # refused before any account runs
    day = None if as_of is None else to_date(as_of)
    return Runner(workspace, lambda: utc_time(now), jobs, day), None if name is None else [name]
