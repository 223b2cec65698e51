"""Index the orders that are not plain trades"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

# The file's name gives its place, so renaming it is all that renumbering takes.
revision = Path(__file__).name[:4]
down_revision = f"{int(revision) - 1:04}"


def upgrade() -> None:
    with op.batch_alter_table("stored_orders", schema=None) as batch_op:
        batch_op.create_index(
            "ix_orders_special", ["account_id"], unique=False, sqlite_where=sa.text("kind != 'trade'")
        )
