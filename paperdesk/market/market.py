"""A data set as panels of days by securities. Strategies never see this, only a view of it."""

import datetime as dt
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Literal

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Bools, Days, Floats, Ints, Texts, read_only, row_blocks
from paperdesk.dates import day_number
from paperdesk.errors import InputError
from paperdesk.market.cache import ArrayCache, PanelBuilder, Stored, stacked
from paperdesk.market.calendar import Schedule, calendars_installed_at, closes_period, decision_days, sessions
from paperdesk.market.corporate_actions import (
    Actions,
    action_table,
    bar_actions,
    settled_jumps,
    total_returns,
    with_adjusted_terms,
    with_last_moves,
)
from paperdesk.market.coverage import count_bars_lost, find_skipped_sessions, find_stops
from paperdesk.market.fields import Block, Fields
from paperdesk.market.macro import Macro
from paperdesk.market.panels import Grid
from paperdesk.market.screening import NO_VERDICTS, Reported, Screening, screen_bars
from paperdesk.market.symbols import ALWAYS, NEVER, Tickers, day_numbers
from paperdesk.market.tables import PRICE_FIELDS, RECENT_DAYS, Source, current_rows
from paperdesk.market.universe import Rule

SCREENED = "-screened"  # ends the fingerprint of a market that holds something back
# What a market does with the data set's stored panels: nothing, read them, or also store what it builds.
CacheUse = Literal["none", "read", "write"]
_NEED_ALL_HISTORY = ("close", "growth")


