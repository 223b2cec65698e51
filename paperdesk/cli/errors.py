"""How a command ends when it fails or is interrupted: with one message and an exit status."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.interrupts import ending_at_ctrl_c
from paperdesk.progress import say


@contextmanager
def plain_endings() -> Iterator[None]:
    """With $PAPERDESK_TRACEBACK set, errors are left as Python prints them."""
    try:
        with ending_at_ctrl_c():
            yield
    except Exception as error:
        if os.environ.get("PAPERDESK_TRACEBACK"):
            raise
        if isinstance(error, PaperdeskError):
            _fail(str(error), 2 if isinstance(error, InputError) else 1)
        if isinstance(error, OSError):
            where = f" ({os.fspath(error.filename)})" if error.filename else ""
            _fail(f"{error.strerror or error}{where}.", 1)
        if blamed := _in_users_terms(error):
            _fail(blamed, 1)
        raise


def _fail(message: str, status: int) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(status)


def _in_users_terms(error: Exception) -> str | None:
    """Where a user's code has run, its lines of the traceback, without Paperdesk's and PyTorch's dozens."""
    from paperdesk.source import user_files

    if not (files := user_files()):
        return None
    # As text, since that is how a worker's traceback arrives.
    frames = re.findall(
        r'^  File "(.*)", (line .*)\n(    .*\n)?', "".join(traceback.format_exception(error)), re.M
    )
    own = dict.fromkeys(f"  {file}, {place}\n{code}" for file, place, code in frames if file in files)
    where = "".join(own) or f"  while running {files[0]}\n"
    return f"{type(error).__name__}: {error}\n{where}Set PAPERDESK_TRACEBACK=1 for the whole traceback."
