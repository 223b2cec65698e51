"""Renaming, exporting and deleting accounts."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError, counted
from paperdesk.reports.account import Account
from paperdesk.reports.breakdowns import breakdown
from paperdesk.reports.settings import settings_in_force
from paperdesk.reports.summary import summarise
from paperdesk.spreadsheets import to_csv, to_workbook
from paperdesk.store import accounts
from paperdesk.store.accounts import all_accounts
from paperdesk.store.changes import is_invested
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import read_account
from paperdesk.workspace import Home, Workspace, atomic_path


def rename_account(name: str, new_name: str, *, home: Home = None) -> Account:
    """A name in use is refused."""
    workspace = Workspace.at(home)
    with Ledger.open(workspace) as ledger, ledger.transaction():
        accounts.rename_account(ledger, name, new_name)
    return Account(new_name, workspace)


def delete_account(name: str, *, confirm: bool = False, home: Home = None) -> None:
    """A live account's record cannot be made again, so deleting one needs `confirm`. Models and data stay."""
    with Ledger.open(Workspace.at(home)) as ledger, ledger.bulk_transaction():
        account = accounts.find_account(ledger, name)
        if is_outside(account.broker) and is_invested(ledger, account):
            raise InputError(
                f"{name!r} has positions or open orders at its broker, which nothing would look after. "
                "Run `paperdesk account close` first, and delete it once it has closed."
            )
        if account.kind == "live" and not confirm:
            raise InputError(
                f"{name!r} is a live account, whose record cannot be made again. "
                "To delete it, pass --yes (in Python, confirm=True)."
            )
        accounts.delete_account(ledger, name)


def export_account(name: str, out: str | os.PathLike[str], *, home: Home = None) -> pd.DataFrame:
    """Write the account to a new folder of CSV files, or a new .xlsx workbook. Returns each table's size."""
    workspace, path = Workspace.at(home), Path(out).expanduser().absolute()
    workbook = path.suffix.lower() == ".xlsx"
    if path.exists() and (workbook or not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already. Name a new folder, or a new .xlsx file.")
    if path.suffix.lower() in (".csv", ".parquet", ".json", ".xls", ".zip"):
        raise InputError(
            f"An account is several tables, which {path.name} cannot hold. Name a folder or a .xlsx file."
        )
    with read_account(workspace, name) as rows:
        settings = [
            {"in_force_from": day} | {key: _as_text(value) for key, value in own.items()}
            for day, own in settings_in_force(rows).items()
        ]
        tables = {
            "summary": pd.DataFrame([summarise([rows], workspace).to_dict()]),
            "settings": pd.DataFrame(settings),
            "days": breakdown([rows], "day"),
            "symbols": breakdown([rows], "symbol"),
            "fills": rows.fills(),
            "orders": rows.orders(),
            "positions": rows.positions(),
            "events": rows.events(),
            "targets": rows.targets(),
            "decisions": rows.decisions(),
            "incidents": rows.incidents(),
            "models": rows.models(),
        }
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


def delete_data(name: str, *, confirm: bool = False, home: Home = None) -> None:
    """Delete every version. Refused while an account uses it, whose record would then describe other data."""
    workspace = Workspace.at(home)
    dataset = DataSet(workspace, name)
    dataset.version()
    with dataset.locked(), Ledger.open(workspace) as ledger, ledger.transaction():
        if users := [account.name for account in all_accounts(ledger) if account.data == name]:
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
