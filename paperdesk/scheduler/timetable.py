"""When an account should next run, and whether its data has kept up with its clock."""

from datetime import date, datetime, timedelta

import numpy as np

from paperdesk.data.dataset import Version
from paperdesk.market.calendar import closes_around, last_closed_session, sessions
from paperdesk.market.tables import About

_AFTER_CLOSE = timedelta(minutes=30)  # vendors need a while to settle a day's bar
_PATIENCE = timedelta(hours=2)
_FIRST_RETRY, _LAST_RETRY = timedelta(minutes=10), timedelta(hours=1)
_MONTHLY_LAG = timedelta(days=10)


def runs_around(calendar: str, now: datetime) -> tuple[datetime, datetime]:
    """The latest run after a close, and the next."""
    ready = closes_around(calendar, now) + _AFTER_CLOSE
    after = ready.searchsorted(now, "right")
    return ready.iloc[after - 1].to_pydatetime(), ready.iloc[after].to_pydatetime()


def next_retry(last_run: datetime, now: datetime) -> datetime:
    """Quickly after a close, then less often."""
    return now + min(max(now - last_run, _FIRST_RETRY), _LAST_RETRY)


def patience_ends(calendar: str, last_run: datetime, last_day: date | None) -> datetime | None:
    """Until when late bars may still come by themselves: only if they are the newest session's alone."""
    session_before = last_closed_session(calendar, last_run - 2 * _AFTER_CLOSE)
    return last_run + _PATIENCE if last_day == session_before else None


def reaches(about: About, last_bar: date, end: date) -> bool:
    """Whether no further bar can come on or before `end`, which need not be a session."""
    known = sessions(about.calendar, last_bar.year - 1, last_bar.year + 1)
    if about.frequency == "monthly":
        coming = known[known.searchsorted((np.datetime64(last_bar, "M") + 2).astype("M8[D]")) - 1]
    else:
        coming = known[known.searchsorted(np.datetime64(last_bar), "right")]
    return bool(coming > np.datetime64(end))


def staleness(version: Version, last_bar: date, due: date) -> str | None:
    """What is wrong, if the data should have bars up to `due` and has not."""
    if last_bar >= due:
        return None
    if version.about.frequency == "monthly":
        expected = np.datetime64(due - _MONTHLY_LAG, "M") - 1
    else:
        known = sessions(version.about.calendar, due.year - 1, due.year + 1)
        expected = known[known.searchsorted(np.datetime64(due), "right") - 1]
    if np.datetime64(last_bar) >= expected:
        return None
    return (
        f"Data set {version.name!r} is stale: it ends on {last_bar} and has no bars for {expected}. "
        "Pull or import them, unless the exchange was shut."
    )
