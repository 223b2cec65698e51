"""The ledger's rows about one security on one day."""

from dataclasses import dataclass
from typing import Any

from paperdesk.store.queries.account import AccountRows, Row
from paperdesk.store.sleeves import rows_of

_ROWS = "account_id = :id AND security = :security"


@dataclass(frozen=True)
class TrailRows:
    """What `why` reads to explain a trade."""

    rows: AccountRows
    security: str
    sleeve: str = ""  # of a blend, for its own decisions and targets

    def orders(self, day: str) -> list[Row]:
        """Those placed, waiting or ended on the day."""
        return self._all(
            f"""SELECT * FROM orders WHERE {_ROWS} AND :day BETWEEN date AND coalesce(closed_on, :day)
                ORDER BY id""",
            day=day,
        )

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
            f"""SELECT * FROM (SELECT * FROM orders WHERE {_ROWS} AND id < :order ORDER BY id DESC LIMIT 1)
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
        """What has kept the account from deciding, since its last decision."""
        last = self._first(
            """SELECT date, message, 0 AS turn FROM incidents
               WHERE account_id = :id AND stopped AND date > :decided AND date <= :day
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

    def target(self, day: str) -> Row | None:
        return self._first(f"SELECT * FROM {self._of('targets')} WHERE {_ROWS} AND date = :day", day=day)

    def position(self, day: str | None) -> float:
        held = self._first(f"SELECT quantity FROM positions WHERE {_ROWS} AND date = :day", day=day)
        return held["quantity"] if held else 0.0

    def events(self, day: str) -> list[Row]:
        return self._all(f"SELECT * FROM events WHERE {_ROWS} AND date = :day ORDER BY id", day=day)

    def _of(self, table: str) -> str:
        return rows_of(table, self.sleeve)

    def _all(self, sql: str, **parameters: Any) -> list[Row]:
        return self.rows.records(sql, security=self.security, sleeve=self.sleeve, **parameters)

    def _first(self, sql: str, **parameters: Any) -> Row | None:
        return next(iter(self._all(sql, **parameters)), None)


def security_on(rows: AccountRows, symbol: str, day: str) -> str | None:
    """The security that was held or on order under that ticker on that day."""
    found: str | None = rows.value(
        """SELECT security FROM positions WHERE account_id = :id AND date = :day AND symbol = :symbol
           UNION ALL SELECT security FROM orders
           WHERE account_id = :id AND symbol = :symbol AND :day BETWEEN date AND coalesce(closed_on, :day)
           LIMIT 1""",
        symbol=symbol,
        day=day,
    )
    return found
