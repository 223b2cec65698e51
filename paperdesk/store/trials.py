"""Every trial that the workspace has run. Nothing removes one, so that no search can be understated."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from paperdesk.dates import timestamp
from paperdesk.errors import InputError
from paperdesk.source import can_be_reloaded, file_hash, modules_beside
from paperdesk.store.bulk import insert
from paperdesk.store.ledger import Ledger


def add_trial(
    ledger: Ledger,
    settings: Mapping[str, Any],
    identity: str | None = None,
    data_version: int | None = None,
    error: str | None = None,
    equity: pd.Series | None = None,
    warning: str | None = None,
) -> int:
    """Call it inside a transaction. A sweep's trial has an identity; a backtest is only counted."""
    inputs = _inputs(settings, identity)
    described = json.dumps({**settings, "device": "auto", "inputs": inputs}, sort_keys=True)
    trial: int = ledger.execute(
        """INSERT INTO trials (strategy, data, settings, identity, data_version, error, warning, created_at)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (identity) DO UPDATE
           SET settings = excluded.settings, error = excluded.error, warning = excluded.warning
           RETURNING id""",
        [
            settings["strategy"],
            settings["data"],
            described,
            identity,
            data_version,
            error,
            warning,
            timestamp(),
        ],
    ).fetchall()[0][0]
    if equity is not None:
        ledger.execute("DELETE FROM trial_days WHERE trial_id = ?", [trial])
        days = {"date": equity.index.to_numpy("M8[D]").astype(str), "equity": equity.to_numpy()}
        insert(ledger, "trial_days", {"trial_id": trial, **days})
    return trial


def _inputs(settings: Mapping[str, Any], identity: str | None) -> list[str]:
    """Hashes of the user's code and files, since the same settings on edited ones are another trial."""
    if not can_be_reloaded(settings["strategy"]):
        return [identity or uuid4().hex]
    file = settings["strategy"].rpartition(":")[0]
    beside = [module.__file__ for module in modules_beside(file)] if file else []
    named = [file, *beside, *settings["settings"].values()]
    return [file_hash(Path(name)) for name in named if isinstance(name, str) and os.path.isfile(name)]


def finished_trial(ledger: Ledger, identity: str) -> tuple[int, pd.Series, str | None] | None:
    """Its number, its equity by day and its warning."""
    sql = "SELECT id, warning FROM trials WHERE identity = ? AND error IS NULL"
    if (found := ledger.execute(sql, [identity]).fetchone()) is None:
        return None
    trial, warning = found
    return trial, trial_equity(ledger, trial), warning


def trial_equity(ledger: Ledger, trial: int) -> pd.Series:
    sql = "SELECT date, equity FROM trial_days WHERE trial_id = ? ORDER BY date"
    days = dict(ledger.execute(sql, [trial]))
    return pd.Series(list(days.values()), np.array(list(days), "M8[D]"))


def count_trials(ledger: Ledger, strategy: str, data: str) -> int:
    """Distinct settings and inputs that gave a result, in sweeps and in backtests, deleted ones included."""
    sql = "SELECT count(DISTINCT settings) FROM trials WHERE strategy = ? AND data = ? AND error IS NULL"
    return int(ledger.value(sql, [strategy, data]))


def stored_trial(ledger: Ledger, trial: int) -> tuple[dict[str, Any], int | None, str | None]:
    """Its settings, the version of the data that it ran on, and its identity."""
    # As text, since SQLite refuses to bind a huge number.
    row = ledger.execute("SELECT * FROM trials WHERE id = ?", [str(trial)]).fetchone()
    if row is None:
        raise InputError(f"There is no trial {trial}. `paperdesk sweep` prints their numbers.")
    settings = {key: value for key, value in json.loads(row["settings"]).items() if key != "inputs"}
    return settings, row["data_version"], row["identity"]
