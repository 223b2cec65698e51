"""Deleting a data set, which takes the ledger to judge."""

from pathlib import Path
from tempfile import TemporaryDirectory

from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError, counted
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Home, Workspace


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
