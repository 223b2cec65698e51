"""Tables that span accounts."""

import pandas as pd

from paperdesk.store.accounts import AccountRecord
from paperdesk.store.bulk import read_frame
from paperdesk.store.ledger import Ledger


def list_accounts(ledger: Ledger) -> pd.DataFrame:
    return read_frame(
        ledger,
        """SELECT name, kind, status, strategy, data, broker, fill, fill != 'same-close' AS tradable, start,
                  last_day, coalesce(equity, accounts.cash) AS equity,
                  coalesce(equity / accounts.cash - 1, 0.0) AS total_return, reason
           FROM accounts LEFT JOIN days ON account_id = id AND date = last_day ORDER BY id""",
    ).astype({"tradable": bool})


def latest_pnl(ledger: Ledger) -> pd.Series:
    """Of each account's latest day, by its name."""
    sql = "SELECT name, pnl FROM accounts JOIN days ON account_id = id AND date = last_day"
    return read_frame(ledger, sql).set_index("name")["pnl"].astype(float)


def list_models(ledger: Ledger, account: AccountRecord | None = None) -> pd.DataFrame:
    """The models that decisions have used; `settings` and `details` are JSON."""
    used = "WHERE hash IN (SELECT model_hash FROM decisions WHERE account_id = ?)" if account else ""
    return read_frame(
        ledger,
        f"""SELECT hash, name, cutoff, train_start, train_end, seed, device, seconds, trained_at,
                   settings, details
            FROM models {used} ORDER BY name, cutoff, trained_at""",
        [account.id] if account else [],
    )
