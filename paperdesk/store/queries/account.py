"""One account's rows, as frames."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, get_args

import pandas as pd

from paperdesk.accounting.records import DECIDED_KINDS, Status
from paperdesk.engine.incidents import YEARLY, Incident
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.symbols import canonical
from paperdesk.store.accounts import AccountRecord, all_accounts, find_account
from paperdesk.store.bulk import read_frame
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.listings import list_models
from paperdesk.store.sleeves import rows_of
from paperdesk.workspace import Workspace

Row = dict[str, Any]

IN_RANGE = "account_id = :id AND date BETWEEN :start AND :end"
_YEARLY = f"kind IN ({', '.join(map(repr, YEARLY))})"
# A ticker finds its security's rows under earlier and later names too.
CHOSEN = f"""{IN_RANGE} AND (:symbol IS NULL OR symbol = :symbol OR security = :symbol
             OR security IN (SELECT security FROM securities WHERE account_id = :id AND symbol = :symbol))"""


@dataclass(frozen=True)
class AccountRows:
    """From `start` to `end`, both included. A query may use :id, :start, :end and :symbol."""

    ledger: Ledger
    account: AccountRecord
    start: date | None = None
    end: date | None = None

    def frame(self, sql: str, **more: Any) -> pd.DataFrame:
        return read_frame(self.ledger, sql, self.parameters(**more))

    def records(self, sql: str, **more: Any) -> list[Row]:
        return list(map(dict, self.ledger.execute(sql, self.parameters(**more))))

    def value(self, sql: str, **more: Any) -> Any:
        return self.ledger.value(sql, self.parameters(**more))

    def parameters(self, symbol: str | None = None, **more: Any) -> dict[str, Any]:
        span = {"start": str(self.start or date.min), "end": str(self.end or date.max)}
        return {"id": self.account.id, "symbol": symbol and canonical(symbol), **span, **more}

    def on(self, day: str | None) -> "AccountRows":
        only = date.fromisoformat(day) if day else date.min
        return replace(self, start=only, end=only)

    def day_before(self) -> str | None:
        """The last trading day before the range."""
        return self._latest("days", "date < :start")

    def last_day(self) -> str | None:
        """The last trading day up to the range's end."""
        return self._latest("days", "date <= :end")

    def last_decision_day(self) -> str | None:
        """Up to the range's end."""
        return self._latest("decisions", "date <= :end")

    def decision_day_before(self) -> str | None:
        """The last one before the range."""
        return self._latest("decisions", "date < :start")

    def first_order(self, day: object, after: bool = False) -> int:
        """The id of the first order from that day on, or after it. Ids rise with time, so it bisects."""
        # Not through the view `orders`, which would pass over every fill whose order is stored.
        sql = """SELECT min(placed) FROM (
                     SELECT (SELECT date FROM stored_orders
                             WHERE account_id = :id AND id >= :order ORDER BY id LIMIT 1) AS placed
                     UNION ALL
                     SELECT (SELECT ordered_on FROM fills
                             WHERE account_id = :id AND order_id >= :order ORDER BY order_id LIMIT 1))"""

        def placed(order: int) -> str:
            return self.value(sql, order=order) or "never"

        return (bisect_right if after else bisect_left)(range(1 << 32), str(day or ""), key=placed)

    def _latest(self, table: str, condition: str) -> str | None:
        day: str | None = self.value(f"SELECT max(date) FROM {table} WHERE account_id = :id AND {condition}")
        return day

    def days(self) -> pd.DataFrame:
        days = self.frame(
            f"""SELECT date, equity, cash, pnl, fees, slippage, borrow, price_pnl, dividends, interest,
                       long_value, short_value, traded, fills, bill_rate, data_version, cash_flow, units
                FROM days WHERE {IN_RANGE} ORDER BY date"""
        ).set_index("date")
        return days if len(days) else days.astype(float)

    def fills(self, symbol: str | None = None, last: int | None = None) -> pd.DataFrame:
        columns = """date, symbol, quantity, price, fee, slippage, quantity * price AS value, position,
                     order_id, id, security"""
        return self._by_id(columns, f"fills WHERE {CHOSEN}", "order_id", last, symbol=symbol)

    def orders(
        self, symbol: str | None = None, status: str | None = None, last: int | None = None
    ) -> pd.DataFrame:
        if status not in (None, *get_args(Status)):
            raise unknown_name("status", str(status), get_args(Status))
        columns = """date, symbol, quantity, quantity - unfilled AS filled, status, reason, kind, closed_on,
                     id, security, level"""
        chosen = f"orders WHERE {CHOSEN} AND (:status IS NULL OR status = :status)"
        return self._by_id(columns, chosen, "id", last, symbol=symbol, status=status)

    def _by_id(self, columns: str, chosen: str, key: str, last: int | None, **more: Any) -> pd.DataFrame:
        """With `last`, only so many rows, and in `attrs["rows"]` how many there are."""
        sql = f"SELECT {columns} FROM {chosen}"
        if last is not None:
            if last < 1:
                raise InputError(f"`last` is {last}. Give 1 or more.")
            # Read backwards by the table's key, few rows displace one that is already among the last.
            sql = f"SELECT * FROM ({sql} ORDER BY {key} DESC LIMIT -1) ORDER BY id DESC LIMIT :last"
        rows = self.frame(sql, last=last, **more).sort_values("id", ignore_index=True)  # quicker than SQLite
        if last is not None:
            rows.attrs["rows"] = self.value(f"SELECT count(*) FROM {chosen}", **more)
        return rows

    def positions(self, symbol: str | None = None) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, symbol, quantity, price, quantity * price AS value,
                       quantity * price / equity AS weight, security
                FROM positions JOIN days USING (account_id, date) WHERE {CHOSEN} ORDER BY date, security""",
            symbol=symbol,
        )

    def targets(self) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, coalesce(symbol, security) AS symbol, weight, shares, security
                FROM targets LEFT JOIN securities USING (account_id, security)
                WHERE {IN_RANGE} ORDER BY date, security"""
        ).astype({"weight": float, "shares": float})

    def decisions(self, sleeve: str = "") -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, equity, on_margin, model_hash, data_version, code_version
                FROM {rows_of("decisions", sleeve)} WHERE {IN_RANGE} ORDER BY date""",
            sleeve=sleeve,
        ).astype({"on_margin": bool})

    def model_skill(self, sleeve: str = "") -> pd.DataFrame:
        """As a live account measured it at each close."""
        return self.frame(
            f"""SELECT date, forecasts, rank_ic, rank_ic_error, validation_ic, validation_ic_error, fallen
                FROM model_skill WHERE {IN_RANGE} AND sleeve = :sleeve ORDER BY date""",
            sleeve=sleeve,
        )

    def resting_orders(self) -> pd.DataFrame:
        """By kind of stop or limit: how many orders, how many of them filled at all, and for how much."""
        return self.frame(
            f"""SELECT kind, count(*) AS orders, count(traded) AS filled, total(traded) AS traded FROM (
                    SELECT kind, (SELECT sum(abs(quantity) * price) FROM fills
                                  WHERE account_id = :id AND order_id = orders.id) AS traded
                    FROM stored_orders AS orders INDEXED BY ix_orders_special
                    WHERE {IN_RANGE} AND kind != 'trade'
                         AND kind IN ('stop_loss', 'take_profit', 'trailing_stop', 'limit')
                ) GROUP BY kind ORDER BY kind"""
        )

    def events(self) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, symbol, kind, quantity, cash, position, note, security
                FROM events WHERE {IN_RANGE} ORDER BY id"""
        )

    def incidents(self) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, kind, stopped, message FROM incidents
                WHERE {IN_RANGE} AND NOT {_YEARLY} ORDER BY date"""
        ).astype({"stopped": bool})

    def dated_incidents(self) -> list[tuple[str, Incident]]:
        """Those of the range's booked days, and of its years. They have no row."""
        found = self.ledger.execute(
            f"""SELECT date, kind, message, stopped, symbols, amount FROM incidents
                WHERE account_id = :id AND date <= min(:end, :last)
                      AND date >= iif({_YEARLY}, date(:start, 'start of year'), :start)""",
            self.parameters(last=str(self.account.last_day or date.min)),
        )
        return [
            (
                day,
                Incident(-1, kind, message, bool(stopped), tuple(json.loads(symbols or "[]")), amount or 0.0),
            )
            for day, kind, message, stopped, symbols, amount in found
        ]

    def models(self) -> pd.DataFrame:
        """Of all its days, whatever the range."""
        return list_models(self.ledger, self.account)

    def has_models(self) -> bool:
        used = "WHERE account_id = :id AND model_hash NOT NULL"
        return bool(
            self.value(f"SELECT 1 FROM decisions {used} UNION ALL SELECT 1 FROM sleeve_decisions {used}")
        )

    def securities(self) -> pd.DataFrame:
        """The latest symbol and sector, by security."""
        sql = "SELECT security, symbol, sector FROM securities WHERE account_id = :id"
        return self.frame(sql).set_index("security")


