"""What a live account's worker writes beside a day's journal. Plain SQL spares each worker SQLModel."""

from datetime import date

from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger


def add_live_day(ledger: Ledger, account: AccountRecord, day: date, caught_up: bool, prices: int) -> None:
    sql = "INSERT OR REPLACE INTO live_days (account_id, date, caught_up, prices) VALUES (?, ?, ?, ?)"
    ledger.execute(sql, [account.id, str(day), caught_up, prices])


def queue_alert(ledger: Ledger, account: AccountRecord, day: date, kind: str, message: str) -> bool:
    """Keep at most one alert of a kind a day. Returns whether this one is new."""
    sql = "INSERT OR IGNORE INTO alerts (account_id, date, kind, message, sent) VALUES (?, ?, ?, ?, 0)"
    return bool(ledger.execute(sql, [account.id, str(day), kind, message]).rowcount)


def failed_retraining(ledger: Ledger, account: AccountRecord) -> str | None:
    """Why the model that was due at a sleeve's last decision could not be trained, if so."""
    sql = """SELECT message FROM incidents WHERE account_id = :id AND kind IN ('model', 'sleeve')
             AND (date >= coalesce((SELECT max(date) FROM decisions WHERE account_id = :id), '')
                  OR kind = 'model' AND date IN (
                      SELECT (SELECT max(date) FROM sleeve_decisions
                              WHERE account_id = :id AND sleeve = value) FROM json_each(symbols))
                  AND NOT EXISTS (SELECT 1 FROM changes WHERE account_id = :id AND kind = 'set'
                                  AND applied_on > incidents.date))
             ORDER BY date DESC"""
    message: str | None = ledger.value(sql, {"id": account.id})
    return message


def incidents_since(ledger: Ledger, account: AccountRecord, kind: str, day: date) -> list[str]:
    """The messages of one kind, from that day on."""
    sql = "SELECT message FROM incidents WHERE account_id = ? AND date >= ? AND kind = ?"
    return [message for (message,) in ledger.execute(sql, [account.id, str(day), kind])]
