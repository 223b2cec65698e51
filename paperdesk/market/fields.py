"""Fields: numbers about each security, as they were known on each day.

A field is kept as the changes of its value. Only the days that are asked for are spread into a panel.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Array, Bools, Floats, Ints, read_only
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.panels import Grid
from paperdesk.market.symbols import NEVER, Tickers
from paperdesk.market.tables import PRICE_FIELDS, Source

MONTHS_IN_FORCE = 15  # a yearly figure lasts until the next, with a quarter to spare
_SPAN = 1 << 20  # more than any two dates are apart, so that a column and a day make one sortable key
_MOST_BYTES_KEPT = 1 << 30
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


class Block(NamedTuple):
    """Some rows of a field's panel."""

    first: int
    values: Floats

    @property
    def nbytes(self) -> int:
        return self.values.nbytes


class Fields:
    """A market's fields. What was used last is kept, up to a gigabyte."""

    def __init__(self, source: Source, grid: Grid, events: pd.DataFrame) -> None:
        self._source, self._grid, self._events = source, grid, events
        self._days = grid.dates.astype(np.intp)
        self._kept: dict[object, Timeline | Block] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}}

    @cached_property
    def first_known(self) -> dict[str, int]:
        """The first day on which each field has a value."""
        first: dict[str, int] = {}
        for batch in self._source.batches("fields", ["field", "known"]):
            days = pa.table({"field": batch[0], "known": batch[1].view(pa.int32())})
            for found in days.group_by("field").aggregate([("known", "min")]).to_pylist():
                first[found["field"]] = min(found["known_min"], first.get(found["field"], NEVER))
        return dict(sorted(first.items()))

    def block(self, name: str, first: int, stop: int, months_earlier: int = 0) -> Block:
        """A part of the field's panel that holds those rows."""
        if months_earlier < 0 or months_earlier != int(months_earlier):
            raise InputError(f"months_earlier cannot be {months_earlier}. Give a whole number, 0 or more.")
        key = "block", name, months_earlier
        block = self._kept.get(key)
        if not (isinstance(block, Block) and block.first <= first <= stop <= block.first + len(block.values)):
            # A replay asks for the same window a row later, so a long one is built with rows to spare.
            start = min(first, len(self._days) - 1)
            end = min(max(stop, start + 1) + (stop - first) // 4, len(self._days))
            block = Block(start, read_only(self._build(name, start, end, months_earlier)))
        self._keep(key, block)
        return block

    def _build(self, name: str, first: int, stop: int, months_earlier: int) -> Floats:
        return self._timeline(name, months_earlier, self.statements).on(self._days[first:stop])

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
