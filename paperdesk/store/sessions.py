"""SQLAlchemy on a sqlite3 connection that is already open, so that both write in one transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import sqlalchemy as sa
from sqlmodel import Session

_lent: ContextVar[sqlite3.Connection] = ContextVar("lent")


class _BorrowedConnection:
    """Gives SQLAlchemy cursors and nothing else: only the owner commits, rolls back and closes."""

    def __init__(self) -> None:
        self._connection = _lent.get()

    def cursor(self) -> sqlite3.Cursor:
        cursor = self._connection.cursor()
        cursor.row_factory = None
        return cursor

    def _ignore(self, *_: object, **__: object) -> None: ...

    commit = rollback = close = create_function = _ignore


# One engine serves every ledger, since an engine holds the compiled statements.
_ENGINE = sa.create_engine("sqlite://", creator=_BorrowedConnection, poolclass=sa.NullPool)


@contextmanager
def borrow(connection: sqlite3.Connection) -> Iterator[sa.Connection]:
    """The connection as SQLAlchemy's. Errors stay sqlite3's, so that callers handle one kind."""
    token = _lent.set(connection)
    try:
        with _ENGINE.connect() as borrowed:
            yield borrowed
    except sa.exc.DBAPIError as error:
        raise (error.orig or error) from None
    finally:
        _lent.reset(token)


@contextmanager
def open_session(connection: sqlite3.Connection) -> Iterator[Session]:
    """A session that writes its changes when the block ends."""
    with borrow(connection) as borrowed, Session(borrowed, expire_on_commit=False) as session:
        yield session
        session.flush()
