"""The connection to the ledger.

The live runner's bookkeeping goes through SQLModel, in `Ledger.session`. What a backtest or a report needs
is plain sqlite3, since importing SQLModel takes about 0.25 s, which would nearly double a short command.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.store.migrating import EMPTY, create, current_revision, stored_revision, upgrade
from paperdesk.workspace import Workspace, atomic_path

if TYPE_CHECKING:
    from sqlmodel import Session

_LOCK_TIMEOUT_SECONDS = 600  # a long replay is written in one transaction
_SMALLEST_PAGE = 512
_USED = ".had-ledger"  # tells a workspace that has lost its ledger from a new one

WriteError = sqlite3.OperationalError  # a full disk, or a lock that is never freed
Parameters = Sequence[Any] | Mapping[str, Any]


class Ledger:
    """One connection, which plain SQL and SQLModel sessions share."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.row_factory = sqlite3.Row
        self.connection = connection

    @classmethod
    @contextmanager
    def open(cls, workspace: Workspace, reading: bool = False) -> Iterator["Ledger"]:
        """Connect, creating the file in a new workspace, or backing it up and migrating it.

        A caller that is only `reading`, and briefly, gets a connection even where the disk is full.
        """
        try:
            _create_unless_lost(workspace)
            with closing(_connect(workspace.ledger, reading)) as connection:
                ledger = cls(connection)
                ledger._migrate(workspace.ledger)
                connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF")
                yield ledger
        except sqlite3.DatabaseError as error:
            remedy = ""
            if _failed_with(error, "CORRUPT", "NOTADB"):
                remedy = " Restore it from a backup."
            elif _failed_with(error, "FULL", "IOERR"):
                remedy = " Check the disk's free space; no booked day is lost."
            raise PaperdeskError(
                f"The ledger {workspace.ledger} could not be used: {error}.{remedy}"
            ) from error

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
        # If a page changes after it has left the cache for the log, committing must read the whole log again.
        self.execute("PRAGMA cache_size = -16000")
        try:
            with self.transaction():
                yield
        finally:
            self.execute("PRAGMA foreign_keys = ON")

    def session(self) -> AbstractContextManager["Session"]:
        """A SQLModel session, for a `with` block at whose end its changes are written.

        Inside `transaction` they are part of it; outside, each statement commits alone. The rows that
        it loaded stay readable afterwards, and `merge` in a later session saves changes to them.
        """
        from paperdesk.store.sessions import open_session

        return open_session(self.connection)

    def execute(self, sql: str, parameters: Parameters = ()) -> sqlite3.Cursor:
        """Run one statement of plain SQL."""
        return self.connection.execute(sql, parameters)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row; None where there is no row."""
        row = self.execute(sql, parameters).fetchone()
        return None if row is None else row[0]

    def disk_is_full(self) -> bool:
        """Whether this connection could be made only for `reading`."""
        return bool(self.value("PRAGMA locking_mode") == "exclusive")

    def is_intact(self) -> bool:
        return bool(self.value("PRAGMA quick_check(1)") == "ok")

    def copy_to(self, path: Path) -> None:
        """One state of the ledger, whatever is being written."""
        with atomic_path(path) as scratch, closing(sqlite3.connect(scratch)) as copy:
            self.connection.backup(copy)

    def _migrate(self, path: Path) -> None:
        revision, current = stored_revision(self.connection), current_revision()
        if revision > current:
            raise InputError(f"The ledger {path} was written by a newer Paperdesk. Upgrade to open it.")
        if revision == current:
            return
        from filelock import FileLock

        from paperdesk.store.copies import adopt_files

        with FileLock(path.with_name(".migration.lock")):
            revision = stored_revision(self.connection)  # another process may have come first
            if revision == EMPTY:  # an earlier release was killed as it made the file
                create(self.connection)
            elif revision < current:
                self.copy_to(path.parent / "backups" / f"ledger-{revision}-{int(time())}.sqlite")
                upgrade(self.connection)
                adopt_files(self, Workspace(path.parent))


def _create_unless_lost(workspace: Workspace) -> None:
    """A new ledger appears whole, so an empty one is damaged, and no other command finds it half made."""
    path, marker = workspace.ledger, workspace.root / _USED
    if not path.exists():
        from filelock import FileLock

        workspace.root.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".migration.lock")):
            if not path.exists():
                if marker.exists():
                    raise PaperdeskError(
                        f"The ledger {path} is gone from a workspace that had one. Restore it from a backup. "
                        f"To start again without accounts, delete {marker}."
                    )
                with atomic_path(path) as scratch, closing(sqlite3.connect(scratch)) as connection:
                    create(connection)
    if path.stat().st_size < _SMALLEST_PAGE:  # before SQLite sees it, and deletes its write-ahead log
        raise PaperdeskError(
            f"The ledger {path} is damaged: it has been cut short. Restore it from a backup. "
            f"To start again without accounts, delete it and {marker}."
        )
    if not marker.exists():
        with suppress(OSError):
            marker.touch()


def _connect(path: Path, reading: bool) -> sqlite3.Connection:
    connect = partial(sqlite3.connect, path, _LOCK_TIMEOUT_SECONDS, isolation_level=None)
    connection = connect()
    try:
        stored_revision(connection)
    except sqlite3.DatabaseError as error:
        connection.close()
        if not (reading and _failed_with(error, "FULL", "IOERR")):
            raise
        # There is no room for the index that connections share. One that excludes others keeps it in memory.
        connection = connect()
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def _failed_with(error: sqlite3.Error, *codes: str) -> bool:
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(codes)


def account_names(workspace: Workspace) -> list[str]:
    """For the shell's completion: it never waits long, writes or fails."""
    address = f"{workspace.ledger.as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, timeout=0.2, uri=True)) as connection:
        return [name for (name,) in connection.execute("SELECT name FROM accounts ORDER BY name")]
    return []


def ledger_was_made(workspace: Workspace) -> bool:
    """Also where it has been lost since."""
    return workspace.ledger.exists() or (workspace.root / _USED).exists()


def needs_upgrade(workspace: Workspace) -> bool:
    """Whether opening the workspace's existing ledger would migrate it."""
    try:
        _create_unless_lost(workspace)
        with closing(sqlite3.connect(workspace.ledger)) as connection:
            return stored_revision(connection) < current_revision()
    except sqlite3.DatabaseError as error:
        raise PaperdeskError(f"The ledger could not be read: {error}.") from error
