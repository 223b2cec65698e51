"""Arrays built from a data set, kept on disk so that later processes map them instead of decoding again."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from paperdesk.arrays import Array, read_only
from paperdesk.source import file_hash
from paperdesk.workspace import atomic_path

_BUILDERS = ("actions.py", "grid.py", "market.py", "tickers.py")


class ArrayCache:
    """Without a folder, arrays last only as long as this object."""

    def __init__(self, folder: Path | None) -> None:
        # An upgrade that builds them differently must not find the old ones.
        code = folder and file_hash(*map(Path(__file__).with_name, _BUILDERS))
        self._folder = folder and folder.with_name(f"{folder.name}-{code}")
        self._arrays: dict[str, Array] = {}

    def __getstate__(self) -> tuple[Path | None, dict[str, Array]]:
        """A worker maps what is stored for itself."""
        return self._folder, self._unsaved()

    def __setstate__(self, state: tuple[Path | None, dict[str, Array]]) -> None:
        # Joblib hands large ones over as memmaps, which are several times slower to slice.
        self._folder, self._arrays = state[0], {name: np.asarray(own) for name, own in state[1].items()}

    def array(self, name: str, build: Callable[[], Array]) -> Array:
        if name not in self._arrays:
            stored = self._stored(name)
            self._arrays[name] = read_only(build() if stored is None else stored)
        return self._arrays[name]

    def save(self) -> None:
        """Store what has been built, in place of any other version's. A full disk only costs time."""
        if not self._folder:
            return
        for other in set(self._folder.parent.glob("*")) - {self._folder}:
            shutil.rmtree(other, ignore_errors=True)
        with suppress(OSError):
            for name, array in self._unsaved().items():
                with atomic_path(self._folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
                    np.save(file, array)

    def _unsaved(self) -> dict[str, Array]:
        saved = {path.stem for path in self._folder.glob("*.npy")} if self._folder else set()
        return {name: array for name, array in self._arrays.copy().items() if name not in saved}

    def _stored(self, name: str) -> Array | None:
        if self._folder:
            with suppress(OSError):
                # Through a memoryview, or joblib would send workers the name of a file that may be gone.
                return np.asarray(np.load(self._folder / f"{name}.npy", mmap_mode="r").data)
        return None
