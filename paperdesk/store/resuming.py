"""Reading back the state that an account carries from one day to the next."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from paperdesk.arrays import Ints
from paperdesk.brokers.records import Opening, Orders, Positions
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger


@dataclass(frozen=True)
class State:
    opening: Opening
    first_decision: date | None = None
    models: dict[date, str] = field(default_factory=dict)  # the hash in force, by its cutoff


def load_state(ledger: Ledger, account: AccountRecord, market: Market) -> State:
    if account.last_day is None:
        return State(Opening(account.cash))
    key = {"id": account.id, "day": account.last_day.isoformat()}

    def columns(rows: pd.DataFrame) -> Ints:
        if gone := [security for security in rows["security"] if security not in market.column_of]:
            raise PaperdeskError(
                f"Data set {account.data!r} has no prices for {gone[0]}, which is held or on order."
            )
        return np.array([market.column_of[security] for security in rows["security"]], np.intp)

    held = ledger.frame("SELECT * FROM positions WHERE account_id = :id AND date = :day", key)
    waiting = ledger.frame(
        "SELECT * FROM orders INDEXED BY ix_orders_open WHERE account_id = :id AND closed_on IS NULL", key
    )
    orders = Orders(
        waiting["id"].to_numpy(np.intp),
        np.array([market.row(date.fromisoformat(day)) for day in waiting["date"]], np.intp),
        columns(waiting),
        waiting["quantity"].to_numpy(float),
        waiting["unfilled"].to_numpy(float),
    )
    latest = ledger.execute(
        """SELECT on_margin, hash, cutoff FROM decisions LEFT JOIN models ON hash = model_hash
           WHERE account_id = :id ORDER BY date DESC LIMIT 1""",
        key,
    ).fetchone()
    opening = Opening(
        cash=ledger.value("SELECT cash FROM days WHERE account_id = :id AND date = :day", key),
        day=int(np.datetime64(account.last_day, "D").astype(int)),
        positions=Positions(
            market.row(account.last_day),
            columns(held),
            held["quantity"].to_numpy(float),
            held["price"].to_numpy(float),
        ),
        waiting=orders.take(orders.columns.argsort()) if len(waiting) else None,
        on_margin=bool(latest and latest["on_margin"]),
        next_order_id=(ledger.value("SELECT max(id) FROM orders WHERE account_id = :id", key) or 0) + 1,
    )
    first = ledger.value("SELECT min(date) FROM decisions WHERE account_id = :id", key)
    models = {date.fromisoformat(latest["cutoff"]): latest["hash"]} if latest and latest["hash"] else {}
    return State(opening, first and date.fromisoformat(first), models)
