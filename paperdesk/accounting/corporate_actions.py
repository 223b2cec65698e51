"""Booking splits, dividends, spin-offs, takeovers and delistings."""

from fractions import Fraction
from math import isnan, trunc

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.records import Booking, OrderKind, Rules
from paperdesk.arrays import Floats
from paperdesk.brokers.port import Execution
from paperdesk.market.corporate_actions import (
    ENDINGS,
    Action,
    exact_ratio,
    final_value,
    paid_in_shares,
    payout,
)


def split_name(ratio: Fraction) -> str:
    return f"a {ratio.numerator}:{ratio.denominator} split"


class CorporateActions:
    def __init__(self, book: Book, rules: Rules) -> None:
        self._book = book
        self._rules = rules
        self._spinoffs: list[tuple[Action, float]] = []

    def at_open(self, row: int, actions: list[Action]) -> None:
        for action in actions:
            held = float(self._book.shares[action.column])
            if action.kind == "split":
                ratio = exact_ratio(action.value)
                self.rescale(row, action.column, ratio, split_name(ratio))
            elif held and action.kind == "dividend":
                self._pay(row, action, held, action.value, f"{action.value:g} a share")
                self.mark_down(action.column, action.value)
            elif held and action.kind == "spinoff":
                # Last night's holders are entitled, but the new shares have no price until the close.
                self._spinoffs.append((action, held))

    def at_close(self, row: int, actions: list[Action], closes: Floats) -> None:
        for action, held in self._spinoffs:
            self.spin_off(row, action, held, closes)
            if isnan(closes[action.column]):
                self.mark_down(action.column, payout(action, closes))
        self._spinoffs.clear()
        for action in actions:
            if action.kind in ENDINGS:
                held = float(self._book.shares[action.column])
                price = final_value(action, float(self._book.marks[action.column]), closes)
                if action.kind == "delist":
                    self.close_out(row, action.column, price, "delisting", "it was delisted")
                else:
                    self.close_out(row, action.column, price, "takeover", "it was taken over")
                    self._deliver(row, action, held, closes)

    def close_out(self, row: int, column: int, price: float, kind: OrderKind, reason: str) -> None:
        """End a holding, and any order in it, away from the market and without costs."""
        book = self._book
        if book.waiting:
            book.withdraw(row, "cancelled", reason, book.waiting.columns == column)
        if held := float(book.shares[column]):
            orders, prices = (
                book.new_orders(row, np.array([column]), np.array([-held]), kind),
                np.array([price]),
            )
            book.fill(row, orders, orders.quantity, prices, Execution(prices, np.zeros(1)))
            book.broker.transfer(held * price, column, -held)
            book.settle(row, orders, "filled", reason)

    def rescale(self, row: int, column: int, ratio: Fraction, name: str) -> None:
        """Turn each share, held or on order, into so many, at no gain or loss."""
        book = self._book
        held = float(book.shares[column])
        after, fraction = self._whole(held, ratio)
        if held:
            book.marks[column] /= float(ratio)
            in_lieu = fraction * float(book.marks[column])
            book.enter(Booking(row, column, "split", after - held, in_lieu, held, name))
        if book.waiting and (affected := book.waiting.columns == column).any():
            # Scaling the target rather than the order leaves no odd share behind an exit.
            target, _ = self._whole(held + float(book.waiting.unfilled[affected][0]), ratio)
            book.withdraw(row, "replaced", f"adjusted for {name}", affected)
            if quantity := target - float(book.shares[column]):
                book.wait(book.new_orders(row, np.array([column]), np.array([quantity])))

    def split_late(
        self, row: int, column: int, held: float, ratio: Fraction, price: float, name: str
    ) -> None:
        """Credit what `held` shares gained from a split whose prices are already in the books."""
        after, fraction = self._whole(held, ratio)
        self._book.marks[column] = price
        self._book.enter(Booking(row, column, "split", after - held, fraction * price, held, name))

    def spin_off(self, row: int, action: Action, held: float, closes: Floats) -> None:
        unpriced = action.ratio and paid_in_shares(action, closes) is None
        note = "the new shares have no price, so only cash is booked" if unpriced else "value received"
        self._pay(row, action, held, payout(action, closes), note)
        self._deliver(row, action, held, closes)

    def mark_down(self, column: int, paid_out: float) -> None:
        """Until its next bar, a holding's last price must not count what a share has paid out since."""
        self._book.marks[column] = max(self._book.marks[column] - paid_out, 0.0)

    def _pay(self, row: int, action: Action, held: float, per_share: float, note: str) -> None:
        self._book.enter(Booking(row, action.column, action.kind, 0.0, held * per_share, held, note))

    def _deliver(self, row: int, action: Action, held: float, closes: Floats) -> None:
        """Turn the cash just credited into the other company's shares; fractions stay in cash."""
        other = paid_in_shares(action, closes)
        if other is not None and (shares := self._whole(held, exact_ratio(action.ratio))[0]):
            price = self._book.marks[other] = float(closes[other])
            self._book.enter(
                Booking(row, other, action.kind, shares, -shares * price, shares, "shares received")
            )

    def _whole(self, shares: float, ratio: Fraction) -> tuple[float, float]:
        """What the shares become, and the fraction left over."""
        exact = Fraction(shares) * ratio
        kept = exact if self._rules.fractional else trunc(exact)
        return float(kept), float(exact - kept)
