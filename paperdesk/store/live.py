"""What the runner last found for each account, and the alerts that it owes."""

from datetime import date, datetime
from typing import NamedTuple

from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger


class Health(NamedTuple):
    checked_at: datetime
    as_of: date | None
    data_version: int
    last_change: int
    next_run: datetime | None
    trouble: str | None
    urgent_at: datetime | None


def last_change(ledger: Ledger, account: AccountRecord) -> int:
    return int(ledger.value("SELECT count(*) FROM changes WHERE account_id = ?", [account.id]))


def record_health(ledger: Ledger, account: AccountRecord, health: Health) -> None:
    values = [own.isoformat() if isinstance(own, date) else own for own in health]
    ledger.execute(
        f"REPLACE INTO health (account_id, {', '.join(Health._fields)}) VALUES (?{', ?' * len(values)})",
        [account.id, *values],
    )


def planned_run(ledger: Ledger, account: AccountRecord, data_version: int) -> datetime | None:
    """None where it should run at once: it never has, or its data or its settings have changed since."""
    planned = ledger.value(
        "SELECT next_run FROM health WHERE account_id = ? AND data_version = ? AND last_change = ?",
        [account.id, data_version, last_change(ledger, account)],
    )
    return datetime.fromisoformat(planned) if planned else None


def all_is_well(ledger: Ledger) -> bool:
    """Whether no live account is halted, or was left in trouble by its last run."""
    return not ledger.value(
        """SELECT 1 FROM accounts LEFT JOIN health ON account_id = id WHERE kind = 'live'
           AND (status = 'halted' OR (status IN ('active', 'closing') AND trouble NOT NULL))"""
    )


def queue_alert(ledger: Ledger, account: AccountRecord, day: date, kind: str, message: str) -> bool:
    """At most one of a kind a day. Returns whether it is new."""
    added = ledger.execute(
        "INSERT INTO alerts VALUES (?, ?, ?, ?, FALSE) ON CONFLICT DO NOTHING",
        [account.id, str(day), kind, message],
    )
    return bool(added.rowcount)
