"""Looking after live accounts."""

import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.dates import to_date, utc_time
from paperdesk.engine.records import ChangeKind
from paperdesk.scheduler.control import request, set_from
from paperdesk.scheduler.outside.reconciliation import settle
from paperdesk.scheduler.runner import Progress, Runner, only_runner
from paperdesk.scheduler.status import account_status
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Home, Workspace


def status(account: str | None = None, *, now: datetime | None = None, home: Home = None) -> pd.DataFrame:
    """One row a live account: its last day, next run, model age in days, and any trouble."""
    with Ledger.open(Workspace.at(home)) as ledger:
        return account_status(ledger, now, account)


def halt(account: str | None = None, *, reason: str = "on request", home: Home = None) -> pd.DataFrame:
    """Cancel an account's open orders, or every account's, and place no more. Positions stay."""
    return _request("halt", account, home, reason)


def resume(account: str | None = None, *, home: Home = None) -> pd.DataFrame:
    """Lift a halt, or every one. A decision that it stopped is made on the next day."""
    return _request("resume", account, home)


def close_account(name: str, *, home: Home = None) -> pd.DataFrame:
    """Close an account's positions, then retire it. Its record stays."""
    return _request("close", name, home)


def _request(kind: ChangeKind, name: str | None, home: Home, reason: str = "") -> pd.DataFrame:
    names = request(Workspace.at(home), kind, name, reason or "on request")
    table = status(home=home)
    return table.loc[table["account"].isin(names), ["account", "status", "last_day"]].reset_index(drop=True)


def set_account(
    name: str,
    *,
    start: date | str | None = None,
    settings: Mapping[str, Any] | None = None,
    home: Home = None,
    **options: Any,
) -> pd.Series:
    """Change limits, costs or strategy settings from `start` on, or the next day. None restores a default."""
    day = to_date(start) if start else None
    return pd.Series(set_from(Workspace.at(home), name, options, settings or {}, day), dtype=object)


def settle_account(name: str, *, home: Home = None) -> pd.DataFrame:
    """Accept what the broker holds, and lift the halt. Returns the positions that differed."""
    with Ledger.open(workspace := Workspace.at(home)) as ledger:
        return settle(ledger, workspace, name)


def verify(account: str, *, home: Home = None) -> pd.DataFrame:
    """Replay the account. One row a cause of difference, earliest first; empty where there is none.

    A row whose `as_known` is False is about data revised afterwards: the account did right by what it knew.
    """
    from paperdesk.scheduler.verify.causes import verify_account

    return verify_account(Workspace.at(home), account)


def backup(out: str | os.PathLike[str] | None = None, *, home: Home = None) -> Path:
    """Copy the workspace, even while it runs, to a folder that is itself a workspace."""
    from paperdesk.store.backups import back_up

    return back_up(Workspace.at(home), Path(out) if out else None)


def run_once(
    as_of: date | str | None = None,
    *,
    account: str | None = None,
    now: datetime | None = None,
    jobs: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """Process the days that are due. `as_of` hides everything after that day's close. One row an account."""
    runner = _runner(as_of, now, jobs, home)
    with only_runner(runner.workspace):
        done = runner.run(None if account is None else [account])
    return pd.DataFrame(map(asdict, done), columns=[field.name for field in fields(Progress)])


def dry_run(
    as_of: date | str | None = None,
    *,
    account: str | None = None,
    now: datetime | None = None,
    jobs: int | None = None,
    home: Home = None,
) -> pd.DataFrame:
    """The orders that `run_once` would end with. Data is pulled, but nothing is booked or sent."""
    return _runner(as_of, now, jobs, home).dry_run(None if account is None else [account])


def run(*, jobs: int | None = None, home: Home = None) -> None:
    """Process what is due, then do so again after each close, until SIGTERM or Ctrl-C."""
    from paperdesk.scheduler.clock import serve

    serve(_runner(None, None, jobs, home))


def _runner(as_of: date | str | None, now: datetime | None, jobs: int | None, home: Home) -> Runner:
    now = now and utc_time(now)  # refused before any account runs
    day = None if as_of is None else to_date(as_of)
    return Runner(Workspace.at(home), lambda: utc_time(now), jobs, day)
