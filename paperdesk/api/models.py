"""Retraining, pinning, exporting and importing fits."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from paperdesk.dates import DateLike, date_range
from paperdesk.docstrings import documented
from paperdesk.errors import InputError
from paperdesk.reports.account import Account, AccountLike, locate
from paperdesk.scheduler import model_control
from paperdesk.scheduler.model_control import Chosen
from paperdesk.scheduler.model_state import latest_choice
from paperdesk.signals.model import SavedModel
from paperdesk.signals.storage import describe, find_fit
from paperdesk.signals.transfer import write_archive
from paperdesk.store.accounts import all_accounts, find_account
from paperdesk.store.changes import changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.listings import list_models
from paperdesk.workspace import Home, Workspace


@documented
def retrain_model(
    account: AccountLike,
    *,
    sleeve: str | None = None,
    device: str | None = None,
    jobs: int | None = None,
    home: Home = None,
) -> pd.Series:
    """Train a live account's model now, on data up to its last booked close. Returns the new fit.

    The account uses this fit from its next decision, until a scheduled retraining has later data. If the
    account was pinned to another fit, the pin ends.

    >>> paperdesk.retrain_model("paper")["hash"]

    Parameters
    ----------
    sleeve
        In a blend, the name of the sleeve that the model belongs to.
    device
        Where to train: "auto", "cpu", "cuda" or "mps". By default, the account's device is used.
    """
    found = Account.of(account, home)
    return _chosen(model_control.retrain(found.workspace, found.name, device, jobs, sleeve))


@documented
def use_model(account: AccountLike, model: str, *, sleeve: str | None = None, home: Home = None) -> pd.Series:
    """Pin a live account to a fit (a trained model), for example to roll back. Returns that fit.

    Scheduled retraining does not replace a pinned fit. The pin ends when you call `unpin_model`, choose
    another fit, or change the model's settings or code. A fit never trades on days that it learned from,
    so the result's `in_use_from` gives the first day on which it decides.

    >>> paperdesk.use_model("paper", "3fa9c1")

    Parameters
    ----------
    model
        A hash that `models` lists, or enough of its first characters to identify it.
    sleeve
        In a blend, the name of the sleeve that the model belongs to.
    """
    found = Account.of(account, home)
    return _chosen(model_control.pin(found.workspace, found.name, model, sleeve))


@documented
def unpin_model(account: AccountLike, *, sleeve: str | None = None, home: Home = None) -> None:
    """Return a live account to its scheduled fits, from its next decision.

    >>> paperdesk.unpin_model("paper")

    Parameters
    ----------
    sleeve
        In a blend, the name of the sleeve that the model belongs to.
    """
    found = Account.of(account, home)
    model_control.unpin(found.workspace, found.name, sleeve)


@documented
def export_model(model: str | Account, out: str | os.PathLike[str], *, home: Home = None) -> pd.DataFrame:
    """Write fits to one zip file, for `import_model` on another machine. Returns a row for each fit.

    >>> paperdesk.export_model("3fa9c1", "lstm.zip")

    Parameters
    ----------
    model
        A fit's hash, or its first characters. An account stands for every fit that it has used or is
        about to use.
    out
        The file to write, which must not exist yet.
    """
    workspace, name = (Workspace.at(home), model) if isinstance(model, str) else locate(model, home)
    path = Path(out).expanduser().absolute()
    if path.exists():
        raise InputError(f"{path} exists already. Name a new file.")
    fits = _fits_named(workspace, name or "")
    write_archive(workspace, fits, path)
    return _table(fits)


@documented
def import_model(
    file: str | os.PathLike[str],
    *,
    account: AccountLike | None = None,
    sleeve: str | None = None,
    cutoff: DateLike = None,
    home: Home = None,
) -> pd.DataFrame:
    """Import exported fits, or your own weights. Returns a row for each fit, with the newest last.

    Backtests and scheduled retraining then reuse an exported fit instead of training, if their settings,
    seed and training data are the same.

    >>> paperdesk.import_model("mine.safetensors", account="paper", cutoff="2022-06-30")

    Parameters
    ----------
    file
        A file that `export_model` wrote, or a safetensors file, of at most 2 GB.
    account
        A live account to pin to the file's newest fit, as `use_model` does. It is required for your
        own weights.
    sleeve
        In a blend, the name of the sleeve that the model belongs to.
    cutoff
        For your own weights, the last day of data that their training used, including labels and
        validation data.
    """
    (workspace, name), last = locate(account, home), date_range(None, cutoff)[1]
    fits, chosen = model_control.import_file(
        workspace, Path(file).expanduser().absolute(), name, last, sleeve
    )
    first_days = [*[None] * (len(fits) - 1), chosen and chosen.first_day]
    return _table(fits).assign(in_use_from=pd.to_datetime(first_days))


def _fits_named(workspace: Workspace, name: str) -> list[SavedModel]:
    with Ledger.open(workspace) as ledger:
        if name not in {account.name for account in all_accounts(ledger)}:
            return [find_fit(workspace, name, "account or model")]
        account = find_account(ledger, name)
        hashes, asked = list(list_models(ledger, account)["hash"]), latest_choice(changes_of(ledger, account))
    if asked and "hash" in asked.details:
        hashes.append(asked.details["hash"])
    if not hashes:
        raise InputError(f"{name!r} has decided with no model. Name another account, or a model's hash.")
    return [describe(workspace, each) for each in dict.fromkeys(hashes)]


def _table(fits: Sequence[SavedModel]) -> pd.DataFrame:
    rows = [(fit.hash, fit.name, pd.Timestamp(fit.cutoff), len(fit.members), fit.device) for fit in fits]
    return pd.DataFrame(rows, columns=["hash", "name", "cutoff", "members", "device"])


def _chosen(chosen: Chosen) -> pd.Series:
    return _table([chosen.fit]).assign(in_use_from=pd.Timestamp(chosen.first_day)).iloc[0].rename(None)
