"""Where each tidy bar falls in a panel of days by securities."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Array, Bools, Days, Floats, Ints, Texts, read_only
from paperdesk.errors import InputError
from paperdesk.market.cache import ArrayCache, Stored
from paperdesk.market.calendar import sessions
from paperdesk.market.symbols import ALWAYS, NEVER, Tickers
from paperdesk.market.tables import Source

_FIRST_DAY, _DAYS = -110_000, 220_000  # the years 1668 to 2271


class _Bars(NamedTuple):
    """Working a batch at a time keeps every temporary array in the processor's cache."""

    days: Array
    numbers: Ints  # of the securities
    values: list[Floats]  # by field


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
        self, source: Source, priced: list[str], tickers: Tickers, last_day: int, cache: ArrayCache
    ) -> None:
        self._source, self.priced, self.tickers = source, priced, tickers

        def scan(stored: Stored | None) -> Array:
            lines = self._scan(stored, last_day)
            cache.last_day = int(lines["day"][-1])
            return lines

        axes = cache.table("axes", scan)
        days, listings = axes[axes["bars"] > 0], axes[axes["bars"] == 0]
        self.dates: Days = read_only(self._trading_days(days["day"].astype("M8[D]"), days["bars"]))
        self._days = self.dates.astype(np.intp)
        listings = listings[listings["day"] <= self._days[-1]]
        self.securities: Texts = read_only(listings["security"].astype(object))
        self.first_rows: Ints = read_only(self._days.searchsorted(listings["day"]))
        self.column_of: dict[str, int] = {security: n for n, security in enumerate(self.securities)}

        spells = [(ticker, spell) for ticker, history in self.tickers.changed.items() for spell in history]
        spells.sort(key=lambda change: change[1].start)
        self._change_days = [spell.start for _, spell in spells]
        self._changes = [(ticker, self.column_of.get(spell.security, -1)) for ticker, spell in spells]
        self._latest_era = (0, self.column_of)  # how many changes it counts, and each ticker's column then

    def column(self, ticker: str, day: int) -> int | None:
        return self.column_of.get(self.tickers.security(ticker, day))

    def columns(self, tickers: Iterable[str], day: int) -> Ints:
        """-1 for a ticker that the market lacks."""
        era, column_of = self._latest_era
        if (wanted := bisect_right(self._change_days, day)) != era:
            _, column_of = self._latest_era = wanted, self.column_of | dict(self._changes[:wanted])
        return np.array(list(map(column_of.get, tickers, repeat(-1))), np.intp)

    def panel(self, field: str, first: int = 0) -> Floats:
        """The rows from `first` on. Of a repeated bar, the last value stays."""
        return self.panels([field], first, np.arange(len(self.securities)), np.float64)[0]

    def panels(self, fields: Sequence[str], first: int, columns: Ints, dtype: type) -> list[Array]:
        """Likewise for several fields, and only those columns."""
        shape = len(self.dates) - first, len(columns)
        panels: list[Array] = [np.full(shape[0] * shape[1] + 1, np.nan, dtype) for _ in fields]
        for cells, batch in self._cells(fields, first, columns):
            for panel, values in zip(panels, batch, strict=True):
                panel.put(cells, values, mode="clip")
        return [panel[:-1].reshape(shape) for panel in panels]

    def find(
        self, fields: Sequence[str], first: int, test: Callable[..., Bools]
    ) -> tuple[Ints, Ints, list[Floats]]:
        """The rows from `first` on, columns and fields of the few bars that pass a test of those fields."""
        width = len(self.securities)
        passed = np.zeros((len(self.dates) - first) * width + 1, bool)
        found = [[np.empty(0, np.intp), *(np.empty(0) for _ in fields)]]
        for cells, values in self._cells(fields, first, np.arange(width)):
            passed.put(cells[test(*values)], True, mode="clip")
            passed[-1] = False
            kept = passed.take(cells, mode="clip").nonzero()[0]  # a later bar that revises one counts too
            found.append([cells[kept], *(field[kept] for field in values)])
        cells, *values = (np.concatenate(parts)[::-1] for parts in zip(*found, strict=True))
        cells, last = np.unique(cells, return_index=True)
        in_force = test(*(field[last] for field in values))
        rows, columns = np.divmod(cells[in_force], width)
        return rows + first, columns, [field[last[in_force]] for field in values]

    def _cells(self, fields: Sequence[str], first: int, columns: Ints) -> Iterator[tuple[Ints, list[Floats]]]:
        """Each bar's place in a flat panel of those rows and columns. Any other falls beyond its end."""
        if not len(days := self._days[first:]):
            return
        beyond = len(days) * len(columns)
        start_of_day = np.full(_DAYS, beyond)
        start_of_day[days - _FIRST_DAY] = range(0, beyond, len(columns))
        place_of = dict(zip(self.securities[columns], range(len(columns)), strict=True))
        places = np.array([place_of.get(security, beyond) for security in self._numbering.securities])
        for bars in self._batches(fields, int(days[0])):
            yield places.take(bars.numbers) + start_of_day.take(bars.days - _FIRST_DAY), bars.values

    @cached_property
    def _numbering(self) -> _Numbering:
        return _Numbering(self.priced, self.tickers)

    def _batches(self, fields: Sequence[str], since: int) -> Iterator[_Bars]:
        for bars in self._source.batches("bars", ["date", "symbol", *fields], since):
            days = bars[0].view(pa.int32()).to_numpy()
            values = [column.to_numpy(zero_copy_only=False) for column in bars.columns[2:]]
            yield _Bars(days, self._numbering.of(bars[1], days), values)

    def _scan(self, stored: Stored | None, last_day: int) -> Array:
        """A line for each `day` with its number of priced `bars`, and one for each `security`'s first."""
        since = stored.differs_from if stored else ALWAYS
        earlier = stored.array[stored.array["day"] < since] if stored else np.empty(0)
        if len(earlier) and since >= min(last_day + 1, NEVER):
            return earlier
        names = self._numbering.securities
        counts, first_days = np.zeros(_DAYS, np.int32), np.full(len(names), NEVER, np.int32)
        for days, numbers, (prices,) in self._batches([self._source.about.price_field], since):
            usable = (prices == prices) & (days >= since) & (days <= last_day)
            kept = slice(None) if usable.all() else usable
            np.add.at(counts, days[kept] - _FIRST_DAY, np.int32(1))
            np.minimum.at(first_days, numbers[kept], days[kept])

        lines: list[Any] = earlier.tolist()
        known = {security for _, bars, security in lines if not bars}
        lines += [(place + _FIRST_DAY, counts[place], "") for place in np.flatnonzero(counts).tolist()]
        listings = zip(first_days.tolist(), names, strict=True)
        lines += [(day, 0, name) for day, name in listings if day < NEVER and name not in known]
        if not lines:
            until = f" up to {np.datetime64(last_day, 'D')}" if last_day < NEVER else ""
            raise InputError(f"The data set has no prices{until}. Add some with `paperdesk data import`.")
        longest = max(map(len, [*names, *known]))
        return np.array(sorted(lines), [("day", np.intp), ("bars", np.intp), ("security", f"U{longest}")])

    def _trading_days(self, dates: Days, counts: Array) -> Days:
        """The data's own dates, less strays: thin days on which the exchange was shut."""
        stray: Bools = np.zeros(len(dates), bool)
        for lag in (1, 2):  # a weekend can hold two
            stray[lag:] |= counts[lag:] * 2 < counts[:-lag]
        if stray.any() and self._source.about.frequency == "daily":
            years = [day.year for day in dates[stray].tolist()]
            return dates[~stray | np.isin(dates, sessions(self._source.about.calendar, years[0], years[-1]))]
        return dates
