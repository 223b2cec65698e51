"""Creating a ledger's schema, and bringing an older one up to date.

Run as a module, it rewrites `schema.sql`. Given a message, it first drafts a migration from `tables.py`.
"""

import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).parent / "migrations"
# What the migrations build. Running them instead would make a first backtest 60% slower; `create_all`, 40%.
SCHEMA = MIGRATIONS / "schema.sql"
EMPTY = "0000"  # the revision of a file without tables


def current_revision() -> str:
    """The newest migration's number. It is read from the file names, so that Alembic need not load."""
    return max(path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


def stored_revision(connection: sqlite3.Connection) -> str:
    """The number of the last migration that a ledger has had."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
        return EMPTY
    return str(connection.execute("SELECT version_num FROM alembic_version").fetchone()[0])


def create(connection: sqlite3.Connection) -> None:
    """Build the current schema in an empty file."""
    layout = "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;"
    connection.executescript(f"{layout} BEGIN IMMEDIATE; {SCHEMA.read_text()} COMMIT;")


def upgrade(connection: sqlite3.Connection, revision: str = "head") -> None:
    """Run the migrations that a ledger lacks, all or none.

    Foreign keys must be off: SQLite rebuilds a table by dropping it, which would cascade.
    """
    from alembic import command

    connection.execute("PRAGMA legacy_alter_table = ON")  # lets a table be rebuilt while views read it
    with connection, alembic_config(connection) as config:
        connection.execute("BEGIN IMMEDIATE")
        command.upgrade(config, revision)


@contextmanager
def alembic_config(connection: sqlite3.Connection) -> Iterator["Config"]:
    """What Alembic's commands need to work on that connection."""
    from alembic.config import Config

    from paperdesk.store.sessions import borrow

    with borrow(connection) as borrowed:
        config = Config(attributes={"connection": borrowed, "sqlite": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        yield config


@contextmanager
def _migrated() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        upgrade(connection)
        yield connection


def draft(message: str) -> None:
    """Write the migration that leads from the existing ones to `tables.py`."""
    from alembic import command

    with _migrated() as connection, alembic_config(connection) as config:
        command.revision(config, message, autogenerate=True, rev_id=f"{int(current_revision()) + 1:04}")


def migrated_schema() -> str:
    """The text of `schema.sql`: the statements that build what the migrations do."""
    with _migrated() as connection:
        built = connection.execute("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'")
        statements = sorted((_stable(sql) for (sql,) in built), key=lambda sql: ("TABLE" not in sql, sql))
    statements.append(f"INSERT INTO alembic_version VALUES ('{current_revision()}')")
    return "-- Written by `python -m paperdesk.store.migrating`.\n" + ";\n".join(statements) + ";\n"


def _stable(statement: str) -> str:
    """With its constraints sorted, since SQLAlchemy lists them in no fixed order."""
    constraint = re.compile(r"(?m)^\tCONSTRAINT .*[^,\s]")
    ordered = iter(sorted(constraint.findall(statement)))
    return constraint.sub(lambda _: next(ordered), statement)


if __name__ == "__main__":
    if sys.argv[1:]:
        draft(sys.argv[1])
    SCHEMA.write_text(migrated_schema())
