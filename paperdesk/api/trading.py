"""Backtests and live accounts."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.reports.account import Account
from paperdesk.scheduler.replay import run_backtest
from paperdesk.scheduler.settings import AccountSettings, to_date
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.registry import reference_to
from paperdesk.workspace import Home, Workspace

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
    strategy: StrategyLike,
    data: str,
    name: str,
    *,
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
    jobs: int | None = None,
    home: Home = None,
    **options: Any,
) -> Account:
    """Replay history into a new account. `options` are the command's: start, cash, cost and so on."""
    workspace = Workspace.at(home)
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
    from paperdesk.scheduler.live import open_account

    workspace = Workspace.at(home)
    open_account(workspace, name, account_settings(strategy, data, settings, options))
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
    from paperdesk.scheduler.live import run_due

    done = run_due(Workspace.at(home), to_date(as_of) if as_of else None, now, jobs, account)
    return pd.DataFrame(map(asdict, done), columns=["account", "days", "last_day", "status", "error"])


def run(*, jobs: int | None = None, home: Home = None) -> None:
    """Process what is due, then do so again after each close, until interrupted."""
    from paperdesk.scheduler.clock import serve

    serve(Workspace.at(home), jobs)
