"""Shrinking entries to what the account's cash or gross exposure cap allows."""

from collections.abc import Callable

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.costs import Costs
from paperdesk.accounting.records import Rules
from paperdesk.arrays import Floats, Ints, total

_BISECTIONS = 40


def within_buying_power(
    book: Book, costs: Costs, rules: Rules, columns: Ints, quantity: Floats, quote: Floats
) -> tuple[Floats, str | None]:
    """The quantities to send, and why they differ if they do. The book is valued at the auction's prices.

    Reductions always go through, and count first. Entries all shrink by one factor.
    """
    held = book.shares[columns]
    if book.on_margin:
        room = rules.max_gross * book.equity * (1 + 1e-12) - (book.long_value - book.short_value)
        before = abs(held)

        def need(sizes: Floats) -> float:
            return total((abs(held + sizes) - before) * quote)
    else:
        room = book.cash

        def need(sizes: Floats) -> float:
            price = costs.slipped(sizes, quote)
            return total(sizes * price) + total(costs.fee(sizes, price))

    needed = need(quantity)
    if needed <= room:
        return quantity, None
    reductions = np.where(quantity * held < 0, np.sign(quantity) * np.minimum(abs(quantity), abs(held)), 0.0)
    entries = quantity - reductions
    if not entries.any():
        return quantity, None

    def scaled(factor: float) -> Floats:
        return reductions + rules.round_down(entries * factor)

    freed = need(reductions)
    factor = max(0.0, (room - freed) / (needed - freed)) if needed > freed else 0.0
    if factor and need(scaled(factor)) > room:  # minimum fees do not shrink with the order
        factor = _largest(lambda smaller: need(scaled(smaller)) <= room, factor)
    limit = f"the gross exposure cap of {rules.max_gross:.0%}" if book.on_margin else "the cash"
    return scaled(
        factor
    ), f"{limit} allowed {np.floor(factor * 1e4) / 1e4:.2%} of the entries at the fill price"


def _largest(fits: Callable[[float], bool], high: float) -> float:
    low = 0.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
