"""Fields: numbers about each security, as they were known on each day.

A field is kept as the changes of its value. Only the days that are asked for are spread into a panel.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Array, Bools, Floats, read_only
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market_cap import DIVIDENDS_IN_CLOSES, Splits
from paperdesk.market.panels import Grid
from paperdesk.market.statements import Statements, Timeline, months_later
from paperdesk.market.symbols import NEVER, Tickers, day_numbers
from paperdesk.market.tables import PRICE_FIELDS, Source, current_rows, to_arrow

MONTHS_IN_FORCE = 15  # a yearly figure lasts until the next, with a quarter to spare
_MOST_BYTES_KEPT = 1 << 30
_SPARE_ROWS = 16
_FROM_SHARES = ("market_cap", "split_adjusted_shares")
_FEWEST_SHARES = 100_000  # a company that files before it lists may still be a shell with 100 shares


class Block(NamedTuple):
    """Some rows of a field's panel."""

    first: int
    values: Floats

    @property
    def nbytes(self) -> int:
        return self.values.nbytes


class Prices(Protocol):
    """What market values need of a market."""

    def panel(self, field: str) -> Floats: ...

    def traded_splits(self) -> Floats: ...


class Fields:
    """A market's fields. What was used last is kept, up to a gigabyte."""

    def __init__(self, source: Source, grid: Grid, events: pd.DataFrame, prices: Prices) -> None:
        self._source, self._grid, self._events, self._prices = source, grid, events, prices
        self._days = grid.dates.astype(np.intp)
        self._kept: dict[object, Timeline | Block] = {}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_closes"} | {"_kept": {}}

    @cached_property
    def first_known(self) -> dict[str, int]:
        """The first day on which each field has a value."""
        first: dict[str, int] = {}
        for batch in self._source.batches("fields", ["field", "known"]):
            days = pa.table({"field": batch[0], "known": batch[1].view(pa.int32())})
            for found in days.group_by("field").aggregate([("known", "min")]).to_pylist():
                first[found["field"]] = min(found["known_min"], first.get(found["field"], NEVER))
        if "shares" in first and self._splits:
            first |= {name: min(first["shares"], first.get(name, NEVER)) for name in self.derived}
        return dict(sorted(first.items()))

    def block(self, name: str, first: int, stop: int, months_earlier: int = 0) -> Block:
        """A part of the field's panel that holds those rows."""
        if months_earlier < 0 or months_earlier != int(months_earlier):
            raise InputError(f"months_earlier cannot be {months_earlier}. Give a whole number, 0 or more.")
        key = "block", name, months_earlier
        block = self._kept.get(key)
        if not (isinstance(block, Block) and block.first <= first <= stop <= block.first + len(block.values)):
            # A replay asks for the same window a row later, so it is built with rows to spare.
            start = min(first, len(self._days) - 1)
            end = min(max(stop, start + 1) + max((stop - first) // 4, _SPARE_ROWS), len(self._days))
            block = Block(start, read_only(self._build(name, start, end, months_earlier)))
        self._keep(key, block)
        return block

    def from_table(self, key: str, rows: pd.DataFrame, day: int) -> Floats:
        """One day of a field that is not the data set's. `key` must differ whenever the rows do."""
        timeline = self._timeline(f"table:{key}", 0, lambda _: self.placed(to_arrow("fields", rows)))
        values: Floats = timeline.on(np.array([day]))[0]
        return values

    def _build(self, name: str, first: int, stop: int, months_earlier: int) -> Floats:
        days = self._days[first:stop]
        if name not in self.derived:
            return self._timeline(name, months_earlier, self.statements).on(days)
        if name == "market_cap" and months_earlier:
            raise InputError(
                "market_cap has no periods, so months_earlier does not apply. Read an earlier row."
            )
        values = self._timeline(name, months_earlier, self._adjusted_shares).on(days)
        if name == "market_cap" and self._splits:
            values *= self._closes[first:stop]
            self._splits.scale(values, days)
        return values

    @cached_property
    def derived(self) -> list[str]:
        """The fields that follow from `shares`, prices and splits. One that is stored takes their place."""
        if not (len(self._source.read_field("shares")) and self._splits):
            return []
        names = _FROM_SHARES[1:] if self._holds_dividends.all() else _FROM_SHARES
        return [name for name in names if not len(self._source.read_field(name))]

    @cached_property
    def _holds_dividends(self) -> Bools:
        """The columns whose closes would tell of later dividends."""
        return np.isin(self._grid.securities, list(self._source.about.dividends_in_closes))

    @cached_property
    def _splits(self) -> Splits | None:
        """None where adjusted prices come without them."""
        if self._source.about.basis == "raw":
            traded = pd.DataFrame(self._prices.traded_splits(), columns=["column", "day", "ratio"])
            return Splits(traded.assign(in_closes=False, level=1.0))
        if (rows := current_rows(self._source, "splits")).empty:
            return None
        rows["day"] = day_numbers(rows["date"])
        rows["column"] = self.columns(pa.chunked_array([rows["symbol"].tolist()]), rows["day"].to_numpy())
        return Splits(rows[rows["column"] >= 0])

    @cached_property
    def _closes(self) -> Floats:
        """The vendor's own, since adjusted closes hold later dividends."""
        believed = self._prices.panel("close")
        if self._source.about.basis == "raw":
            return believed
        closes = self._grid.panel("close")
        closes[np.isnan(believed) | self._holds_dividends] = np.nan
        return closes

    def _adjusted_shares(self, _: str) -> Statements:
        assert self._splits
        counts = self.statements("shares")
        unlisted = counts.known < self._days[self._grid.first_rows[counts.columns]]
        return self._splits.adjusted(counts.take(~(unlisted & (counts.values < _FEWEST_SHARES))))

    def _timeline(self, name: str, months_earlier: int, read: Callable[[str], Statements]) -> Timeline:
        timeline = self._kept.get(key := (name, months_earlier))
        if not isinstance(timeline, Timeline):
            timeline = Timeline(read(name), len(self._grid.securities), months_earlier)
        self._keep(key, timeline)
        return timeline

    def _keep(self, key: object, part: Timeline | Block) -> None:
        is_new = self._kept.pop(key, None) is not part
        self._kept[key] = part
        while (
            is_new and len(self._kept) > 2 and sum(p.nbytes for p in self._kept.values()) > _MOST_BYTES_KEPT
        ):
            del self._kept[next(iter(self._kept))]

    def statements(self, name: str) -> Statements:
        rows = self._source.read_field(name)
        if not len(rows):
            remedy = "`paperdesk data import --fields FILE` adds others."
            if name == "market_cap" and self._holds_dividends.all():
                raise InputError(f"There is no market_cap: {DIVIDENDS_IN_CLOSES}")
            if name in _FROM_SHARES and "shares" in self.first_known:
                remedy = "`paperdesk data import --splits FILE` adds them."
                raise InputError(
                    f"There is no {name}: the prices are adjusted, and lack their splits. {remedy}"
                )
            raise unknown_name("field", name, [*PRICE_FIELDS, *self.first_known], remedy)
        return self.placed(rows)

    def placed(self, rows: pa.Table) -> Statements:
        """Rows of the fields table in their order, less those of securities that the market lacks."""
        periods, known, expires = (
            pc.fill_null(rows[name].cast(pa.int32()), NEVER).to_numpy()
            for name in ("date", "known", "expires")
        )
        days, day_of = np.unique(known, return_inverse=True)
        expires = np.where(expires == NEVER, months_later(days, MONTHS_IN_FORCE)[day_of], expires)
        columns = self.columns(rows["symbol"], known)
        return Statements(columns, periods, known, expires, rows["value"].to_numpy()).take(columns >= 0)

    def columns(self, symbols: pa.ChunkedArray, days: Array) -> Array:
        """The column that each ticker meant on each day; -1 where the market lacks the security.

        A ticker that nothing listed bears stands for the security that is renamed to it, or was renamed from
        it, since files often give one ticker for a whole history.
        """
        coded = symbols.dictionary_encode().combine_chunks()
        names, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        column_of, tickers = self._grid.column_of, self.tickers
        columns: Array = np.array([column_of.get(name, -1) for name in names], np.int32)[codes]
        renamed = {(day, security) for day, security, _ in tickers.renames}
        changed = np.flatnonzero(np.array([name in tickers.changed for name in names], bool)[codes])
        for code, places in pd.Series(changed).groupby(codes[changed]):
            spells, at = list(tickers.spells(names[code])), places.to_numpy()
            for number, (start, end, security) in enumerate(spells):
                inside = at[(days[at] >= start) & (days[at] < end)]
                columns[inside] = column = column_of.get(security, -1)
                listing = self._days[self._grid.first_rows[column]] if column >= 0 else NEVER
                others = [(end, spell[2]) for spell in spells[number + 1 : number + 2]]
                others += [(start, spell[2]) for spell in spells[:number][-1:]]
                if other := next((pair[1] for pair in others if pair in renamed), None):
                    columns[inside[days[inside] < listing]] = column_of.get(other, -1)
        return columns

    @cached_property
    def tickers(self) -> Tickers:
        """With later renames too, which say whose a row is, and nothing about its value."""
        return Tickers(self._events, self._grid.priced)
