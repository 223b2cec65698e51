"""Accounts in the ledger."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from sqlite3 import Row
from typing import Any, Literal

from paperdesk.dates import timestamp
from paperdesk.engine.records import AccountState
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.store.ledger import Ledger

Kind = Literal["backtest", "live"]
RUNNING = ("active", "halted", "closing")  # the statuses in which days are still booked
_LONGEST_NAME = 100


@dataclass(frozen=True)
class AccountRecord:
    id: int
    name: str
    kind: Kind
    status: str
    reason: str | None
    strategy: str
    data: str
    broker: str
    fill: str
    frequency: str
    start: date
    last_day: date | None
    cash: float
    settings: dict[str, Any]
    created_at: str
    standing: str | None = None  # JSON

    @property
    def state(self) -> AccountState:
        """As the last booked day left it."""
        return AccountState(**json.loads(self.standing or "{}"))

    @classmethod
    def from_row(cls, row: Row) -> "AccountRecord":
        parsed = {
            "start": date.fromisoformat(row["start"]),
            "last_day": row["last_day"] and date.fromisoformat(row["last_day"]),
            "settings": json.loads(row["settings"]),
        }
        return cls(**(dict(row) | parsed))


def find_account(ledger: Ledger, name: str) -> AccountRecord:
    row = ledger.execute("SELECT * FROM accounts WHERE name = ?", [name]).fetchone()
    if row is None:
        raise unknown_name("account", name, [account.name for account in all_accounts(ledger)])
    return AccountRecord.from_row(row)


def account_by_id(ledger: Ledger, account_id: int) -> AccountRecord:
    """For work under way, during which the account may be renamed."""
    row = ledger.execute("SELECT * FROM accounts WHERE id = ?", [account_id]).fetchone()
    if row is None:
        raise PaperdeskError("The account was deleted while it ran.")
    return AccountRecord.from_row(row)


def all_accounts(ledger: Ledger) -> list[AccountRecord]:
    return [AccountRecord.from_row(row) for row in ledger.execute("SELECT * FROM accounts ORDER BY id")]


def check_name(ledger: Ledger, name: str, replace: bool = False) -> None:
    """A name in use is refused, unless it is a backtest's and the user asked to replace it."""
    if not name.strip() or len(name) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"{name!r} cannot name an account. Use 1 to {_LONGEST_NAME} printable characters.")
    kind = ledger.value("SELECT kind FROM accounts WHERE name = ?", [name])
    if kind == "live":
        raise InputError(f"There is already a live account named {name!r}. Choose another name.")
    if kind and not replace:
        raise InputError(
            f"There is already a backtest named {name!r}. Choose another name, or pass --replace."
        )


def add_account(
    ledger: Ledger, name: str, kind: Kind, frequency: str, settings: Mapping[str, Any], replace: bool = False
) -> AccountRecord:
    """Call it inside a transaction. `settings` is JSON."""
    check_name(ledger, name, replace)
    delete_account(ledger, name)
    ledger.execute(
        """INSERT INTO accounts
           (name, kind, status, strategy, data, broker, fill, frequency, start, cash, settings, created_at)
           VALUES (:name, :kind, 'active', :strategy, :data, :broker, :fill, :frequency, :start,
                   :cash, :json, :now)""",
        {
            **settings,
            "name": name,
            "kind": kind,
            "frequency": frequency,
            "json": json.dumps(settings),
            "now": timestamp(),
        },
    )
    return find_account(ledger, name)


def rename_account(ledger: Ledger, name: str, new_name: str) -> None:
    account = find_account(ledger, name)
    if ledger.value("SELECT 1 FROM accounts WHERE name = ?", [new_name]):
        raise InputError(f"There is already an account named {new_name!r}. Choose another name.")
    check_name(ledger, new_name)
    ledger.execute("UPDATE accounts SET name = ? WHERE id = ?", [new_name, account.id])


def set_status(ledger: Ledger, account: AccountRecord, status: str, reason: str | None = None) -> None:
    ledger.execute("UPDATE accounts SET status = ?, reason = ? WHERE id = ?", [status, reason, account.id])


def delete_account(ledger: Ledger, name: str) -> None:
    """A table at a time, which is quicker than a cascade and works in a bulk transaction too."""
    if (account_id := ledger.value("SELECT id FROM accounts WHERE name = ?", [name])) is None:
        return
    owned = ledger.execute(
        """SELECT DISTINCT own.name FROM sqlite_master own, pragma_foreign_key_list(own.name) link
           WHERE link."from" = 'account_id' AND link.on_delete = 'CASCADE'
           ORDER BY link."table" = 'accounts'"""
    )
    for (table,) in owned.fetchall():
        ledger.execute(f'DELETE FROM "{table}" WHERE account_id = ?', [account_id])
    ledger.execute("DELETE FROM accounts WHERE id = ?", [account_id])
