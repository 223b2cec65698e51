"""Where each tidy bar falls in a panel of days by securities."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache as once
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Array, Bools, Days, Floats, Ints, Texts, read_only
from paperdesk.errors import InputError
from paperdesk.market.cache import ArrayCache
from paperdesk.market.calendar import sessions
from paperdesk.market.tables import Source
from paperdesk.market.tickers import NEVER, Tickers

_FIRST_DAY, _LAST_DAY = -110_000, 110_000  # the years 1668 to 2271


class _Batch(NamedTuple):
    """Some bars. Working a batch at a time keeps every temporary array in the processor's cache."""

    days: Array
    codes: Array  # into `names`
    names: list[str]
    values: Floats

    @classmethod
    def of(cls, bars: pa.RecordBatch) -> "_Batch":
        symbols = bars[1].dictionary_encode()
        days, values = bars[0].view(pa.int32()).to_numpy(), bars[2].to_numpy(zero_copy_only=False)
        return cls(days, symbols.indices.to_numpy(), symbols.dictionary.to_pylist(), values)

    def identified(self, tickers: Tickers) -> "_Batch":
        """With securities in place of tickers."""
        moved = [code for code, name in enumerate(self.names) if name in tickers.changed]
        if not moved:
            return self
        codes, names = self.codes.copy(), self.names.copy()
        affected = pd.Series(np.flatnonzero(np.isin(codes, moved)))
        for code, positions in affected.groupby(codes[affected]):
            own = positions.to_numpy()
            for start, _, security in tickers.spells(names[code]):
                codes[own[self.days[own] >= start]] = len(names)
                names.append(security)
        return self._replace(codes=codes, names=names)


class _Axes(NamedTuple):
    days: Ints
    names: Array
    first_rows: Ints


class Grid:
    """Columns are in order of listing, so the securities known on any day are the first so many."""

    def __init__(
        self, source: Source, price_field: str, events: pd.DataFrame, last_day: int, cache: ArrayCache
    ) -> None:
        self._source = source
        self.tickers = Tickers(events, cache.array("tickers", self._priced_tickers).tolist())
        scan = once(lambda: self._scan(price_field, last_day))
        days = cache.array("days", lambda: scan().days)
        self.dates: Days = read_only(days.astype("M8[D]"))
        self.securities: Texts = read_only(cache.array("securities", lambda: scan().names).astype(object))
        self.column_of: dict[str, int] = {security: n for n, security in enumerate(self.securities)}
        self.first_rows: Ints = cache.array("first_rows", lambda: scan().first_rows)
        changes = sorted(
            (
                (spell.start, ticker, spell.security)
                for ticker, own in self.tickers.changed.items()
                for spell in own
            ),
            key=itemgetter(0),
        )
        self._change_days = [day for day, _, _ in changes]
        self._changes = [(ticker, self.column_of.get(security, -1)) for _, ticker, security in changes]
        self._latest_era = (0, self.column_of)  # how many changes it counts, and each ticker's column then

    def column(self, ticker: str, day: int) -> int | None:
        return self.column_of.get(self.tickers.security(ticker, day))

    def columns(self, tickers: Iterable[str], day: int) -> Ints:
        """-1 for a ticker that the market lacks."""
        era, column_of = self._latest_era
        if (wanted := bisect_right(self._change_days, day)) != era:
            _, column_of = self._latest_era = wanted, self.column_of | dict(self._changes[:wanted])
        return np.array(list(map(column_of.get, tickers, repeat(-1))), np.intp)

    def panel(self, field: str) -> Floats:
        height, width = len(self.dates), len(self.securities)
        spare = height * width  # the cell for bars that have no place
        start_of_day = np.full(_LAST_DAY - _FIRST_DAY, spare)
        start_of_day[self.dates.astype(np.intp) - _FIRST_DAY] = np.arange(height) * width
        cells = np.full(spare + 1, np.nan)
        for batch in self._batches(field):
            own = np.array(list(map(self.column_of.get, batch.names, repeat(spare)))).take(batch.codes)
            own += start_of_day.take(batch.days - _FIRST_DAY)
            cells.put(own, batch.values, mode="clip")  # of a repeated cell, the last value stays
        return cells[:-1].reshape(height, width)

    def _priced_tickers(self) -> Array:
        batches = self._source.batches("bars", ["symbol"])
        names = {name for bars in batches for name in bars[0].dictionary_encode().dictionary.to_pylist()}
        return np.array(sorted(names), str)

    def _scan(self, price_field: str, last_day: int) -> _Axes:
        counts = np.zeros(_LAST_DAY - _FIRST_DAY, np.int32)
        first_days: dict[str, int] = {}
        for batch in self._batches(price_field):
            usable = (batch.values == batch.values) & (batch.days <= last_day)
            kept = slice(None) if usable.all() else usable
            np.add.at(counts, batch.days[kept] - _FIRST_DAY, np.int32(1))
            firsts = np.full(len(batch.names), NEVER, np.int32)
            np.minimum.at(firsts, batch.codes[kept], batch.days[kept])
            for code in np.flatnonzero(firsts < NEVER).tolist():
                name = batch.names[code]
                first_days[name] = min(int(firsts[code]), first_days.get(name, NEVER))
        if not first_days:
            until = f" up to {np.datetime64(last_day, 'D')}" if last_day < NEVER else ""
            raise InputError(f"The data set has no prices{until}. Add some with `paperdesk data import`.")

        dates = (np.flatnonzero(counts) + _FIRST_DAY).astype("M8[D]")
        days = self._trading_days(dates, counts[counts > 0]).astype(np.intp)
        listing = sorted((day, security) for security, day in first_days.items() if day <= days[-1])
        names = np.array([security for _, security in listing], str)
        return _Axes(days, names, days.searchsorted([day for day, _ in listing]))

    def _batches(self, field: str) -> Iterator[_Batch]:
        for bars in self._source.batches("bars", ["date", "symbol", field]):
            yield _Batch.of(bars).identified(self.tickers)

    def _trading_days(self, dates: Days, counts: Array) -> Days:
        """The data's own dates, less strays: thin days on which the exchange was shut."""
        stray: Bools = np.zeros(len(dates), bool)
        for lag in (1, 2):  # a weekend can hold two
            stray[lag:] |= counts[lag:] * 2 < counts[:-lag]
        if stray.any() and self._source.about.frequency == "daily":
            years = [day.year for day in dates[stray].tolist()]
            return dates[~stray | np.isin(dates, sessions(self._source.about.calendar, years[0], years[-1]))]
        return dates
