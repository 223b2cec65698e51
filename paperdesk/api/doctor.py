"""`doctor`: checks of this machine and, on request, of what Paperdesk assumes about outside services."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.data.pull.recipe import Recipe
from paperdesk.dates import utc_time
from paperdesk.docstrings import documented
from paperdesk.errors import PaperdeskError, counted
from paperdesk.market.calendar import last_closed_session
from paperdesk.signals.devices import present_gpus, trial_fault
from paperdesk.store.ledger import Ledger, ledger_was_made, needs_upgrade
from paperdesk.workspace import Home, Workspace

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_LEAST_FREE = 1e9  # bytes: a first pull and its panels take a few hundred million
_CLOCK_SLACK = timedelta(minutes=1)

Check = Callable[[], str]  # says what it found, or raises PaperdeskError


@documented
def doctor(*, services: bool = False, now: datetime | None = None, home: Home = None) -> pd.DataFrame:
    """Check the workspace, clock, disk and device. Returns `check, status, detail`, a row for each.

    A status is "ok", "failed" or "skipped". Nothing is changed, and by default no service is called.

    Parameters
    ----------
    services : bool
        Also make a small read-only call to each service that is configured, and name any assumption about
        it that fails. It never places an order or sends an alert.
    now : datetime, optional
        Take this for the machine's time. It needs a time zone.

    Examples
    --------
    >>> paperdesk.doctor(services=True)
    """
    workspace = Workspace.at(home)
    datasets = [DataSet(workspace, name) for name in workspace.dataset_names()]
    checks: dict[str, Check] = {
        "workspace": partial(_workspace, workspace),
        "ledger": partial(_ledger, workspace),
        **{f"data {dataset.name}": partial(_dataset, dataset) for dataset in datasets},
        "clock": partial(_clock, workspace, utc_time(now)),
        "disk": partial(_disk, workspace),
        "device": _device,
    }
    if services:
        from paperdesk.api.service_checks import service_checks

        checks |= service_checks(list(_recipes(datasets)), partial(utc_time, now))
    rows = [(name, *_outcome(check)) for name, check in checks.items()]
    if not services:
        rows.append(("services", "skipped", "--services makes a small read-only call to each."))
    return pd.DataFrame(rows, columns=["check", "status", "detail"])


def _outcome(check: Check) -> tuple[str, str]:
    try:
        return "ok", check()
    except (PaperdeskError, OSError) as error:
        return "failed", str(error)
    except (LookupError, TypeError, ValueError) as error:
        return "failed", f"The answer does not have the form that Paperdesk assumes ({error!r})."


def _recipes(datasets: list[DataSet]) -> Iterator[Recipe]:
    for dataset in datasets:
        try:
            recipe = Recipe.of(dataset.version())
        except PaperdeskError:  # its own check reports that
            continue
        if recipe:
            yield recipe


def _nearest_folder(workspace: Workspace) -> str:
    return str(next(path for path in (workspace.root, *workspace.root.parents) if path.exists()))


def _workspace(workspace: Workspace) -> str:
    try:
        tempfile.TemporaryFile(dir=_nearest_folder(workspace)).close()
    except OSError as error:
        raise PaperdeskError(
            f"{workspace.root} cannot be written: {error.strerror}. Set PAPERDESK_HOME to a folder that can."
        ) from None
    return f"{workspace.root} can be {'written' if workspace.root.exists() else 'created'}."


def _ledger(workspace: Workspace) -> str:
    if not ledger_was_made(workspace):
        return "There is none yet."
    if needs_upgrade(workspace):
        return "It is from an earlier release. The next command backs it up and upgrades it."
    with Ledger.open(workspace, reading=True) as ledger:
        if not ledger.is_intact():
            raise PaperdeskError(f"The ledger {workspace.ledger} is damaged. Restore it from a backup.")
    return "It passes SQLite's check."


def _dataset(dataset: DataSet) -> str:
    dataset.check_files()
    return f"Every file of its {counted(dataset.latest_number(), 'version')} can be read."


def _clock(workspace: Workspace, now: datetime) -> str:
    """Without a service to ask, only a clock that has gone back can be found out."""
    files = [*workspace.root.glob("ledger.sqlite"), *workspace.datasets.glob("*/versions/*.json")]
    written = datetime.fromtimestamp(max((os.path.getmtime(file) for file in files), default=0), UTC)
    if written > now + _CLOCK_SLACK:
        raise PaperdeskError(
            f"It is {now:%F %H:%M} UTC by this machine, but the workspace was written at {written:%F %H:%M}. "
            "Set the clock."
        )
    local = now.astimezone(ZoneInfo("America/New_York"))
    return f"It is {local:%F %H:%M} in New York. The last session was {last_closed_session('XNYS', now)}."


def _disk(workspace: Workspace) -> str:
    free = shutil.disk_usage(_nearest_folder(workspace)).free
    if free < _LEAST_FREE:
        raise PaperdeskError(f"Only {free / 1e6:,.0f} MB are free. Make room for at least 1 GB.")
    return f"{free / 1e9:,.1f} GB are free."


def _device() -> str:
    try:
        import torch
    except ImportError:
        return "PyTorch is not installed, so only strategies without a network can run."
    batch = torch.linspace(-1, 1, 160).reshape(5, 8, 4)

    def loss(network: "Module", device: str) -> "Tensor":
        return torch.square(network(batch.to(device))[0]).mean()

    for gpu in present_gpus():
        with torch.random.fork_rng(devices=[]):
            fault = trial_fault(lambda: torch.nn.LSTM(4, 8, 2), loss, gpu)
        if fault:
            raise PaperdeskError(
                f"The {gpu} device failed a trial of a small LSTM: {fault}. Use --device cpu."
            )
        return f"The {gpu} device gives the CPU's gradients for a small LSTM."
    return f"PyTorch {torch.__version__} finds no GPU, so networks train on the CPU."
