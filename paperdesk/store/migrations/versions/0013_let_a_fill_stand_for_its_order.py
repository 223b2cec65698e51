"""Let a fill stand for its order"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

# The file's name gives its place, so renaming it is all that renumbering takes.
revision = Path(__file__).name[:4]
down_revision = f"{int(revision) - 1:04}"

_ACCOUNT = "name AS account, fill != 'same-close' AS tradable"
_VIEWS = {
    # SQLite uses the keys of both halves only if each column has the same affinity in both.
    "orders": """
        SELECT account_id, id, date, security, symbol, quantity, unfilled, kind, status, reason, closed_on,
               level
        FROM stored_orders
        UNION ALL
        SELECT account_id, order_id, ordered_on, security, symbol, quantity, CAST(0 AS REAL),
               CAST('trade' AS TEXT), CAST('filled' AS TEXT), CAST(NULL AS TEXT), date, CAST(NULL AS REAL)
        FROM fills WHERE ordered_on NOT NULL""",
    "blotter": f"""
        SELECT {_ACCOUNT}, fills.date, fills.symbol, fills.quantity, fills.price, fee, slippage,
               fills.quantity * fills.price AS value, position, order_id,
               coalesce(ordered_on, stored.date) AS ordered_on, coalesce(stored.kind, 'trade') AS kind,
               stored.reason, fills.security
        FROM accounts JOIN fills ON fills.account_id = accounts.id
        LEFT JOIN stored_orders stored ON stored.account_id = accounts.id AND stored.id = order_id""",
    "open_orders": f"""
        SELECT {_ACCOUNT}, date, symbol, quantity, unfilled, stored.status, stored.id, security
        FROM accounts JOIN stored_orders stored ON account_id = accounts.id WHERE closed_on IS NULL""",
}


def upgrade() -> None:
    op.execute("DROP VIEW blotter")
    op.execute("DROP VIEW open_orders")
    with op.batch_alter_table("fills", table_kwargs={"sqlite_with_rowid": False}) as batch_op:
        batch_op.add_column(sa.Column("ordered_on", sa.Date(), nullable=True))
        batch_op.drop_constraint("fk_fills_account_id_order_id", type_="foreignkey")
        batch_op.create_foreign_key(
            "fk_fills_account_id", "accounts", ["account_id"], ["id"], ondelete="CASCADE"
        )
    with op.batch_alter_table("tickets", table_kwargs={"sqlite_with_rowid": False}) as batch_op:
        batch_op.drop_constraint("fk_tickets_account_id_order_id", type_="foreignkey")
        batch_op.create_foreign_key(
            "fk_tickets_account_id_order_id",
            "stored_orders",
            ["account_id", "order_id"],
            ["account_id", "id"],
            ondelete="CASCADE",
        )
    op.rename_table("orders", "stored_orders")
    for name, query in _VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
