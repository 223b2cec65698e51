"""What decides whether an account trades: its halts, the changes asked of it, and the incidents of a day."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, NamedTuple

from paperdesk.dates import timestamp
from paperdesk.market.tickers import ALWAYS
from paperdesk.store.accounts import AccountRecord, account_by_id
from paperdesk.store.ledger import Ledger

ChangeKind = Literal["set", "halt", "resume", "close", "settle"]


class Incident(NamedTuple):
    row: int
    kind: str
    message: str
    stopped: bool = False


@dataclass(frozen=True)
class Change:
    id: int
    kind: ChangeKind
    details: dict[str, Any]
    start: date | None  # None: from the next day booked
    applied_on: date | None


@dataclass(slots=True)
class Standing:
    halted: str | None = None  # why
    flattening: bool = False  # the halt also closes the positions
    closing: bool = False
    owed_since: int | None = None  # the day number of the first decision that was put off
    peak: float = 0.0  # of equity, for the drawdown limit

    @classmethod
    def of(cls, account: AccountRecord) -> "Standing":
        return cls(**json.loads(account.standing or "{}"))

    def take(self, change: Change) -> None:
        if change.kind != "set":
            self.halted = change.details["reason"] if change.kind == "halt" else None
            self.flattening = False
            self.closing |= change.kind == "close"
        if change.kind == "settle":
            self.owe_target()

    def owe_target(self) -> None:
        """The last decision was undone. Decide again, on a file's latest row however old that is."""
        self.owed_since = ALWAYS

    def status(self, flat: bool) -> str:
        if self.closing and flat:
            return "closed"
        return "halted" if self.halted else "closing" if self.closing else "active"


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
    """Show the standing that the last day left, with the changes that wait for the next."""
    account = account_by_id(ledger, account.id)
    standing = Standing.of(account)
    for change in changes_of(ledger, account):
        if change.applied_on is None:
            standing.take(change)
    # What a liquidation could not sell stays unsold: the account never trades again.
    flat = standing.closing and (account.status == "liquidated" or not is_invested(ledger, account))
    ledger.execute(
        "UPDATE accounts SET status = ?, reason = ? WHERE id = ? AND (status != 'liquidated' OR ?)",
        [standing.status(flat), standing.halted, account.id, standing.closing],
    )
    if flat:
        ledger.execute("DELETE FROM links WHERE account_id = ?", [account.id])  # frees its login
    return account_by_id(ledger, account.id)
