"""Days on which most of the universe has stopped, and sessions that the data lacks altogether."""

from datetime import date

import numpy as np

from paperdesk.arrays import Array, Bools, Days, Ints
from paperdesk.market.calendar import sessions
from paperdesk.market.tables import About

LONGEST_STOP = 365  # days, after which those that still trade count as the universe
_FEWEST = 3  # of two stocks, one may well end
_RECENT_BARS = {"daily": 15, "monthly": 2}  # a universe that takes longer to halve is shrinking
_FEWEST_HOLIDAYS = 4  # so many in a row include one that other exchanges lack
_FIRST_HOLIDAYS = np.datetime64("1970-01-01")  # the calendars know no yearly holiday before


def count_bars_lost(has_bar: Bools) -> Ints:
    """For each row, how many securities had a bar the day before and have none now."""
    bits = np.packbits(has_bar, axis=1)
    return np.append(0, _bits_set(bits[:-1] & ~bits[1:]))


def _bits_set(bits: Array) -> Ints:
    """In each row. Packed flags are counted ten times faster."""
    counts: Ints = np.bitwise_count(bits).sum(axis=1, dtype=np.intp)
    return counts


def find_stops(has_bar: Bools, members: Bools, dates: Days, about: About) -> Ints:
    """A line for each time that most of the members that had bars of late had none.

    It holds the fullest recent row, the stop's first row, the first row after it, and whether the bars ever
    came back. Whether a row is inside a stop depends on no later row.
    """
    counts = _bits_set(np.packbits(has_bar, axis=1) & np.packbits(members, axis=1))
    recent = _RECENT_BARS[about.frequency]
    fullest = np.lib.stride_tricks.sliding_window_view(np.pad(counts, (recent, 0)), len(counts))[:-1].max(0)

    def is_stopped(row: int, full_row: int) -> bool:
        # Those that the data says have left, by an event or their membership, are not missed.
        expected = np.count_nonzero(has_bar[full_row] & members[full_row] & members[row])
        return bool(2 * counts[row] < expected and (expected - counts[row] >= _FEWEST or not counts[row]))

    stops, free_from, accepted_from = [], 0, 0
    for first in np.flatnonzero(2 * counts < fullest).tolist():
        if first < free_from or first <= accepted_from:
            continue
        full_row = first - 1 - int(counts[max(first - recent, accepted_from) : first][::-1].argmax())
        if is_stopped(first, full_row):
            back = next((row for row in range(first, len(dates)) if not is_stopped(row, full_row)), None)
            free_from = min(back or len(dates), int(dates.searchsorted(dates[first] + LONGEST_STOP, "right")))
            accepted_from = accepted_from if free_from == back else free_from
            stops.append((full_row, first, free_from, back is not None))
    return np.array(stops, np.intp).reshape(-1, 4)


def missing_sessions(dates: Days, about: About, since: date) -> Days:
    """The sessions from that day to the last date that have no bar; of monthly data, the months' ends."""
    first = np.datetime64(since, "D")
    if about.frequency == "monthly":
        months = np.arange(first.astype("M8[M]"), dates[-1].astype("M8[M]"))
        ends: Days = (np.setdiff1d(months, dates.astype("M8[M]")) + 1).astype("M8[D]") - 1
        return ends
    absent = np.setdiff1d(np.arange(first, dates[-1]), dates)
    if not len(absent) or (about.calendar == "XNYS" and not np.is_busday(absent).any()):
        return dates[:0]  # without loading the calendar
    known = sessions(about.calendar, since.year, dates[-1].item().year + 1)
    return np.intersect1d(known, absent)


def find_skipped_sessions(dates: Days, known: Days, about: About) -> Days:
    """The `known` sessions between the first and last of the dates that are not among them.

    There are none unless the dates keep the calendar's holidays, since else they are another exchange's.
    """
    days = np.arange(max(dates[0], _FIRST_HOLIDAYS), dates[-1])
    is_session, has_bars = (np.isin(days.view(np.int64), some.view(np.int64)) for some in (known, dates))
    if about.calendar != "24/7":
        holidays, years = np.is_busday(days) & ~is_session, days.astype("M8[Y]").view(np.int64)
        if holidays.sum() < _FEWEST_HOLIDAYS or has_bars[holidays].mean() > 0.1:
            return dates[:0]
        is_session &= np.isin(years, years[holidays])  # in years that it lacks, a calendar has every weekday
    skipped: Days = days[is_session & ~has_bars]
    return skipped
