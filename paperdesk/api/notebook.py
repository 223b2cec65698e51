"""Backtests of DataFrames, which are stored first, so that the account can be traced and run again."""

import hashlib
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.api import trading
from paperdesk.api.trading import StrategyLike
from paperdesk.market.dataset import DataSet
from paperdesk.reports.account import Account
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.strategies.base import KEEP
from paperdesk.workspace import Home, Workspace, atomic_path


def backtest(
    strategy: StrategyLike | pd.DataFrame,
    data: str | pd.DataFrame,
    name: str | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    home: Home = None,
    **options: Any,
) -> Account:
    """Replay history into a new account, named backtest-1, backtest-2... unless `name` is given.

    `data` is a data set's name, or prices as a long or wide DataFrame. `strategy` may be a DataFrame of
    weights, and the `file` setting of `weights` and `scores` a DataFrame too. `options` are the command's:
    start, end, cash, fill, cost, replace, jobs and so on.
    """
    workspace, settings = Workspace.at(home), dict(settings or {})
    if isinstance(strategy, pd.DataFrame):
        strategy, settings["file"] = "weights", strategy
    if isinstance(settings.get("file"), pd.DataFrame):
        settings |= {"file": _stored_values(settings["file"], workspace), "decimal": "."}
    if isinstance(data, pd.DataFrame | pd.Series):
        data = _stored_prices(pd.DataFrame(data), workspace)
    name = _free_name(workspace) if name is None else name
    return trading.backtest(strategy, data, name, settings=settings, home=workspace, **options)


def _stored_prices(prices: pd.DataFrame, workspace: Workspace) -> str:
    from paperdesk.market.importing import import_data

    name = f"frame-{_digest(prices)}"
    if not DataSet(workspace, name).latest_number():
        import_data(prices, name=name, home=workspace)
    return name


def _stored_values(values: pd.DataFrame, workspace: Workspace) -> Path:
    # Parquet holds one type a column, so weights that also say keep go to CSV.
    texts = values.select_dtypes(exclude=["number", "datetime"]).astype(object)
    keeps = texts.isin([KEEP, KEEP.value]).any(axis=None)
    values = values.replace({KEEP: KEEP.value}) if keeps else values
    path = workspace.root / "inputs" / f"{_digest(values)}.{'csv' if keeps else 'parquet'}"
    if not path.exists():
        with atomic_path(path) as scratch:
            if keeps:
                values.to_csv(scratch, index=not pd.api.types.is_integer_dtype(values.index))
            else:
                values.to_parquet(scratch)
    return path


def _digest(frame: pd.DataFrame) -> str:
    labels = repr((list(frame.columns), frame.index.names, list(frame.dtypes))).encode()
    return hashlib.sha256(labels + pd.util.hash_pandas_object(frame).to_numpy().tobytes()).hexdigest()[:12]


def _free_name(workspace: Workspace) -> str:
    with Ledger.open(workspace) as ledger:
        taken = {account.name for account in all_accounts(ledger)}
    return next(name for number in count(1) if (name := f"backtest-{number}") not in taken)
