"""Copies of the ledger: a backup, and a scratch one for work that must change nothing."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock

from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.signals.storage import verified
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

_UNFINISHED = "unfinished-paperdesk-backup-"
_LEFT_OUT = (".cache", "__pycache__", ".*.part", ".*.lock", ".*.pull")
_DESCRIPTIONS = ("datasets/*/versions/*.json", "models/*/model.json")
_NEVER_READ_BACK = ("targets", "sleeve_targets")


def back_up(workspace: Workspace, out: Path | None = None) -> Path:
    """Copy the workspace. The ledger goes first: every file that it names is already whole, and stays so."""
    if not (workspace.ledger.exists() or workspace.datasets.exists()):
        raise InputError(f"There is no workspace at {workspace.root}. Set PAPERDESK_HOME to one.")
    out = out or workspace.root / "backups" / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}"
    out, root = out.expanduser().resolve(), workspace.root
    # A folder with a ledger is an earlier backup.
    folders = [
        folder
        for folder in root.glob("[!.]*")
        if folder.is_dir()
        and not (folder.name == "backups" or folder.name.startswith(_UNFINISHED) or folder.resolve() == out)
        and not Workspace(folder).ledger.exists()
    ]
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Name a new folder.")
    reserved = (*folders, workspace.datasets, workspace.models, workspace.forecasts)  # made yet or not
    if any(out.is_relative_to(folder.resolve()) for folder in reserved):
        raise InputError(f"{out} is inside what is being copied. Name another folder.")
    with _unfinished(out.parent) as copy:
        with Ledger.open(workspace, reading=True) as ledger:
            ledger.copy_to(copy.ledger)
        # A description is written after what it describes, so none is listed whose files could be missed.
        described = [path for pattern in _DESCRIPTIONS for path in root.glob(pattern)]
        files = [
            file for folder in folders for file in _files(folder) if not any(map(file.match, _DESCRIPTIONS))
        ]
        for source in (*files, *described):
            (target := copy.root / source.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # replaced meanwhile. If it was needed, the check says so
                shutil.copy2(source, target)
        try:
            _check(copy)
        except PaperdeskError as error:
            damage = str(error).replace(str(copy.root), str(root))
            raise PaperdeskError(f"No backup was made, since it could not be restored. {damage}") from None
        if out.exists():
            out.rmdir()
        copy.root.replace(out)
    return out


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    left_out = shutil.ignore_patterns(*_LEFT_OUT)
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = set(folders) - left_out(parent, folders)
        yield from (Path(parent, name) for name in set(files) - left_out(parent, files))


def _check(copy: Workspace) -> None:
    with Ledger.open(copy) as ledger:
        if not ledger.is_intact():
            raise PaperdeskError(f"The ledger {copy.ledger} is damaged. Restore an earlier backup.")
    for folder in copy.datasets.glob("[!.]*/versions"):
        DataSet(copy, folder.parent.name).check_files()
    for description in copy.models.glob("*/model.json"):
        verified(copy, description.parent.name)


@contextmanager
def _unfinished(parent: Path) -> Iterator[Workspace]:
    """Where a backup is put together. What a kill leaves says what it is, and the next backup removes it."""
    parent.mkdir(parents=True, exist_ok=True)
    for abandoned in parent.glob(f"{_UNFINISHED}*/workspace"):
        with suppress(OSError):  # such as the timeout on the lock of one that is under way
            FileLock(abandoned.with_name("lock")).acquire(blocking=False).lock.release()
            shutil.rmtree(abandoned.parent)
    for abandoned in parent.glob(".backup????????/workspace"):  # as release 0.2.0 named them
        shutil.rmtree(abandoned.parent, ignore_errors=True)
    scratch = Path(mkdtemp(prefix=_UNFINISHED, dir=parent))
    try:
        with FileLock(scratch / "lock"):
            (scratch / "workspace").mkdir()
            yield Workspace(scratch / "workspace")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def scratch_ledger(workspace: Workspace, account: AccountRecord | None = None) -> Iterator[Ledger]:
    """An empty ledger, or one from which that account can go on as it stands at one moment."""
    # Without a name it lies in memory, and spills to a file that not even a kill leaves behind.
    with closing(sqlite3.connect("", isolation_level=None)) as connection:
        connection.execute("ATTACH ? AS real", [str(workspace.ledger)])
        scratch = Ledger(connection)
        with scratch.transaction(write=False):
            schema = connection.execute(
                """SELECT type, name, sql FROM real.sqlite_master
                   WHERE type IN ('table', 'index', 'view') AND name NOT LIKE 'sqlite%'"""
            ).fetchall()
            for kind, name, sql in schema:
                connection.execute(sql)
                key = "id" if name == "accounts" else "account_id" if "account_id" in sql else None
                if account and kind == "table" and (key or name == "models") and name not in _NEVER_READ_BACK:
                    where = f"WHERE {key} = {account.id}" if key else ""
                    connection.execute(f'INSERT INTO main."{name}" SELECT * FROM real."{name}" {where}')
        connection.execute("DETACH real")
        yield scratch
