"""Paperdesk: backtests and paper trading through one event handler."""

from functools import cache
from typing import Any

__version__ = "0.2.0"


@cache
def _exports() -> Any:
    """The names in __init__.pyi, each imported on first use, so that commands start quickly."""
    import lazy_loader  # not at the top: training must import on a machine that has only torch's stack

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    find, _, names = _exports()
    return names if name == "__all__" else find(name)


def __dir__() -> Any:
    return _exports()[1]()
