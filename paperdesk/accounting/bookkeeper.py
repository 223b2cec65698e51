"""The one book-keeper: sizing, fills, accruals and margin, whichever broker matches the orders."""

from collections.abc import Callable
from dataclasses import replace
from math import isnan

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.buying_power import VolumeCap, gross_factor, within_buying_power
from paperdesk.accounting.corporate_actions import CorporateActions
from paperdesk.accounting.costs import DAYS_A_YEAR, Costs
from paperdesk.accounting.records import SHARE_TOLERANCE, Kind, Opening, Orders, Rules, Terms
from paperdesk.accounting.resting_orders import RestingOrders
from paperdesk.accounting.stock_costs import StockCosts
from paperdesk.arrays import NO_COLUMNS, Floats, Ints, total
from paperdesk.brokers.port import Broker
from paperdesk.market.corporate_actions import Action
from paperdesk.market.market import Market

_WORTH_FILLING = 0.01  # of entries that wait for cash: else each day's interest would buy a crumb

# From the columns, quantities and prices of an auction: what the account's limits allow, and why not more.
FillLimits = Callable[[Book, Rules, Ints, Floats, Floats], tuple[Floats, str | None]]


class BookKeeper:
    def __init__(self, market: Market, broker: Broker, costs: Costs, rules: Rules, opening: Opening) -> None:
        self.book = Book(len(market.securities), broker, opening)
        self.liquidated: str | None = None  # why, once it has happened
        self.scaled_by = 1.0  # what the gross cap left of the target at today's fills
        self.restrained_on: int | None = None  # the last row on which a limit or a waiting exit held an entry
        self.lacked_volume = False  # at today's latest auction
        self.volume = VolumeCap(market, rules, self.book)
        self.fill_limits: FillLimits | None = None
        self.limited_from = 0  # orders of earlier rows were placed under other limits, and stand
        self._market = market
        self._costs = costs
        self.stock_costs = StockCosts(costs, market)
        self._rules = rules
        self.corporate = CorporateActions(self.book, rules, market, opening.presumed)
        self.resting = RestingOrders(self.book, market, self._execute)
        self._bill_rates: list[float] = market.macro.risk_free(market.dates).tolist()
        self._end_rows = np.full(len(market.securities), len(market.days))
        self._end_rows[list(market.end_rows)] = list(market.end_rows.values())
        self._last_day = opening.day
        self._accruals = (0.0, 0.0)
        self._actions: list[Action] = []  # today's

    def open(self, row: int, fill_orders: bool) -> None:
        book, self.scaled_by, self.lacked_volume = self.book, 1.0, False
        if self._last_day is not None:  # on what was held overnight, so before anything changes
            days = self._market.days[row] - self._last_day
            interest = self._costs.interest(book.cash, self._bill_rates[row - 1], days)
            self._accruals = (interest, self._borrow_a_year(row - 1) * days / DAYS_A_YEAR)
        self._actions = self._market.actions.concerning(row, book.shares)
        if self._actions:
            self.corporate.at_open(row, self._actions)
        if self.resting.has_stops or (book.waiting and book.waiting.kinds is not None):
            self.resting.trade(row, fill_orders)
        elif fill_orders and book.waiting:
            opens = self._market.panel("open")[row]
            book.mark(opens)
            book.value()
            self._execute(row, opens)

    def close(self, row: int) -> None:
        """An order that found no opening price fills here too."""
        book, closes = self.book, self._market.close[row]
        without_bar = book.mark(closes)
        if book.waiting:
            book.value()
            self._execute(row, closes)
        if self._actions:
            self.corporate.at_close(row, self._actions, closes)
        if self.corporate.presumed:
            self.corporate.review_presumed(row, closes)
        if without_bar is not None or book.waiting:
            self._presume_delistings(row)
        book.accrue(*self._accruals)
        book.value()
        self._last_day = self._market.days[row]
        self._check_margin(row)

    def size(self, row: int, columns: Ints, weights: Floats) -> Floats:
        """Target shares at today's close; NaN for a security without a price."""
        return self._rules.round_down(weights * self.book.equity / self.prices(row, columns))

    def prices(self, row: int, columns: Ints) -> Floats:
        """Today's close, else the last price of what is still listed."""
        prices: Floats = self._market.close[row][columns]
        if isnan(prices.dot(prices)):
            prices = self._last_prices(row, columns, prices)
        if self._market.end_rows:
            prices[self._end_rows[columns] <= row] = np.nan
        return prices

    def order(
        self,
        row: int,
        columns: Ints,
        shares: Floats,
        keep: Ints | None,
        on_margin: bool,
        max_order: float | None,
        terms: Terms | None = None,
    ) -> Ints:
        """Replace whatever still waits with one net order a security, of at most `max_order` of equity.

        Returns the columns of the orders that were cut to it.
        """
        book = self.book
        wanted = np.zeros(len(book.shares))
        wanted[columns] = np.where(np.isnan(shares), 0.0, shares) if isnan(shares.dot(shares)) else shares
        wanted -= book.shares
        if keep is not None:
            wanted[keep] = book.pending()[keep]
        earlier = book.waiting
        book.end_waiting(row, "replaced", "a later decision came before it had filled")
        book.on_margin = on_margin
        trading = (abs(wanted) > SHARE_TOLERANCE).nonzero()[0]
        cut = NO_COLUMNS
        if max_order:
            largest = self.size(row, trading, np.full(len(trading), max_order))
            over = abs(wanted[trading]) > largest
            cut = trading[over]
            wanted[cut] = np.sign(wanted[cut]) * largest[over]
            trading = trading[wanted[trading] != 0]
        orders = book.new_orders(row, trading, wanted[trading])
        if keep is not None and earlier and earlier.kinds is not None:
            orders = orders.on_terms_of(earlier.take(np.isin(earlier.columns, keep)))
        if terms:
            kinds = np.where(np.isnan(terms.limit_price), terms.at_close * Kind.CLOSE, Kind.LIMIT)
            orders = orders.with_terms(
                terms.columns[kinds > 0], kinds[kinds > 0], terms.limit_price[kinds > 0]
            )
        book.wait(orders)
        return cut

    def flatten(self, row: int) -> None:
        """Order every holding closed, unless that is what already waits."""
        book = self.book
        if book.after_orders().any() or (book.waiting and book.waiting.are(Kind.LIMIT).any()):
            book.end_waiting(row, "cancelled", "the account is closing its positions")
            book.wait(book.new_orders(row, book.held, -book.shares[book.held]))

    def fill_at_close(self, row: int) -> None:
        """Limit orders wait for the next session."""
        if orders := self.book.waiting:
            closes = self._market.close[row]
            if orders.kinds is not None:
                closes = closes.copy()
                closes[orders.columns[orders.are(Kind.LIMIT)]] = np.nan
            self._execute(row, closes)
            self.book.value()
            self._check_margin(row)

    def end_day(self, row: int) -> None:
        book, costs = self.book, self.stock_costs
        book.end_day(
            row, costs.borrow_rates(row)[book.held] if costs.varies_borrow and book.short_value else None
        )

    def _borrow_a_year(self, row: int) -> float:
        book = self.book
        if not (self.stock_costs.varies_borrow and book.short_value):
            return abs(book.short_value) * self._costs.borrow
        shorts = book.held[book.shares[book.held] < 0]
        return -total(book.shares[shorts] * book.marks[shorts] * self.stock_costs.borrow_rates(row)[shorts])

    def _execute(self, row: int, prices: Floats, may_scale: bool = True) -> None:
        book = self.book
        assert book.waiting
        orders, later, quote = book.waiting, None, prices[book.waiting.columns]
        if isnan(quote.dot(quote)):
            priced = ~np.isnan(quote)
            orders, later, quote = orders.take(priced), orders.take(~priced), quote[priced]
            if not len(quote):
                return
        allowed = self.volume.allowed(row, orders.columns, orders.unfilled)
        self.lacked_volume = allowed is not orders.unfilled
        # An exit that waits will pay for the entries that cannot be afforded yet, so they wait with it.
        exit_waits = (later is not None or self.lacked_volume) and self._exit_waits(orders.columns, allowed)
        limited, limit = allowed, None
        if self.fill_limits and orders.rows.min() >= self.limited_from:
            limited, limit = self.fill_limits(book, self._rules, orders.columns, allowed, quote)
        least = _WORTH_FILLING * exit_waits
        quantity, shortfall = within_buying_power(
            book, self.stock_costs, self._rules, row, orders.columns, limited, quote, least
        )
        if limit or (shortfall and exit_waits):
            self.restrained_on = row
        if shortfall and book.on_margin and may_scale and self._scale_target(row, prices):
            if book.waiting:
                self._execute(row, prices, may_scale=False)
            return
        book.waiting = later
        if quantity is orders.unfilled:
            self._match(row, orders, quantity, quote)
            book.settle(row, orders, "filled")
            return
        if (some := quantity != 0).any():
            self._match(row, orders.take(some), quantity[some], quote[some])
        left = replace(orders, unfilled=orders.unfilled - quantity)
        done, untouched = left.unfilled == 0, left.unfilled == left.quantity
        cut = (quantity != allowed) & (not exit_waits)
        shortfall = ", and ".join(filter(None, (limit, shortfall)))
        book.settle(row, left.take(done), "filled")
        book.settle(row, left.take(cut & ~untouched), "shrunk", shortfall)
        book.settle(row, left.take(cut & untouched), "rejected", shortfall)
        book.wait(left.take(~done & ~cut))

    def _exit_waits(self, columns: Ints, filling: Floats) -> bool:
        book = self.book
        left = book.pending().copy()
        left[columns] -= filling
        after = book.after_orders() - left
        return bool((left * after < -SHARE_TOLERANCE).any())

    def _scale_target(self, row: int, prices: Floats) -> bool:
        """If these prices put the target beyond the gross cap, order all of it again at a smaller size."""
        book = self.book
        if (factor := gross_factor(book, self._rules, prices)) == 1:
            return False
        wanted = self._rules.round_down(book.after_orders() * factor) - book.shares
        reason = f"the gross exposure cap of {self._rules.max_gross:.0%} scaled the target at the fill"
        earlier = book.waiting
        book.end_waiting(row, "replaced", reason)
        trading = (abs(wanted) > SHARE_TOLERANCE).nonzero()[0]
        book.wait(book.new_orders(row, trading, wanted[trading]).on_terms_of(earlier))
        self.scaled_by *= factor
        return True

    def _match(self, row: int, orders: Orders, quantity: Floats, quote: Floats) -> None:
        slippage = self.stock_costs.slippage(row, orders.columns, quantity, quote)
        if orders.levels is not None:  # no fill is worse than its limit
            room = np.where(orders.are_stops(), np.nan, abs(orders.levels / quote - 1))
            slippage = np.fmin(slippage, room)
        execution = self.book.broker.match(self._market.days[row], orders.columns, quantity, quote, slippage)
        self.book.fill(row, orders, quantity, quote, execution)

    def _recent_bars(self, row: int, column: int) -> Ints:
        """The rows with a bar among those that would keep the security listed."""
        first = max(0, row + 1 - self._rules.delist_after)
        for _, stopped, resumed, _ in self._market.stops[::-1].tolist():
            if stopped <= row and resumed > first:  # only the days on which the market traded count
                first = max(0, first - (min(resumed, row + 1) - stopped))
        return first + np.flatnonzero(~np.isnan(self._market.close[first : row + 1, column]))

    def _last_prices(self, row: int, columns: Ints, closes: Floats) -> Floats:
        market = self._market
        for index in np.flatnonzero(np.isnan(closes)):
            column = columns[index]
            if self.book.shares[column]:
                closes[index] = self.book.marks[column] or np.nan
            elif len(bars := self._recent_bars(row, column)):
                since = [a for later in range(bars[-1] + 1, row + 1) for a in market.actions.get(later, ())]
                splits = [a.value for a in since if a.kind == "split" and a.column == column]
                closes[index] = market.close[bars[-1], column] / np.prod(splits)
        return closes

    def _presume_delistings(self, row: int) -> None:
        book = self.book
        involved = np.union1d(book.held, book.waiting.columns) if book.waiting else book.held
        for column in involved[np.isnan(self._market.close[row][involved])].tolist():
            if not (len(self._recent_bars(row, column)) or column in self._market.screening.unsettled(row)):
                book.marks[column] *= self._market.screening.last_move(row, column)
                self.corporate.presume_delisted(row, column)

    def _check_margin(self, row: int) -> None:
        book = self.book
        borrows = book.cash < 0 or book.short_value < 0
        if book.equity <= 0:
            self._liquidate(row, f"ruin: equity fell to {book.equity:,.2f}")
        elif borrows and book.equity < self._rules.maintenance * book.gross:
            share, least = book.equity / book.gross, self._rules.maintenance
            self._liquidate(row, f"margin call: equity was {share:.1%} of gross exposure, below {least:.0%}")

    def _liquidate(self, row: int, reason: str) -> None:
        """The account ends today, so a holding without a bar stays in it, unsold, and no volume cap holds."""
        book, self.liquidated = self.book, reason
        book.end_waiting(row, "cancelled", reason)
        orders = book.new_orders(row, book.held, -book.shares[book.held], "liquidation")
        priced = ~np.isnan(self._market.close[row][orders.columns])
        book.settle(row, orders.take(~priced), "cancelled", "it had no price on the day the account ended")
        if priced.any():
            orders = orders.take(priced)
            if self.volume.allowed(row, orders.columns, orders.quantity) is not orders.quantity:
                self.liquidated = f"{reason}; closing it took more of the day's volume than --max-volume"
            self._match(row, orders, orders.quantity, book.marks[orders.columns])
            book.settle(row, orders, "filled", reason)
            book.value()


def needs_margin(weights: Floats, kept_shares: Floats | None) -> bool:
    """A decision that is long only and asks for at most 100% never borrows."""
    if kept_shares is not None and (kept_shares < 0).any():
        return True
    # Files round their weights, so three of 0.3334 still mean "all of it".
    return bool(len(weights) and weights[weights.argmin()] < 0) or total(weights) > 1.001
