"""Any failure as one line, for a log, an alert or `status`."""

import sqlite3

from paperdesk.errors import PaperdeskError


def describe_error(error: Exception) -> str:
    if isinstance(error, PaperdeskError):
        return str(error)
    if isinstance(error, sqlite3.OperationalError):
        return (
            f"The ledger could not be written: {error}. Check the disk's free space; no booked day is lost."
        )
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        return f"A file could not be used: {error.strerror or error}{where}."
    return f"{type(error).__name__}: {error}"
