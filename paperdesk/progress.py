"""Progress on standard error: a bar on a terminal, else a line now and then."""

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

_T = TypeVar("_T")
_SECONDS_BETWEEN_LINES = 10.0


def say(message: str) -> None:
    print(message, file=sys.stderr)


def track(items: Iterable[_T], description: str, count: int) -> Iterator[_T]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import track as bar

        yield from bar(items, escape(description), count, console=Console(stderr=True), transient=True)
        return
    reported = monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if monotonic() - reported > _SECONDS_BETWEEN_LINES:
            say(f"{description}: {done} of {count}")
            reported = monotonic()
