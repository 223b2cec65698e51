"""Macro series as they were known on each day."""

from functools import cached_property

import numpy as np
import pandas as pd

from paperdesk.arrays import Bools, Days, Floats, read_only
from paperdesk.errors import unknown_name

# Series that can stand for the bill rate, best first, with the factor that makes each annual.
BILL_RATES = {"dtb3": 1, "tb3ms": 1, "tbl": 1, "rf_daily": 252, "rf": 12}
_ON_TIME = 10.0  # days by which a value may follow the end of its period
_MOST_OVERDUE = 90.0  # days, after which a series has ended; some are published two months late
_A_MONTH = 31


class Macro:
    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows.dropna(subset="value")

    @cached_property
    def _releases(self) -> dict[str, tuple[Days, Days, Floats]]:
        """Each series' known dates, period ends and values, in order of release."""
        return {
            name: (
                rows["known"].to_numpy().astype("M8[D]"),
                rows["date"].to_numpy().astype("M8[D]"),
                read_only(rows["value"].to_numpy(float, copy=True)),
            )
            for name, rows in self._rows.sort_values(["known", "date"]).groupby("series")
        }

    def names(self, day: np.datetime64) -> list[str]:
        return [name for name, (known, _, _) in self._releases.items() if known[0] <= day]

    def series(self, name: str, day: np.datetime64) -> pd.Series:
        """The values public by that day's close, by the end of the period that each measures."""
        if name not in self.names(day):
            raise unknown_name(f"macro series, known by {day},", name, self.names(day))
        known, periods, values = self._releases[name]
        count = known.searchsorted(day, side="right")
        series = pd.Series(values[:count], pd.DatetimeIndex(periods[:count], name="date"), name=name)
        return series[~series.index.duplicated(keep="last")].sort_index()

    def latest(self, name: str, days: Days) -> Floats:
        """For each day, the value of the newest period then public; NaN before the first."""
        if name not in self._releases:
            return np.full(len(days), np.nan)
        return self._newest(name, days)[0]

    def risk_free(self, days: Days) -> Floats:
        """The annual bill rate known on each day; 0 where there is none, or only one that has ended."""
        return np.nan_to_num(self._bill_rate(days))

    def bill_rate_has_ended(self, days: Days) -> Bools:
        """Whether there was a bill rate by each day, but none recent enough to use."""
        starts = [self._releases[name][0][0] for name in BILL_RATES if name in self._releases]
        if not starts:
            return np.zeros(len(days), bool)
        ended: Bools = np.isnan(self._bill_rate(days)) & (days >= min(starts))
        return ended

    def _bill_rate(self, days: Days) -> Floats:
        """The best series that is up to date; failing that, the one that is least overdue."""
        rate, least_overdue = np.full(len(days), np.nan), np.full(len(days), _MOST_OVERDUE)
        for name, factor in reversed(BILL_RATES.items()):
            if name in self._releases:
                values, next_due = self._newest(name, days)
                overdue = np.maximum(days.astype(np.intp) - next_due, _ON_TIME)
                better = overdue <= least_overdue
                rate[better], least_overdue[better] = values[better] * factor, overdue[better]
        return rate

    def _newest(self, name: str, days: Days) -> tuple[Floats, Floats]:
        """For each day, the newest period's value, and the day number on which the next period ends."""
        known, periods, values = self._releases[name]
        newest = periods == np.maximum.accumulate(periods)
        ends, period_of = np.unique(periods[newest].astype(np.intp), return_inverse=True)
        next_due = ends + np.append(_A_MONTH, np.diff(ends))
        public = known[newest].searchsorted(days, side="right")
        return np.append(np.nan, values[newest])[public], np.append(np.nan, next_due[period_of])[public]
