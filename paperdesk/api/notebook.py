"""Storing the DataFrames that a backtest is given, so that its account can be traced and run again."""

import hashlib
from itertools import count
from pathlib import Path

import pandas as pd

from paperdesk.market.dataset import DataSet
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.strategies.base import KEEP
from paperdesk.workspace import Workspace, atomic_path


def stored_prices(prices: pd.DataFrame, workspace: Workspace) -> str:
    from paperdesk.market.importing import import_data

    name = f"frame-{_digest(prices)}"
    if not DataSet(workspace, name).latest_number():
        import_data(prices, name=name, home=workspace)
    return name


def stored_values(values: pd.DataFrame, workspace: Workspace) -> Path:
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


def free_name(workspace: Workspace) -> str:
    with Ledger.open(workspace) as ledger:
        taken = {account.name for account in all_accounts(ledger)}
    return next(name for number in count(1) if (name := f"backtest-{number}") not in taken)
