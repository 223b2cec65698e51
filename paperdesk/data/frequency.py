"""What the dates of bars say about their frequency and their calendar."""

import numpy as np
import pandas as pd

from paperdesk.arrays import Ints
from paperdesk.errors import InputError
from paperdesk.market.tables import Frequency

FIRST_MODERN_YEAR = 1953  # New York traded on Saturdays before, which the calendars do not know
_ENOUGH_GAPS = 10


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
