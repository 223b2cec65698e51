"""Storing the DataFrames that a backtest is given, so that its account can be traced and run again."""

import hashlib
from itertools import count
from pathlib import Path

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.strategies.base import KEEP
from paperdesk.workspace import Workspace, atomic_path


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
