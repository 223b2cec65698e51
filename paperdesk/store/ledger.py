"""The connection to the ledger. Reads and bulk writes use sqlite3 itself, which starts and runs fastest."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import time
from typing import Any

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.workspace import Workspace, atomic_path

MIGRATIONS = Path(__file__).parent / "migrations"
SCHEMA = MIGRATIONS / "schema.sql"  # what the migrations build, so that a new ledger need not load Alembic
_EMPTY = "0000"
_NEW_FILE = "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;"
LOCK_TIMEOUT_SECONDS = 600  # a long replay is written in one transaction

Parameters = Sequence[Any] | Mapping[str, Any]


def current_revision() -> str:
    """Read from the file names, since importing Alembic would take longer than most commands."""
    return max((path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py")), default=_EMPTY)


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    @classmethod
    @contextmanager
    def open(cls, workspace: Workspace) -> Iterator["Ledger"]:
        """Connect, creating the file where needed, or backing it up and migrating it."""
        workspace.root.mkdir(parents=True, exist_ok=True)
        try:
            connection = sqlite3.connect(workspace.ledger, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)
            try:
                connection.row_factory = sqlite3.Row
                connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF")
                ledger = cls(connection)
                ledger._migrate(workspace.ledger)
                yield ledger
            finally:
                connection.close()
        except sqlite3.DatabaseError as error:
            raise PaperdeskError(f"The ledger {workspace.ledger} could not be used: {error}.") from error

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """All or nothing. Reads inside one see a single state of the ledger."""
        with self.connection:
            # A read that later turns into a write fails at once if another write came between.
            self.connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    @contextmanager
    def bulk_transaction(self) -> Iterator[None]:
        """For adding or deleting a whole account. Its rows name only each other, so keys go unchecked."""
        self.execute("PRAGMA foreign_keys = OFF")
        try:
            with self.transaction():
                yield
        finally:
            self.execute("PRAGMA foreign_keys = ON")

    def execute(self, sql: str, parameters: Parameters = ()) -> sqlite3.Cursor:
        return self.connection.execute(sql, parameters)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row; None where there is no row."""
        row = self.execute(sql, parameters).fetchone()
        return None if row is None else row[0]

    def copy_to(self, path: Path) -> None:
        """One state of the ledger, whatever is being written."""
        with atomic_path(path) as scratch, closing(sqlite3.connect(scratch)) as copy:
            self.connection.backup(copy)

    def _migrate(self, path: Path) -> None:
        revision = self._revision()
        if revision > current_revision():
            raise InputError(f"The ledger {path} was written by a newer Paperdesk. Upgrade to open it.")
        if revision == current_revision():
            return
        from filelock import FileLock

        with FileLock(path.with_name(".migration.lock")):
            revision = self._revision()  # another process may have come first
            if revision == _EMPTY:
                self.connection.executescript(f"{_NEW_FILE} BEGIN IMMEDIATE; {SCHEMA.read_text()} COMMIT;")
            elif revision < current_revision():
                from paperdesk.store.migrating import upgrade

                self.copy_to(path.parent / "backups" / f"ledger-{revision}-{int(time())}.sqlite")
                upgrade(path)
                self._revision()  # makes this connection read the new schema

    def _revision(self) -> str:
        versioned = self.value("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'")
        return str(self.value("SELECT version_num FROM alembic_version")) if versioned else _EMPTY
