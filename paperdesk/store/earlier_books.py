"""The days that an account booked under earlier trading rules, for `verify` to take into its replay."""

import json
from collections import Counter
from dataclasses import asdict
from datetime import date
from functools import cached_property
from math import isclose

from paperdesk.engine.records import AccountState
from paperdesk.store.accounts import AccountRecord, set_status
from paperdesk.store.ledger import Ledger

# The columns that must agree, of the tables whose rows never change after their day.
_DAILY = {
    "days": "equity, cash",
    "decisions": "on_margin",
    "targets": "security, weight, shares",
    "events": "security, kind, quantity, cash",
    "positions": "security, quantity, price",
    "fills": "security, quantity, price, fee",
}
_TODAY = "account_id = :id AND date = :day"
_OPEN_ORDERS = (
    """SELECT id, quantity FROM stored_orders INDEXED BY ix_orders_open
       WHERE account_id = :id AND closed_on IS NULL""",
    "SELECT id, quantity FROM booked_orders JOIN booked_spans USING (id) WHERE day = :day AND open",
)


def last_earlier_day(ledger: Ledger, account: AccountRecord) -> tuple[date, AccountState] | None:
    """Its last day under the earlier rules, and the state that the day left. None for a newer account."""
    found = ledger.execute("SELECT date, standing FROM earlier_rules WHERE account_id = ?", [account.id])
    return next(((date.fromisoformat(day), AccountState(**json.loads(s or "{}"))) for day, s in found), None)


