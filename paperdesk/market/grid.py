"""Where each tidy bar falls in a panel of days by securities."""

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Bools, Days, Floats, Ints, Texts
from paperdesk.errors import InputError
from paperdesk.market.calendar import sessions
from paperdesk.market.tables import Source
from paperdesk.market.tickers import NEVER, Tickers


class Grid:
    """Columns are in order of listing, so the securities known on any day are the first so many."""

    def __init__(self, source: Source, price_field: str, events: pd.DataFrame, last_day: int) -> None:
        self._source = source
        bars = source.read("bars", ["date", "symbol", price_field])
        days = bars["date"].cast(pa.int32()).to_numpy()
        prices = bars[price_field].to_numpy()
        symbols = bars["symbol"].dictionary_encode().combine_chunks()
        del bars
        usable = ~np.isnan(prices) & (days <= last_day)
        if not usable.any():
            until = f" up to {np.datetime64(last_day, 'D')}" if last_day < NEVER else ""
            raise InputError(f"The data set has no prices{until}. Add some with `paperdesk data import`.")
        kept = slice(None) if usable.all() else usable

        names = symbols.dictionary.to_pylist()
        self.tickers = Tickers(events, names)
        codes, securities = self._identify(symbols.indices.to_numpy(), names, days)
        self.dates = self._trading_days(days[kept])
        numbers = self.dates.astype(np.intp)

        # Bars that have no place go to a spare last row or column, which `place` leaves out.
        row_of_day = np.full(days.max() - days.min() + 1, len(numbers), np.int32)
        row_of_day[numbers - days.min()] = np.arange(len(numbers))
        rows = row_of_day.take(days - days.min())
        first = np.full(len(securities), len(numbers), np.int32)
        np.minimum.at(first, codes[kept], rows[kept])
        order = sorted(np.flatnonzero(first < len(numbers)), key=lambda code: (first[code], securities[code]))
        self.securities: Texts = np.array([securities[code] for code in order], object)
        self.first_rows: Ints = first[order].astype(np.intp)
        self.shape = (len(numbers), len(order))

        spare = self.shape[0] * self.shape[1]
        column_of_code = np.full(len(securities), spare, np.intp)
        column_of_code[order] = np.arange(len(order))
        self._cells = column_of_code.take(codes)
        self._cells += rows.astype(np.intp) * len(order)
        np.minimum(self._cells, spare, out=self._cells)
        self.prices = self._place([prices])

    def panel(self, field: str) -> Floats:
        return self._place(
            [c.to_numpy(zero_copy_only=False) for c in self._source.read("bars", [field])[0].chunks]
        )

    def _place(self, chunks: list[Floats]) -> Floats:
        cells = np.full(self.shape[0] * self.shape[1] + 1, np.nan)
        start = 0
        for chunk in chunks:
            cells[self._cells[start : start + len(chunk)]] = chunk  # of a repeated cell, the last value stays
            start += len(chunk)
        return cells[:-1].reshape(self.shape)

    def _identify(self, codes: Ints, names: list[str], days: Ints) -> tuple[Ints, list[str]]:
        """Turn each bar's ticker code into a security code."""
        moved = [code for code, name in enumerate(names) if name in self.tickers.changed]
        if not moved:
            return codes, names
        code_of = {name: code for code, name in enumerate(names)}
        affected = pd.Series(np.flatnonzero(np.isin(codes, moved)))
        identified = codes.copy()
        for code, positions in affected.groupby(codes[affected]):
            own = positions.to_numpy()
            for start, _, security in self.tickers.spells(names[code]):
                identified[own[days[own] >= start]] = code_of.setdefault(security, len(code_of))
        return identified, list(code_of)

    def _trading_days(self, days: Ints) -> Days:
        """The data's own dates, less strays: thin days on which the exchange was shut."""
        counts = np.bincount(days - days.min())
        dates: Days = (np.flatnonzero(counts) + days.min()).astype("M8[D]")
        counts = counts[counts > 0]
        stray: Bools = np.zeros(len(dates), bool)
        for lag in (1, 2):  # a weekend can hold two
            stray[lag:] |= counts[lag:] * 2 < counts[:-lag]
        if stray.any() and self._source.about.frequency == "daily":
            years = [day.year for day in dates[stray].tolist()]
            return dates[~stray | np.isin(dates, sessions(self._source.about.calendar, years[0], years[-1]))]
        return dates
