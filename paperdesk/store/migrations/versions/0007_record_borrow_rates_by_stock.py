"""Record borrow rates by stock"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

# The file's name gives its place, so renaming it is all that renumbering takes.
revision = Path(__file__).name[:4]
down_revision = f"{int(revision) - 1:04}"


def upgrade() -> None:
    with op.batch_alter_table("positions", schema=None) as batch_op:
        batch_op.add_column(sa.Column("borrow_rate", sa.Float(), nullable=True))
