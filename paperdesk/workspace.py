"""The folder that holds a user's ledger, data sets, models, forecasts and logs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, home: "Home" = None) -> "Workspace":
        """The given folder, else $PAPERDESK_HOME, else the platform's user data folder."""
        if isinstance(home, Workspace):
            return home
        folder = home or os.environ.get("PAPERDESK_HOME")
        if not folder:
            from platformdirs import user_data_dir

            folder = user_data_dir("paperdesk", appauthor=False)
        return cls(Path(folder).expanduser().absolute())

    @property
    def ledger(self) -> Path:
        return self.root / "ledger.sqlite"

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def forecasts(self) -> Path:
        return self.root / "forecasts"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    def dataset_names(self) -> list[str]:
        return sorted(first.parent.parent.name for first in self.datasets.glob("*/versions/1.json"))


Home: TypeAlias = Workspace | str | os.PathLike[str] | None


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block has written it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
