"""The ledger's rows about one day, and about one security."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.store.queries.account import IN_RANGE, AccountRows, Row
from paperdesk.store.sleeves import rows_of

_ROWS = "account_id = :id AND security = :security"
_HALTS = ("drawdown", "margin", "reconcile")  # the incidents that also stop later days' decisions


@dataclass(frozen=True)
class TrailRows:
    """What `why` reads to explain a trade, and a symbol's page to show them all."""

    rows: AccountRows
    security: str
    sleeve: str = ""  # of a blend, for its own decisions and targets

    def orders(self, day: str) -> list[Row]:
        """Those placed, waiting or ended on the day."""
        sql = f"SELECT * FROM orders WHERE {_ROWS} AND {_in_force(self.rows, day)} ORDER BY id"
        return self._all(sql, day=day)

    def filled(self, order: int, day: str) -> Row:
        """The day's fills of the order, together."""
        return self._all(
            """SELECT total(quantity) AS filled, sum(quantity * price) / sum(quantity) AS price,
                      sum(fee) AS fee
               FROM fills WHERE account_id = :id AND order_id = :order AND date = :day""",
            order=order,
            day=day,
        )[0]

    def replaced_by_split(self, order: Row) -> Row | None:
        """The order that this one stands in for, where a split or a re-basing changed its shares."""
        return self._first(
            f"""SELECT * FROM (SELECT * FROM orders WHERE {_ROWS} AND {_in_force(self.rows, order["date"])}
                               AND id < :order ORDER BY id DESC LIMIT 1)
                WHERE closed_on = :day AND status = 'replaced' AND reason LIKE 'adjusted for %'""",
            day=order["date"],
            order=order["id"],
        )

    def decision(self, day: str) -> Row | None:
        """With its model's name and training window."""
        return self._first(
            f"""SELECT decisions.*, name AS model, train_start, train_end FROM {self._of("decisions")}
                LEFT JOIN models ON hash = model_hash WHERE account_id = :id AND date = :day""",
            day=day,
        )

    def sleeve_day(self, day: str) -> Row | None:
        """The sleeve's state at that close, and its shares of the security, held and on order."""
        return self._first(
            f"""SELECT scale, exposure, held,
                    (SELECT total(quantity + pending) FROM sleeve_positions
                     WHERE {_ROWS} AND sleeve = :sleeve AND date = :day) AS shares,
                    (SELECT max(date) FROM sleeve_decisions
                     WHERE account_id = :id AND sleeve = :sleeve AND date <= :day) AS decided_on
                FROM sleeve_days WHERE account_id = :id AND sleeve = :sleeve AND date = :day""",
            day=day,
        )

    def interruption(self, day: str) -> str | None:
        """What kept the account from deciding: that day's incident, or a halt since its last decision."""
        last = self._first(
            f"""SELECT date, message, 0 AS turn FROM incidents
               WHERE account_id = :id AND stopped AND date > :decided AND date <= :day
               AND (date = :day OR kind IN {_HALTS})
               UNION ALL
               SELECT applied_on, CASE kind
                   WHEN 'halt' THEN 'The account was halted from ' || applied_on || ': '
                                    || rtrim(json_extract(details, '$.reason'), '.') || '.'
                   WHEN 'close' THEN 'The account was being closed from ' || applied_on || '.' END, -1.0 / id
               FROM changes WHERE account_id = :id AND kind IN ('halt', 'resume', 'close')
               AND applied_on > :decided AND applied_on <= :day
               ORDER BY date DESC, turn DESC LIMIT 1""",
            decided=self.rows.on(day).last_decision_day() or "",
            day=day,
        )
        return last["message"] if last else None

    def waiting_interruption(self) -> str | None:
        """The "halt" or "close" that the next day booked will apply, which cancels the open orders."""
        change = self._first(
            """SELECT kind FROM changes WHERE account_id = :id AND kind IN ('halt', 'close')
               AND applied_on IS NULL ORDER BY id LIMIT 1"""
        )
        return change["kind"] if change else None

    def target(self, day: str) -> Row | None:
        return self._first(f"SELECT * FROM {self._of('targets')} WHERE {_ROWS} AND date = :day", day=day)

    def position(self, day: str | None) -> float:
        held = self._first(f"SELECT quantity FROM positions WHERE {_ROWS} AND date = :day", day=day)
        return held["quantity"] if held else 0.0

    def events(self, day: str) -> list[Row]:
        return self._all(f"SELECT * FROM events WHERE {_ROWS} AND date = :day ORDER BY id", day=day)

    def history(self) -> pd.DataFrame:
        """By day of the range: what was held at the close, and whether a decision made it a target."""
        return self._whole_history[self.rows.start and pd.Timestamp(self.rows.start) :]

    @cached_property
    def _whole_history(self) -> pd.DataFrame:
        """Up to the range's end."""
        history = self.rows.frame(
            f"""SELECT days.date, quantity, price, quantity * price / days.equity AS weight,
                       decisions.date NOT NULL AS decided, targets.date NOT NULL AS targeted
                FROM days LEFT JOIN decisions USING (account_id, date)
                LEFT JOIN (SELECT * FROM targets WHERE {_ROWS}) AS targets USING (account_id, date)
                LEFT JOIN (SELECT * FROM positions WHERE {_ROWS}) USING (account_id, date)
                WHERE days.account_id = :id AND days.date <= :end ORDER BY days.date""",
            security=self.security,
        )
        return history.set_index("date").astype(float)

    def last_decisions(self, most: int) -> list[Row]:
        """Of the range, newest first, each with the score that its target recorded."""
        return self._all(
            f"""SELECT decisions.*,
                       (SELECT score FROM {self._of("targets")}
                        WHERE {_ROWS} AND date = decisions.date) AS score
                FROM {self._of("decisions")} WHERE {IN_RANGE} ORDER BY date DESC LIMIT :most""",
            most=most,
        )

    def last_fills(self, most: int) -> pd.DataFrame:
        """Of the range, newest first."""
        found: list[Row] = []
        for first, last in self._spells()[::-1]:
            if len(found) < most:
                found += self._all(
                    """SELECT fills.date, fills.symbol, fills.quantity, price, fee, position,
                               nullif(kind, 'trade') AS kind
                        FROM fills LEFT JOIN stored_orders AS stored
                            ON stored.account_id = :id AND stored.id = order_id
                        WHERE fills.account_id = :id AND order_id >= :low AND order_id < :high
                              AND fills.security = :security AND fills.date BETWEEN :start AND :end
                        ORDER BY order_id DESC, fills.id DESC LIMIT :most""",
                    low=self.rows.first_order(first),
                    high=self.rows.first_order(last, after=True),
                    most=most - len(found),
                )
        columns = ["date", "symbol", "quantity", "price", "fee", "position", "kind"]
        return pd.DataFrame(found, columns=columns).astype({"date": "M8[us]"})

    def all_events(self) -> pd.DataFrame:
        """Of the range, newest first."""
        return self.rows.frame(
            f"""SELECT date, kind, quantity, cash, note FROM events
                WHERE {IN_RANGE} AND security = :security ORDER BY id DESC""",
            security=self.security,
        )

    def _spells(self) -> list[tuple[str, str]]:
        """The first and last day of each stretch in which the security can have been ordered.

        Fills have no index by security, but it is only ordered while it is held or is a target.
        """
        history, events = self._whole_history, replace(self, rows=replace(self.rows, start=None)).all_events()
        targeted = history["targeted"].where(history["decided"] > 0).ffill() > 0
        concerned = targeted | history["quantity"].notna() | history.index.isin(events["date"])
        edges = np.diff((concerned | concerned.shift(fill_value=False)).to_numpy(int), prepend=0, append=0)
        days = history.index.to_numpy("M8[D]").astype(str)
        return list(zip(days[edges[:-1] > 0].tolist(), days[edges[1:] < 0].tolist(), strict=True))

    def _of(self, table: str) -> str:
        return rows_of(table, self.sleeve)

    def _all(self, sql: str, **parameters: Any) -> list[Row]:
        return self.rows.records(sql, security=self.security, sleeve=self.sleeve, **parameters)

    def _first(self, sql: str, **parameters: Any) -> Row | None:
        return next(iter(self._all(sql, **parameters)), None)


