"""Views for people who query the ledger themselves"""

from alembic import op

revision = "0002"
down_revision = "0001"

# SQLite cannot rebuild a table that a view reads: a later migration must drop these and create them again.
_ACCOUNT = "name AS account, fill != 'same-close' AS tradable"
VIEWS = {
    "account_totals": f"""
        SELECT {_ACCOUNT}, kind, status, strategy, data, start, last_day, accounts.cash AS starting_equity,
               accounts.cash + total(pnl) AS final_equity, total(pnl) AS pnl,
               total(pnl) / accounts.cash AS total_return, total(fees) AS fees, total(slippage) AS slippage,
               total(borrow) AS borrow, coalesce(sum(fills), 0) AS fills
        FROM accounts LEFT JOIN days ON account_id = id GROUP BY name""",
    "daily_pnl": f"""
        SELECT {_ACCOUNT}, date, equity, days.cash, pnl, pnl / (equity - pnl) AS return, price_pnl, dividends,
               interest, fees, slippage, borrow, long_value, short_value, traded, fills
        FROM accounts JOIN days ON account_id = id""",
    "monthly_pnl": f"""
        SELECT {_ACCOUNT}, substr(date, 1, 7) AS month, min(date) AS first_day, total(pnl) AS pnl,
               total(pnl) / (equity - pnl) AS return, total(price_pnl) AS price_pnl,
               total(dividends) AS dividends, total(interest) AS interest, total(fees) AS fees,
               total(slippage) AS slippage, total(borrow) AS borrow, total(traded) AS traded,
               sum(fills) AS fills
        FROM accounts JOIN days ON account_id = id GROUP BY name, month""",
    "blotter": f"""
        SELECT {_ACCOUNT}, fills.date, fills.symbol, fills.quantity, fills.price, fee, slippage,
               fills.quantity * fills.price AS value, position, order_id, orders.date AS ordered_on,
               orders.kind, orders.reason, fills.security
        FROM accounts JOIN fills ON fills.account_id = accounts.id
        JOIN orders ON orders.account_id = accounts.id AND orders.id = order_id""",
    "latest_positions": f"""
        SELECT {_ACCOUNT}, last_day AS date, positions.symbol, sector, quantity, price,
               quantity * price AS value, quantity * price / equity AS weight, positions.security
        FROM accounts JOIN days ON days.account_id = id AND days.date = last_day
        JOIN positions ON positions.account_id = id AND positions.date = last_day
        LEFT JOIN securities ON securities.account_id = id AND securities.security = positions.security""",
    "open_orders": f"""
        SELECT {_ACCOUNT}, date, symbol, quantity, unfilled, orders.status, orders.id, security
        FROM accounts JOIN orders ON account_id = accounts.id WHERE closed_on IS NULL""",
}


def upgrade() -> None:
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
