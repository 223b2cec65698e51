"""A data set as panels of days by securities. Strategies never see this, only a view of it."""

import datetime as dt
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from paperdesk.arrays import Array, Bools, Floats, Ints, Texts, read_only
from paperdesk.dates import day_number
from paperdesk.errors import InputError
from paperdesk.market.cache import ArrayCache
from paperdesk.market.calendar import Schedule, closes_period, decision_days
from paperdesk.market.corporate_actions import (
    Actions,
    action_table,
    settled_jumps,
    total_returns,
    with_adjusted_terms,
    with_last_moves,
)
from paperdesk.market.coverage import find_stops
from paperdesk.market.fields import Block, Fields
from paperdesk.market.macro import Macro
from paperdesk.market.panels import Grid
from paperdesk.market.screening import NO_VERDICTS, Reported, Screening, screen_bars
from paperdesk.market.symbols import ALWAYS, NEVER, Tickers, day_numbers
from paperdesk.market.tables import PRICE_FIELDS, Source, current_rows
from paperdesk.market.universe import Rule

SCREENED = "-screened"  # ends the fingerprint of a market that holds something back


class Market:
    """Panels are built on first use. With `until`, nothing dated later exists.

    No panel has a bar that `screening` holds back. With `trust_bars`, it holds back none; given a
    date, none after it. A `cache` must serve only markets of the same three arguments.
    """

    def __init__(
        self,
        source: Source,
        until: dt.date | None = None,
        trust_bars: bool | dt.date = False,
        cache: ArrayCache | None = None,
    ) -> None:
        self.trust_bars = trust_bars is True
        self._judged_until = trust_bars if isinstance(trust_bars, dt.date) else dt.date.max
        self.source = source
        self.until = until
        self.about = source.about
        self.raw = self.about.basis == "raw"
        last_day = NEVER if until is None else day_number(until)
        events = current_rows(source, "events")
        self._events = events[day_numbers(events["date"]) <= last_day]
        self._price_field = "close" if self.raw else "adj_close"
        self._cache = cache or ArrayCache(source.cache_folder if until is None else None)
        self._grid = Grid(source, self._price_field, self._events, last_day, self._cache)
        # Whatever `until` is, since an adjusted level holds later splits.
        self.settled_jumps = settled_jumps(self._grid, events)
        self.dates = self._grid.dates
        self.days: list[int] = self.dates.astype(int).tolist()
        self.securities = self._grid.securities
        self.column_of = self._grid.column_of
        self.column, self.columns = self._grid.column, self._grid.columns
        self.listed: list[int] = self._grid.first_rows.searchsorted(range(len(self.days)), "right").tolist()
        self._due: dict[Schedule, list[bool]] = {}

    def __setstate__(self, state: dict[str, object]) -> None:
        # Joblib hands a worker large arrays as memmaps, whose slow slicing adds 11% to a sweep.
        for name, value in state.items():
            setattr(self, name, np.asarray(value) if isinstance(value, np.memmap) else value)

    @property
    def close(self) -> Floats:
        return self.panel("close")

    def trusting(self, trust_bars: bool) -> "Market":
        """The same data, with or without its doubtful bars."""
        return self if trust_bars == self.trust_bars else self._counterpart

    @cached_property
    def _counterpart(self) -> "Market":
        return Market(self.source, self.until, not self.trust_bars)

    @cached_property
    def fingerprint(self) -> str:
        """Differs whenever the panels may. It is the source's own if nothing is held back."""
        screened = len(self.screening.held_back.rows) or len(self.screening.opens.rows)
        return self.source.fingerprint + SCREENED * bool(screened)

    @cached_property
    def screening(self) -> Screening:
        def screen() -> Floats:
            real = {(row, column) for row, column, ratio in self.settled_jumps if ratio == 1}
            bars = self._reported_close, self._grid.panel, Actions(self._reported_actions)
            last_row = self.row(self._judged_until)
            return screen_bars(Reported(*bars, self.days, self.about.frequency, real, last_row))

        return Screening(NO_VERDICTS if self.trust_bars else self._array("verdicts", screen), self.days)

    def date(self, row: int) -> dt.date:
        day: dt.date = self.dates[row].item()
        return day

    @cached_property
    def iso_dates(self) -> Texts:
        return self._cache.array("iso_dates", lambda: self.dates.astype("U10")).astype(object)

    def row(self, day: dt.date) -> int:
        """The last row on or before the day; -1 where the data starts later."""
        return int(self.dates.searchsorted(np.datetime64(day, "D"), side="right")) - 1

    @cached_property
    def known_tickers(self) -> set[str]:
        return set(self._ticker_eras[1].ravel().tolist())

    @cached_property
    def tickers_are_ids(self) -> bool:
        """Whether every security has always had the ticker that names it."""
        return bool((self._ticker_eras[1] == self.securities).all())

    def tickers(self, row: int) -> Texts:
        """Each column's ticker on that day."""
        starts, eras = self._ticker_eras
        tickers: Texts = eras[bisect_right(starts, self.days[row]) - 1]
        return tickers

    def tickers_at(self, rows: Ints, columns: Ints) -> Texts:
        starts, eras = self._ticker_eras
        era_of_row = np.searchsorted(starts, self.days, side="right") - 1
        return eras[era_of_row[rows], columns]

    def panel(self, field: str) -> Floats:
        if field not in PRICE_FIELDS:
            return self.fields.block(field, 0, len(self.days)).values
        return self._array(field, lambda: self._build(field))

    def block(self, field: str, first: int, stop: int, months_earlier: int = 0) -> Block:
        """A part of a panel that holds those rows. Of a field that is not a price, little more is built."""
        if field not in PRICE_FIELDS:
            return self.fields.block(field, first, stop, months_earlier)
        if months_earlier:
            raise InputError(
                f"{field} has no periods, so months_earlier does not apply. Read an earlier row."
            )
        return Block(0, self.panel(field))

    def save_panels(self) -> None:
        """Spare later commands and worker processes the building of those that are built so far."""
        self._cache.save()

    def _array(self, name: str, build: Callable[[], Array]) -> Array:
        """For whatever depends on which bars are believed."""
        return self._cache.array(f"trusted_{name}" if self.trust_bars else name, build)

    @cached_property
    def _reported_close(self) -> Floats:
        close = self._grid.panel(self._price_field)
        for row, column, ratio in () if self.raw else self.settled_jumps:
            close[:row, column] /= ratio
        return close

    @property
    def _unadjusted_close(self) -> Floats:
        """The vendor's, on the days that have a believable bar."""

        def build() -> Floats:
            close = self._grid.panel("close")
            close[np.isnan(self.close)] = np.nan
            return close

        return self.close if self.raw else self._array("unadjusted_close", build)

    @property
    def _reported_actions(self) -> Floats:
        return self._cache.array("reported_actions", lambda: action_table(self._grid, self._events, self.raw))

    def _build(self, field: str) -> Floats:
        if field == "close":
            held_back, close = self.screening.held_back, self._reported_close
            del self._reported_close  # which is changed in place, to spare a copy
            close[held_back[:2]] = np.nan
            return close
        if field == "returns":
            returns = total_returns(self.close, self.actions)
            returns[self.screening.restarts[:2]] = np.nan
            return returns
        if field == "growth":
            growth = self.panel("returns") + 1
            growth[np.isnan(growth)] = 1
            np.cumprod(growth, axis=0, out=growth)
            growth[np.arange(len(growth))[:, None] < self._grid.first_rows] = np.nan
            return growth
        if field == "dollar_volume":
            dollars = self._grid.panel("volume")
            dollars *= self._unadjusted_close
            return dollars
        panel = self._grid.panel(field)
        panel[np.isnan(self.close)] = np.nan
        if field != "volume":
            panel[panel <= 0] = panel[self.screening.opens[:2]] = np.nan
            if not self.raw:
                panel *= self.close
                panel /= self._unadjusted_close
        return panel

    def has_opens(self, first_row: int) -> bool:
        return any(not np.isnan(opens).all() for opens in self.panel("open")[first_row:])

    @property
    def bars_lost(self) -> Ints:
        """For each row, how many securities had a bar the day before and have none now."""

        def count() -> Ints:
            missing = np.isnan(self.close)
            return np.append(0, np.count_nonzero(missing[1:] > missing[:-1], axis=1))

        return self._array("bars_lost", count)

    @property
    def stops(self) -> Ints:
        """The times that most of the universe stopped, as `find_stops` gives them."""

        def find() -> Ints:
            has_bar = ~np.isnan(self.close)
            has_bar[self.screening.held_back[:2]] = True  # doubted, but the data has not stopped
            return find_stops(has_bar, self.members, self.dates, self.about)

        return self._array("stops", find)

    def decision_days(self, schedule: Schedule) -> list[bool]:
        if schedule not in self._due:
            self._due[schedule] = decision_days(self.dates, schedule, self.about).tolist()
        return self._due[schedule]

    @cached_property
    def closes_month(self) -> Bools:
        return closes_period(self.dates, "monthly", self.about)

    @cached_property
    def actions(self) -> Actions:
        def believed() -> Floats:
            table = self._reported_actions
            if not self.raw:
                table = with_adjusted_terms(table, self.close, lambda: self._grid.panel("close"))
            return with_last_moves(table, self.screening.last_move)

        return Actions(self._array("actions", believed))

    @cached_property
    def end_rows(self) -> dict[int, int]:
        """The row on which a column was delisted or taken over."""
        return self.actions.end_rows()

    @cached_property
    def macro(self) -> Macro:
        return Macro(current_rows(self.source, "macro"))

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.source, self._grid, current_rows(self.source, "events"), self)

    def traded_splits(self) -> Floats:
        """The column, day and ratio of each split of raw prices."""
        return Actions(self._reported_actions).splits()

    @cached_property
    def members(self) -> Bools:
        """Who was in the universe each day: everything listed, where there is no membership table."""
        spells = current_rows(self.source, "membership")
        members = np.arange(len(self.days), dtype=np.int32)[:, None] >= self._grid.first_rows.astype(np.int32)
        if len(spells):
            inside = np.zeros_like(members)
            starts, ends = day_numbers(spells["start"], ALWAYS), day_numbers(spells["end"])
            for ticker, start, end in zip(spells["symbol"], starts.tolist(), ends.tolist(), strict=True):
                # A renamed member stays one until its old ticker's spell ends.
                for first_day, column in self._holders(ticker, start):
                    inside[bisect_left(self.days, first_day) : bisect_left(self.days, end), column] = True
            members &= inside
        for column, row in self.end_rows.items():
            members[row:, column] = False
        for rule in self.source.read("universe").to_pylist():
            Rule(**rule).narrow(members, self.dates, partial(self._rows, rule["by"]))
        return read_only(members)

    def _rows(self, field: str, first: int, stop: int) -> Floats:
        start, values = self.block(field, first, stop)
        return values[first - start : stop - start]

    def sectors(self, row: int) -> Texts:
        """Each column's sector as known on that day; '' where it has none."""
        starts, columns, names = self._sector_changes
        sectors = np.full(len(self.securities), "", object)
        known = starts.searchsorted(self.days[row], side="right")
        sectors[columns[:known]] = names[:known]
        return sectors

    @cached_property
    def _sector_changes(self) -> tuple[Ints, Ints, Texts]:
        rows = current_rows(self.source, "sectors").dropna(subset="sector")
        starts = day_numbers(rows["start"], ALWAYS).tolist()
        changes = [
            (first_day, column, sector)
            for ticker, start, sector in zip(rows["symbol"], starts, rows["sector"], strict=True)
            for first_day, column in self._holders(ticker, start)
        ]
        table = np.array(sorted(changes, key=lambda change: change[0]), object).reshape(-1, 3)
        return table[:, 0].astype(np.intp), table[:, 1].astype(np.intp), table[:, 2]

    def _holders(self, ticker: str, start: int) -> Iterator[tuple[int, int]]:
        """The first day and the column of each security that has had the ticker since `start`."""
        for held_from, held_to, security in self._grid.tickers.spells(ticker):
            if held_to > start and security in self.column_of:
                yield max(start, held_from), self.column_of[security]

    @cached_property
    def _ticker_eras(self) -> tuple[list[int], Texts]:
        """The days on which any ticker changed, and a row of all tickers for each."""
        starts, eras = [ALWAYS], [np.array([Tickers.first_ticker(s) for s in self.securities], object)]
        for day, security, ticker in self._grid.tickers.renames:
            if security in self.column_of:
                if day > starts[-1]:
                    starts.append(day)
                    eras.append(eras[-1].copy())
                eras[-1][self.column_of[security]] = ticker
        return starts, read_only(np.stack(eras))
