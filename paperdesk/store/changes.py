"""The changes asked of a live account, and the status that follows from them."""

import json
from collections.abc import Mapping
from datetime import date
from typing import Any

from paperdesk.dates import timestamp
from paperdesk.engine.records import Change, ChangeKind
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.ledger import Ledger


def changes_of(ledger: Ledger, account: AccountRecord) -> list[Change]:
    """In the order in which they took effect, or will."""
    rows = ledger.execute(
        """SELECT id, kind, details, date, applied_on FROM changes WHERE account_id = ?
           ORDER BY applied_on IS NULL, applied_on, id""",
        [account.id],
    )
    return [
        Change(number, kind, json.loads(details), *(day and date.fromisoformat(day) for day in days))
        for number, kind, details, *days in rows
    ]


def add_change(
    ledger: Ledger,
    account: AccountRecord,
    kind: ChangeKind,
    details: Mapping[str, Any],
    day: date | None = None,
) -> None:
    """Call it inside a transaction. The account's status shows it at once."""
    ledger.execute(
        "INSERT INTO changes SELECT :id, count(*) + 1, :kind, :details, :day, NULL, :now FROM changes "
        "WHERE account_id = :id",
        {
            "id": account.id,
            "kind": kind,
            "details": json.dumps(details),
            "day": day and str(day),
            "now": timestamp(),
        },
    )
    refresh_status(ledger, account)


def mark_applied(ledger: Ledger, account: AccountRecord, days: Mapping[int, date]) -> None:
    """By each change's id, the day that took it in."""
    ledger.connection.executemany(
        "UPDATE changes SET applied_on = ? WHERE account_id = ? AND id = ?",
        [(str(day), account.id, change) for change, day in days.items()],
    )


def is_invested(ledger: Ledger, account: AccountRecord) -> bool:
    """Whether it has positions or open orders."""
    return bool(
        ledger.value(
            """SELECT EXISTS (SELECT 1 FROM positions WHERE account_id = :id AND date = :day)
               OR EXISTS (SELECT 1 FROM orders WHERE account_id = :id AND closed_on IS NULL)""",
            {"id": account.id, "day": str(account.last_day)},
        )
    )


def refresh_status(ledger: Ledger, account: AccountRecord) -> AccountRecord:
    """Show the state that the last day left, with the changes that wait for the next."""
    account = account_by_id(ledger, account.id)
    state = account.state
    for change in changes_of(ledger, account):
        if change.applied_on is None:
            state.take(change)
    # What a liquidation could not sell stays unsold: the account never trades again.
    flat = state.closing and (account.status == "liquidated" or not is_invested(ledger, account))
    ledger.execute(
        "UPDATE accounts SET status = ?, reason = ? WHERE id = ? AND (status != 'liquidated' OR ?)",
        [state.status(flat), state.halted, account.id, state.closing],
    )
    if flat:
        ledger.execute("DELETE FROM links WHERE account_id = ?", [account.id])  # frees its login
    return account_by_id(ledger, account.id)
