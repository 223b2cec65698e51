"""Orders as an outside broker gets them, and the account's link to that broker."""

import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from datetime import datetime

from paperdesk.errors import InputError
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger


@dataclass
class Ticket:
    order_id: int
    leg: str  # exit or entry
    client_id: str
    symbol: str
    quantity: float
    status: str = "planned"
    broker_id: str | None = None
    filled: float = 0.0  # signed, as the quantity is
    price: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Link:
    login: str
    cash: float
    agreed_at: datetime
    activities: list[str]
    ignored: dict[str, float]


_COLUMNS = [field.name for field in fields(Ticket)]


def open_tickets(ledger: Ledger, account: AccountRecord) -> list[Ticket]:
    """Those of the orders that no booked day has ended."""
    rows = ledger.execute(
        f"""SELECT {", ".join(_COLUMNS)} FROM tickets WHERE account_id = :id AND order_id IN (
                SELECT id FROM orders INDEXED BY ix_orders_open WHERE account_id = :id AND closed_on IS NULL)
            ORDER BY order_id, leg DESC""",
        {"id": account.id},
    )
    return [Ticket(*row) for row in rows]


def save_tickets(ledger: Ledger, account: AccountRecord, tickets: Iterable[Ticket]) -> None:
    ledger.connection.executemany(
        f"REPLACE INTO tickets (account_id, {', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS)})",
        [(account.id, *astuple(ticket)) for ticket in tickets],
    )


def load_link(ledger: Ledger, account: AccountRecord) -> Link:
    row = ledger.execute("SELECT * FROM links WHERE account_id = ?", [account.id]).fetchone()
    agreed_at = datetime.fromisoformat(row["agreed_at"])
    return Link(
        row["login"], row["cash"], agreed_at, json.loads(row["activities"]), json.loads(row["ignored"])
    )


def check_login(ledger: Ledger, login: str, account_id: int = 0) -> None:
    other = ledger.value(
        "SELECT name FROM links JOIN accounts ON id = account_id WHERE login = ? AND id != ?",
        [login, account_id],
    )
    if other is not None:
        raise InputError(
            f"Account {other!r} already trades this login. Open another paper account at the broker, "
            "and name its keys with --profile."
        )


def save_link(ledger: Ledger, account: AccountRecord, link: Link) -> None:
    """Call it inside a transaction."""
    check_login(ledger, link.login, account.id)
    lists = map(json.dumps, (link.activities, link.ignored))
    ledger.execute(
        "REPLACE INTO links (account_id, login, cash, agreed_at, activities, ignored) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        [account.id, link.login, link.cash, link.agreed_at.isoformat(), *lists],
    )


def last_positions(ledger: Ledger, account: AccountRecord) -> dict[str, float]:
    """Shares by symbol, as the last booked day left them."""
    rows = ledger.execute(
        "SELECT symbol, sum(quantity) FROM positions WHERE account_id = ? AND date = ? GROUP BY symbol",
        [account.id, str(account.last_day)],
    )
    return dict(rows.fetchall())
