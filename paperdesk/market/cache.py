"""Arrays built from a data set, kept on disk so that later processes map them instead of decoding again.

No row of a market depends on a later day. So an array that was stored for one version of the data serves any
other up to the first day on which the two differ, and only the rest has to be built.
"""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from paperdesk.arrays import Array, read_only
from paperdesk.market.symbols import ALWAYS, NEVER
from paperdesk.source import file_hash
from paperdesk.workspace import atomic_path

# Any change to this package retires the stored arrays, even in an upgrade that keeps the version number.
_CODE = file_hash(*sorted(Path(__file__).parent.glob("*.py")))
_MOST_DAYS_BEHIND = 60  # so many are built faster than a whole array is stored again
_SPARE_ROWS, _SPARE_COLUMNS = 512, 64  # of a stored panel, for later days and listings
_SEAL = 10**18  # every file's modification time in nanoseconds, so that any later write to it shows
_SPARE_BYTES = 1_000_000_000  # of disk, which are left to the ledger


class Stored(NamedTuple):
    array: Array  # mapped copy-on-write, so a write to it stays in this process
    differs_from: int  # the first day on which it may be wrong


class ArrayCache:
    """`inputs` has a text for each thing that the arrays are built from, with the first day that it affects.

    Without a folder, arrays last only as long as this object. An `eager` cache stores each array as soon as
    it is built, while other eager ones that need it wait. Any other stores them on `save`.
    """

    def __init__(self, folder: Path | None, inputs: Iterable[tuple[int, str]], eager: bool) -> None:
        self._folder, self._eager = folder, eager
        self._inputs = {(day, _hash(text)) for day, text in [(ALWAYS, _CODE), *inputs]}
        self._arrays: dict[str, Array] = {}
        self.last_day = NEVER  # of the market, once that is known
        self._unsaved: dict[str, bool] = {}  # whether each is a panel

    def __getstate__(self) -> dict[str, object]:
        """A worker maps what is stored for itself."""
        unsaved = self._unsaved.copy()
        return vars(self) | {"_unsaved": unsaved, "_arrays": {name: self._arrays[name] for name in unsaved}}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        # Joblib hands large ones over as memmaps, which are several times slower to slice.
        self._arrays = {name: read_only(np.asarray(array)) for name, array in self._arrays.items()}

    def table(self, name: str, build: Callable[[Stored | None], Array]) -> Array:
        """`build` is given what is stored, to take from it what is still right."""
        return self._array(name, lambda stored: np.ascontiguousarray(build(stored)), is_panel=False)

    def panel(self, name: str, days: list[int], width: int, build: Callable[[Array], Array]) -> Array:
        """`build` is given the first rows, as far as they are stored, and returns the others."""

        def extended(stored: Stored | None) -> Array:
            if not stored or not (first := int(np.searchsorted(days, stored.differs_from))):
                return build(np.empty((0, width)))
            panel = stored.array
            if len(panel) < len(days) or panel.shape[1] < width:
                lacking = np.maximum(np.subtract((len(days), width), panel.shape), 0)
                panel = np.pad(panel, [(0, count) for count in lacking], constant_values=_blank(panel))
                self._unsaved[name] = True
            panel = panel[: len(days), :width]
            if first < len(days):
                panel[first:] = build(panel[:first])
            return panel

        return self._array(name, extended, is_panel=True)

    def release(self, name: str) -> None:
        """Free an array that will not be needed again, unless it waits to be stored."""
        if not (self._folder and name in self._unsaved):
            self._unsaved.pop(name, None)
            self._arrays.pop(name, None)

    def save(self) -> None:
        """Store the arrays of which much had to be built."""
        for name in list(self._unsaved):
            self._store(name)

    def _array(self, name: str, build: Callable[[Stored | None], Array], is_panel: bool) -> Array:
        if name in self._arrays:
            return self._arrays[name]
        with ExitStack() as locks:
            if self._eager and self._folder:
                from filelock import FileLock

                with suppress(OSError):
                    locks.enter_context(FileLock(self._folder / f"{name}.lock"))
            stored = self._stored(name)
            self._arrays[name] = read_only(build(stored))
            if not stored or stored.differs_from + _MOST_DAYS_BEHIND < self.last_day:
                self._unsaved[name] = is_panel
            if self._eager and name in self._unsaved:
                self._store(name)
        return self._arrays[name]

    def _store(self, name: str) -> None:
        """Two .npy arrays in one file: the inputs, then the array. A full disk only costs time."""
        if not self._folder:
            return
        array, write = self._arrays[name], _write_padded if self._unsaved[name] else np.save
        with suppress(OSError):
            for earlier in self._folder.glob("*/"):  # where earlier releases kept theirs
                shutil.rmtree(earlier, ignore_errors=True)
            if shutil.disk_usage(self._folder.parent).free < array.nbytes + _SPARE_BYTES:
                return
            with atomic_path(self._folder / f"{name}.arrays") as scratch:
                with scratch.open("wb") as file:
                    np.save(file, np.array(sorted(self._inputs), np.int64))
                    write(file, array)
                os.utime(scratch, ns=(_SEAL, _SEAL))
            del self._unsaved[name]

    def _stored(self, name: str) -> Stored | None:
        if not self._folder:
            return None
        with suppress(OSError, ValueError, EOFError), (self._folder / f"{name}.arrays").open("rb") as file:
            if os.fstat(file.fileno()).st_mtime_ns == _SEAL:
                differences = self._inputs.symmetric_difference(map(tuple, np.load(file).tolist()))
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                # Through a memoryview, or joblib would send workers the name of a file that may be gone.
                array = np.asarray(np.memmap(file, dtype, "c", file.tell(), shape).data)
                if (day := min(differences, default=(NEVER, 0))[0]) > ALWAYS:
                    return Stored(array, day)
        return None


def _write_padded(file: BinaryIO, panel: Array) -> None:
    """The spare rows are a hole in the file, which takes no room."""
    row = np.full(panel.shape[1] + _SPARE_COLUMNS, _blank(panel), panel.dtype)
    shape = len(panel) + _SPARE_ROWS, len(row)
    np.lib.format.write_array_header_1_0(
        file, {"descr": row.dtype.str, "fortran_order": False, "shape": shape}
    )
    for values in panel:
        row[: len(values)] = values
        file.write(row.data)
    file.truncate(file.tell() + _SPARE_ROWS * row.nbytes)


def _blank(panel: Array) -> float:
    return np.nan if panel.dtype.kind == "f" else 0


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())
