"""Finding, adding, renaming and deleting accounts. Every backtest needs this, so it is plain SQL."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from paperdesk.dates import timestamp
from paperdesk.engine.records import AccountState
from paperdesk.errors import InputError, PaperdeskError, unknown_name
from paperdesk.store.bulk import insert
from paperdesk.store.ledger import Ledger

Kind = Literal["backtest", "live"]
RUNNING = ("active", "halted", "closing")  # the statuses in which days are still booked
_LONGEST_NAME = 100


@dataclass(frozen=True)
class AccountRecord:
    """A row of `accounts`, as it was when it was read."""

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
    state_json: str | None = None
    copies: dict[str, str] = field(default_factory=dict)  # of its first code and files: see `store.copies`

    @property
    def trust_bars(self) -> bool:
        """Whether its market keeps doubtful bars."""
        return bool(self.settings.get("trust_bars"))

    @property
    def state(self) -> AccountState:
        """As the last booked day left it."""
        return AccountState(**json.loads(self.state_json or "{}"))


def _accounts(ledger: Ledger, condition: str, *parameters: object) -> list[AccountRecord]:
    accounts = []
    for row in map(dict, ledger.execute(f"SELECT * FROM accounts WHERE {condition} ORDER BY id", parameters)):
        row |= {name: row[name] and date.fromisoformat(row[name]) for name in ("start", "last_day")}
        row |= {"settings": json.loads(row["settings"]), "state_json": row.pop("standing")}
        accounts.append(AccountRecord(**row, copies=row["settings"].pop("copies", {})))
    return accounts


def all_accounts(ledger: Ledger) -> list[AccountRecord]:
    """Backtests and live accounts, oldest first."""
    return _accounts(ledger, "true")


def find_account(ledger: Ledger, name: str) -> AccountRecord:
    """The account of that name. An unknown name is refused, with the nearest ones."""
    if not (found := _accounts(ledger, "name = ?", name)):
        raise unknown_name("account", name, [account.name for account in all_accounts(ledger)])
    return found[0]


def account_by_id(ledger: Ledger, account_id: int) -> AccountRecord:
    """For work under way, during which the account may be renamed."""
    if not (found := _accounts(ledger, "id = ?", account_id)):
        raise PaperdeskError("The account was deleted while it ran.")
    return found[0]


def live_accounts(ledger: Ledger, statuses: Sequence[str] = RUNNING) -> list[AccountRecord]:
    accounts = all_accounts(ledger)
    return [account for account in accounts if account.kind == "live" and account.status in statuses]


def find_live(ledger: Ledger, name: str, statuses: Sequence[str] = ()) -> AccountRecord:
    account = find_account(ledger, name)
    if account.kind != "live":
        raise InputError(f"{name!r} is a backtest. Name a live account.")
    if statuses and account.status not in statuses:
        raise InputError(f"{name!r} is {account.status}, and this needs one that is {' or '.join(statuses)}.")
    return account


def check_name(ledger: Ledger, name: str, replace: bool = False) -> None:
    """A name in use is refused, unless it is a backtest's and the user asked to replace it."""
    if not (isinstance(name, str) and name.strip() and len(name) <= _LONGEST_NAME and name.isprintable()):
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
    """Add an account without days. Call it inside a transaction, with settings that JSON can hold."""
    check_name(ledger, name, replace)
    delete_account(ledger, name)
    row = {key: settings[key] for key in ("strategy", "data", "broker", "fill", "start", "cash")}
    row |= {"name": name, "kind": kind, "status": "active", "frequency": frequency}
    insert(ledger, "accounts", row | {"settings": json.dumps(settings), "created_at": timestamp()})
    return find_account(ledger, name)


def rename_account(ledger: Ledger, name: str, new_name: str) -> None:
    """Give the account a name that no other has."""
    account = find_account(ledger, name)
    check_name(ledger, new_name, replace=True)  # a backtest's name is refused below, with another remedy
    if ledger.value("SELECT 1 FROM accounts WHERE name = ?", [new_name]):
        raise InputError(f"There is already an account named {new_name!r}. Choose another name.")
    ledger.execute("UPDATE accounts SET name = ? WHERE id = ?", [new_name, account.id])


def set_references(ledger: Ledger, account: AccountRecord, strategy: str, broker: str) -> None:
    """Where listings say that its classes are. Its settings and changes keep the history."""
    ledger.execute(
        "UPDATE accounts SET strategy = ?, broker = ? WHERE id = ?", [strategy, broker, account.id]
    )


def set_status(ledger: Ledger, account: AccountRecord, status: str, reason: str | None = None) -> None:
    """Record the account's status, and why it has it."""
    ledger.execute("UPDATE accounts SET status = ?, reason = ? WHERE id = ?", [status, reason, account.id])


def delete_account(ledger: Ledger, name: str) -> None:
    """A table at a time, which is quicker than a cascade and works in a bulk transaction too."""
    if (account_id := ledger.value("SELECT id FROM accounts WHERE name = ?", [name])) is None:
        return
    tables = ledger.execute(
        """SELECT DISTINCT child.name FROM sqlite_master child, pragma_foreign_key_list(child.name) link
           WHERE link."from" = 'account_id' AND link.on_delete = 'CASCADE'
           ORDER BY link."table" = 'accounts'"""
    )
    for (table,) in tables.fetchall():
        ledger.execute(f'DELETE FROM "{table}" WHERE account_id = ?', [account_id])
    ledger.execute("DELETE FROM accounts WHERE id = ?", [account_id])
