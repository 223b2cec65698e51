"""Copies of the ledger: a backup, and a scratch one for work that must change nothing."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from paperdesk.errors import InputError
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

_BACKED_UP = ("datasets", "models", "forecasts", "inputs", "code", "studies")
_NEVER_READ_BACK = ("fills", "targets")


def back_up(workspace: Workspace, out: Path | None = None) -> Path:
    """Copy the workspace. The ledger goes first: every file that it names is already whole, and stays so."""
    if not (workspace.ledger.exists() or workspace.datasets.exists()):
        raise InputError(f"There is no workspace at {workspace.root}. Set PAPERDESK_HOME to one.")
    out = out or workspace.root / "backups" / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}"
    out, folders = out.expanduser().resolve(), [workspace.root / name for name in _BACKED_UP]
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Name a new folder.")
    if any(out.is_relative_to(folder.resolve()) for folder in folders):
        raise InputError(f"{out} is inside what is being copied. Name another folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".backup", dir=out.parent) as scratch:
        copy = Path(scratch, "workspace")
        copy.mkdir()
        with Ledger.open(workspace) as ledger:
            ledger.copy_to(copy / workspace.ledger.name)
        # A description is written after what it describes, so none is listed whose files could be missed.
        described = [*workspace.datasets.glob("*/versions/*.json"), *workspace.models.glob("*/model.json")]
        ignore = shutil.ignore_patterns(".*", "versions", "model.json")
        for source in [*(path for folder in folders for path in folder.glob("[!.]*")), *described]:
            (target := copy / source.relative_to(workspace.root)).parent.mkdir(exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, ignore=ignore)
            else:
                shutil.copy2(source, target)
        copy.replace(out)
    return out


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
                   WHERE type IN ('table', 'index') AND name NOT LIKE 'sqlite%'"""
            ).fetchall()
            for kind, name, sql in schema:
                connection.execute(sql)
                key = "id" if name == "accounts" else "account_id" if "account_id" in sql else None
                if account and kind == "table" and (key or name == "models") and name not in _NEVER_READ_BACK:
                    where = f"WHERE {key} = {account.id}" if key else ""
                    connection.execute(f'INSERT INTO main."{name}" SELECT * FROM real."{name}" {where}')
        connection.execute("DETACH real")
        yield scratch
