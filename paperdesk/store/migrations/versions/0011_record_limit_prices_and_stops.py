"""Record limit prices and stops"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

# The file's name gives its place, so renaming it is all that renumbering takes.
revision = Path(__file__).name[:4]
down_revision = f"{int(revision) - 1:04}"


def upgrade() -> None:
    op.create_table(
        "holdings",
        sa.Column("account_id", sa.Integer(), nullable=False),
        sa.Column("sleeve", sa.String(), nullable=False),
        sa.Column("security", sa.String(), nullable=False),
        sa.Column("quantity", sa.Float(), nullable=False),
        sa.Column("average_cost", sa.Float(), nullable=False),
        sa.Column("entry_date", sa.Date(), nullable=False),
        sa.Column("paid_out", sa.Float(), nullable=False),
        sa.Column("best_close", sa.Float(), nullable=True),
        sa.Column("stop_loss", sa.Float(), nullable=True),
        sa.Column("take_profit", sa.Float(), nullable=True),
        sa.Column("trailing_stop", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_holdings_account_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("account_id", "sleeve", "security", name=op.f("pk_holdings")),
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("orders", schema=None) as batch_op:
        batch_op.add_column(sa.Column("level", sa.Float(), nullable=True))

    with op.batch_alter_table("targets", schema=None) as batch_op:
        batch_op.add_column(sa.Column("limit_price", sa.Float(), nullable=True))
        batch_op.add_column(sa.Column("at_close", sa.Boolean(), nullable=True))
        batch_op.add_column(sa.Column("stop_loss", sa.Float(), nullable=True))
        batch_op.add_column(sa.Column("take_profit", sa.Float(), nullable=True))
        batch_op.add_column(sa.Column("trailing_stop", sa.Float(), nullable=True))

    with op.batch_alter_table("tickets", schema=None) as batch_op:
        batch_op.add_column(sa.Column("limit_price", sa.Float(), nullable=True))