def security_on(rows: AccountRows, symbol: str, day: str) -> str | None:
    """The security that was held or on order under that ticker on that day."""
    found: str | None = rows.value(
        f"""SELECT security FROM positions WHERE account_id = :id AND date = :day AND symbol = :symbol
            UNION ALL SELECT security FROM orders
            WHERE account_id = :id AND symbol = :symbol AND {_in_force(rows, day)} LIMIT 1""",
        symbol=symbol,
        day=day,
    )
    return found


def trading_days(rows: AccountRows) -> list[str]:
    """All of the account's, whatever the range."""
    sql = "SELECT date FROM days WHERE account_id = ? ORDER BY date"
    return [day for (day,) in rows.ledger.execute(sql, [rows.account.id])]


def day_orders(rows: AccountRows, day: str) -> pd.DataFrame:
    """Those placed, waiting or ended on the day: how they stood at its close, and what filled on it."""
    return rows.frame(
        f"""WITH chosen AS (SELECT * FROM orders WHERE account_id = :id AND {_in_force(rows, day)})
            SELECT chosen.symbol, iif(chosen.quantity > 0, 'buy', 'sell') AS side,
                   abs(chosen.quantity) AS quantity, nullif(kind, 'trade') AS kind, level,
                   chosen.date AS placed, iif(closed_on = :day, status, 'open') AS status,
                   abs(sum(fills.quantity)) AS filled,
                   sum(fills.quantity * price) / sum(fills.quantity) AS price,
                   abs(sum(fills.quantity * price)) AS value, sum(fee) AS fee,
                   iif(closed_on = :day, reason, NULL) AS reason, chosen.security
            FROM chosen
            LEFT JOIN fills ON fills.account_id = :id AND order_id = chosen.id AND fills.date = :day
            GROUP BY chosen.id ORDER BY value DESC, chosen.id""",
        day=day,
    )


def _in_force(rows: AccountRows, day: str) -> str:
    """Chooses the orders of :day. A decision ends every order that waits, so none is older than the last."""
    decided = rows.on(day).decision_day_before()
    ids = f"id >= {rows.first_order(decided)} AND id < {rows.first_order(day, after=True)}"
    return f"{ids} AND :day BETWEEN date AND coalesce(closed_on, :day)"
