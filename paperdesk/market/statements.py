"""A field's statements, and which of them was in force on each day."""

from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Array, Bools, Floats, Ints

_SPAN = 1 << 20  # more than any two dates are apart, so that a column and a day make one sortable key
_DAYS_A_MONTH = 365.25 / 12
_PERIOD_SLACK = 35  # days by which a fiscal quarter may miss the calendar's: some have 12 weeks, some 17


class Statements(NamedTuple):
    """A field's values. Dates are days since 1970, and `expires` is the first day without the value."""

    columns: Array
    periods: Array
    known: Array
    expires: Array
    values: Floats

    def take(self, which: Ints | Bools) -> "Statements":
        return Statements(*(part[which] for part in self))


def months_later(days: Array, months: int) -> Array:
    """The same day of a later month, as days since 1970. A month's last day stays its last."""
    dates = days.astype("M8[D]")
    month = dates.astype("M8[M]")
    last = (month + months + 1).astype("M8[D]") - 1
    same_day = (month + months).astype("M8[D]") + (dates - month.astype("M8[D]"))
    ends_month = (dates + 1).astype("M8[M]") > month
    later: Array = np.where(ends_month, last, np.minimum(same_day, last)).astype(np.int32)
    return later


def keys_of(groups: Array, days: Array) -> Ints:
    """Numbers that sort by group, then by day."""
    keys: Ints = groups.astype(np.intp) * _SPAN + days + _SPAN // 2
    return keys


class Timeline:
    """What one field was in each column on each day: the latest statement of the newest period.

    With `months_earlier`, it is the latest statement of the period so long before the newest.
    """

    def __init__(self, statements: Statements, width: int, months_earlier: int = 0) -> None:
        periods = keys_of(statements.columns, statements.periods)
        order = np.lexsort((periods, keys_of(statements.columns, statements.known)))
        told, periods = statements.take(order), periods[order]
        is_newest = periods == np.maximum.accumulate(periods)
        newest = np.maximum.accumulate(np.where(is_newest, np.arange(len(order)), 0))
        keys = keys_of(told.columns, told.known)
        changes = np.flatnonzero(np.diff(keys, append=np.iinfo(np.intp).max))  # each day's last statement
        newest, keys = newest[changes], keys[changes]
        values = told.values[newest]
        if months_earlier and len(changes):
            values = _earlier_values(told, periods[newest], told.known[changes], months_earlier)
        ends = keys_of(told.columns[newest], told.expires[newest])
        values[ends <= keys] = np.nan
        lapses = (ends > keys) & (ends < np.append(keys[1:], np.iinfo(np.intp).max))
        blanks = np.concatenate([np.arange(width) * _SPAN, ends[lapses]])  # every column starts blank
        order = np.argsort(keys := np.concatenate([keys, blanks]), kind="stable")
        self._keys = keys[order]
        self._values = np.concatenate([values, np.full(len(blanks), np.nan)])[order]
        self._width = width

    @property
    def nbytes(self) -> int:
        return self._keys.nbytes + self._values.nbytes

    def on(self, days: Array) -> Floats:
        """The values on those rising days. Shape (days, width)."""
        columns = np.arange(self._width)
        first, last = (self._keys.searchsorted(keys_of(columns, day), "right") - 1 for day in days[[0, -1]])
        counts = last - first
        changes = np.arange(counts.sum()) + np.repeat(last + 1 - counts.cumsum(), counts)
        changed, day = np.divmod(self._keys[changes], _SPAN)
        in_force = np.zeros((len(days), self._width), np.int32)
        in_force[0] = first
        np.maximum.at(in_force, (days.searchsorted(day - _SPAN // 2), changed), changes.astype(np.int32))
        np.maximum.accumulate(in_force, axis=0, out=in_force)
        return self._values[in_force]


def _earlier_values(told: Statements, newest: Ints, days: Array, months: int) -> Floats:
    """For each day, the latest statement of the known period that is nearest to `months` before `newest`."""
    periods, first, period_of = np.unique(keys_of(told.columns, told.periods), True, True)
    first_known, wanted = told.known[first], newest - round(months * _DAYS_A_MONTH)
    slack = _PERIOD_SLACK if months >= 3 else _DAYS_A_MONTH / 2
    found, distance = np.full(len(days), -1), np.full(len(days), slack + 1.0)
    for step in (-1, 1):
        asking, at = np.arange(len(days)), periods.searchsorted(wanted) + min(step, 0)
        while len(asking):  # walks past the periods that were not yet known
            gap = abs(periods.take(at, mode="clip") - wanted[asking])
            near = (at >= 0) & (at < len(periods)) & (gap < distance[asking])
            asking, at, gap = asking[near], at[near], gap[near]
            known = first_known[at] <= days[asking]
            found[asking[known]], distance[asking[known]] = at[known], gap[known]
            asking, at = asking[~known], at[~known] + step
    order = np.argsort(period_of, kind="stable")
    latest = keys_of(period_of, told.known)[order].searchsorted(keys_of(found, days), "right") - 1
    return np.where(found >= 0, told.values[order[latest]], np.nan)
