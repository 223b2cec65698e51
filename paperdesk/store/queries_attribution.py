"""Each security's PnL, derived from its positions, fills and events."""

import pandas as pd

from paperdesk.store.queries import IN_RANGE, AccountRows

# The part of a fill that trades the long side: a flip trades both.
_LONG_PART = "(max(position, 0) - max(position - quantity, 0)) / quantity"
_FILL_SUMS = {
    "price_pnl": "slippage - quantity * price",
    "fees": "fee",
    "slippage": "slippage",
    "traded": "abs(quantity * price)",
}
_AMOUNTS = ["price_pnl", "dividends", "fees", "slippage", "borrow", "traded"]


def security_pnl(rows: AccountRows) -> pd.DataFrame:
    """One row a security and side: price_pnl, dividends, fees, slippage, borrow and the value traded."""
    parts = [_change_in_value(rows), *_trading(rows), _events(rows), _borrow(rows)]
    together = pd.concat([part.reindex(columns=["security", "long", *_AMOUNTS]) for part in parts])
    together = together.astype(dict.fromkeys(_AMOUNTS, float))
    together["side"] = together.pop("long").map({1: "long", 0: "short"})
    return together.groupby(["security", "side"], as_index=False).sum()


def _change_in_value(rows: AccountRows) -> pd.DataFrame:
    return rows.frame(
        """SELECT security, quantity > 0 AS long,
                  quantity * price * ((date IS :last) - (date IS :before)) AS price_pnl
           FROM positions WHERE account_id = :id AND date IN (:before, :last)""",
        before=rows.day_before(),
        last=rows.last_day(),
    )


def _trading(rows: AccountRows) -> list[pd.DataFrame]:
    sums = ", ".join(f"total(({term}) * part) AS {name}" for name, term in _FILL_SUMS.items())
    return [
        rows.frame(
            f"""SELECT security, {long} AS long, {sums}
                FROM (SELECT *, {part} AS part FROM fills WHERE {IN_RANGE})
                WHERE part > 0 GROUP BY security"""
        )
        for long, part in ((1, _LONG_PART), (0, f"1 - {_LONG_PART}"))
    ]


def _events(rows: AccountRows) -> pd.DataFrame:
    return rows.frame(
        f"""SELECT security, position > 0 AS long, total(cash * (kind != 'dividend')) AS price_pnl,
                   total(cash * (kind = 'dividend')) AS dividends
            FROM events WHERE {IN_RANGE} GROUP BY 1, 2"""
    )


def _borrow(rows: AccountRows) -> pd.DataFrame:
    """A day's fee is shared among the shorts of the night before, by value."""
    return rows.frame(
        """WITH nights AS (
               SELECT date, lag(date) OVER by_date AS eve, borrow / lag(short_value) OVER by_date AS rate
               FROM days WHERE account_id = :id WINDOW by_date AS (ORDER BY date))
           SELECT security, 0 AS long, total(quantity * price * rate) AS borrow
           FROM nights CROSS JOIN positions ON account_id = :id AND positions.date = eve
           WHERE nights.date BETWEEN :start AND :end AND rate != 0 AND quantity < 0 GROUP BY security"""
    )