class Market:
    """Panels are built on first use. With `until`, nothing dated later exists.

    No panel has a bar that `screening` holds back. With `trust_bars`, it holds back none; given a
    date, none after it.
    """

    def __init__(
        self,
        source: Source,
        until: dt.date | None = None,
        trust_bars: bool | dt.date = False,
        cache: CacheUse = "read",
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
        priced = source.tickers()
        tickers = Tickers(self._events, priced)
        jumps = settled_jumps(events, priced)  # whatever `until` is, since adjusted levels hold later splits
        self._cache_use, folder = cache, None if cache == "none" else source.cache_folder
        files = source.bar_inputs() if folder else []
        inputs = [*files, *self._other_inputs(events, tickers, jumps)] if files else []
        self._cache = ArrayCache(folder if files else None, inputs, cache == "write")
        self._grid = Grid(source, priced, tickers, last_day, self._cache)
        self.dates = self._grid.dates
        self.days: list[int] = self.dates.astype(int).tolist()
        self.securities = self._grid.securities
        self.column_of = self._grid.column_of
        self.settled_jumps = [  # row, column and ratio
            (bisect_left(self.days, day), self.column_of[security], ratio)
            for day, security, ratio in jumps
            if security in self.column_of
        ]
        self.column, self.columns = self._grid.column, self._grid.columns
        self.listed: list[int] = self._grid.first_rows.searchsorted(range(len(self.days)), "right").tolist()
        self._due: dict[Schedule, list[bool]] = {}
        self._panels: dict[str, Floats] = {}
        self._recent_blocks: dict[str, Block] = {}
        self._first_recent_row = bisect_right(self.days, self.days[-1] - RECENT_DAYS)
        # Even small data keeps its sessions, since loading an exchange's calendar takes longer than a replay.
        self._years = self.date(0).year, self.date(-1).year + 1
        calendar = f"{self.about.calendar} {self._years} {calendars_installed_at()}"
        self._calendar_cache = ArrayCache(folder, [(ALWAYS, calendar)], cache == "write")

    def _other_inputs(
        self, events: pd.DataFrame, tickers: Tickers, jumps: list[tuple[int, str, float]]
    ) -> Iterator[tuple[int, str]]:
        """What cached arrays depend on besides the bars, each with the first day that it affects."""
        yield ALWAYS, f"{self.about} {calendars_installed_at()}"  # the calendar says which days are strays
        yield from ((ALWAYS, repr(jump)) for jump in jumps if jump[-1] != 1)  # which sets earlier levels
        days = day_numbers(events["date"]).tolist()
        yield from zip(days, map(str, pd.util.hash_pandas_object(events, index=False).tolist()), strict=True)
        yield from ((rename[0], repr(rename)) for rename in tickers.renames)  # which may rest on later bars
        for name, last in (("hidden", self.until or dt.date.max), ("trusted", self._judged_until)):
            yield day_number(last) + 1, name

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_panels": {}, "_recent_blocks": {}}  # the cache sends unstored panels

    def __setstate__(self, state: dict[str, object]) -> None:
        # Joblib hands a worker large arrays as memmaps, whose slow slicing adds 11% to a sweep.
        for name, value in state.items():
            setattr(self, name, np.asarray(value) if isinstance(value, np.memmap) else value)

    @property
    def close(self) -> Floats:
        return self.panel("close")

    @cached_property
    def has_bar(self) -> Bools:
        return self._panel("has_bar", lambda earlier: (row == row for row in self.close[len(earlier) :]))

    def trusting(self, trust_bars: bool) -> "Market":
        """The same data, with or without its doubtful bars."""
        return self if trust_bars == self.trust_bars else self._counterpart

    @cached_property
    def _counterpart(self) -> "Market":
        return Market(self.source, self.until, not self.trust_bars, self._cache_use)

    @cached_property
    def fingerprint(self) -> str:
        """Differs whenever the panels may. It is the source's own if nothing is held back."""
        screened = len(self.screening.held_back.rows) or len(self.screening.opens.rows)
        return self.source.fingerprint + SCREENED * bool(screened)

    @cached_property
    def screening(self) -> Screening:
        def screen(stored: Stored | None) -> Floats:
            real = {(row, column) for row, column, ratio in self.settled_jumps if ratio == 1}
            first, last_row = self._first_stale_row(stored), self.row(self._judged_until)
            earlier = stored.array[stored.array[:, 0] < first] if stored else NO_VERDICTS
            if first > last_row:
                return earlier
            bars = self._reported_close, self._grid, Actions(self._reported_actions)
            reported = Reported(*bars, self.days, self.about.frequency, real, last_row)
            return screen_bars(reported, first, earlier)

        return Screening(NO_VERDICTS if self.trust_bars else self._cache.table("verdicts", screen), self.days)

    def date(self, row: int) -> dt.date:
        day: dt.date = self.dates[row].item()
        return day

    @cached_property
    def iso_dates(self) -> Texts:
        return np.array([*map(dt.date.isoformat, self.dates.tolist())], object)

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
        if field not in self._panels:
            if field not in PRICE_FIELDS:
                return self.fields.block(field, 0, len(self.days)).values
            is_reported = field == "close" and not len(self.screening.held_back.rows)
            self._panels[field] = (
                self._reported_close if is_reported else self._panel(field, partial(self._build, field))
            )
        return self._panels[field]

    def block(self, field: str, first: int, stop: int, months_earlier: int = 0) -> Block:
        """A part of a panel that holds those rows. A request for recent prices builds only recent ones."""
        if field not in PRICE_FIELDS:
            return self.fields.block(field, first, stop, months_earlier)
        if months_earlier:
            raise InputError(
                f"{field} has no periods, so months_earlier does not apply. Read an earlier row."
            )
        if field in self._panels or field in _NEED_ALL_HISTORY or not self._is_recent(first):
            return Block(0, self.panel(field))
        if field not in self._recent_blocks:
            if self._cache.keeps(self._stored_name(field)):
                return Block(0, self.panel(field))
            start = self._first_recent_row
            rows = stacked(self._build(field, self.close[:start]), len(self.days) - start)
            self._recent_blocks[field] = Block(start, read_only(rows))
        return self._recent_blocks[field]

    def _is_recent(self, row: int) -> bool:
        return 0 < self._first_recent_row <= row

    def save_panels(self) -> None:
        """Spare later commands and worker processes the building of those that are built so far."""
        self._cache.save()
        self._calendar_cache.save()

    def _panel(self, name: str, build: PanelBuilder) -> Array:
        return self._cache.panel(self._stored_name(name), self.days, len(self.securities), build)

    def _stored_name(self, name: str) -> str:
        """Of a panel that depends on which bars are believed. Where all are, it is that of trusted bars."""
        screening = self.screening
        screened = len(screening.held_back.rows) or (
            name in ("open", "high", "low") and len(screening.opens.rows)
        )
        return f"screened_{name}" if screened else name

    def _first_stale_row(self, stored: Stored | None) -> int:
        return bisect_left(self.days, stored.differs_from) if stored else 0

    @property
    def _reported_close(self) -> Floats:
        def build(earlier: Floats) -> Floats:
            close = self._grid.panel(self.about.price_field, first := len(earlier))
            for row, column, ratio in () if self.raw else self.settled_jumps:
                close[: max(row - first, 0), column] /= ratio
            return close

        return self._cache.panel("close", self.days, len(self.securities), build)

    def _unadjusted_close(self, first: int = 0) -> Floats:
        """The vendor's from that row on, on the days that have a believable bar."""
        if self.raw:
            return self.close[first:]
        if self._is_recent(first):
            return self._believed("close", first)
        return self._panel("unadjusted_close", lambda rows: self._believed("close", len(rows)))[first:]

    @cached_property
    def _reported_actions(self) -> Floats:
        def build(stored: Stored | None) -> Floats:
            first = self._first_stale_row(stored)
            later = bar_actions(self._grid, first if self.raw else len(self.days))
            if not stored:
                return later
            earlier = stored.array[: stored.array[:, 0].searchsorted(first)]
            return np.concatenate([earlier, later]) if len(later) else earlier

        return action_table(self._grid, self._cache.table("bar_actions", build), self._events, self.raw)

    def _build(self, field: str, earlier: Floats) -> Iterable[Floats]:
        """The rows of a panel that follow the earlier ones. Only `growth` reads their values."""
        first, screening = len(earlier), self.screening
        if field == "close":
            reported = self._reported_close
            self._cache.release("close")
            blocks = row_blocks(reported, first)
            return chain.from_iterable(screening.held_back.blanked(rows, reported[rows]) for rows in blocks)
        if field == "returns":
            return chain.from_iterable(returns for _, returns in self._returns(first))
        if field == "growth":
            return self._growth(earlier)
        if field == "dollar_volume":
            dollars = self._grid.panel("volume", first)
            dollars *= self._unadjusted_close(first)
            return dollars
        panel = self._believed(field, first)
        if field != "volume":
            rows, columns, _ = screening.opens
            panel[panel <= 0] = panel[rows[rows >= first] - first, columns[rows >= first]] = np.nan
            if not self.raw:
                panel *= self.close[first:]
                panel /= self._unadjusted_close(first)
        return panel

    def _returns(self, first: int) -> Iterator[tuple[slice, Floats]]:
        for rows, returns in total_returns(self.close, self.actions, first):
            yield rows, self.screening.restarts.blanked(rows, returns)

    def _growth(self, earlier: Floats) -> Iterator[Floats]:
        first, so_far = len(earlier), np.ones(len(self.securities))
        if first:
            so_far[: self.listed[first - 1]] = earlier[-1, : self.listed[first - 1]]
        for rows, returns in self._returns(first):
            gains = np.where(returns == returns, returns + 1, 1)
            gains[0] *= so_far
            growth = gains.cumprod(axis=0)
            so_far = growth[-1].copy()
            growth[np.arange(rows.start, rows.stop)[:, None] < self._grid.first_rows] = np.nan
            yield from growth

    def _believed(self, field: str, first: int) -> Floats:
        panel = self._grid.panel(field, first)
        panel[~self.has_bar[first:]] = np.nan
        return panel

    def has_opens(self, first_row: int) -> bool:
        return any(not np.isnan(opens).all() for opens in self.panel("open")[first_row:])

    @cached_property
    def bars_lost(self) -> Ints:
        return count_bars_lost(self.has_bar)

    @cached_property
    def stops(self) -> Ints:
        """The times that most of the universe stopped, as `find_stops` gives them."""
        has_bar, doubted = self.has_bar, self.screening.held_back
        if len(doubted.rows):
            has_bar = has_bar.copy()
            has_bar[doubted[:2]] = True  # doubted, but the data has not stopped
        return find_stops(has_bar, self.members, self.dates, self.about)

    @cached_property
    def skipped_sessions(self) -> Days:
        """The exchange's sessions for which the data has no bar at all, where its calendar can be trusted."""
        return find_skipped_sessions(self.dates, self._sessions, self.about)

    @property
    def _sessions(self) -> Days:
        """Up to the end of the year after the last bar. Monthly bars need none."""

        def known(stored: Stored | None) -> Ints:
            return stored.array if stored else sessions(self.about.calendar, *self._years).astype(np.intp)

        if self.about.frequency != "daily":
            return self.dates[:0]
        return self._calendar_cache.table("sessions", known).astype("M8[D]")

    def decision_days(self, schedule: Schedule) -> list[bool]:
        if schedule not in self._due:
            self._due[schedule] = decision_days(self.dates, schedule, self.about, self._sessions).tolist()
        return self._due[schedule]

    @cached_property
    def closes_month(self) -> Bools:
        return closes_period(self.dates, "monthly", self.about, self._sessions)

    @cached_property
    def actions(self) -> Actions:
        table = self._reported_actions
        if not self.raw:
            table = with_adjusted_terms(table, self.close, self._unadjusted_close)
        return Actions(with_last_moves(table, self.screening.last_move))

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
        first_rows, count = self._grid.first_rows.tolist(), len(self.days)
        stays = [] if len(spells) else [(0, count, column) for column in range(len(first_rows))]
        starts, ends = day_numbers(spells["start"], ALWAYS).tolist(), day_numbers(spells["end"]).tolist()
        for ticker, start, end in zip(spells["symbol"].tolist(), starts, ends, strict=True):
            # A renamed member stays one until its old ticker's spell ends.
            for first_day, column in self._holders(ticker, start):
                stays.append((bisect_left(self.days, first_day), bisect_left(self.days, end), column))
        changes: dict[int, list[tuple[int, int]]] = {0: [], count: []}
        for first, stop, column in stays:
            first, stop = max(first, first_rows[column]), min(stop, self.end_rows.get(column, count))
            if first < stop:
                changes.setdefault(first, []).append((column, 1))
                changes.setdefault(stop, []).append((column, -1))
        # By rows, which is several times faster than filling a column at a time.
        members, inside = np.empty((count, len(first_rows)), bool), np.zeros(len(first_rows), np.int32)
        for first, stop in pairwise(sorted(changes)):
            for column, step in changes[first]:
                inside[column] += step
            members[first:stop] = inside > 0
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
        tickers, sectors = rows["symbol"].tolist(), rows["sector"].tolist()
        changes = [
            (first_day, column, sector)
            for ticker, start, sector in zip(tickers, starts, sectors, strict=True)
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


def store_panels(source: Source) -> None:
    """Build and store what takes all of history to work out, so that a first use of the data is quick too."""
    market = Market(source, cache="write")
    _ = market.has_bar, market.skipped_sessions, market.panel("growth")
