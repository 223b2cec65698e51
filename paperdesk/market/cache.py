"""Arrays built from a data set, kept on disk so that later processes map them instead of decoding again.

No row of a market depends on a later day. So an array that was stored for one version of the data serves any
other up to the first day on which the two differ, and only the rest has to be built.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import blake2b
from itertools import chain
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
_SPARE_BYTES = 2_000_000_000  # with less of the disk free, the rest is left to the ledger
_SECONDS_TO_STORE = 3600  # at the very most

# It is given a panel's first rows, as far as they are stored, and returns or yields the others.
PanelBuilder = Callable[[Array], Iterable[Array]]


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
        if name not in self._arrays:
            with self._locked(name):
                stored = self._stored(name)
                self._keep(name, np.ascontiguousarray(build(stored)), self._is_behind(stored), is_panel=False)
        return self._arrays[name]

    def panel(self, name: str, days: list[int], width: int, build: PanelBuilder) -> Array:
        if name not in self._arrays:
            with self._locked(name):
                stored, no_rows = self._stored(name), np.empty((0, width))
                if not stored and self._eager:  # straight to the file, so that the panel is never in memory
                    self._store(name, lambda file: _write_panel(file, build(no_rows), len(days)))
                    stored = self._stored(name)
                panel = (
                    _extended(stored, days, width, build) if stored else stacked(build(no_rows), len(days))
                )
                outgrown = stored is not None and not np.may_share_memory(panel, stored.array)
                self._keep(name, panel, outgrown or self._is_behind(stored), is_panel=True)
        return self._arrays[name]

    def keeps(self, name: str) -> bool:
        """Whether that array is at hand, or would be stored as soon as it was built."""
        return name in self._arrays or bool(self._eager and self._folder) or self._stored(name) is not None

    def release(self, name: str) -> None:
        """Free an array that will not be needed again, unless it waits to be stored."""
        if not (self._folder and name in self._unsaved):
            self._unsaved.pop(name, None)
            self._arrays.pop(name, None)

    def save(self) -> None:
        """Store the arrays of which much had to be built."""
        for name in list(self._unsaved):
            self._save(name)

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        with ExitStack() as locks:
            if self._eager and self._folder:
                from filelock import FileLock

                with suppress(OSError):
                    locks.enter_context(FileLock(self._folder / f"{name}.lock"))
            yield

    def _is_behind(self, stored: Stored | None) -> bool:
        return not stored or stored.differs_from + _MOST_DAYS_BEHIND < self.last_day

    def _keep(self, name: str, array: Array, is_new: bool, is_panel: bool) -> None:
        self._arrays[name] = read_only(array)
        if is_new:
            self._unsaved[name] = is_panel
            if self._eager:
                self._save(name)

    def _save(self, name: str) -> None:
        array, is_panel = self._arrays[name], self._unsaved[name]
        if self._store(
            name, lambda file: _write_panel(file, array, len(array)) if is_panel else np.save(file, array)
        ):
            del self._unsaved[name]

    def _store(self, name: str, write: Callable[[BinaryIO], None]) -> bool:
        """Two .npy arrays in one file: the inputs, then the array. A full disk only costs time."""
        with suppress(OSError):
            if self._folder and shutil.disk_usage(self._folder.parent).free > _SPARE_BYTES:
                _tidy(self._folder)
                with atomic_path(self._folder / f"{name}.arrays") as scratch:
                    with scratch.open("wb") as file:
                        np.save(file, np.array(sorted(self._inputs), np.int64))
                        write(file)
                    os.utime(scratch, ns=(_SEAL, _SEAL))
                return True
        return False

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


def _tidy(folder: Path) -> None:
    """Remove the folders of earlier releases, and what a killed process left half written."""
    for earlier in folder.glob("*/"):
        shutil.rmtree(earlier, ignore_errors=True)
    for scratch in folder.glob(".*.part"):
        with suppress(FileNotFoundError):  # its process has just finished
            if scratch.stat().st_ctime < time.time() - _SECONDS_TO_STORE:
                scratch.unlink()


def _extended(stored: Stored, days: list[int], width: int, build: PanelBuilder) -> Array:
    panel, first = stored.array, int(np.searchsorted(days, stored.differs_from))
    if (lacking := np.maximum(np.subtract((len(days), width), panel.shape), 0)).any():
        panel = np.pad(panel, [(0, count) for count in lacking], constant_values=_blank(panel))
    panel = panel[: len(days), :width]
    for row, values in enumerate(build(panel[:first]) if first < len(days) else (), first):
        panel[row] = values
    return panel


def stacked(rows: Iterable[Array], count: int) -> Array:
    if isinstance(rows, np.ndarray):
        return rows
    first = next(rows := iter(rows))
    return np.fromiter(chain([first], rows), np.dtype((first.dtype, first.shape)), count)


def _write_panel(file: BinaryIO, rows: Iterable[Array], count: int) -> None:
    """The spare rows are a hole in the file, which takes no room."""
    first = next(rows := iter(rows))
    line = np.full(len(first) + _SPARE_COLUMNS, _blank(first), first.dtype)
    header = {"descr": line.dtype.str, "fortran_order": False, "shape": (count + _SPARE_ROWS, len(line))}
    np.lib.format.write_array_header_1_0(file, header)
    for values in chain([first], rows):
        line[: len(values)] = values
        file.write(line.data)
    file.truncate(file.tell() + _SPARE_ROWS * line.nbytes)


def _blank(panel: Array) -> float:
    return np.nan if panel.dtype.kind == "f" else 0


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())
