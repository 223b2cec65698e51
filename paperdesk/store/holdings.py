"""What a live account knows of its holdings besides their shares: their costs, entry dates and stops."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import date
from sqlite3 import Row

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.holdings import move_of
from paperdesk.accounting.records import Booking, Fills, Holdings, Move, Opening, Rescaling, Stops
from paperdesk.market.market import Market
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.bulk import insert
from paperdesk.store.ledger import Ledger


def save_holdings(ledger: Ledger, account: AccountRecord, market: Market, books: Mapping[str, Book]) -> None:
    """By sleeve, in place of the day before's. Call it inside the transaction that writes the day."""
    ledger.execute("DELETE FROM holdings WHERE account_id = ?", [account.id])
    for sleeve, book in books.items():
        known = book.log.current()
        has_stops = ~np.isnan(known.stops).all(axis=0)
        columns = np.flatnonzero((book.shares != 0) | (has_stops & (book.pending() != 0)))
        rows = {
            "security": market.securities[columns],
            "quantity": book.shares[columns],
            "average_cost": known.average_cost[columns],
            "entry_date": market.iso_dates[known.entry_rows[columns]],
            "paid_out": known.paid_out[columns],
            "best_close": known.best_close[columns],
            **dict(zip(Stops._fields, known.stops[:, columns], strict=True)),
        }
        insert(ledger, "holdings", {"account_id": account.id, "sleeve": sleeve, **rows})


def with_holdings(
    opening: Opening,
    ledger: Ledger,
    account: AccountRecord,
    market: Market,
    column_of: Callable[[Row], int],
    sleeve: str = "",
) -> Opening:
    """A holding from before these were stored comes with its history instead."""
    assert opening.positions
    known = Holdings.blank(len(market.securities))
    shares, stored = np.zeros((2, len(market.securities)))
    shares[opening.positions.columns] = opening.positions.quantity
    sql = """SELECT holdings.*, coalesce(symbol, security) AS symbol FROM holdings
             LEFT JOIN securities USING (account_id, security) WHERE account_id = ? AND sleeve = ?"""
    for held in ledger.execute(sql, [account.id, sleeve]):
        column = column_of(held)
        stored[column] += held["quantity"]
        known.entry_rows[column] = _row(market, held["entry_date"])
        prices = np.array([held[name] for name in ("average_cost", "paid_out", "best_close")], float)
        known.average_cost[column], known.paid_out[column], known.best_close[column] = prices
        known.stops[:, column] = np.array([held[name] for name in Stops._fields], float)
    if sleeve or not len(unknown := np.flatnonzero((shares != 0) & (shares != stored))):
        return replace(opening, holdings=known)
    # Should its history be under another name, a holding starts from its last price.
    marks = np.zeros(len(shares))
    marks[opening.positions.columns] = opening.positions.price
    known.average_cost[unknown], known.entry_rows[unknown] = marks[unknown], opening.positions.row
    moves = _history(ledger, account, market, market.securities[unknown].tolist())
    return replace(opening, holdings=known, moves=tuple(moves))


def _history(ledger: Ledger, account: AccountRecord, market: Market, securities: list[str]) -> Iterator[Move]:
    wanted = "account_id = :id AND security IN (SELECT value FROM json_each(:wanted))"
    entries = ledger.execute(
        f"""SELECT date, 1 AS turn, id, security, NULL, quantity, price - slippage / quantity, position
            FROM fills WHERE {wanted}
            UNION ALL
            SELECT date, iif(kind IN ('spinoff', 'takeover'), 2, 0), id, security, kind,
                   quantity, cash, position
            FROM events WHERE {wanted} ORDER BY 1, 2, 3""",
        {"id": account.id, "wanted": json.dumps(securities)},
    )
    shares = dict.fromkeys(securities, 0.0)
    for day, _, _, security, kind, quantity, amount, position in entries:
        row, column, before = _row(market, day), market.column_of[security], shares[security]
        after = shares[security] = before + quantity if kind else position
        if kind is None:
            columns, price = np.array([column]), np.array([amount])
            yield Fills(
                row, columns, columns, np.array([quantity]), price, price * 0, price, np.array([after])
            )
        elif kind == "split" and before * after > 0:
            yield Rescaling(column, after / before)
        elif move := move_of(Booking(row, column, kind, quantity, amount, position, ""), after):
            yield move


def _row(market: Market, day: str) -> int:
    return max(market.row(date.fromisoformat(day)), 0)
