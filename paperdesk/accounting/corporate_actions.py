"""Booking splits, dividends, spin-offs, takeovers and delistings."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from math import isnan, trunc

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.records import PRESUMED, Booking, OrderKind, Presumed, Rescaling, Rules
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
from paperdesk.market.market import Market

_PROVISIONAL_DAYS = 365


def split_name(ratio: Fraction) -> str:
    return f"a {ratio.numerator}:{ratio.denominator} split"


class CorporateActions:
    def __init__(self, book: Book, rules: Rules, market: Market, presumed: Iterable[Presumed]) -> None:
        self.presumed = list(presumed)
        self.news: list[tuple[str, int, float, str]] = []  # of those: kind, column, amount and what happened
        self._market = market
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
                self._take_difference(row, action.column, closes, action)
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
            book.end_waiting(row, "cancelled", reason, book.waiting.columns == column)
        if held := float(book.shares[column]):
            orders, prices = (
                book.new_orders(row, np.array([column]), np.array([-held]), kind),
                np.array([price]),
            )
            book.fill(row, orders, orders.quantity, prices, Execution(prices, np.zeros(1)))
            book.broker.transfer(held * price, column, -held)
            book.settle(row, orders, "filled", reason)

    def presume_delisted(self, row: int, column: int) -> None:
        """Close a silent holding at its last price, until the data shows what became of it."""
        shares, price = float(self._book.shares[column]), float(self._book.marks[column])
        reason = f"it had no price for {self._rules.delist_after} bars while the market traded, {PRESUMED}"
        self.close_out(row, column, price, "delisting", reason)
        if shares:
            self.presumed.append(Presumed(column, self._market.days[row], shares, shares * price))
            text = f"was closed at its last price, {price:.6g}: {reason}"
            self.news.append(("presumed", column, abs(shares * price), text))

    def review_presumed(self, row: int, closes: Floats) -> None:
        """Take the difference on those that trade again, and forget those that are final."""
        self.presumed = [holding for holding in self.presumed if self._is_provisional(holding, row)]
        for column in sorted({holding.column for holding in self.presumed}):
            if not isnan(closes[column]):
                self._take_difference(row, column, closes)

    def rescale_presumed(self, row: int, column: int, ratio: Fraction, name: str, since: int = 0) -> None:
        """For late news that changes the shares of a holding closed on row `since` or later."""
        closed = [holding for holding in self.presumed if holding.column == column]
        if closed and closed[0].day >= self._market.days[since]:
            for holding in closed:
                holding.shares *= float(ratio)
            # The entry moves no money. It lets a restart find the new number of shares.
            shares = sum(holding.shares for holding in closed)
            self._book.enter(Booking(row, column, "restatement", 0.0, 0.0, shares, name))

    def _is_provisional(self, holding: Presumed, row: int) -> bool:
        return self._market.days[row] - holding.day <= _PROVISIONAL_DAYS

    def _take_difference(self, row: int, column: int, closes: Floats, ending: Action | None = None) -> None:
        """Between what the shares were closed at and what they have become, all in cash."""
        found = [holding for holding in self.presumed if holding.column == column]
        self.presumed = [holding for holding in self.presumed if holding.column != column]
        for holding in found:
            if not self._is_provisional(holding, row):
                continue
            shares, dividends, spun_off = self._since_closed(holding, row)
            price = float(closes[column])
            if isnan(price):
                price = max((holding.value - dividends - spun_off) / shares, 0.0)
                if ending and ending.kind == "delist":  # whose return holds that move too
                    days = self._market.days
                    price /= self._market.screening.last_move(bisect_right(days, holding.day) - 1, column)
            if ending:
                price = final_value(ending, price, closes)
            closed_on = np.datetime64(holding.day, "D")
            if dividends:
                note = f"paid since it was presumed delisted on {closed_on}"
                self._book.enter(Booking(row, column, "dividend", 0.0, dividends, shares, note))
            fate = "ended" if ending else "trades again"
            note = f"was presumed delisted on {closed_on}, and {fate} at {price:.6g}"
            difference = shares * price + spun_off - holding.value
            self._book.enter(Booking(row, column, "difference", 0.0, difference, shares, f"it {note}"))
            gain = difference + dividends
            self.news.append(("difference", column, gain, f"{note}, which changes the PnL by {gain:+,.2f}"))

    def _since_closed(self, holding: Presumed, row: int) -> tuple[float, float, float]:
        """The shares that it would be by now, and their dividends and spin-offs in cash."""
        market, shares, dividends, spun_off = self._market, holding.shares, 0.0, 0.0
        only_this = np.arange(len(market.securities)) == holding.column
        for later in range(bisect_right(market.days, holding.day), row + 1):
            for action in market.actions.concerning(later, only_this.astype(float)):
                if action.column != holding.column:
                    continue
                if action.kind == "split":
                    shares *= action.value
                elif action.kind == "dividend":
                    dividends += shares * action.value
                elif action.kind == "spinoff":
                    spun_off += shares * payout(action, market.close[later])
        return shares, dividends, spun_off

    def rescale(self, row: int, column: int, ratio: Fraction, name: str) -> None:
        """Turn each share, held or on order, into so many, at no gain or loss."""
        book = self._book
        held = float(book.shares[column])
        after, fraction = self._whole(held, ratio)
        if held:
            book.marks[column] /= float(ratio)
            book.log.moves.append(Rescaling(column, float(ratio)))
            in_lieu = fraction * float(book.marks[column])
            book.enter(Booking(row, column, "split", after - held, in_lieu, held, name))
        if (orders := book.waiting) and (affected := orders.columns == column).any():
            # Scaling the target rather than the order leaves no odd share behind an exit.
            target, _ = self._whole(held + float(orders.unfilled[affected][0]), ratio)
            book.end_waiting(row, "replaced", f"adjusted for {name}", affected)
            if quantity := target - float(book.shares[column]):
                orders = replace(orders, levels=orders.terms()[1] / float(ratio))
                book.wait(book.new_orders(row, np.array([column]), np.array([quantity])).on_terms_of(orders))

    def split_late(
        self, row: int, column: int, held: float, ratio: Fraction, price: float, name: str
    ) -> None:
        """Credit what `held` shares gained from a split whose prices are already in the books."""
        after, fraction = self._whole(held, ratio)
        self._book.marks[column] = price
        if (now := float(self._book.shares[column])) * (now + after - held) > 0:
            self._book.log.moves.append(Rescaling(column, (now + after + fraction - held) / now))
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
