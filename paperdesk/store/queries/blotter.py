"""An account's orders with their fills, filtered and a page at a time."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import NamedTuple, get_args

import pandas as pd

from paperdesk.accounting.records import Status
from paperdesk.errors import unknown_name
from paperdesk.market.symbols import canonical
from paperdesk.store.queries.account import AccountRows

PAGE_ROWS = 50
SIDES = {"buy": "quantity > 0", "sell": "quantity < 0"}
_BLOCK = 10_000  # orders are counted in blocks, so that a page reads again only the blocks that hold it
_ITS_FILLS = "SELECT 1 FROM fills WHERE fills.account_id = :id AND order_id = orders.id"
_IN_RANGE = f"""iif(EXISTS ({_ITS_FILLS}), EXISTS ({_ITS_FILLS} AND fills.date BETWEEN :start AND :end),
                    coalesce(closed_on, date) BETWEEN :start AND :end)"""


class BlotterPage(NamedTuple):
    orders: pd.DataFrame  # newest first
    number: int  # from 1
    last: int
    matching: int  # on all pages


@dataclass(frozen=True)
class Blotter:
    """An order is in the range if it filled in it. One without a fill counts on the day that it ended."""

    rows: AccountRows
    symbol: str = ""
    side: str = ""
    status: str = ""

    def page(self, number: int) -> BlotterPage:
        """The last page, for any number beyond it."""
        rows, filters = self.rows, self._filters()
        given = {"symbol": self.symbol, "status": self.status, "security": self._security()}
        blocks, counts = [], []
        for numbers, in_range in _blocks(rows):
            tests = in_range + filters
            block = f"FROM orders WHERE account_id = :id AND id BETWEEN {numbers[0]} AND {numbers[-1]}{tests}"
            blocks.append(block)
            # The limit makes SQLite test the view's tables directly, instead of copying their rows first.
            sql = f"SELECT count(*) FROM (SELECT 1 {block} LIMIT -1)"
            counts.append(rows.value(sql, **given) if tests else len(numbers))
        last = max(-(-sum(counts) // PAGE_ROWS), 1)
        number = min(number, last)
        skip, ids = (number - 1) * PAGE_ROWS, list[int]()
        for block, count in zip(blocks, counts, strict=True):
            if skip < count and len(ids) < PAGE_ROWS:
                sql = f"SELECT id {block} ORDER BY id DESC LIMIT {PAGE_ROWS - len(ids)} OFFSET {skip}"
                ids += [order["id"] for order in rows.records(sql, **given)]
            skip = max(skip - count, 0)
        if self.symbol and not ids and not given["security"]:
            raise unknown_name("traded symbol", self.symbol, rows.securities()["symbol"])
        return BlotterPage(_with_fills(rows, ids), number, last, sum(counts))

    def _filters(self) -> str:
        """Only those that are given, since each is tested on millions of rows."""
        if self.side not in ("", *SIDES):
            raise unknown_name("side", self.side, SIDES)
        if self.status not in ("", *get_args(Status)):
            raise unknown_name("status", self.status, get_args(Status))
        tests = [
            self.symbol and "(symbol = :symbol OR security = :security)",
            self.status and "status = :status",
            SIDES.get(self.side),
        ]
        return "".join(f" AND {test}" for test in tests if test)

    def _security(self) -> str | None:
        """So that a ticker finds the orders under its earlier and later names too."""
        known, symbol = self.rows.securities()["symbol"], canonical(self.symbol)
        return next(iter([*known.index[known == symbol], *known.index[known.index == symbol]]), None)


def _blocks(rows: AccountRows) -> list[tuple[range, str]]:
    """The ids of the range's orders, newest first, with a condition if only some of them are in the range.

    Ids count up from 1 without gaps, and a decision ends every order that waits. So only the orders from the
    last decision before each bound can lie on either side of it.
    """
    lowest, within = rows.first_order(rows.decision_day_before()), rows.first_order(rows.start)
    beyond = rows.first_order(rows.end or date.max, after=True)
    straddling = rows.first_order(rows.last_decision_day()) if rows.end else beyond
    edges = sorted({max(edge, 1) for edge in (*range(lowest, beyond, _BLOCK), within, straddling, beyond)})
    return [
        (range(low, high), "" if within <= low and high <= straddling else f" AND {_IN_RANGE}")
        for low, high in pairwise(edges)
    ][::-1]


def _with_fills(rows: AccountRows, ids: list[int]) -> pd.DataFrame:
    """With the fills that lie in the range."""
    return rows.frame(
        f"""WITH chosen AS (SELECT * FROM orders WHERE account_id = :id AND id IN ({",".join(map(str, ids))}))
            SELECT chosen.date, chosen.symbol, iif(chosen.quantity > 0, 'buy', 'sell') AS side,
                   abs(chosen.quantity) AS quantity, nullif(kind, 'trade') AS kind, level, status,
                   abs(total(fills.quantity)) AS filled,
                   total(fills.quantity * price) / total(fills.quantity) AS price,
                   abs(sum(fills.quantity * price)) AS value, sum(fee) AS fee,
                   max(fills.date) AS filled_on, reason
            FROM chosen LEFT JOIN fills ON fills.account_id = :id AND order_id = chosen.id
                                           AND fills.date BETWEEN :start AND :end
            GROUP BY chosen.id ORDER BY chosen.id DESC"""
    )
