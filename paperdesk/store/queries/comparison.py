"""An account's books as `verify` reads them: what each day recorded, and where two accounts first differ."""

from collections.abc import Iterator
from datetime import date
from itertools import groupby, zip_longest
from operator import attrgetter, itemgetter
from sqlite3 import Cursor
from typing import Any, NamedTuple

from paperdesk.accounting.records import TERMS
from paperdesk.engine.records import RecordedModel
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.sleeves import rows_of

_OF_SLEEVE = "security || ' in ' || sleeve"
# In the order of a day's events: the table, the columns after the date, and how a day's rows are sorted.
_STAGES = {
    "event": ("events", "security, kind, quantity, cash", "security, id"),
    "fill": ("fills", "security, quantity, price, fee", "security, id"),
    "position": ("positions", "security, quantity, price", "security"),
    "balance": ("days", "'the account', equity, cash, cash_flow, units", "date"),
    "target": ("targets", f"security, weight, shares, {', '.join(TERMS)}", "security"),
    "order": ("orders", "security, quantity, kind, level", "security, id"),
    "sleeve's target": ("sleeve_targets", f"{_OF_SLEEVE}, weight, shares", _OF_SLEEVE),
    "sleeve's position": ("sleeve_positions", f"{_OF_SLEEVE}, quantity, pending", _OF_SLEEVE),
    "sleeve's day": ("sleeve_days", "sleeve, pnl, scale", "sleeve"),
}
_SAME_CLOSE = ("event", "target", "order", "fill", "position", "balance", *list(_STAGES)[-3:])
_Row = tuple[Any, ...] | None


class Difference(NamedTuple):
    """The first entry in which two accounts' books differ."""

    day: date
    of_weights: bool
    subject: str
    ours: str
    theirs: str


class Books:
    """An account's rows in a ledger. They are compared as they are read, in little memory."""

    def __init__(self, ledger: Ledger, account: AccountRecord) -> None:
        self._ledger, self._account = ledger, account
        self._compared: dict[Books, Difference | None] = {self: None}

    def by_day(self, table: str, column: str) -> dict[date, Any]:
        """One column of a table that has a row a day."""
        return dict(self._dated(f"SELECT date, {column} FROM {table} WHERE account_id = :id"))

    def models(self, sleeve: str) -> dict[date, RecordedModel | None]:
        """The model that each of the sleeve's decisions used."""
        sql = f"""SELECT date, coalesce(cutoff, date), model_hash, model_checksum
                  FROM {rows_of("decisions", sleeve)} LEFT JOIN models ON hash = model_hash
                  WHERE account_id = :id"""
        return {
            day: RecordedModel(date.fromisoformat(cutoff), fit, checksum) if fit else None
            for day, cutoff, fit, checksum in self._dated(sql, sleeve)
        }

    def holds(self, sleeve: str) -> dict[date, str]:
        """Why a blend's sleeve could not decide, by day."""
        sql = """SELECT date, held FROM sleeve_days
                 WHERE account_id = :id AND sleeve = :sleeve AND held NOT NULL"""
        return dict(self._dated(sql, sleeve))

    def stops(self) -> dict[date, dict[str, str]]:
        """The message of each incident that stopped a decision, by day and kind."""
        rows = self._dated("SELECT date, kind, message FROM incidents WHERE account_id = :id AND stopped")
        return {day: dict(row[1:] for row in of_day) for day, of_day in groupby(rows, itemgetter(0))}

    def weights(self, day: date, sleeve: str = "") -> dict[str, float | None]:
        """That day's targets by security. None means keep."""
        sql = f"SELECT security, weight FROM {rows_of('targets', sleeve)} WHERE account_id = :id"
        key = {"id": self._account.id, "day": str(day), "sleeve": sleeve}
        return dict(self._ledger.execute(f"{sql} AND date = :day", key).fetchall())

    def terms(self, day: date) -> dict[str, list[float | None]]:
        """Those of the account's targets that day, by security, in the order of `TERMS`."""
        sql = f"SELECT security, {', '.join(TERMS)} FROM targets WHERE account_id = ? AND date = ?"
        return {
            security: terms for security, *terms in self._ledger.execute(sql, [self._account.id, str(day)])
        }

    def pnl(self) -> float:
        """From the entries, not the daily totals, so that a wrong entry shows."""
        pnl: float = self._ledger.value(
            """SELECT (SELECT total(-quantity * price - fee) FROM fills WHERE account_id = :id)
                    + (SELECT total(cash) FROM events WHERE account_id = :id)
                    + (SELECT total(interest - borrow) FROM days WHERE account_id = :id)
                    + (SELECT total(quantity * price) FROM positions WHERE account_id = :id
                       AND date = (SELECT last_day FROM accounts WHERE id = :id))""",
            {"id": self._account.id},
        )
        return pnl

    def first_difference(self, other: "Books") -> Difference | None:
        """The earliest; within a day, in the order of its events."""
        if other not in self._compared:
            self._compared[other] = min(self._differences(other), key=attrgetter("day"), default=None)
        return self._compared[other]

    def _differences(self, other: "Books") -> Iterator[Difference]:
        for stage in _SAME_CLOSE if self._account.fill == "same-close" else _STAGES:
            rows = self._rows(stage)
            unequal = (pair for pair in zip_longest(rows, other._rows(stage)) if pair[0] != pair[1])
            real = (pair for pair in unequal if not stage.endswith("target") or not _same_target(*pair))
            if pair := next(real, None):
                day, subject = key = min(row[:2] for row in pair if row)
                ours, theirs = (row if row and row[:2] == key else None for row in pair)
                of_weights = stage.endswith("target") and not (
                    ours and theirs and (ours[2], ours[4:]) == (theirs[2], theirs[4:])
                )
                sides = _described(rows, ours, theirs), _described(rows, theirs, ours)
                yield Difference(date.fromisoformat(day), of_weights, f"the {stage} of {subject}", *sides)

    def _dated(self, sql: str, sleeve: str = "") -> Iterator[Any]:
        key = {"id": self._account.id, "sleeve": sleeve}
        for day, *values in self._ledger.execute(f"{sql} ORDER BY date", key):
            yield date.fromisoformat(day), *values

    def _rows(self, stage: str) -> Cursor:
        table, columns, order = _STAGES[stage]
        cursor = self._ledger.execute(
            f"SELECT date, {columns} FROM {table} WHERE account_id = ? ORDER BY date, {order}",
            [self._account.id],
        )
        cursor.row_factory = None
        return cursor


def _same_target(ours: _Row, theirs: _Row) -> bool:
    """A solver's last digits may depend on the machine. The shares must still be equal."""
    if not ours or not theirs or None in (ours[2], theirs[2]):
        return False
    return (ours[:2], ours[3:]) == (theirs[:2], theirs[3:]) and bool(abs(ours[2] - theirs[2]) < 1e-12)


def _described(rows: Cursor, row: _Row, other: _Row) -> str:
    if row is None:
        return "none"
    differing = [n for n in range(2, len(row)) if other is None or row[n] != other[n]]
    return ", ".join(f"{rows.description[n][0]} {_shown(row[n])}" for n in differing)


def _shown(value: object) -> str:
    return "empty" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)
