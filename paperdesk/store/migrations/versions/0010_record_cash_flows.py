"""Record cash flows, and weight the views' returns by time"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

# The file's name gives its place, so renaming it is all that renumbering takes.
revision = Path(__file__).name[:4]
down_revision = f"{int(revision) - 1:04}"

_ACCOUNT = "name AS account, fill != 'same-close' AS tradable"


def _value(condition: str) -> str:
    """Equity over units, at the last close whose date meets the condition."""
    return f"""coalesce((SELECT other.equity / other.units FROM days other
                         WHERE other.account_id = id AND other.date {condition}
                         ORDER BY other.date DESC LIMIT 1), accounts.cash)"""


_MONTH_START = _value("< substr(days.date, 1, 8) || '01'")
_MONTH_END = _value("<= substr(days.date, 1, 8) || '31'")
VIEWS = {
    "account_totals": f"""
        SELECT {_ACCOUNT}, kind, status, strategy, data, start, last_day, accounts.cash AS starting_equity,
               accounts.cash + total(pnl) + total(cash_flow) AS final_equity, total(pnl) AS pnl,
               iif(total(abs(cash_flow)), {_value("NOT NULL")} / accounts.cash - 1,
                   total(pnl) / accounts.cash) AS total_return,
               total(fees) AS fees, total(slippage) AS slippage, total(borrow) AS borrow,
               coalesce(sum(fills), 0) AS fills, total(cash_flow) AS cash_flow
        FROM accounts LEFT JOIN days ON account_id = id GROUP BY name""",
    "daily_pnl": f"""
        SELECT {_ACCOUNT}, date, equity, days.cash, pnl,
               iif(cash_flow, equity / units / {_value("< days.date")} - 1, pnl / (equity - pnl)) AS return,
               price_pnl, dividends, interest, fees, slippage, borrow, long_value, short_value, traded, fills,
               cash_flow
        FROM accounts JOIN days ON account_id = id""",
    "monthly_pnl": f"""
        SELECT {_ACCOUNT}, substr(date, 1, 7) AS month, min(date) AS first_day, total(pnl) AS pnl,
               iif(total(abs(cash_flow)), {_MONTH_END} / {_MONTH_START} - 1,
                   total(pnl) / (equity - pnl)) AS return,
               total(price_pnl) AS price_pnl, total(dividends) AS dividends, total(interest) AS interest,
               total(fees) AS fees, total(slippage) AS slippage, total(borrow) AS borrow,
               total(traded) AS traded, sum(fills) AS fills, total(cash_flow) AS cash_flow
        FROM accounts JOIN days ON account_id = id GROUP BY name, month""",
}


def upgrade() -> None:
    op.add_column("days", sa.Column("cash_flow", sa.Float(), server_default="0", nullable=False))
    op.add_column("days", sa.Column("units", sa.Float(), server_default="1", nullable=False))
    for name, query in VIEWS.items():
        op.execute(f"DROP VIEW {name}")
        op.execute(f"CREATE VIEW {name} AS {query}")
