"""What a check reports."""

from datetime import date
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Bools, Ints


class Finding(NamedTuple):
    check: str
    symbol: str
    start: date
    end: date
    bars: int
    detail: str


def stretches(flags: Bools) -> tuple[Ints, Ints]:
    """Where each run of true values starts, and where it stops."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]
