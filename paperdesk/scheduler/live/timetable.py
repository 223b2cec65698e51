"""When an account should next run, and whether its data has kept up with its clock."""

from datetime import date, datetime, timedelta

import numpy as np

from paperdesk.market.calendar import closes_around, sessions
from paperdesk.market.market import Market

AFTER_CLOSE = timedelta(minutes=30)  # vendors need a while to settle a day's bar
PATIENCE = timedelta(hours=2)  # with late data, before it needs a person
_FIRST_RETRY, _LAST_RETRY = timedelta(minutes=10), timedelta(hours=1)
_MONTHLY_LAG = 10  # days


def runs_around(calendar: str, now: datetime) -> tuple[datetime, datetime]:
    """The latest run after a close, and the next."""
    ready = closes_around(calendar, now) + AFTER_CLOSE
    after = ready.searchsorted(now, "right")
    return ready.iloc[after - 1].to_pydatetime(), ready.iloc[after].to_pydatetime()


def next_run(calendar: str, now: datetime, retry: bool) -> datetime:
    """Retries come quickly after a close, then less often."""
    last, coming = runs_around(calendar, now)
    return min(coming, now + min(max(now - last, _FIRST_RETRY), _LAST_RETRY)) if retry else coming


def reaches(market: Market, end: date) -> bool:
    """Whether no further bar can come on or before that day, which need not be a session."""
    last = market.date(-1)
    known = sessions(market.about.calendar, last.year, last.year + 1)
    if market.about.frequency == "monthly":
        coming = known[known.searchsorted((np.datetime64(last, "M") + 2).astype("M8[D]")) - 1]
    else:
        coming = known[known.searchsorted(np.datetime64(last), "right")]
    return bool(coming > np.datetime64(end))


def staleness(market: Market, name: str, through: date) -> str | None:
    """What is wrong, if the data should have bars up to that day and has not."""
    if market.about.frequency == "monthly":
        expected = np.datetime64(through - timedelta(_MONTHLY_LAG), "M") - 1
    else:
        known = sessions(market.about.calendar, through.year - 1, through.year + 1)
        expected = known[known.searchsorted(np.datetime64(through), "right") - 1]
    if market.dates[-1] >= expected:
        return None
    return (
        f"Data set {name!r} is stale: it ends on {market.date(-1)} and has no bars for {expected}. "
        "Pull or import them, unless the exchange was shut."
    )
