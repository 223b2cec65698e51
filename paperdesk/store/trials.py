"""Every trial that the workspace has run. Nothing removes one, so that no search can be understated."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from paperdesk.errors import InputError
from paperdesk.store.bulk import insert
from paperdesk.store.ledger import Ledger

if TYPE_CHECKING:
    import pandas as pd


def add_trial(
    ledger: Ledger,
    settings: Mapping[str, Any],
    identity: str | None = None,
    data_version: int | None = None,
    error: str | None = None,
    equity: "pd.Series | None" = None,
) -> int:
    """Call it inside a transaction. A sweep's trial has an identity; a backtest is only counted."""
    trial: int = ledger.execute(
        """INSERT INTO trials (strategy, data, settings, identity, data_version, error, created_at)
           VALUES (?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (identity) DO UPDATE SET settings = excluded.settings, error = excluded.error
           RETURNING id""",
        [
            settings["strategy"],
            settings["data"],
            json.dumps({**settings, "device": "auto"}, sort_keys=True),
            identity,
            data_version,
            error,
            datetime.now(UTC).isoformat(timespec="seconds"),
        ],
    ).fetchall()[0][0]
    if equity is not None:
        days = {"date": equity.index.to_numpy("M8[D]").astype(str), "equity": equity.to_numpy()}
        insert(ledger, "trial_days", {"trial_id": trial, **days}, "ON CONFLICT DO NOTHING")
    return trial


def finished_trial(ledger: Ledger, identity: str) -> "tuple[int, pd.Series] | None":
    """Its number and its equity by day."""
    import numpy as np
    import pandas as pd

    trial = ledger.value("SELECT id FROM trials WHERE identity = ? AND error IS NULL", [identity])
    if trial is None:
        return None
    days = ledger.frame("SELECT date, equity FROM trial_days WHERE trial_id = ? ORDER BY date", [trial])
    return trial, pd.Series(days["equity"].to_numpy(), np.array(days["date"].tolist(), "M8[D]"))


def count_trials(ledger: Ledger, strategy: str, data: str) -> int:
    """Distinct settings that gave a result, in sweeps and in backtests, deleted ones included."""
    count: int = ledger.value(
        "SELECT count(DISTINCT settings) FROM trials WHERE strategy = ? AND data = ? AND error IS NULL",
        [strategy, data],
    )
    return count


def trial_settings(ledger: Ledger, trial: int) -> tuple[dict[str, Any], int | None]:
    """With the version of the data that it ran on."""
    row = ledger.execute("SELECT settings, data_version FROM trials WHERE id = ?", [trial]).fetchone()
    if row is None:
        raise InputError(f"There is no trial {trial}. `paperdesk sweep` prints their numbers.")
    return json.loads(row["settings"]), row["data_version"]
