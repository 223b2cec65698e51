"""Bringing a ledger to the current schema.

Run as a module with a message, it drafts a migration; without one, it rewrites `schema.sql`.
"""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from paperdesk.store.ledger import LOCK_TIMEOUT_SECONDS, MIGRATIONS, SCHEMA, current_revision


@contextmanager
def alembic_config(path: Path) -> Iterator[Config]:
    """Foreign keys stay off here: SQLite alters a table by dropping it, which would cascade."""
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(
        url, poolclass=sa.NullPool, connect_args={"timeout": LOCK_TIMEOUT_SECONDS, "isolation_level": None}
    )
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        yield config


def upgrade(path: Path) -> None:
    with alembic_config(path) as config:
        command.upgrade(config, "head")


def draft(message: str) -> None:
    """Write the migration from the existing ones to `tables.py`."""
    with TemporaryDirectory() as folder:
        upgrade(Path(folder, "ledger.sqlite"))
        with alembic_config(Path(folder, "ledger.sqlite")) as config:
            command.revision(config, message, autogenerate=True, rev_id=f"{int(current_revision()) + 1:04}")


def migrated_schema() -> str:
    """The statements that build what the migrations do."""
    with TemporaryDirectory() as folder:
        upgrade(Path(folder, "ledger.sqlite"))
        with closing(sqlite3.connect(Path(folder, "ledger.sqlite"))) as built:
            made = built.execute("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid")
            statements = [sql for (sql,) in made]
    statements.append(f"INSERT INTO alembic_version VALUES ('{current_revision()}')")
    return "-- Written by `python -m paperdesk.store.migrating`.\n" + "".join(
        f"{sql};\n" for sql in statements
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        draft(sys.argv[1])
    else:
        SCHEMA.write_text(migrated_schema())
