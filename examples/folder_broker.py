"""An outside broker in one class: a toy exchange that lives in a folder.

export BROKER_FOLDER=~/exchange
paperdesk account create toy equal-weight --data us --broker examples/folder_broker.py:FolderBroker

You put `opens.csv` there, with a row a trading day and a column of opening prices a symbol. Coming days need
a row too, with its prices left blank until they are known. A time in `clock.txt` stands in for the present.
A real adapter has the same methods, and calls its broker's API in each.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

import pandas as pd
from filelock import FileLock

from paperdesk import (
    BrokerAccount,
    BrokerOrder,
    Capabilities,
    InputError,
    OrderRefusedError,
    OrderRequest,
    OutsideBroker,
    Session,
)

NEW_YORK = ZoneInfo("America/New_York")
STARTING_CASH, LARGEST_ORDER = 100_000.0, 1_000_000


class FolderBroker(OutsideBroker):
    """Fills each order, whole, at its session's opening price. Each profile has an account of its own."""

    name = "the toy exchange"
    supports = Capabilities(order_types=("market", "limit"), fractional=True, flips=True)

    def __init__(self, profile: str | None = None) -> None:
        super().__init__(profile)
        if "BROKER_FOLDER" not in os.environ:
            raise InputError("Set BROKER_FOLDER to the folder that holds opens.csv.")
        self.folder = Path(os.environ["BROKER_FOLDER"]).expanduser()
        self.opens = pd.read_csv(self.folder / "opens.csv", index_col=0)
        self.file = self.folder / f"{profile or 'account'}.json"

    def account(self) -> BrokerAccount:
        spent = sum(order.filled * (order.price or 0) for order in self._orders())
        return BrokerAccount(str(self.file.absolute()), STARTING_CASH - spent, is_paper=True)

    def now(self) -> datetime:
        clock = self.folder / "clock.txt"
        return datetime.fromisoformat(clock.read_text().strip()) if clock.exists() else datetime.now(UTC)

    def session_after(self, day: date) -> Session:
        return _hours(min(later for later in self.opens.index if later > str(day)))

    def positions(self) -> dict[str, float]:
        shares: dict[str, float] = {}
        for order in self._orders():
            shares[order.symbol] = round(shares.get(order.symbol, 0) + order.filled, 9)
        return shares

    def submit(self, request: OrderRequest) -> BrokerOrder:
        if request.symbol not in self.opens or abs(request.quantity) > LARGEST_ORDER:
            raise OrderRefusedError("the symbol is unknown, or the order is too large")
        now = self.now()
        day = min(day for day in self.opens.index if _hours(day).close > now)
        terms = {"id": uuid4().hex, "status": "open", "filled": 0, "price": None, "day": day, "at": str(now)}
        with self._order_book() as book:
            return _order(book.setdefault(request.client_id, request._asdict() | terms))

    def find(self, client_id: str) -> BrokerOrder | None:
        return next((order for order in self._orders() if order.client_id == client_id), None)

    def cancel(self, order_id: str) -> None:
        with self._order_book() as book:
            for row in book.values():
                if (row["id"], row["status"]) == (order_id, "open"):
                    row["status"] = "cancelled"

    def open_orders(self) -> list[BrokerOrder]:
        return [order for order in self._orders() if order.status == "open"]

    def orders_since(self, time: datetime) -> list[BrokerOrder]:
        with self._order_book() as book:
            return [_order(row) for row in book.values() if datetime.fromisoformat(row["at"]) > time]

    def _orders(self) -> list[BrokerOrder]:
        return self.orders_since(datetime(1900, 1, 1, tzinfo=UTC))

    @contextmanager
    def _order_book(self) -> Iterator[dict[str, Any]]:
        """Every order by its client id, matched up to the present. Changes are saved whole or not at all."""
        with FileLock(self.file.with_suffix(".lock")):
            before = self.file.read_text() if self.file.exists() else "{}"
            book = json.loads(before)
            for row in book.values():
                if row["status"] == "open":
                    self._match(row)
            yield book
            if (after := json.dumps(book)) != before:
                self.file.with_suffix(".new").write_text(after)
                os.replace(self.file.with_suffix(".new"), self.file)

    def _match(self, row: dict[str, Any]) -> None:
        session, price = _hours(row["day"]), float(self.opens[row["symbol"]][row["day"]])
        within_limit = row["type"] == "market" or (row["limit_price"] - price) * row["quantity"] >= 0
        if self.now() >= session.open and price > 0 and within_limit:
            row |= {"status": "filled", "filled": row["quantity"], "price": price}
        elif self.now() >= session.close:
            row["status"] = "expired"


def _hours(day: str) -> Session:
    return Session(
        *(datetime.combine(date.fromisoformat(day), at, NEW_YORK) for at in (time(9, 30), time(16)))
    )


def _order(row: dict[str, Any]) -> BrokerOrder:
    return BrokerOrder(*(row[field] for field in BrokerOrder._fields))
