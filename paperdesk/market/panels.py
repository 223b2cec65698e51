"""Where each tidy bar falls in a panel of days by securities."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Array, Bools, Days, Floats, Ints, Texts, read_only
from paperdesk.errors import InputError
from paperdesk.market.cache import ArrayCache
from paperdesk.market.calendar import sessions
from paperdesk.market.symbols import NEVER, Tickers
from paperdesk.market.tables import Source

_FIRST_DAY, _DAYS = -110_000, 220_000  # the years 1668 to 2271


class _Bars(NamedTuple):
    """Working a batch at a time keeps every temporary array in the processor's cache."""

    days: Array
    numbers: Ints  # of the securities
    values: Floats


class _Numbering:
    """A number for each security that a bar can belong to: the tickers first, then what they became."""

    def __init__(self, priced: list[str], tickers: Tickers) -> None:
        self._priced = pa.array(priced, pa.string())
        numbers = {ticker: number for number, ticker in enumerate(priced)}
        self._first_change = np.full(len(priced), NEVER)
        keys, meant = [], []
        for ticker in sorted(tickers.changed.keys() & numbers.keys(), key=numbers.__getitem__):
            changes = tickers.changed[ticker][1:]
            self._first_change[numbers[ticker]] = changes[0].start
            keys += [numbers[ticker] * _DAYS + spell.start for spell in changes]
            meant += [numbers.setdefault(spell.security, len(numbers)) for spell in changes]
        self._keys, self._meant = np.array(keys, np.intp), np.array(meant, np.intp)
        self.securities = list(numbers)

    def of(self, symbols: pa.Array, days: Array) -> Ints:
        coded = symbols.dictionary_encode()
        known = pc.index_in(coded.dictionary, self._priced).to_numpy().astype(np.intp)
        numbers: Ints = known.take(coded.indices.to_numpy())
        if len(self._keys):
            later = (days >= self._first_change.take(numbers)).nonzero()[0]
            spells = self._keys.searchsorted(numbers[later] * _DAYS + days[later], side="right") - 1
            numbers[later] = self._meant[spells]
        return numbers


