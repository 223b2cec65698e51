"""Limit orders and stops, which rest through a session and fill at prices inside its bar.

A daily bar does not say whether its high or its low came first, so each doubt goes against the account.
The broker says which levels a bar reaches, and at what price. The book-keeper then fills as in any auction.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.records import Kind, Orders, Stops, Terms
from paperdesk.arrays import NO_COLUMNS, Bools, Floats, Ints
from paperdesk.brokers.port import Bars
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.screening import believable_range

_DECIMALS = 8  # of a level, so that 10% below 100 is 90 and not a hair more or less


class _Levels(NamedTuple):
    """Of what is held. NaN stands for none."""

    columns: Ints
    side: Floats  # 1 for a long, -1 for a short
    stop: Floats  # the nearer of the stop-loss and the trailing stop
    trails: Bools  # whether that is the trailing stop
    profit: Floats


def stop_levels(side: Floats, cost: Floats, best: Floats, fractions: Floats) -> tuple[Floats, Bools, Floats]:
    """The last three fields of `_Levels`. `fractions` has a row for each of `Stops`."""
    loss, profit, trailing = fractions
    fixed, trailed = cost * (side - loss), best * (side - trailing)  # signed, so that nearer is higher
    nearer = np.fmax(fixed, trailed)
    return (side * nearer).round(_DECIMALS), nearer != fixed, (cost * (1 + side * profit)).round(_DECIMALS)


def check_ranges(market: Market, rows: range, what: str) -> None:
    """Raise InputError unless those days have opens, highs and lows."""
    for field in ("high", "low", "open"):
        panel = market.panel(field)
        if all(np.isnan(panel[row]).all() for row in rows):
            raise InputError(
                f"{what} needs each day's open, high and low, and the data set has no {field}s. "
                "Import prices that have them, or go without."
            )


class RestingOrders:
    """`execute` fills the waiting orders that have a price. Its flag lets the gross cap scale the target."""

    def __init__(self, book: Book, market: Market, execute: Callable[[int, Floats, bool], None]) -> None:
        self._book, self._market, self._execute = book, market, execute
        self.has_stops = False
        self.halted = False  # no stop is set off
        self.doubted: list[int] = []  # the columns in which a doubtful high or low was ignored today
        self._defaults = np.full((len(Stops._fields), 1), np.nan)
        self._by_symbol = False  # whether the strategy has set any
        self._trails = False  # whether the account has a trailing stop
        self._opens = self._closes = np.empty(0)
        self._spun_off: list[int] = []

    def set_stops(self, stops: Stops) -> None:
        """The account's, for every holding whose strategy has not set others."""
        self._defaults = np.array(stops, float)[:, None]
        holdings = self._book.log.current()
        self._by_symbol = not np.isnan(holdings.stops).all()
        self.has_stops = any(stops) or self._by_symbol
        self._trails = bool(stops.trailing_stop)
        if not (self._trails or self._by_symbol):
            holdings.best_close[:] = np.nan

    def take_stops(self, weighted: Ints, terms: Terms | None) -> None:
        """Of a decision. A new weight drops the symbol's own stops, unless it comes with some."""
        if self._by_symbol or (terms and terms.has_stops):
            self.has_stops = self._by_symbol = True
            stops = self._book.log.current().stops
            stops[:, weighted] = np.nan
            if terms:
                given = ~np.isnan(terms.stops).all(axis=0)
                stops[:, terms.columns[given]] = terms.stops[:, given]

    def trade(self, row: int, fill_orders: bool) -> None:
        """The open and the session. Call it once the day's splits and dividends are booked."""
        book, market = self._book, self._market
        self._opens, self._closes, self.doubted = market.panel("open")[row], market.close[row], []
        self._follow_actions(row)
        watches = self.has_stops and not self.halted
        if self._trails or self._by_symbol:
            self._follow_closes()
        book.mark(self._opens)
        if watches and len(book.held):
            levels = self._levels()
            gaps = Bars.flat(self._opens[levels.columns])
            stops, profits = self._stop_prices(row, levels, gaps), self._profit_prices(row, levels, gaps)
            self._exit(row, levels, stops, profits)
        self._open(row, fill_orders)
        if book.waiting and book.waiting.are(Kind.LIMIT).any():
            self._session_with_limits(row, watches)
        elif watches:
            self._watch(row, stops=True, profits=True)

    def _follow_actions(self, row: int) -> None:
        """A limit price falls by a dividend. What a spin-off takes from the price is known at the close."""
        book = self._book
        limited = book.waiting is not None and book.waiting.kinds is not None
        actions = self._market.actions.concerning(row, book.pending() if limited else book.nothing)
        self._spun_off = [action.column for action in actions if action.kind == "spinoff"]
        for action in actions if limited else ():
            if not (orders := book.waiting) or orders.levels is None:
                break
            its = orders.are(Kind.LIMIT) & (orders.columns == action.column)
            if action.kind == "dividend":
                book.waiting = replace(orders, levels=orders.levels - action.value * its)
            elif action.kind == "spinoff":
                book.end_waiting(row, "cancelled", "a spin-off made its limit price meaningless", its)

    def _follow_closes(self) -> None:
        """The marks are still last night's, on today's basis."""
        book, holdings = self._book, self._book.log.current()
        if self._by_symbol:
            holdings.stops[:, (book.shares == 0) & (book.pending() == 0)] = np.nan
        held = book.held
        side = np.sign(book.shares[held])
        best = side * np.fmax(side * holdings.best_close[held], side * book.marks[held])
        holdings.best_close[held] = np.where(np.isnan(self._fractions(held)[2]), np.nan, best)

    def _fractions(self, columns: Ints) -> Floats:
        """A row for each of `Stops`. One column serves all, where the strategy has set none."""
        if not self._by_symbol:
            return self._defaults
        given = self._book.log.current().stops[:, columns]
        fractions = np.where(np.isnan(given), self._defaults, given)
        fractions[np.isinf(fractions)] = np.nan
        return fractions

    def _levels(self, but: Ints = NO_COLUMNS) -> _Levels:
        book, holdings = self._book, self._book.log.current()
        held = book.held
        if self._spun_off or len(but):
            held = np.setdiff1d(held, [*self._spun_off, *but])
        if book.waiting and book.waiting.kinds is not None:  # what is on its way out needs no second stop
            held = np.setdiff1d(held, book.waiting.columns[book.waiting.are_stops()])
        side, fractions = np.sign(book.shares[held]), self._fractions(held)
        cost = holdings.average_cost[held] - holdings.paid_out[held]
        best = holdings.best_close[held]
        if (opened := np.isnan(best) & ~np.isnan(fractions[2])).any():  # today: its price stands for a close
            best[opened] = holdings.best_close[held[opened]] = book.marks[held[opened]]
        return _Levels(held, side, *stop_levels(side, cost, best, fractions))

    def _bars(self, row: int, columns: Ints) -> Bars:
        """A bar without a believable open is no more than its close."""
        market, opens, closes = self._market, self._opens[columns], self._closes[columns]
        given = market.panel("high")[row][columns], market.panel("low")[row][columns]
        high, low, doubtful = believable_range(
            opens, *given, closes, market.trust_bars, market.about.frequency
        )
        self.doubted += columns[doubtful].tolist()
        return Bars(np.where(np.isnan(opens), closes, opens), high, low)

    def _stop_prices(self, row: int, levels: _Levels, bars: Bars) -> Floats:
        return self._book.broker.stop_prices(self._market.days[row], -levels.side, levels.stop, bars)

    def _profit_prices(self, row: int, levels: _Levels, bars: Bars) -> Floats:
        return self._book.broker.limit_prices(self._market.days[row], -levels.side, levels.profit, bars)

    def _watch(self, row: int, stops: bool = False, profits: bool = False, but: Ints = NO_COLUMNS) -> None:
        """Close the holdings whose levels the day's range reaches."""
        if len((levels := self._levels(but)).columns):
            bars, none = self._bars(row, levels.columns), levels.side * np.nan
            stop_prices = self._stop_prices(row, levels, bars) if stops else none
            self._exit(row, levels, stop_prices, self._profit_prices(row, levels, bars) if profits else none)

    def _exit(self, row: int, levels: _Levels, stop_prices: Floats, profit_prices: Floats) -> None:
        """Where a holding has both prices, the stop came first."""
        stopped = stop_prices == stop_prices
        prices = np.where(stopped, stop_prices, profit_prices)
        if not len(hit := (prices == prices).nonzero()[0]):
            return
        book, columns, stopped = self._book, levels.columns[hit], stopped[hit]
        kinds = np.where(levels.trails[hit], Kind.TRAILING_STOP, Kind.STOP_LOSS)
        exits = book.new_orders(row, columns, -book.shares[columns])
        exits.kinds = np.where(stopped, kinds, Kind.TAKE_PROFIT)
        exits.levels = np.where(stopped, levels.stop[hit], levels.profit[hit])
        wanted, others = book.after_orders()[columns], book.waiting
        if others:
            leaving = np.zeros(len(book.shares), bool)
            leaving[columns] = True
            book.end_waiting(row, "cancelled", "a stop closed the holding first", leaving[others.columns])
        book.wait(exits)
        self._fill(row, columns, prices[hit])
        if book.waiting and (unsold := book.waiting.are(Kind.TAKE_PROFIT)).any():
            book.end_waiting(row, "expired", "--max-volume allowed no more, and the level stands", unsold)
        # An order to go over to the other side loses only its first half.
        if (flips := (wanted * exits.quantity > 0) & (book.shares[columns] == 0)).any():
            book.wait(book.new_orders(row, columns[flips], wanted[flips]).on_terms_of(others))

    def _fill(self, row: int, columns: Ints, prices: Floats, may_scale: bool = False) -> None:
        quotes = np.full(len(self._opens), np.nan)
        quotes[columns] = prices
        self._book.value()
        self._execute(row, quotes, may_scale)

    def _open(self, row: int, fill_orders: bool) -> None:
        """The opening auction: market orders, what is left of stops, and limits that the open is inside."""
        if not (orders := self._book.waiting):
            return
        if orders.kinds is None:
            if fill_orders:
                self._book.value()
                self._execute(row, self._opens, True)
            return
        prices = self._opens[orders.columns]
        prices[orders.are(Kind.CLOSE) | (orders.are(Kind.TRADE) & (not fill_orders))] = np.nan
        if (limited := orders.are(Kind.LIMIT)).any():
            prices[limited] = self._limit_prices(row, orders.take(limited), Bars.flat(prices[limited]))
        self._fill(row, orders.columns, prices, may_scale=True)

    def _limit_prices(self, row: int, orders: Orders, bars: Bars) -> Floats:
        assert orders.levels is not None
        sides = np.sign(orders.unfilled)
        return self._book.broker.limit_prices(self._market.days[row], sides, orders.levels, bars)

    def _session_with_limits(self, row: int, watches: bool) -> None:
        """Prices are taken to move against each holding first, and pass the nearer level first."""
        book = self._book
        before = book.shares.copy()
        reached = self._limits(row, before, NO_COLUMNS, "entries", watches)
        if watches:
            self._watch(row, stops=True)
        reached = self._limits(row, before, reached, "exits", watches)
        if watches:  # a holding that a limit has just added to may have seen its high before that
            added = (abs(book.shares) > abs(before)) | (book.shares * before < 0)
            self._watch(row, profits=True, but=added.nonzero()[0])
            reached = self._limits(row, before, reached, "all", False)
            self._watch(row, stops=True)
        if orders := book.waiting:
            short = orders.are(Kind.LIMIT) & np.isin(orders.columns, reached)
            book.end_waiting(
                row, "expired", "its limit was reached, but volume or cash allowed no more", short
            )
        if orders := book.waiting:
            book.end_waiting(
                row, "expired", "the price did not trade through its limit", orders.are(Kind.LIMIT)
            )

    def _limits(self, row: int, held: Floats, reached: Ints, which: str, guarded: bool) -> Ints:
        """Fill those limit orders that no stop's level comes before. Returns all the columns reached."""
        if not (orders := self._book.waiting) or orders.levels is None:
            return reached
        sides = np.sign(orders.unfilled)
        reduces = sides * held[orders.columns] < 0
        chosen = orders.are(Kind.LIMIT) & ~np.isin(orders.columns, reached)
        chosen &= {"entries": ~reduces, "exits": reduces}.get(which, True)
        if guarded:
            levels, guards = self._levels(), np.full(len(held), np.nan)
            guards[levels.columns] = levels.stop if which == "entries" else levels.profit
            chosen &= ~(sides * guards[orders.columns] >= sides * orders.levels)
        if not chosen.any():
            return reached
        orders = orders.take(chosen)
        prices = self._limit_prices(row, orders, self._bars(row, orders.columns))
        self._fill(row, orders.columns, prices)
        return np.append(reached, orders.columns[prices == prices])
