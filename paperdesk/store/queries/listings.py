"""Tables that span accounts."""

from typing import Any

import pandas as pd

from paperdesk.store.accounts import AccountRecord
from paperdesk.store.bulk import read_frame
from paperdesk.store.ledger import Ledger


def list_accounts(ledger: Ledger) -> pd.DataFrame:
    """Every account, with its latest equity."""
    return read_frame(
        ledger,
        """SELECT name, kind, status, strategy, data, broker, fill, fill != 'same-close' AS tradable, start,
                  last_day, coalesce(equity, accounts.cash) AS equity,
                  coalesce(equity / units / accounts.cash - 1, 0.0) AS total_return, reason
           FROM accounts LEFT JOIN days ON account_id = id AND date = last_day ORDER BY id""",
    ).astype({"tradable": bool})


def list_models(ledger: Ledger, account: AccountRecord | None = None) -> pd.DataFrame:
    """The models that decisions have used; `settings` and `details` are JSON."""
    used = """WHERE hash IN (SELECT model_hash FROM decisions WHERE account_id = :id
              UNION SELECT model_hash FROM sleeve_decisions WHERE account_id = :id)"""
    return read_frame(
        ledger,
        f"""SELECT hash, name, cutoff, train_start, train_end, seed, device, seconds, trained_at,
                   settings, details
            FROM models {used if account else ""} ORDER BY name, cutoff, trained_at""",
        {"id": account.id} if account else {},
    )


def list_health(ledger: Ledger, name: str | None = None) -> list[dict[str, Any]]:
    """Every live account, or that one, with its health and its model's cutoff, as `status` needs them.

    A blend's cutoff is that of its oldest model.
    """
    rows = ledger.execute(
        """SELECT name, status, reason, last_day, created_at, coalesce(equity, accounts.cash) AS equity,
                  health.*,
                  coalesce(
                      (SELECT cutoff FROM decisions LEFT JOIN models ON hash = model_hash
                       WHERE decisions.account_id = id ORDER BY date DESC LIMIT 1),
                      (SELECT min((SELECT cutoff FROM sleeve_decisions LEFT JOIN models ON hash = model_hash
                                   WHERE account_id = id AND sleeve = value ORDER BY date DESC LIMIT 1))
                       FROM (SELECT value FROM json_each(accounts.settings, '$.settings.sleeves')))) AS cutoff
           FROM accounts LEFT JOIN health ON health.account_id = id
           LEFT JOIN days ON days.account_id = id AND date = last_day
           WHERE kind = 'live' AND name = coalesce(?, name) ORDER BY id""",
        [name],
    )
    return list(map(dict, rows))


def held_symbols(ledger: Ledger, data: str) -> list[str]:
    """What the live accounts on that data set hold."""
    sql = """SELECT DISTINCT symbol FROM accounts CROSS JOIN positions ON account_id = id AND date = last_day
             WHERE kind = 'live' AND data = ?"""
    return [symbol for (symbol,) in ledger.execute(sql, [data])]
