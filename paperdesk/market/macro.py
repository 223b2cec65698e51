"""Macro series as they were known on each day."""

from functools import cached_property

import numpy as np
import pandas as pd

from paperdesk.arrays import Days, Floats, read_only
from paperdesk.errors import unknown_name

# Series that can stand for the bill rate, best first, with the factor that makes each annual.
BILL_RATES = {"dtb3": 1, "tb3ms": 1, "tbl": 1, "rf_daily": 252, "rf": 12}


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
        known, periods, values = self._releases[name]
        newest = periods == np.maximum.accumulate(periods)
        latest: Floats = np.append(np.nan, values[newest])[known[newest].searchsorted(days, side="right")]
        return latest

    def risk_free(self, days: Days) -> Floats:
        """The annual bill rate known on each day; 0 where there is none."""
        rate = np.zeros(len(days))
        for name, factor in reversed(BILL_RATES.items()):
            known = self.latest(name, days) * factor
            np.copyto(rate, known, where=~np.isnan(known))
        return rate
