"""Renaming, exporting, deleting and backing up."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet
from paperdesk.docstrings import documented
from paperdesk.errors import InputError, counted
from paperdesk.reports.account import Account, AccountLike
from paperdesk.reports.breakdowns import breakdown
from paperdesk.reports.paths import without_folders
from paperdesk.reports.settings import settings_in_force
from paperdesk.reports.summary import summarise
from paperdesk.spreadsheets import to_csv, to_workbook
from paperdesk.store import accounts
from paperdesk.store.backups import back_up
from paperdesk.store.changes import is_invested
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Home, Workspace, atomic_path


@documented
def rename_account(account: AccountLike, new_name: str, *, home: Home = None) -> Account:
    """Give an account another name, and return it under that name.

    >>> paperdesk.rename_account("second", "best")

    Parameters
    ----------
    new_name
        A name that no account has.
    """
    found = Account.of(account, home)
    with Ledger.open(found.workspace) as ledger, ledger.transaction():
        accounts.rename_account(ledger, found.name, new_name)
    return Account(new_name, found.workspace)


@documented
def delete_account(account: AccountLike, *, confirm: bool = False, home: Home = None) -> None:
    """Delete an account and its whole history. Its trained models and its data set are kept.

    >>> paperdesk.delete_account("second")

    Parameters
    ----------
    confirm
        Must be True to delete a live account, because its history cannot be recreated.
    """
    found = Account.of(account, home)
    with Ledger.open(found.workspace) as ledger, ledger.bulk_transaction():
        record = accounts.find_account(ledger, name := found.name)
        if is_outside(record.broker) and is_invested(ledger, record):
            raise InputError(
                f"{name!r} has positions or open orders at its broker, which nothing would look after. "
                "Run `paperdesk account close` first, and delete it once it has closed."
            )
        if record.kind == "live" and not confirm:
            raise InputError(
                f"{name!r} is a live account, whose record cannot be made again. "
                "To delete it, pass --yes (in Python, confirm=True)."
            )
        accounts.delete_account(ledger, name)


@documented
def export_account(account: AccountLike, out: str | os.PathLike[str], *, home: Home = None) -> pd.DataFrame:
    """Write the account's summary, settings, days, fills and other tables. Returns each table's row count.

    >>> paperdesk.export_account("first", "first.xlsx")

    Parameters
    ----------
    out
        A new folder, for CSV files, or a new .xlsx file.
    """
    found, path = Account.of(account, home), Path(out).expanduser().absolute()
    workbook = path.suffix.lower() == ".xlsx"
    if path.exists() and (workbook or not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Name a new folder, or a new .xlsx file.")
    if path.suffix.lower() in (".csv", ".parquet", ".json", ".xls", ".zip"):
        raise InputError(
            f"An account is several tables, which {path.name} cannot hold. Name a folder or a .xlsx file."
        )
    with found.read() as rows:
        history = settings_in_force(rows)
        settings = [
            {"in_force_from": day} | {key: _as_text(value) for key, value in values.items()}
            for day, values in history.items()
        ]
        tables = {
            "summary": pd.DataFrame([summarise([rows], found.workspace).to_dict()]),
            "settings": pd.DataFrame(settings),
            "days": breakdown([rows], "day", found.workspace),
            "symbols": breakdown([rows], "symbol", found.workspace),
            "fills": rows.fills(),
            "orders": rows.orders(),
            "positions": rows.positions(),
            "events": rows.events(),
            "targets": rows.targets(),
            "decisions": rows.decisions(),
            "incidents": rows.incidents(),
            "models": rows.models(),
        }
        if rows.account.strategy == "blend":
            tables["strategies"] = breakdown([rows], "strategy", found.workspace)
    paths = [*history.values(), str(found.workspace.ledger)]
    for name in ("summary", "settings", "incidents", "models"):
        tables[name] = without_folders(tables[name], paths)
    if workbook:
        with atomic_path(path) as scratch:
            to_workbook(tables, scratch)
    else:
        _write_folder(tables, path)
    return pd.DataFrame({"table": list(tables), "rows": list(map(len, tables.values()))})


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, dict | list) else value


def _write_folder(tables: dict[str, pd.DataFrame], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as scratch:  # so that a full disk leaves no part behind
        for name, table in tables.items():
            to_csv(table, Path(scratch, f"{name}.csv"))
        for file in list(Path(scratch).iterdir()):
            file.rename(folder / file.name)


@documented
def delete_data(name: str, *, confirm: bool = False, home: Home = None) -> None:
    """Delete a data set with all its versions. It is refused while an account uses it.

    >>> paperdesk.delete_data("old", confirm=True)

    Parameters
    ----------
    name
        The data set's name.
    confirm
        Must be True, because the data set's earlier versions cannot be recovered.
    """
    workspace = Workspace.at(home)
    dataset = DataSet(workspace, name)
    dataset.version()
    with dataset.locked(), Ledger.open(workspace) as ledger, ledger.transaction():
        if users := [account.name for account in accounts.all_accounts(ledger) if account.data == name]:
            raise InputError(
                f"{name!r} is the data of {counted(len(users), 'account')}, such as {users[0]!r}. "
                "Delete those first, with `paperdesk account delete`."
            )
        if not confirm:
            raise InputError(
                f"Earlier versions of {name!r} cannot be had again. "
                "To delete it, pass --yes (in Python, confirm=True)."
            )
        with TemporaryDirectory(prefix=".", dir=workspace.datasets) as bin_:  # it goes whole, or not at all
            dataset.folder.rename(Path(bin_, name))


@documented
def backup(out: str | os.PathLike[str] | None = None, *, home: Home = None) -> Path:
    """Copy the workspace, even while it runs, to a folder that is itself a workspace. Returns that folder.

    >>> paperdesk.backup("copy")

    Parameters
    ----------
    out
        A new folder for the copy. By default, one is created in the workspace's `backups` folder.
    """
    return back_up(Workspace.at(home), Path(out) if out else None)