class Grid:
    """Columns are in order of listing, so the securities known on any day are the first so many."""

    def __init__(
        self, source: Source, price_field: str, events: pd.DataFrame, last_day: int, cache: ArrayCache
    ) -> None:
        self._source, self._price_field, self._last_day = source, price_field, last_day
        self.priced: list[str] = cache.array("tickers", self._priced_tickers).tolist()
        self.tickers = Tickers(events, self.priced)
        self.dates: Days = read_only(cache.array("days", lambda: self._axes[0]).astype("M8[D]"))
        self.securities: Texts = read_only(cache.array("securities", lambda: self._axes[1]).astype(object))
        self.first_rows: Ints = cache.array("first_rows", lambda: self._axes[2])
        self.column_of: dict[str, int] = {security: n for n, security in enumerate(self.securities)}

        spells = [(ticker, spell) for ticker, history in self.tickers.changed.items() for spell in history]
        spells.sort(key=lambda change: change[1].start)
        self._change_days = [spell.start for _, spell in spells]
        self._changes = [(ticker, self.column_of.get(spell.security, -1)) for ticker, spell in spells]
        self._latest_era = (0, self.column_of)  # how many changes it counts, and each ticker's column then

    def column(self, ticker: str, day: int) -> int | None:
        column = int(self.columns([ticker], day)[0])
        return None if column < 0 else column

    def columns(self, tickers: Iterable[str], day: int) -> Ints:
        """-1 for a ticker that the market lacks."""
        era, column_of = self._latest_era
        if (wanted := bisect_right(self._change_days, day)) != era:
            _, column_of = self._latest_era = wanted, self.column_of | dict(self._changes[:wanted])
        return np.array(list(map(column_of.get, tickers, repeat(-1))), np.intp)

    def panel(self, field: str) -> Floats:
        """Of a repeated bar, the last value stays."""
        panel = np.full(self._spare_cell + 1, np.nan)
        for cells, values in self._cells(field):
            panel.put(cells, values, mode="clip")
        return panel[:-1].reshape(len(self.dates), len(self.securities))

    def entries(self, field: str, usual: float) -> tuple[Ints, Ints, Floats]:
        """The rows, columns and values of that panel's few cells that are positive and not the usual."""
        unusual = np.zeros(self._spare_cell + 1, bool)
        found = []
        for cells, values in self._cells(field):
            unusual.put(cells[(values > 0) & (values != usual)], True, mode="clip")
            unusual[-1] = False
            kept = unusual.take(cells, mode="clip")  # a later bar that revises one of them counts too
            found.append((cells[kept], values[kept]))
        cells, values = (np.concatenate(parts)[::-1] for parts in zip(*found, strict=True))
        cells, last = np.unique(cells, return_index=True)
        kept = (values[last] > 0) & (values[last] != usual)
        return (*np.divmod(cells[kept], len(self.securities)), values[last][kept])

    @property
    def _spare_cell(self) -> int:
        """Bars that have no place fall on it or beyond."""
        return len(self.dates) * len(self.securities)

    def _cells(self, field: str) -> Iterator[tuple[Ints, Floats]]:
        start_of_day = np.full(_DAYS, self._spare_cell)
        row_starts = range(0, self._spare_cell, len(self.securities))
        start_of_day[self.dates.astype(np.intp) - _FIRST_DAY] = row_starts
        columns = np.array([self.column_of.get(s, self._spare_cell) for s in self._numbering.securities])
        for bars in self._batches(field):
            yield columns.take(bars.numbers) + start_of_day.take(bars.days - _FIRST_DAY), bars.values

    def _priced_tickers(self) -> Array:
        batches = self._source.batches("bars", ["symbol"])
        names = pa.chunked_array([bars[0].dictionary_encode().dictionary for bars in batches], pa.string())
        return np.array(names.unique().to_pylist(), str)

    @cached_property
    def _numbering(self) -> _Numbering:
        return _Numbering(self.priced, self.tickers)

    def _batches(self, field: str) -> Iterator[_Bars]:
        for bars in self._source.batches("bars", ["date", "symbol", field]):
            days = bars[0].view(pa.int32()).to_numpy()
            yield _Bars(days, self._numbering.of(bars[1], days), bars[2].to_numpy(zero_copy_only=False))

    @cached_property
    def _axes(self) -> tuple[Ints, Array, Ints]:
        """The trading days, the securities, and the row on which each has its first price."""
        names = self._numbering.securities
        counts, first_days = np.zeros(_DAYS, np.int32), np.full(len(names), NEVER, np.int32)
        for bars in self._batches(self._price_field):
            usable = (bars.values == bars.values) & (bars.days <= self._last_day)
            kept = slice(None) if usable.all() else usable
            np.add.at(counts, bars.days[kept] - _FIRST_DAY, np.int32(1))
            np.minimum.at(first_days, bars.numbers[kept], bars.days[kept])
        if not counts.any():
            until = f" up to {np.datetime64(self._last_day, 'D')}" if self._last_day < NEVER else ""
            raise InputError(f"The data set has no prices{until}. Add some with `paperdesk data import`.")

        dates = (np.flatnonzero(counts) + _FIRST_DAY).astype("M8[D]")
        days = self._trading_days(dates, counts[counts > 0]).astype(np.intp)
        listings = zip(first_days.tolist(), names, strict=True)
        listing_days, securities = zip(*sorted(pair for pair in listings if pair[0] <= days[-1]), strict=True)
        return days, np.array(securities, str), days.searchsorted(listing_days)

    def _trading_days(self, dates: Days, counts: Array) -> Days:
        """The data's own dates, less strays: thin days on which the exchange was shut."""
        stray: Bools = np.zeros(len(dates), bool)
        for lag in (1, 2):  # a weekend can hold two
            stray[lag:] |= counts[lag:] * 2 < counts[:-lag]
        if stray.any() and self._source.about.frequency == "daily":
            years = [day.year for day in dates[stray].tolist()]
            return dates[~stray | np.isin(dates, sessions(self._source.about.calendar, years[0], years[-1]))]
        return dates
