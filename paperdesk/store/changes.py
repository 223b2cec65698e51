"""The changes asked of a live account, and the status that follows from them."""

import json
from collections.abc import Mapping
from datetime import date
from typing import Any

from paperdesk.dates import timestamp
from paperdesk.engine.records import AccountState, Change, ChangeKind
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.ledger import Ledger


def changes_of(ledger: Ledger, account: AccountRecord) -> list[Change]:
    """The account's changes as the engine takes them, in the order in which they took effect, or will.

    This is plain SQL because reports read it, and they must start without SQLModel.
    """
    rows = ledger.execute(
        """SELECT id, kind, details, date, applied_on FROM changes WHERE account_id = ?
           ORDER BY applied_on IS NULL, applied_on, id""",
        [account.id],
    )
    return [
        Change(number, kind, json.loads(details), *(day and date.fromisoformat(day) for day in days))
        for number, kind, details, *days in rows
    ]


def count_changes(ledger: Ledger, account: AccountRecord) -> int:
    """How many changes have been asked of the account, which is also the latest one's id."""
    return len(changes_of(ledger, account))


def add_change(
    ledger: Ledger,
    account: AccountRecord,
    kind: ChangeKind,
    details: Mapping[str, Any],
    day: date | None = None,
    number: int | None = None,
) -> None:
    """Record a request, which the account's status shows at once. Call it inside a transaction.

    A replay gives the `number` that the change had, since one change may refer to another.
    """
    from paperdesk.store import tables  # loads SQLModel

    number = number or count_changes(ledger, account) + 1
    request = {"kind": kind, "details": dict(details), "date": day, "created_at": timestamp()}
    with ledger.session() as session:
        session.add(tables.Change.model_validate(request, update={"account_id": account.id, "id": number}))
    refresh_status(ledger, account)


def mark_applied(ledger: Ledger, account: AccountRecord, change_id: int, day: date) -> None:
    """Record the day that took the change in."""
    from paperdesk.store import tables  # loads SQLModel

    with ledger.session() as session:
        session.get_one(tables.Change, (account.id, change_id)).applied_on = day


def is_invested(ledger: Ledger, account: AccountRecord) -> bool:
    """Whether it has positions or open orders."""
    sql = """SELECT EXISTS (SELECT 1 FROM positions WHERE account_id = :id AND date = :day)
             OR EXISTS (SELECT 1 FROM stored_orders WHERE account_id = :id AND closed_on IS NULL)"""
    return bool(ledger.value(sql, {"id": account.id, "day": str(account.last_day)}))


def coming_state(ledger: Ledger, account: AccountRecord) -> AccountState:
    """The state that the last day left, with the changes that wait for the next."""
    state = account.state
    for change in changes_of(ledger, account):
        if change.applied_on is None:
            state.take(change)
    return state


def refresh_status(ledger: Ledger, account: AccountRecord) -> AccountRecord:
    """Make the account's status that of its `coming_state`."""
    account = account_by_id(ledger, account.id)
    state = coming_state(ledger, account)
    # What a liquidation could not sell stays unsold: the account never trades again.
    flat = state.closing and (account.status == "liquidated" or not is_invested(ledger, account))
    ledger.execute(
        "UPDATE accounts SET status = ?, reason = ? WHERE id = ? AND (status != 'liquidated' OR ?)",
        [state.status(flat), state.halted, account.id, state.closing],
    )
    if flat:
        ledger.execute("DELETE FROM links WHERE account_id = ?", [account.id])  # frees its login
    return account_by_id(ledger, account.id)
