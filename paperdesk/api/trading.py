"""Backtests and live accounts."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from paperdesk.api.notebook import free_name, stored_prices, stored_values
from paperdesk.errors import InputError
from paperdesk.reports.account import Account
from paperdesk.scheduler.replay import run_backtest
from paperdesk.scheduler.settings import AccountSettings, to_date
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.registry import reference_to
from paperdesk.workspace import Home, Workspace

if TYPE_CHECKING:
    from paperdesk.scheduler.live.runner import Runner

StrategyLike = str | Path | Strategy | type[Strategy]


def account_settings(
    strategy: StrategyLike, data: str, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> AccountSettings:
    own = dict(strategy) if isinstance(strategy, Strategy) else {}
    kind = type(strategy) if isinstance(strategy, Strategy) else strategy
    reference = reference_to(kind) if isinstance(kind, type) else str(kind)
    return AccountSettings.of(
        {**options, "strategy": reference, "data": data, "settings": own | dict(settings or {})}
    )


def backtest(
    strategy: StrategyLike | pd.DataFrame,
    data: str | pd.DataFrame,
    name: str | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
    jobs: int | None = None,
    home: Home = None,
    **options: Any,
) -> Account:
    """Replay history into a new account, named backtest-1, backtest-2... unless `name` is given.

    `data` is a data set's name, or prices as a long or wide DataFrame. `strategy` may be a DataFrame of
    weights, and the `file` setting of `weights` and `scores` a DataFrame too. `options` are the command's:
    start, end, cash, fill, cost and so on.
    """
    workspace, settings = Workspace.at(home), dict(settings or {})
    if isinstance(strategy, pd.DataFrame):
        strategy, settings["file"] = "weights", strategy
    if isinstance(settings.get("file"), pd.DataFrame):
        settings |= {"file": stored_values(settings["file"], workspace), "decimal": "."}
    if isinstance(data, pd.DataFrame | pd.Series):
        data = stored_prices(pd.DataFrame(data), workspace)
    name = free_name(workspace) if name is None else name
    run_backtest(
        workspace, name, account_settings(strategy, data, settings, options), replace=replace, jobs=jobs
    )
    return Account(name, workspace)


def create_account(
    name: str,
    strategy: StrategyLike,
    data: str,
    *,
    settings: Mapping[str, Any] | None = None,
    home: Home = None,
    **options: Any,
) -> Account:
    """Open a live paper account, which `run_once` or `run` then trades."""
    from paperdesk.scheduler.gates import listed
    from paperdesk.scheduler.live.opening import open_account, unaffordable

    workspace = Workspace.at(home)
    plan = open_account(workspace, name, account_settings(strategy, data, settings, options))
    if len(dear := unaffordable(plan)):
        print(
            f"With {plan.settings.cash:,.0f}, a position would come to less than one share of "
            f"{listed(dear['symbol'].tolist())}. About {dear['capital'].max():,.0f} would buy one of each.",
            file=sys.stderr,
        )
    return Account(name, workspace)


def run_once(
    as_of: date | str | None = None,
    *,
    account: str | None = None,
    now: datetime | None = None,
    jobs: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """Process the days that are due. `as_of` hides everything after that day's close. One row an account."""
    from paperdesk.scheduler.live.runner import Progress, only_runner

    runner = _runner(as_of, now, jobs, home)
    with only_runner(runner.workspace):
        done = runner.run(None if account is None else [account])
    return pd.DataFrame(map(asdict, done), columns=[field.name for field in fields(Progress)])


def dry_run(
    as_of: date | str | None = None,
    *,
    account: str | None = None,
    now: datetime | None = None,
    jobs: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """The orders that `run_once` would end with. Data is pulled, but nothing is booked or sent."""
    return _runner(as_of, now, jobs, home).dry_run(None if account is None else [account])


def run(*, jobs: int | None = None, home: Home = None) -> None:
    """Process what is due, then do so again after each close, until SIGTERM or Ctrl-C."""
    from paperdesk.scheduler.live.clock import serve

    serve(_runner(None, None, jobs, home))


def _runner(as_of: date | str | None, now: datetime | None, jobs: int | None, home: Home) -> "Runner":
    from paperdesk.scheduler.live.runner import Runner

    if now and now.tzinfo is None:
        raise InputError(f"The time {now} has no zone. Give one, as in datetime.now(UTC).")
    day = None if as_of is None else to_date(as_of)
    return Runner(Workspace.at(home), lambda: (now or datetime.now(UTC)).astimezone(UTC), jobs, day)
