"""What an account can trade in one auction: within the day's volume, its cash and its gross exposure cap."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.records import Rules
from paperdesk.accounting.stock_costs import StockCosts
from paperdesk.arrays import Floats, Ints, total
from paperdesk.brokers.paper import slipped
from paperdesk.market.market import Market

_BISECTIONS = 40
_USABLE_POWER = 0.99  # entries are sized at the last close, and a broker values them at its quotes


class VolumeCap:
    """A security is capped from the first day on which it shows volume, so an index without any trades."""

    def __init__(self, market: Market, rules: Rules, book: Book) -> None:
        self._market, self._rules, self._book = market, rules, book
        self.waived_on: int | None = None  # the last row on which a security without volume traded freely
        self._first_rows = np.full(len(book.shares), -1)
        self._share = (rules.max_volume or 0.0) * (1 + 1e-12)

    def allowed(self, row: int, columns: Ints, quantity: Floats) -> Floats:
        """The very same array, if all of it may fill."""
        if not self._share:
            return quantity
        # Through dollars, since an adjusted price stands for a different number of shares.
        room = self._dollars[row][columns] * self._share / self._market.close[row][columns]
        for fills in reversed(self._book.activity.fills):
            if fills.row != row:
                break
            _, ours, theirs = np.intersect1d(columns, fills.columns, return_indices=True)
            room[ours] -= abs(fills.quantity[theirs])
        if np.count_nonzero(fits := abs(quantity) <= room) == len(fits):
            return quantity
        quiet = ~fits & ~(self._dollars[row][columns] > 0)  # only their history need be searched
        fits[quiet] = waived = self._first_shown(columns[quiet]) > row
        if waived.any():
            self.waived_on = row
            if fits.all():
                return quantity
        return np.where(fits, quantity, np.sign(quantity) * self._rules.round_down(np.fmax(room, 0)))

    def _first_shown(self, columns: Ints) -> Ints:
        """The first row with volume. Each column is searched once."""
        if len(new := columns[self._first_rows[columns] < 0]):
            shown = self._dollars[:, new] > 0
            self._first_rows[new] = np.where(shown.any(axis=0), shown.argmax(axis=0), len(shown))
        return self._first_rows[columns]

    @cached_property
    def _dollars(self) -> Floats:
        return self._market.panel("dollar_volume")


def gross_factor(book: Book, rules: Rules, prices: Floats) -> float:
    """What scales the holdings and the waiting orders together to the gross cap; 1 if they are within it."""
    target = book.after_orders()
    values = abs(target) * np.where(np.isnan(prices), book.marks * (book.shares != 0), prices)
    gross, most = total(values[target != 0]), rules.max_gross * max(book.equity, 0.0)
    return most / gross if gross > most * (1 + 1e-12) else 1.0


def within_buying_power(
    book: Book,
    costs: StockCosts,
    rules: Rules,
    row: int,
    columns: Ints,
    quantity: Floats,
    quote: Floats,
    least: float = 0.0,
) -> tuple[Floats, str | None]:
    """The quantities to send, and why they differ if they do. The book is valued at the auction's prices.

    Reductions always go through, and count first. Entries all shrink by one factor, or to nothing if that
    is below `least`.
    """
    held = book.shares[columns]
    if book.on_margin:
        room = rules.max_gross * book.equity * (1 + 1e-12) - book.gross
        before = abs(held)

        def need(sizes: Floats) -> float:
            added = (abs(held + sizes) - before) * quote
            if costs.varies_slippage:  # which can take enough of the equity to matter to the cap
                added += rules.max_gross * abs(sizes) * quote * costs.slippage(row, columns, sizes, quote)
            return total(added)
    else:
        room = book.cash - book.reserved

        def need(sizes: Floats) -> float:
            price = slipped(sizes, quote, costs.slippage(row, columns, sizes, quote))
            return total(sizes * price) + total(costs.costs.fee(sizes, price))

    needed = need(quantity)
    if needed <= room:
        return quantity, None
    reductions = reducing_part(quantity, held)
    entries = quantity - reductions
    if not entries.any():
        return quantity, None

    def scaled(factor: float) -> Floats:
        return reductions + rules.round_down(entries * factor)

    freed = need(reductions)
    factor = max(0.0, (room - freed) / (needed - freed)) if needed > freed else 0.0
    factor *= factor >= least
    if factor and need(scaled(factor)) > room:  # minimum fees do not shrink with the order
        factor = _largest(lambda smaller: need(scaled(smaller)) <= room, factor)
    limit = f"the gross exposure cap of {rules.max_gross:.0%}" if book.on_margin else "the cash"
    share = np.floor(factor * 1e4) / 1e4
    return scaled(factor), f"{limit} allowed {share:.2%} of the entries at the fill price"


def within_brokers_power(
    quantity: Floats, held: Floats, quote: Floats, power: float, short_markup: float, rules: Rules
) -> Floats:
    """Entries all shrink by one factor to an outside broker's buying power. Reductions need none."""
    reductions = reducing_part(quantity, held)
    entries = quantity - reductions
    needed = total(abs(entries) * quote * np.where(entries < 0, 1 + short_markup, 1.0))
    room = max(power, 0.0) * _USABLE_POWER
    return quantity if needed <= room else reductions + rules.round_down(entries * room / needed)


def reducing_part(quantity: Floats, held: Floats) -> Floats:
    """Of each order, the shares that bring its position nearer to zero."""
    return np.where(quantity * held < 0, np.sign(quantity) * np.minimum(abs(quantity), abs(held)), 0.0)


def _largest(fits: Callable[[float], bool], high: float) -> float:
    low = 0.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
