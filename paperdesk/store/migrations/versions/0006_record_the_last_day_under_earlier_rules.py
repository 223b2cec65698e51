"""Record the last day under earlier rules"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

# The file's name gives its place, so renaming it is all that renumbering takes.
revision = Path(__file__).name[:4]
down_revision = f"{int(revision) - 1:04}"


def upgrade() -> None:
    op.create_table(
        "earlier_rules",
        sa.Column("account_id", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("standing", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_earlier_rules_account_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("account_id", "date", name=op.f("pk_earlier_rules")),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO earlier_rules SELECT id, last_day, standing FROM accounts WHERE last_day NOT NULL"
    )
