"""An account's orders with what they filled at, newest first."""

from typing import Any

import pandas as pd

from paperdesk.store.queries.account import CHOSEN, AccountRows

PAGE_ROWS = 50


def blotter_page(
    rows: AccountRows, page: int, symbol: str | None, side: str | None, status: str | None
) -> tuple[pd.DataFrame, bool]:
    """That page, counted from 1, and whether another follows."""
    orders = _with_fills(
        rows,
        f"""SELECT * FROM orders WHERE {CHOSEN} AND (:status IS NULL OR status = :status)
            AND (:side IS NULL OR (quantity > 0) = (:side = 'buy'))
            ORDER BY id DESC LIMIT :limit OFFSET :offset""",
        symbol=symbol,
        side=side,
        status=status,
        limit=PAGE_ROWS + 1,
        offset=(page - 1) * PAGE_ROWS,
    )
    return orders.head(PAGE_ROWS), len(orders) > PAGE_ROWS


def latest_orders(rows: AccountRows) -> pd.DataFrame:
    """Those that are open, and those of the last 100 days that ended on the account's latest day."""
    return _with_fills(
        rows,
        # Identifiers rise with time, so the bound on them spares reading the account's whole past.
        """SELECT * FROM orders INDEXED BY ix_orders_open WHERE account_id = :id AND closed_on IS NULL
           UNION ALL
           SELECT * FROM orders WHERE account_id = :id AND closed_on >= :day AND id > coalesce(
               (SELECT id FROM orders WHERE account_id = :id AND date < date(:day, '-100 days')
                ORDER BY id DESC LIMIT 1), -1)""",
        day=str(rows.account.last_day),
    )


def _with_fills(rows: AccountRows, orders: str, **parameters: Any) -> pd.DataFrame:
    return rows.frame(
        f"""WITH chosen AS ({orders})
            SELECT chosen.date, chosen.symbol, chosen.quantity, status, chosen.quantity - unfilled AS filled,
                   total(fills.quantity * price) / total(fills.quantity) AS price, sum(fee) AS fee,
                   max(fills.date) AS filled_on, reason
            FROM chosen LEFT JOIN fills ON fills.account_id = :id AND order_id = chosen.id
            GROUP BY chosen.id ORDER BY chosen.id DESC""",
        **parameters,
    )
