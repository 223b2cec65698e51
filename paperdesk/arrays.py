"""Array types and the few array helpers that every layer shares."""

from collections.abc import Iterator
from itertools import pairwise, starmap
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

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    array.flags.writeable = False
    return array


def stretches(flags: Bools) -> tuple[Ints, Ints]:
    """Where each run of true values starts, and where it stops."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def slices_by_row(rows: Ints, first: int, stop: int) -> Iterator[slice]:
    """For each row from `first` to `stop`, its entries among these, which are in order."""
    return starmap(slice, pairwise(rows.searchsorted(range(first, stop + 1)).tolist()))


def total(values: Floats) -> float:
    """An exactly rounded sum, so that the order of symbols cannot change a result."""
    return fsum(values.tolist())
