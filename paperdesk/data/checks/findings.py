"""What a check reports."""

from datetime import date
from typing import NamedTuple


class Finding(NamedTuple):
    check: str
    symbol: str
    start: date
    end: date
    bars: int
    detail: str
