"""Exchange sessions, the ends of weeks and months, and the frequency and calendar that bars' dates show."""

from __future__ import annotations

from datetime import date, datetime
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from paperdesk.arrays import Bools, Days, Ints
from paperdesk.errors import InputError, unknown_name

if TYPE_CHECKING:  # models import this module on machines that have no pyarrow
    from paperdesk.market.tables import About, Frequency

Schedule = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]
_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
FIRST_MODERN_YEAR = 1953  # New York traded on Saturdays before, which the calendars do not know
_ENOUGH_GAPS = 10


@lru_cache(maxsize=16)
def exchange(name: str, first_year: int, last_year: int) -> Any:
    """The exchange_calendars calendar over those years, or as many of them as it knows."""
    import exchange_calendars

    if name not in exchange_calendars.get_calendar_names():
        raise unknown_name("calendar", name, exchange_calendars.get_calendar_names())
    start, end = pd.Timestamp(first_year, 1, 1), pd.Timestamp(last_year, 12, 31)
    try:
        return exchange_calendars.get_calendar(name, start=start, end=end)
    except ValueError:
        known = exchange_calendars.get_calendar(name)
        start, end = max(start, known.bound_min() or start), min(end, known.bound_max() or end)
        return exchange_calendars.get_calendar(name, start=start, end=end) if start < end else known


@cache
def calendars_installed_at() -> int:
    """A time that changes with an upgrade of exchange_calendars, which this does not load."""
    found = find_spec("exchange_calendars")
    return Path(found.origin).stat().st_mtime_ns if found and found.origin else 0


def sessions(name: str, first_year: int, last_year: int) -> Days:
    """Trading days; every weekday in the years that the calendar does not cover."""
    known = exchange(name, first_year, last_year).sessions.to_numpy().astype("M8[D]")
    days: Days = np.arange(f"{first_year}-01-01", f"{last_year + 1}-01-01", dtype="M8[D]")
    years = days.astype("M8[Y]")
    covered = (years >= known[0].astype("M8[Y]")) & (years <= known[-1].astype("M8[Y]"))
    return days[np.where(covered, np.isin(days, known), np.is_busday(days))]


def sessions_after(day: date, about: About) -> Days:
    """The days on which bars are to come, through the next year."""
    days = sessions(about.calendar, day.year, day.year + 1)
    if about.frequency == "monthly":
        months = days.astype("M8[M]")
        days = days[(months != np.roll(months, -1)) & (months > np.datetime64(day, "M"))]
    return days[days.searchsorted(np.datetime64(day), "right") :]


def closes_around(name: str, moment: datetime) -> pd.Series:
    """Closing times (UTC) by session, from the year before the moment to the year after."""
    return exchange(name, moment.year - 1, moment.year + 1).closes


def last_closed_session(name: str, moment: datetime) -> date:
    closes = closes_around(name, moment)
    session: date = closes.index[closes <= moment][-1].date()
    return session


def period_numbers(days: Days, schedule: Schedule) -> Ints:
    if schedule == "daily":
        return days.astype(np.intp)
    if schedule == "weekly":
        return (days.astype(np.intp) + 3) // 7  # day 0 was a Thursday
    return days.astype("M8[M]").astype(np.intp) // _MONTHS[schedule]


def closes_period(days: Days, schedule: Schedule, about: About, known: Days | None = None) -> Bools:
    """Whether the calendar has no later session in each day's period. Later bars are never consulted.

    `known` has the sessions up to the end of the next year, which spares loading the calendar.
    """
    if schedule == "daily":
        return np.ones(len(days), bool)
    if about.frequency == "monthly":
        following = (days.astype("M8[M]") + 1).astype("M8[D]") + 7
    else:
        if known is None:
            known = sessions(about.calendar, days[0].item().year, days[-1].item().year + 1)
        following = known[known.searchsorted(days, side="right")]
    ends: Bools = period_numbers(following, schedule) != period_numbers(days, schedule)
    return ends


def decision_days(days: Days, schedule: Schedule, about: About, known: Days | None = None) -> Bools:
    """One day a period: its last session or, where the data lacks that, the next day with data."""
    periods, ends = period_numbers(days, schedule), closes_period(days, schedule, about, known)
    same_period = periods[1:] == periods[:-1]
    due = ends.copy()
    due[1:] &= ~(same_period & ends[:-1])
    due[1:] |= ~same_period & ~ends[:-1]
    return due


def frequency_of(symbol: str, days: Ints) -> Frequency | None:
    """None where there are too few bars to tell."""
    gaps = np.diff(days[:260])
    # The last month may be unfinished.
    if len(gaps) > 1 and np.median(gaps) > 20 and np.diff(days.astype("M8[D]").astype("M8[M]")).min() == 1:
        return "monthly"
    if len(gaps) and gaps.min() < 3:
        return "daily"
    if len(gaps) < _ENOUGH_GAPS:
        return None
    if np.diff(days).min() < 3 and np.median(np.diff(days)) < 5:
        return "daily"
    raise InputError(
        f"{symbol}'s bars are about {np.median(gaps):.0f} days apart. Import daily bars, or one bar a month."
    )


def calendar_of(days: Ints, bars: Ints | None = None) -> str:
    """XNYS, unless most symbols trade at weekends (24/7) or on American holidays (24/5).

    `bars` says how many there are on each of the days, if not one.
    """
    modern = days >= np.datetime64(str(FIRST_MODERN_YEAR), "D").astype(int)
    if not len(days := days[modern]):
        return "XNYS"
    counts = np.bincount(days - days.min(), None if bars is None else bars[modern])
    busiest_nearby = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 3), 7).max(axis=1)
    dates = pd.DatetimeIndex((np.arange(len(counts)) + days.min()).astype("M8[D]")[busiest_nearby > 0])
    traded = (2 * counts > busiest_nearby)[busiest_nearby > 0]
    weekday, month, day = dates.day_of_week, dates.month, dates.day
    if traded[weekday > 4].sum() > 0.3 * (weekday > 4).sum():
        return "24/7"
    independence_day = (month == 7) & (day == 4) & (weekday < 5)
    labor_day = (month == 9) & (day <= 7) & (weekday == 0)
    thanksgiving = (month == 11) & (day >= 22) & (day <= 28) & (weekday == 3)
    holidays = traded[independence_day | labor_day | thanksgiving]
    return "24/5" if 2 * holidays.sum() > len(holidays) else "XNYS"
