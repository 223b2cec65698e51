"""What each sweep found when it last ran."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from paperdesk.dates import timestamp
from paperdesk.errors import InputError
from paperdesk.store.ledger import Ledger


class Findings(NamedTuple):
    strategy: str
    data: str
    varied: list[str]  # the columns of `trials` that are settings
    verdict: dict[str, Any]
    notes: list[str]
    trials: pd.DataFrame  # best first


def save_sweep(ledger: Ledger, identity: str, found: Findings) -> None:
    """Call it inside a transaction. A sweep that runs again keeps its number."""
    texts = (json.dumps(part, default=_plain) for part in (*found[2:-1], found.trials.to_dict("records")))
    ledger.execute(
        """INSERT INTO sweeps (identity, ran_at, strategy, data, varied, verdict, notes, trials)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (identity) DO UPDATE SET ran_at = excluded.ran_at, varied = excluded.varied,
               verdict = excluded.verdict, notes = excluded.notes, trials = excluded.trials""",
        [identity, timestamp(), found.strategy, found.data, *texts],
    )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value).removesuffix(" 00:00:00")


def list_sweeps(ledger: Ledger) -> pd.DataFrame:
    """Newest first, each with the fields of its verdict."""
    sql = "SELECT id, ran_at, strategy, data, varied, verdict FROM sweeps ORDER BY ran_at DESC, id DESC"
    return pd.DataFrame(
        {**row, "varied": json.loads(row["varied"]), **json.loads(row["verdict"])}
        for row in ledger.execute(sql)
    )


def stored_sweep(ledger: Ledger, number: int) -> Findings:
    # As text, since SQLite refuses to bind a huge number.
    sql = "SELECT strategy, data, varied, verdict, notes, trials FROM sweeps WHERE id = ?"
    if (row := ledger.execute(sql, [str(number)]).fetchone()) is None:
        raise InputError(f"There is no sweep {number}. The Sweeps page lists them.")
    varied, verdict, notes, trials = map(json.loads, row[2:])
    return Findings(row["strategy"], row["data"], varied, verdict, notes, pd.DataFrame(trials))
