"""What an account did, in a form that two runs can be compared by."""

from dataclasses import dataclass
from datetime import date
from itertools import zip_longest
from typing import Any, NamedTuple

from paperdesk.store.ledger import Ledger

# Each query runs on a ledger that holds one account, and starts with the date and what the row is about.
_STAGES = {
    "event": "SELECT date, security, kind, quantity, cash FROM events ORDER BY date, security, id",
    "fill": "SELECT date, security, quantity, price, fee FROM fills ORDER BY date, security, id",
    "position": "SELECT date, security, quantity, price FROM positions ORDER BY date, security",
    "balance": "SELECT date, 'the account', equity, cash FROM days ORDER BY date",
    "target": "SELECT date, security, weight, shares FROM targets ORDER BY date, security",
    "order": "SELECT date, security, quantity FROM orders ORDER BY date, security, id",
}
_SAME_CLOSE = ("event", "target", "order", "fill", "position", "balance")


class Difference(NamedTuple):
    day: date
    of_weights: bool
    text: str


@dataclass(frozen=True)
class Record:
    rows: dict[str, list[tuple[Any, ...]]]
    fields: dict[str, list[str]]
    pnl: float

    @classmethod
    def read(cls, ledger: Ledger, fill: str) -> "Record":
        rows, fields = {}, {}
        for stage in _SAME_CLOSE if fill == "same-close" else _STAGES:
            cursor = ledger.execute(_STAGES[stage])
            cursor.row_factory = None
            rows[stage], fields[stage] = cursor.fetchall(), [own[0] for own in cursor.description]
        # From the entries, not the daily totals, so that a wrong entry shows.
        pnl = ledger.value(
            """SELECT (SELECT total(-quantity * price - fee) FROM fills) + (SELECT total(cash) FROM events)
                    + (SELECT total(interest - borrow) FROM days)
                    + (SELECT total(quantity * price) FROM positions JOIN accounts ON date = last_day)"""
        )
        return cls(rows, fields, pnl)

    def first_difference(self, other: "Record", own_name: str, other_name: str) -> Difference | None:
        """The earliest; within a day, in the order of its events."""
        found = []
        for stage, rows in self.rows.items():
            pairs = zip_longest(rows, other.rows[stage]) if rows != other.rows[stage] else ()
            if pair := next((own for own in pairs if own[0] != own[1]), None):
                key = min(row[:2] for row in pair if row)
                ours, theirs = (row if row and row[:2] == key else None for row in pair)
                sides = [self._described(stage, *own) for own in ((ours, theirs), (theirs, ours))]
                text = f"the {stage} of {key[1]}: {own_name} has {sides[0]}, and {other_name} has {sides[1]}"
                of_weights = stage == "target" and not (ours and theirs and ours[2] == theirs[2])
                found.append(Difference(date.fromisoformat(key[0]), of_weights, text))
        return min(found, key=lambda own: own.day, default=None)

    def _described(self, stage: str, row: tuple[Any, ...] | None, other: tuple[Any, ...] | None) -> str:
        if row is None:
            return "none"
        differing = [n for n in range(2, len(row)) if other is None or row[n] != other[n]]
        return ", ".join(f"{self.fields[stage][n]} {_shown(row[n])}" for n in differing)


def _shown(value: object) -> str:
    return "empty" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)
