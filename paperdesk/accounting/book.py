"""An account's cash, holdings and waiting orders, and the entries that change them."""

from bisect import bisect_left
from math import fsum, isnan

import numpy as np

from paperdesk.accounting.holdings import HoldingLog, move_of
from paperdesk.accounting.records import (
    Activity,
    Booking,
    DayResult,
    Fills,
    Flows,
    Opening,
    OrderKind,
    Orders,
    Outcome,
    Positions,
    Status,
)
from paperdesk.arrays import Bools, Floats, Ints, read_only, total
from paperdesk.brokers.port import Broker, Execution


class Book:
    """Arrays have one entry a column of the market."""

    def __init__(self, width: int, broker: Broker, opening: Opening) -> None:
        self.broker = broker
        self.cash = opening.cash
        self.reserved = 0.0  # for a withdrawal that waits, so that no purchase spends it
        # As in a fund, cash flows buy and redeem units, so that only PnL moves equity over units.
        self.units = opening.units
        self.shares = np.zeros(width)
        self.shown_shares = read_only(self.shares.view())  # for strategies
        self.nothing = read_only(np.zeros(width))
        self.marks = np.zeros(width)  # the last price of whatever is held
        self.waiting = opening.waiting
        self.on_margin = opening.on_margin
        self.activity = Activity()
        self.log = HoldingLog(width, opening)
        self.flows = Flows()
        self._next_order_id = opening.next_order_id

        broker.transfer(self.cash)
        if positions := opening.positions:
            self.shares[positions.columns] = positions.quantity
            self.marks[positions.columns] = positions.price
            for column, quantity in zip(positions.columns.tolist(), positions.quantity.tolist(), strict=True):
                broker.transfer(0.0, column, quantity)
        self.held: Ints = self.shares.nonzero()[0]
        self.value()
        self.overnight = opening.overnight or (self.equity, self.long_value + self.short_value)

    def value(self) -> None:
        by_size = self.shares[self.held] * self.marks[self.held]
        by_size.sort()
        values = by_size.tolist()
        shorts = bisect_left(values, 0.0)
        self.long_value, self.short_value = fsum(values[shorts:]), fsum(values[:shorts])
        self.equity = self.cash + self.long_value + self.short_value
        self.gross = self.long_value - self.short_value

    def mark(self, prices: Floats) -> Ints | None:
        """Mark the holdings that have a price; returns the columns of any others."""
        quotes = prices[self.held]
        if not isnan(quotes.dot(quotes)):
            self.marks[self.held] = quotes
            return None
        missing = np.isnan(quotes)
        self.marks[self.held[~missing]] = quotes[~missing]
        return self.held[missing]

    def pending(self) -> Floats:
        """Shares in waiting orders; read-only."""
        if not self.waiting:
            return self.nothing
        shares = np.zeros(len(self.shares))
        shares[self.waiting.columns] = self.waiting.unfilled
        return read_only(shares)

    def after_orders(self) -> Floats:
        """The shares that will be held once the waiting orders have filled."""
        return self.shares + self.pending()

    def new_orders(self, row: int, columns: Ints, quantity: Floats, kind: OrderKind = "trade") -> Orders:
        ids = np.arange(self._next_order_id, self._next_order_id + len(columns))
        self._next_order_id += len(columns)
        rows = np.empty(len(ids), np.intp)
        rows.fill(row)
        return Orders(ids, rows, columns, quantity, quantity, kind)

    def wait(self, orders: Orders) -> None:
        if len(orders.ids):
            self.waiting = self.waiting.joined(orders) if self.waiting else orders

    def settle(self, row: int, orders: Orders, status: Status, reason: str | None = None) -> None:
        if len(orders.ids):
            self.activity.outcomes.append(Outcome(row, orders, status, reason))

    def end_waiting(self, row: int, status: Status, reason: str, which: Bools | None = None) -> None:
        """End the waiting orders, or some of them."""
        if orders := self.waiting:
            self.waiting = None
            self.settle(row, orders if which is None else orders.take(which), status, reason)
            if which is not None:
                self.wait(orders.take(~which))

    def reorder(self, row: int, columns: Ints, quantity: Floats, reason: str) -> None:
        """Order those quantities in place of what waits in those columns, on its terms if on its side."""
        if earlier := self.waiting:
            same_side = columns[quantity * self.pending()[columns] > 0]
            self.end_waiting(row, "replaced", reason, np.isin(earlier.columns, columns))
            earlier = earlier.take(np.isin(earlier.columns, same_side))
        self.wait(self.new_orders(row, columns[quantity != 0], quantity[quantity != 0]).on_terms_of(earlier))

    def fill(self, row: int, orders: Orders, quantity: Floats, quote: Floats, execution: Execution) -> None:
        columns, flows = orders.columns, self.flows
        price, fee = execution
        paid, fees = (quantity * price).tolist(), total(fee)
        spent = fsum(paid)
        at_quotes = spent if price is quote else total(quantity * quote)
        self.cash -= spent + fees
        flows.price_pnl -= at_quotes
        flows.slippage += spent - at_quotes
        flows.fees += fees
        flows.traded += fsum(map(abs, paid))
        flows.fills += len(paid)

        position = self.shares[columns] + quantity
        self.shares[columns] = position
        self.marks[columns] = quote
        self.held = (self.shares != 0).nonzero()[0]
        fills = Fills(row, orders.ids, columns, quantity, price, fee, quote, position)
        self.activity.fills.append(fills)
        self.log.moves.append(fills)

    def enter(self, booking: Booking) -> None:
        self.cash += booking.cash
        if booking.kind == "dividend":
            self.flows.dividends += booking.cash
        else:
            self.flows.price_pnl += booking.cash
        if booking.quantity:
            self.shares[booking.column] += booking.quantity
            self.held = self.shares.nonzero()[0]
        self.broker.transfer(booking.cash, booking.column, booking.quantity)
        self.activity.bookings.append(booking)
        if move := move_of(booking, float(self.shares[booking.column])):
            self.log.moves.append(move)

    def accrue(self, interest: float, borrow: float) -> None:
        self.cash += interest - borrow
        self.flows.interest += interest
        self.flows.borrow += borrow
        self.broker.transfer(interest - borrow)

    def move_cash(self, amount: float) -> None:
        """A deposit, or if negative a withdrawal. The book must be valued."""
        before = self.equity
        self.cash += amount
        self.flows.cash_flow += amount
        self.broker.transfer(amount)
        self.value()
        self.units *= self.equity / before

    def end_day(self, row: int, borrow_rate: Floats | None = None) -> None:
        self.broker.reconcile(self.cash, self.shares)
        (equity_before, holdings_before), holdings = self.overnight, self.long_value + self.short_value
        flows = self.flows
        self.activity.days.append(
            DayResult(
                row,
                self.equity,
                self.cash,
                self.long_value,
                self.short_value,
                self.equity - equity_before - flows.cash_flow,
                flows.price_pnl + holdings - holdings_before,
                flows.dividends,
                flows.interest,
                flows.fees,
                flows.slippage,
                flows.borrow,
                flows.traded,
                flows.fills,
                flows.cash_flow,
                self.units,
            )
        )
        self.activity.positions.append(
            Positions(row, self.held, self.shares[self.held], self.marks[self.held], borrow_rate)
        )
        self.flows = Flows()
        self.overnight = (self.equity, holdings)

    def take_activity(self) -> Activity:
        """Hand over what has happened, ending with the orders that still wait."""
        if self.waiting and self.activity.days:
            self.settle(self.activity.days[-1].row, self.waiting, "open")
        activity, self.activity = self.activity, Activity()
        return activity
