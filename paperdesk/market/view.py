"""All that a strategy or a model may know: the market up to one day's close."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Bools, Days, Floats, Ints, Texts, read_only
from paperdesk.errors import InputError
from paperdesk.market.calendar import Schedule, period_numbers
from paperdesk.market.private_rows import private_rows
from paperdesk.market.symbols import ALWAYS

if TYPE_CHECKING:  # models import this module on machines that have no pyarrow
    from paperdesk.market.market import Market
    from paperdesk.market.tables import Frequency

_MOST_REMEMBERED = 1024
_remembered: WeakKeyDictionary[Market, dict[object, Array]] = WeakKeyDictionary()


class MarketView:
    """A read-only picture of the market up to one day's close. Strategies and models receive it as `view`.

    An array has one row for each bar, oldest first, and one column for each security that has listed so far,
    in order of listing. `width` is the number of columns, and `row` is the number of today's row. The
    argument `bars` asks for that many of the latest rows, including today's. You get fewer rows if the data
    is shorter, and all the rows if `bars` is None.

    The price fields are `open`, `high`, `low` and `close` as traded, `volume` in shares, `dollar_volume`,
    `returns` and `growth`. `returns` is the total return since the previous bar, as a fraction. `growth` is
    the value of 1 invested at listing. All but `growth` are NaN on a day without a bar.

    `field_names` lists the fields that you imported. On each day, such a field has the latest known value for
    its newest period, or NaN once that value has expired.

    Examples
    --------
    >>> view.array("returns", 20)[:, view.universe].std(axis=0)  # each member's volatility a bar
    """

    __slots__ = ("_market", "_read_prices", "_read_universe", "row", "trusted", "width")

    def __init__(self, market: Market, row: int, trusted: bool = False) -> None:
        self._market = market
        self.trusted = trusted  # to write nothing, and so given the market's own arrays
        self.row = row
        self.width = market.listed[row]
        self._read_prices = self._read_universe = False  # so that only doubts that can matter are raised

    @property
    def date(self) -> dt.date:
        """Today: the day of the last close in view."""
        return self._market.date(self.row)

    @property
    def day(self) -> int:
        """The date as days since 1970."""
        return self._market.days[self.row]

    def previous_decision_day(self, schedule: Schedule) -> int:
        """The last earlier day on which the schedule fell, as days since 1970."""
        due = self._market.decision_days(schedule)
        return next((self._market.days[row] for row in range(self.row - 1, -1, -1) if due[row]), ALWAYS)

    @property
    def dates(self) -> Days:
        """Each row's date, as datetime64[D]. Shape (row + 1,)."""
        return self._market.dates[: self.row + 1]

    @property
    def frequency(self) -> Frequency:
        """Whether bars are daily or monthly."""
        return self._market.about.frequency

    @property
    def bars_a_month(self) -> int:
        """21 for daily bars, 30 if they include weekends, and 1 for monthly bars."""
        about = self._market.about
        return 1 if about.frequency == "monthly" else 30 if about.calendar == "24/7" else 21

    @property
    def raw_prices(self) -> bool:
        """Whether price levels are those really quoted. Adjusted levels hold later dividends and splits."""
        return self._market.raw

    @property
    def symbols(self) -> Texts:
        """Today's tickers. Shape (width,)."""
        return self._market.tickers(self.row)[: self.width]

    @property
    def securities(self) -> Texts:
        """Ids that a rename does not change. Shape (width,)."""
        return self._market.securities[: self.width]

    @property
    def sectors(self) -> Texts:
        """Today's sectors; '' where a security has none. Shape (width,)."""
        return self._market.sectors(self.row)[: self.width]

    @property
    def universe(self) -> Bools:
        """Whether each security is a member today and has a bar. Shape (width,)."""
        self._read_universe = True
        closes = self._market.close[self.row, : self.width]
        universe: Bools = self._market.members[self.row, : self.width] & (closes == closes)
        return universe

    @property
    def field_names(self) -> list[str]:
        """The data set's own fields of which a value is known by today."""
        return [name for name, day in self._market.fields.first_known.items() if day <= self.day]

    def array(self, field: str, bars: int | None = None, *, months_earlier: int = 0) -> Floats:
        """One field as an array of shape (bars, width). If torch writes to it, the market is not changed.

        With `months_earlier`, each day has the value for the period that ended that many months before the
        newest period, as known on that day. The value is NaN if there is no such period.
        """
        self._read_prices = True
        start, rows = self._market.block(field, self._first(bars), self.row + 1, months_earlier)
        return self._recent(rows, bars, start)

    def history(
        self, field: str = "close", bars: int | None = None, *, months_earlier: int = 0
    ) -> pd.DataFrame:
        """Like `array`, but a DataFrame of dates by symbols. A reused ticker shows only today's security."""
        values = self.array(field, bars, months_earlier=months_earlier)
        dates = pd.DatetimeIndex(self.dates[self.row + 1 - len(values) :], name="date")
        frame = pd.DataFrame(values, dates, pd.Index(self.symbols, name="symbol"), copy=False)
        if frame.columns.has_duplicates:
            return frame.loc[:, self.columns(self.symbols) == np.arange(self.width)]
        return frame

    def members(self, bars: int | None = None) -> Bools:
        """Whether each security was a member on each day. Shape (bars, width)."""
        self._read_universe = True
        return self._recent(self._market.members, bars)

    def month_ends(self) -> Ints:
        """The last row of each finished month, today's included if it ends one. Shape (months,)."""
        ends = np.flatnonzero(np.diff(period_numbers(self.dates, "monthly")))
        return np.append(ends, self.row) if self._market.closes_month[self.row] else ends

    def end_rows(self) -> Ints:
        """The row on which each security was delisted or taken over; -1 if not by today. Shape (width,)."""
        rows = np.full(self.width, -1)
        for column, row in self._market.end_rows.items():
            if row <= self.row and column < self.width:
                rows[column] = row
        return rows

    def columns(self, symbols: Iterable[str]) -> Ints:
        """Each ticker's column; -1 for one that is not listed. Shape (len(symbols),)."""
        found = self._market.columns(symbols, self.day)
        found[found >= self.width] = -1
        return found

    @property
    def macro_names(self) -> list[str]:
        """The macro series of which a value is public by today."""
        return self._market.macro.names(self._market.dates[self.row])

    def macro(self, name: str) -> pd.Series:
        """The values published so far, by the last day of each one's period. Known rates are fractions."""
        return self._market.macro.series(name, self._market.dates[self.row])

    def macro_as_known(self, name: str, bars: int | None = None) -> Floats:
        """The newest value that was public on each day; NaN before the first. Shape (bars,)."""
        return self._market.macro.latest(name, self.dates[self._first(bars) :])

    def risk_free(self, bars: int | None = None) -> Floats:
        """The annual bill rate known on each day, as a fraction; 0 if there is none. Shape (bars,)."""
        return self._market.macro.risk_free(self.dates[self._first(bars) :])

    def until(self, day: dt.date) -> MarketView:
        """The view as it was on an earlier day."""
        row = min(self._market.row(day), self.row)
        if row < 0:
            first = self._market.date(0)
            raise InputError(f"The data starts on {first}, but history before {day} is needed.")
        return MarketView(self._market, row, self.trusted)

    def remembered(self, compute: Callable[[MarketView], Array]) -> Array:
        """`compute(self)`, read-only, and kept for other views of the same day and market."""
        kept, key = _remembered.setdefault(self._market, {}), (compute, self.row)
        if key not in kept:
            if len(kept) >= _MOST_REMEMBERED:
                del kept[next(iter(kept))]
            kept[key] = read_only(compute(self))
        return kept[key] if self.trusted else read_only(kept[key].copy())

    def _first(self, bars: int | None) -> int:
        return 0 if bars is None else max(0, self.row + 1 - bars)

    def _recent(self, panel: Array, bars: int | None, start: int = 0) -> Array:
        first, stop = self._first(bars) - start, self.row + 1 - start
        if self.trusted:
            return panel[first:stop, : self.width]
        return private_rows(panel, first, stop, self.width)
