"""Any failure as one line, for a log, an alert or `status`."""

import sqlite3
from traceback import format_exception

from paperdesk.errors import PaperdeskError


def log_error(subject: str, error: Exception) -> str:
    """Loguru is not given the error itself: its default sink prints variables, which can hold keys."""
    from loguru import logger

    line = describe_error(error)
    logger.error("{}: {}", subject, line)
    if error.__cause__ or not isinstance(error, PaperdeskError):
        logger.debug("{}", "".join(format_exception(error)).rstrip())
    return line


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