@contextmanager
def snapshot(workspace: Workspace) -> Iterator[Ledger]:
    """One state of the ledger, whatever the scheduler writes meanwhile."""
    with Ledger.open(workspace) as ledger, ledger.transaction(write=False):
        yield ledger


@contextmanager
def read_account(
    workspace: Workspace, name: str, start: date | None = None, end: date | None = None
) -> Iterator[AccountRows]:
    """The named account's rows, in one state of the ledger."""
    if not workspace.ledger.exists():
        raise unknown_name("account", name, [])
    with snapshot(workspace) as ledger:
        yield AccountRows(ledger, find_account(ledger, name), start, end)


def live_rows(ledger: Ledger, start: date | None = None, end: date | None = None) -> list[AccountRows]:
    """The rows of every live account, oldest account first."""
    live = [account for account in all_accounts(ledger) if account.kind == "live"]
    return [AccountRows(ledger, account, start, end) for account in live]


def last_day_trades(rows: AccountRows) -> list[Row]:
    """The orders that the decision of the account's last booked day placed."""
    sql = f"""SELECT date, symbol, quantity FROM orders
             WHERE account_id = :id AND date = :day AND kind IN {DECIDED_KINDS} ORDER BY id"""
    return rows.records(sql, day=str(rows.account.last_day))