class EarlierBooks:
    """Compares a replay, an account of the scratch ledger, with the real account a day at a time."""

    def __init__(
        self, ledger: Ledger, account: AccountRecord, last_day: date, scratch: Ledger, copy: int
    ) -> None:
        self._ledger, self._account, self._bare_scratch, self._id = ledger, account, scratch, copy
        self._real = {"id": account.id, "last": str(last_day)}

    def days_with(self, kind: str) -> set[date]:
        """Those on which the account recorded such an incident."""
        sql = "SELECT date FROM incidents WHERE account_id = :id AND kind = :kind"
        return {date.fromisoformat(day) for (day,) in self._ledger.execute(sql, self._real | {"kind": kind})}

    def differs(self, day: date) -> bool:
        """In that day's entries, or in the orders that it left open."""
        queries = [
            (
                f"SELECT {names} FROM {table} WHERE {_TODAY}",
                f"SELECT {names} FROM booked_{table} WHERE date = :day",
            )
            for table, names in _DAILY.items()
        ]
        key = {"id": self._id, "day": str(day)}

        def rows(sql: str) -> Counter[tuple[object, ...]]:
            return Counter(map(tuple, self._scratch.execute(sql, key)))

        return any(rows(ours) != rows(booked) for ours, booked in (*queries, _OPEN_ORDERS))

    def follows(self, day: date) -> bool:
        """Whether the booked day's entries lead from the replay's last close to the booked balance."""
        key = {"id": self._id, "day": str(day), "cash": self._account.cash}
        found = self._scratch.execute(
            """WITH eve AS (SELECT date, cash FROM days WHERE account_id = :id AND date < :day
                            ORDER BY date DESC LIMIT 1)
               SELECT cash, coalesce((SELECT cash FROM eve), :cash) + interest - borrow
                        + (SELECT total(-quantity * price - fee) FROM booked_fills WHERE date = :day)
                        + (SELECT total(cash) FROM booked_events WHERE date = :day),
                      equity, cash + (SELECT total(quantity * price) FROM booked_positions WHERE date = :day),
                      (SELECT coalesce(max(abs(gap)), 0) FROM (SELECT total(quantity) AS gap FROM (
                           SELECT security, quantity FROM positions
                           WHERE account_id = :id AND date = (SELECT date FROM eve)
                           UNION ALL SELECT security, quantity FROM booked_fills WHERE date = :day
                           UNION ALL SELECT security, quantity FROM booked_events WHERE date = :day
                           UNION ALL SELECT security, -quantity FROM booked_positions WHERE date = :day
                       ) GROUP BY security)), 0
               FROM booked_days WHERE date = :day""",
            key,
        ).fetchone()
        return found is not None and all(
            isclose(found[n], found[n + 1], rel_tol=1e-12, abs_tol=0.005) for n in (0, 2, 4)
        )

    def equities(self, day: date) -> tuple[float, float]:
        """As booked: the day before, and when that day decided."""
        sql = """SELECT today.equity - pnl, coalesce(decided.equity, today.equity)
                 FROM booked_days today LEFT JOIN booked_decisions decided USING (date) WHERE date = ?"""
        before, now = self._scratch.execute(sql, [str(day)]).fetchone()
        return before, now

    def take(self, day: date, copy: AccountRecord) -> None:
        """Put the booked day in place of the replay's last. Call it inside a transaction."""
        scratch, key = self._scratch, {"id": self._id, "day": str(day)}
        # The earlier rules closed a silent holding for good, so a difference must not be taken again.
        self._make_final(
            f"AND security IN (SELECT security FROM events WHERE {_TODAY} AND kind = 'difference')", key
        )
        for table in (*_DAILY, "stored_orders"):
            scratch.execute(f"DELETE FROM {table} WHERE {_TODAY}", key)
        scratch.execute(
            """INSERT INTO stored_orders (account_id, id, date, security, symbol, quantity, unfilled, kind,
                                          status, reason, closed_on)
               SELECT :id, id, date, security, symbol, quantity,
                      iif(open, quantity - (SELECT total(quantity) FROM booked_fills
                                            WHERE order_id = booked_orders.id AND date <= :day), unfilled),
                      kind, iif(open, 'open', status), iif(open, NULL, reason), iif(open, NULL, closed_on)
               FROM booked_orders JOIN booked_spans USING (id) WHERE day = :day
               ON CONFLICT DO UPDATE SET (unfilled, status, reason, closed_on) =
                   (excluded.unfilled, excluded.status, excluded.reason, excluded.closed_on)""",
            key,
        )
        for table in _DAILY:
            columns = ", ".join(self._columns(table))
            rows = f"SELECT :id, {columns} FROM booked_{table} WHERE date = :day"
            scratch.execute(f"INSERT INTO {table} (account_id, {columns}) {rows}", key)
        ended = self._account.status == "liquidated" and self._account.last_day == day
        set_status(scratch, copy, "liquidated" if ended else "active")

    def set_state(self, state: AccountState) -> None:
        sql = "UPDATE accounts SET standing = ? WHERE id = ?"
        self._bare_scratch.execute(sql, [json.dumps(asdict(state)), self._id])

    def set_trust(self, trust_bars: bool) -> None:
        sql = "UPDATE accounts SET settings = json_set(settings, '$.trust_bars', json(?)) WHERE id = ?"
        self._bare_scratch.execute(sql, [json.dumps(trust_bars), self._id])

    def end(self) -> None:
        """The replay has reached the upgrade."""
        self._make_final("", {"id": self._id})

    def _make_final(self, condition: str, key: dict[str, object]) -> None:
        sql = "UPDATE stored_orders SET reason = NULL WHERE account_id = :id AND kind = 'delisting'"
        self._bare_scratch.execute(f"{sql} {condition}", key)

    def _columns(self, table: str) -> list[str]:
        names = self._ledger.execute("SELECT name FROM pragma_table_info(?)", [table])
        return [name for (name,) in names if name != "account_id"]

    @cached_property
    def _scratch(self) -> Ledger:
        """With the booked days beside the replays, indexed by date. Most accounts never need them."""
        scratch = self._bare_scratch
        if scratch.value("SELECT 1 FROM sqlite_master WHERE name = 'booked_days'"):
            return scratch
        with scratch.transaction():
            self._copy("models", "SELECT * FROM models", "OR IGNORE")
            for table in (*_DAILY, "orders"):
                scratch.execute(f"CREATE TABLE booked_{table} AS SELECT * FROM {table} WHERE false")
                self._copy(
                    f"booked_{table}", f"SELECT * FROM {table} WHERE account_id = :id AND date <= :last"
                )
                scratch.execute(f"CREATE INDEX booked_{table}_by_date ON booked_{table} (date)")
            for table in ("events", "fills", "stored_orders"):
                scratch.execute(f"CREATE INDEX {table}_by_date ON {table} (account_id, date)")
            scratch.execute(
                "CREATE INDEX delistings ON stored_orders (account_id, date) WHERE kind = 'delisting'"
            )
            scratch.execute("CREATE INDEX booked_orders_by_id ON booked_orders (id)")
            scratch.execute("CREATE INDEX booked_fills_by_order ON booked_fills (order_id, date)")
            # Each order on each day of its life.
            scratch.execute(
                """CREATE TABLE booked_spans AS
                   SELECT booked_days.date AS day, id, booked_days.date IS NOT closed_on AS open
                   FROM booked_orders CROSS JOIN booked_days
                   ON booked_days.date BETWEEN booked_orders.date AND coalesce(closed_on, :last)""",
                self._real,
            )
            scratch.execute("CREATE INDEX booked_spans_by_day ON booked_spans (day)")
        return scratch

    def _copy(self, table: str, sql: str, conflict: str = "") -> None:
        rows = self._ledger.execute(sql, self._real)
        places = ", ".join("?" * len(rows.description))
        self._bare_scratch.connection.executemany(f"INSERT {conflict} INTO {table} VALUES ({places})", rows)
