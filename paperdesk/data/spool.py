"""A table that may not fit in memory: written in any order, and read back a range of keys at a time."""

import ctypes
import os
import sys
import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Array, Floats

PART_ROWS = 1 << 20  # how many rows are worked on at once
_BYTES_IN_MEMORY = 150 * 10**6

Columns = dict[str, Any]  # arrays of one length. The key's is a Categorical with sorted categories
_T = TypeVar("_T")


def blank(rows: int) -> Floats:
    """A read-only column of NaN that takes no memory."""
    return np.broadcast_to(np.nan, rows)


@dataclass(frozen=True)
class _Filed:
    scratch: "Scratch"
    offset: int
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        self.scratch.file.seek(self.offset + rows.start * self.dtype.itemsize)
        values = np.empty(rows.stop - rows.start, self.dtype)
        self.scratch.file.readinto(values.view(np.uint8))  # type: ignore[attr-defined]
        return values


class Scratch:
    """Holds arrays in memory up to a limit, and the rest in a file that cannot outlive the process."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._bytes = 0

    @cached_property
    def file(self) -> IO[bytes]:
        try:
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
            file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        except OSError:  # a read-only workspace can still be exported
            file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, values: Array) -> Array | _Filed:
        self._bytes += values.nbytes
        if self._bytes <= _BYTES_IN_MEMORY or values.dtype == object:
            return values
        filed = _Filed(self, self.file.seek(0, os.SEEK_END), values.dtype)
        self.file.write(np.ascontiguousarray(values).view(np.uint8).data)
        return filed


class Spool:
    """Rows come back in order of key and, within a key, in the order written."""

    def __init__(self, parts: Iterable[Columns], scratch: Scratch, key: str = "symbol") -> None:
        self.scratch, self._key = scratch, key
        self.names: dict[str, np.dtype[Any]] = {}
        self._meanings: dict[str, Array] = {}
        self._pieces: list[dict[str, Array | _Filed]] = []
        tallies = [self._append(part) for part in parts]
        self._dtype = tallies[0][0]
        if any(dtype is not self._dtype for dtype, _ in tallies):
            first, *others = (dtype.categories for dtype, _ in tallies)
            self._dtype = pd.CategoricalDtype(first.append(others).unique().sort_values())
        self.categories: list[Any] = self._dtype.categories.tolist()  # some may have no rows
        self._counts = np.zeros((len(tallies), len(self.categories)), np.intp)  # by piece and key
        for row, (dtype, counts) in zip(self._counts, tallies, strict=True):
            known = ... if dtype is self._dtype else self._dtype.categories.get_indexer(dtype.categories)
            row[known] = counts
        totals = zip(self.categories, self._counts.sum(axis=0).tolist(), strict=True)
        self.sizes: dict[Any, int] = {key: rows for key, rows in totals if rows}
        self.given = {name for piece in self._pieces for name in piece}  # the columns that are not blank

    def __len__(self) -> int:
        return sum(self.sizes.values())

    def decode(self, name: str, meanings: Array) -> None:
        """From now on, read that column's numbers as positions in `meanings`."""
        self._meanings[name] = meanings

    def between(self, first: Any, last: Any, names: Collection[str] | None = None) -> Columns | None:
        """The rows of those keys and of the keys between them, if there are any."""
        start, stop = bisect_left(self.categories, first), bisect_right(self.categories, last)
        return self._read(start, stop, names) if start < stop and self._counts[:, start:stop].any() else None

    def whole(self, names: Collection[str] | None = None) -> Columns:
        return self._read(0, len(self.categories), names)

    def parts(self, names: Collection[str] | None = None) -> Iterator[Columns]:
        """At least one. No key is divided between two."""
        if len(self) <= PART_ROWS:
            return iter([self.whole(names)])
        return filter(None, (self.between(keys[0], keys[-1], names) for keys in shared_parts([self])))

    def rewritten(self, change: Callable[[Columns], Columns]) -> "Spool":
        return Spool(map(change, self.parts()), self.scratch, self._key)

    def _append(self, part: Columns) -> tuple[pd.CategoricalDtype, Array]:
        keys, piece = part[self._key], {}
        codes = keys.codes
        order = _sorting(codes)
        for name, values in part.items():
            if name != self._key:
                self.names[name] = values.dtype
                if len(values) and not _is_blank(values):
                    piece[name] = self.scratch.keep(values[order])
        self._pieces.append(piece)
        return keys.dtype, np.bincount(codes, minlength=len(keys.categories))

    def _read(self, start: int, stop: int, names: Collection[str] | None) -> Columns:
        counts = self._counts[:, start:stop]
        spans = zip(self._counts[:, :start].sum(axis=1).tolist(), counts.sum(axis=1).tolist(), strict=True)
        found = [(piece, at, rows) for piece, (at, rows) in zip(self._pieces, spans, strict=True) if rows]
        keys = np.arange(start, stop, dtype=np.min_scalar_type(-1 - stop))
        codes = np.concatenate([keys.repeat(row) for row in counts])
        order = _sorting(codes) if found[1:] else ...

        def column(name: str) -> Array:
            if not found:
                return np.empty(0, self.names[name])
            if not any(name in piece for piece, _, _ in found):
                return blank(len(codes))
            runs = [
                piece[name][at : at + rows] if name in piece else blank(rows) for piece, at, rows in found
            ]
            values: Array = np.concatenate(runs)[order] if runs[1:] else runs[0]
            return self._meanings[name][values] if name in self._meanings else values

        key = pd.Categorical.from_codes(codes[order], dtype=self._dtype, validate=False)
        return {self._key: key} | {
            name: column(name) for name in self.names if names is None or name in names
        }


def _sorting(codes: Array) -> Any:
    """An index that sorts them, and copies nothing if they are in order."""
    return np.argsort(codes, kind="stable") if (codes[1:] < codes[:-1]).any() else ...


def _is_blank(values: Array) -> bool:
    return bool(values.dtype == float and values[0] != values[0] and np.isnan(values).all())


def gathered(pieces: Iterable[_T], rows: Callable[[_T], int]) -> Iterator[list[_T]]:
    """The pieces in their order, in lists of PART_ROWS rows at most. A larger piece comes alone."""
    held: list[_T] = []
    count = 0
    for piece in pieces:
        if count and count + rows(piece) > PART_ROWS:
            yield held
            held, count = [], 0
        held.append(piece)
        count += rows(piece)
    if held:
        yield held


def shared_parts(spools: Sequence[Spool]) -> list[list[Any]]:
    """The keys of all of them, sorted, in lists that can be worked on at once."""
    sizes: Counter[Any] = Counter()
    for spool in spools:
        sizes.update(spool.sizes)
    return list(gathered(sorted(sizes), sizes.__getitem__))


def release_memory() -> None:
    """Allocators keep what many parts have freed, which a large array cannot use."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux":
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)
