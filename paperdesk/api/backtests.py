"""Making accounts: backtests and live ones."""

import hashlib
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import listed
from paperdesk.progress import say
from paperdesk.reports.account import Account
from paperdesk.scheduler.replay import run_backtest
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.strategies.base import KEEP, Strategy
from paperdesk.strategies.registry import reference_to
from paperdesk.workspace import Home, Workspace, atomic_path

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


def stored_prices(prices: pd.DataFrame, workspace: Workspace) -> str:
    from paperdesk.data.importer import import_data

    name = f"frame-{_digest(prices)}"
    if not DataSet(workspace, name).latest_number():
        import_data(prices, name=name, home=workspace)
    return name


def stored_values(values: pd.DataFrame, workspace: Workspace) -> Path:
    # Parquet holds one type a column, so one that mixes numbers with `keep` is stored as text.
    values = values.rename(columns=str)
    if mixed := [name for name, kind in values.dtypes.items() if pd.api.types.is_object_dtype(kind)]:
        values[mixed] = values[mixed].replace({KEEP: KEEP.value}).astype("str")
    path = workspace.root / "inputs" / f"{_digest(values)}.parquet"
    if not path.exists():
        with atomic_path(path) as scratch:
            values.to_parquet(scratch)
    return path


def _digest(frame: pd.DataFrame) -> str:
    labels = repr((list(frame.columns), frame.index.names, list(frame.dtypes))).encode()
    return hashlib.sha256(labels + pd.util.hash_pandas_object(frame).to_numpy().tobytes()).hexdigest()[:12]


def free_name(workspace: Workspace) -> str:
    with Ledger.open(workspace) as ledger:
        taken = {account.name for account in all_accounts(ledger)}
    return next(name for number in count(1) if (name := f"backtest-{number}") not in taken)
