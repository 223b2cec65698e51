"""An unexpected error in a user's own terms."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from paperdesk.errors import PaperdeskError
from paperdesk.source import user_files
from paperdesk.watchdog import ExitError


@contextmanager
def blaming_users_code() -> Iterator[None]:
    """It must be entered in the process that runs that code, since only that one knows its files."""
    try:
        yield
    except (PaperdeskError, OSError):
        raise
    except SystemExit as ended:
        for frame, line in reversed(list(traceback.walk_tb(ended.__traceback__))):
            if "__source_hash__" in frame.f_globals:  # a user's file
                raise ExitError.of(f"{frame.f_code.co_filename}, line {line},", ended) from ended
        raise
    except Exception as error:
        if not os.environ.get("PAPERDESK_TRACEBACK") and (blamed := _in_users_terms(error)):
            raise PaperdeskError(blamed) from error
        raise


def _in_users_terms(error: Exception) -> str | None:
    """Where a user's code has run, its lines of the traceback, without Paperdesk's and PyTorch's dozens."""
    if not (files := user_files()):
        return None
    # As text, since that is how a worker's traceback arrives.
    frames = re.findall(
        r'^  File "(.*)", (line .*)\n(    .*\n)?', "".join(traceback.format_exception(error)), re.M
    )
    lines = dict.fromkeys(f"  {file}, {place}\n{code}" for file, place, code in frames if file in files)
    where = "".join(lines) or f"  while running {files[0]}\n"
    return f"{type(error).__name__}: {error}\n{where}Set PAPERDESK_TRACEBACK=1 for the whole traceback."
