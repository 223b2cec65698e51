"""Each security's PnL, derived from its positions, fills and events."""

import pandas as pd

from paperdesk.store.queries.account import IN_RANGE, AccountRows
from paperdesk.store.sleeves import SLEEVE_AMOUNTS

# The part of a fill that trades the long side: a flip trades both.
_LONG_SHARES = "(max(position, 0) - max(position - quantity, 0))"
_LONG_PART = f"{_LONG_SHARES} / quantity"
_ROUNDING = 1e-9  # what fractional shares can leave of a fill on the side that it did not trade
_RECEIVED = "quantity != 0 AND kind != 'split'"  # an event that delivers another company's shares
_FILL_SUMS = {
    "price_pnl": "slippage - quantity * price",
    "fees": "fee",
    "slippage": "slippage",
    "traded": "abs(quantity * price)",
}
_AMOUNTS = ["price_pnl", "dividends", "fees", "slippage", "borrow", "traded"]


def security_pnl(rows: AccountRows) -> pd.DataFrame:
    """One row a security and side: price_pnl, dividends, fees, slippage, borrow and the value traded."""
    parts = [_change_in_value(rows), *_trading(rows), _events(rows), *_shares_received(rows), _borrow(rows)]
    together = pd.concat([part.reindex(columns=["security", "long", *_AMOUNTS]) for part in parts])
    together = together.astype(dict.fromkeys(_AMOUNTS, float))
    together["side"] = together.pop("long").map({1: "long", 0: "short"})
    return together.groupby(["security", "side"], as_index=False).sum()


def sleeve_days(rows: AccountRows) -> pd.DataFrame:
    """A row for each day and sleeve of a blend."""
    amounts = ", ".join(SLEEVE_AMOUNTS)
    return rows.frame(f"SELECT date, sleeve, {amounts}, day_return, scale FROM sleeve_days WHERE {IN_RANGE}")


def held_values(rows: AccountRows) -> pd.DataFrame:
    """Each holding's date, security and value, from the close before the range."""
    return rows.frame(
        """SELECT date, security, quantity * price AS value FROM positions
           WHERE account_id = :id AND date BETWEEN coalesce(:before, :start) AND :end""",
        before=rows.day_before(),
    )


def traded_values(rows: AccountRows) -> pd.DataFrame:
    """Each fill's date, security and value before slippage."""
    sql = f"SELECT date, security, quantity * price - slippage AS value FROM fills WHERE {IN_RANGE}"
    return rows.frame(sql)


def _change_in_value(rows: AccountRows) -> pd.DataFrame:
    return rows.frame(
        """SELECT security, quantity > 0 AS long,
                  quantity * price * ((date IS :last) - (date IS :before)) AS price_pnl
           FROM positions WHERE account_id = :id AND date IN (:before, :last)""",
        before=rows.day_before(),
        last=rows.last_day(),
    )


def _trading(rows: AccountRows) -> list[pd.DataFrame]:
    # Most fills are all on one side, so grouping by the share is one pass with few rows to show for it.
    sums = ", ".join(f"total({term}) AS {name}" for name, term in _FILL_SUMS.items())
    groups = rows.frame(
        f"SELECT security, {_LONG_PART} AS part, {sums} FROM fills WHERE {IN_RANGE} GROUP BY security, part"
    ).set_index("security")
    long_part = groups.pop("part")
    return [
        groups.mul(part.to_numpy(), axis=0)[part.to_numpy() > _ROUNDING].assign(long=long).reset_index()
        for long, part in ((1, long_part), (0, 1 - long_part))
    ]


def _events(rows: AccountRows) -> pd.DataFrame:
    return rows.frame(
        f"""SELECT security, position > 0 AS long, total(cash * (kind != 'dividend')) AS price_pnl,
                   total(cash * (kind = 'dividend')) AS dividends
            FROM events WHERE {IN_RANGE} AND NOT ({_RECEIVED}) GROUP BY 1, 2"""
    )


def _shares_received(rows: AccountRows) -> list[pd.DataFrame]:
    """They may cover a short. Their long part is what remains of that day's change in long shares."""
    days = f"SELECT date, security FROM events WHERE {IN_RANGE} AND {_RECEIVED}"
    if not rows.value(days):
        return []
    received = rows.frame(
        f"""WITH concerned AS (SELECT DISTINCT * FROM ({days})),
            moves AS (
                SELECT date, security, iif({_RECEIVED}, cash, 0) AS cash,
                       iif({_RECEIVED}, quantity, 0) AS shares,
                       iif(kind = 'split' AND position > 0, -quantity, 0) AS long_shares
                FROM events WHERE {IN_RANGE} AND (date, security) IN concerned
                UNION ALL
                SELECT date, security, 0, 0, -{_LONG_SHARES}
                FROM fills WHERE {IN_RANGE} AND (date, security) IN concerned
                UNION ALL
                SELECT concerned.date, concerned.security, 0, 0,
                       iif(held.date = concerned.date, 1, -1) * max(quantity, 0)
                FROM concerned CROSS JOIN positions AS held
                ON account_id = :id AND held.security = concerned.security AND held.date IN (concerned.date, (
                    SELECT max(date) FROM days WHERE account_id = :id AND date < concerned.date)))
            SELECT security, total(cash) AS cash,
                   coalesce(total(cash) * total(long_shares) / total(shares), 0) AS long_cash
            FROM moves GROUP BY date, security"""
    )
    return [
        received.assign(long=1, price_pnl=received["long_cash"]),
        received.assign(long=0, price_pnl=received["cash"] - received["long_cash"]),
    ]


def _borrow(rows: AccountRows) -> pd.DataFrame:
    """A day's fee is shared among the shorts of the night before: by value, times its rate if it has one."""
    return rows.frame(
        """WITH nights AS (
               SELECT date, lag(date) OVER by_date AS eve, borrow, lag(short_value) OVER by_date AS shorts
               FROM days WHERE account_id = :id WINDOW by_date AS (ORDER BY date)),
           charged AS MATERIALIZED (
               SELECT eve, borrow, shorts, CASE
                   WHEN (SELECT borrow_rate FROM positions WHERE account_id = :id AND date = eve) NOT NULL
                   THEN (SELECT nullif(total(quantity * price * borrow_rate), 0) FROM positions
                         WHERE account_id = :id AND date = eve AND quantity < 0) END AS at_rates
               FROM nights WHERE date BETWEEN :start AND :end AND borrow != 0)
           SELECT security, 0 AS long,
                  total(quantity * price * coalesce(borrow_rate * borrow / at_rates, borrow / shorts))
                  AS borrow
           FROM charged CROSS JOIN positions ON account_id = :id AND date = eve
           WHERE quantity < 0 GROUP BY security"""
    )
