"""The runner's log: standard error, and a rotated file in the workspace."""

import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from loguru import logger

from paperdesk.workspace import Workspace


class _Log(RotatingFileHandler):
    """On a full disk, loguru's own file would bury the real error under a traceback for each line."""

    def handleError(self, record: object) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()


def start_logging(to_file: bool) -> None:
    logger.remove()
    logger.add(sys.stderr, level="INFO", format=lambda _: "{time:YYYY-MM-DD HH:mm:ss} {level} {message}\n")
    if to_file:
        (folder := Workspace.at().logs).mkdir(parents=True, exist_ok=True)
        log = _Log(folder / "paperdesk.log", maxBytes=10_000_000, backupCount=10, encoding="utf-8")
        logger.add(log, format=lambda _: "{time} {level} {message}")
