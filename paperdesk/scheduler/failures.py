"""Any failure as one line, for a log, an alert or `status`."""

from traceback import format_exception

from paperdesk.errors import PaperdeskError
from paperdesk.store.ledger import WriteError


def log_error(subject: str, error: Exception) -> str:
    """Log the line and return it. Loguru never gets the error: it prints variables, which can hold keys."""
    from loguru import logger

    line = describe_error(error)
    logger.error("{}: {}", subject, line)
    if error.__cause__ or not isinstance(error, PaperdeskError):
        logger.debug("{}", "".join(format_exception(error)).rstrip())
    return line


def describe_error(error: Exception) -> str:
    """One line that says what went wrong."""
    if isinstance(error, PaperdeskError):
        return str(error)
    if isinstance(error, WriteError):
        return (
            f"The ledger could not be written: {error}. Check the disk's free space; no booked day is lost."
        )
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        return f"A file could not be used: {error.strerror or error}{where}."
    return f"{type(error).__name__}: {error}"
