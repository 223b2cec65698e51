"""Rows of a panel that their holder may spoil alone: torch, for one, ignores an array's read-only flag."""

import mmap
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO
from weakref import finalize

import numpy as np

from paperdesk.arrays import Array, read_only

_MOST_BYTES_COPIED = 1_000_000
# By the id of a panel, while that lives.
_files: dict[int, IO[bytes]] = {}
_rows_copied: dict[int, int] = {}


def private_rows(panel: Array, first: int, stop: int, width: int) -> Array:
    """A few rows are copied. More are mapped copy-on-write, which costs only the pages that are used."""
    row_bytes = panel.shape[1] * panel.itemsize
    if (stop - first) * row_bytes <= _MOST_BYTES_COPIED:
        return read_only(panel[first:stop, :width].copy())
    if _is_read_often(panel, stop - first):
        skipped = first * row_bytes % mmap.ALLOCATIONGRANULARITY
        start = first * row_bytes - skipped
        with suppress(OSError):  # a full disk only costs time
            file = _file_of(panel).fileno()
            pages = mmap.mmap(file, stop * row_bytes - start, access=mmap.ACCESS_COPY, offset=start)
            return read_only(
                np.frombuffer(pages, panel.dtype, offset=skipped).reshape(stop - first, -1)[:, :width]
            )
    # Laid out like the mapped rows, so that sums round alike.
    return read_only(panel[first:stop].copy()[:, :width])


def _is_read_often(panel: Array, rows: int) -> bool:
    """Whether copies have by now cost as much as the panel's file would. A live day's never do."""
    if id(panel) not in _rows_copied:
        finalize(panel, _rows_copied.pop, id(panel))
    _rows_copied[id(panel)] = _rows_copied.get(id(panel), 0) + rows
    return _rows_copied[id(panel)] > len(panel)


def _file_of(panel: Array) -> IO[bytes]:
    if id(panel) not in _files:
        file = TemporaryFile()  # noqa: SIM115
        file.writelines(np.ascontiguousarray(row).data for row in panel)
        file.flush()
        _files[id(panel)] = file
        finalize(panel, lambda key: _files.pop(key).close(), id(panel))
    return _files[id(panel)]
