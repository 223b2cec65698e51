"""Running the live accounts."""

from dataclasses import asdict, fields
from datetime import date, datetime

import pandas as pd

from paperdesk.dates import to_date, utc_time
from paperdesk.scheduler.runner import Progress, Runner, only_runner
from paperdesk.workspace import Home, Workspace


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
