"""Making accounts: backtests and live ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.api.notebook import free_name, stored_prices, stored_values
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import listed
from paperdesk.progress import say
from paperdesk.reports.account import Account
from paperdesk.scheduler.replay import run_backtest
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
    from paperdesk.scheduler.new_account import open_account, unaffordable

    workspace = Workspace.at(home)
    plan = open_account(workspace, name, account_settings(strategy, data, settings, options))
    if len(dear := unaffordable(plan)):
        say(
            f"With {plan.settings.cash:,.0f}, a position would come to less than one share of "
            f"{listed(dear['symbol'].tolist())}. About {dear['capital'].max():,.0f} would buy one of each.",
        )
    return Account(name, workspace)
