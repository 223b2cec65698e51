"""Array types and the few array helpers that every layer shares."""

from collections.abc import Iterator
from math import fsum
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Days = NDArray[np.datetime64]
Texts = NDArray[np.object_]
Array = NDArray[Any]

NO_COLUMNS: Ints = np.empty(0, np.intp)
_BLOCK_CELLS = 1 << 16

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    array.flags.writeable = False
    return array


def stretches(flags: Bools) -> tuple[Ints, Ints]:
    """Where each run of true values starts, and where it stops."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def row_blocks(panel: Array, first: int) -> Iterator[slice]:
    """Its rows from `first` on, as many at a time as stay in the processor's cache."""
    step = max(_BLOCK_CELLS // panel.shape[1], 1)
    return (slice(row, min(row + step, len(panel))) for row in range(first, len(panel), step))


def entries_in(rows: Ints, block: slice) -> slice:
    """Which of these rows, which are in order, lie in the block."""
    return slice(*rows.searchsorted([block.start, block.stop]))


def total(values: Floats) -> float:
    """An exactly rounded sum, so that the order of symbols cannot change a result."""
    return fsum(values.tolist())
