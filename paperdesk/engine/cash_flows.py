"""Deposits and withdrawals: when they are booked, and the orders that they call for.

They are booked at the close, after the day's return is known and before its decision. A withdrawal takes only
what the account can spare. The rest stays owed while holdings are sold for it.
"""

from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.accounting.records import Kind, Rules
from paperdesk.arrays import Floats, Ints, total
from paperdesk.engine.incidents import Incident
from paperdesk.engine.records import AccountState
from paperdesk.errors import InputError
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market

_SCHEDULES: dict[str, Schedule] = {
    "day": "daily",
    "week": "weekly",
    "month": "monthly",
    "quarter": "quarterly",
    "year": "yearly",
}
_SPELLINGS = _SCHEDULES | {schedule: schedule for schedule in _SCHEDULES.values()}
_LARGEST = 1e13  # as for the starting cash
_HALF_A_CENT = 0.005
_SPARE = 0.02  # of a withdrawal is sold on top of it, since prices move before the sales fill
_CLEAR_OF_A_CALL = 0.9  # of the leverage at which a margin call comes


class Contribution(NamedTuple):
    amount: float  # negative for a withdrawal
    schedule: Schedule


def checked_amount(amount: float) -> float:
    """Of a deposit or a withdrawal."""
    if not (isfinite(amount) and 0.01 <= amount <= _LARGEST):
        raise InputError(f"{amount:g} is no amount to move. Give one from 0.01 to {_LARGEST:,.0f}.")
    return amount


def parse_contribution(text: str) -> Contribution:
    """From text such as 500/month or -2000/quarter."""
    amount, _, period = (part.strip() for part in text.lower().partition("/"))
    try:
        checked_amount(abs(float(amount)))
        return Contribution(float(amount), _SPELLINGS[period])
    except (ValueError, KeyError):
        raise InputError(
            f"Give an amount and a period ({', '.join(_SCHEDULES)}), as in 500/month, or -2000/quarter "
            "for withdrawals"
        ) from None


def check_contribution(text: str | None, market: Market) -> None:
    if (
        text
        and market.about.frequency == "monthly"
        and parse_contribution(text).schedule in ("daily", "weekly")
    ):
        raise InputError(f"The data has one bar a month, so it cannot book {text}. Give an amount a month.")


class CashFlows:
    """Call `book` after the close, and where it returns True, the other steps around the decision."""

    def __init__(
        self,
        market: Market,
        keeper: BookKeeper,
        rules: Rules,
        state: AccountState,
        contribution: str | None,
        max_order: float | None,
        note: Callable[[Incident], None],
    ) -> None:
        self._market, self._keeper, self._rules, self._state = market, keeper, rules, state
        self._max_order, self._note = max_order, note
        self._regular = parse_contribution(contribution) if contribution else None
        self._is_due = market.decision_days(self._regular.schedule) if self._regular else []
        self._is_new = False  # whether a withdrawal was asked for today
        self._traded_for: str | None = None  # the kind of cash flow that placed orders today
        keeper.book.reserved = state.withdrawing

    def book(self, row: int) -> bool:
        """Take in what is due today. Returns whether the account may have to trade for a cash flow."""
        state, book = self._state, self._keeper.book
        asked, state.asked = state.asked, 0.0
        if self._regular and self._is_due[row] and not state.closing:
            asked += self._regular.amount
        if not (asked or state.withdrawing):
            return state.invests
        owed, self._is_new = state.withdrawing - asked, asked < 0
        if owed >= book.equity:
            earlier = state.withdrawing if asked < 0 and state.withdrawing < book.equity else 0.0
            message = (
                f"A withdrawal of {owed - earlier:,.2f} was not paid on {self._market.date(row)}, since it "
                f"would have left nothing of the equity of {book.equity:,.2f}."
            )
            self._note(Incident(row, "unpaid", message, amount=owed - earlier))
            owed, self._is_new = earlier, False
        if owed < 0:
            book.move_cash(-owed)
            state.uninvested, state.invests = state.uninvested - owed, True
        state.withdrawing = max(owed, 0.0)
        self.pay()
        return True

    def pay(self) -> None:
        """As much of what is owed as the cash covers or, on margin, as the gross cap allows."""
        state, book = self._state, self._keeper.book
        spare = book.equity - book.gross / self._leverage() if book.on_margin else book.cash
        paid = min(state.withdrawing, spare)
        if paid > 0 and state.withdrawing < book.equity and not self._keeper.liquidated:
            book.move_cash(-paid)
            left = state.withdrawing - paid
            state.withdrawing = left if left >= _HALF_A_CENT else 0.0  # not worth a sale
            state.uninvested = max(state.uninvested - paid, 0.0)
        book.reserved = state.withdrawing

    def invest(self, row: int, only: Ints | None = None) -> float:
        """Spread new money over the holdings, or only some, so that their weights are as before it came.

        Returns the factor by which they were meant to grow.
        """
        state, book = self._state, self._keeper.book
        if not state.invests:
            return 1.0
        deposit, state.uninvested, state.invests = state.uninvested, 0.0, False
        columns, target, prices = self._targets(row, only)
        if not 0 < deposit < book.equity:
            return 1.0
        growth = deposit / (book.equity - deposit)
        if not len(columns):  # a blend's sleeves may still hold opposite sides
            return 1 + growth
        more = self._order(row, columns, self._rules.round_down(target * growth), "a deposit")
        if only is None:  # what bought no whole share joins the next deposit
            state.uninvested = deposit * (
                1 - total(abs(more) * prices) / total(abs(target) * growth * prices)
            )
        return 1 + growth

    def raise_cash(self, row: int) -> float:
        """Shrink the holdings and the waiting orders as a whole, until what is owed can be paid.

        Returns the factor by which they were meant to shrink.
        """
        keeper, book, owed = self._keeper, self._keeper.book, self._state.withdrawing
        if not owed:
            return 1.0
        self._drop_limit_exits(row)
        columns, target, prices = self._targets(row)
        gross, leverage = total(abs(target) * prices), self._leverage()
        if gross <= leverage * (book.equity - owed) or not gross:
            return 1.0
        left = book.equity - owed * (1 + _SPARE)
        trades = target * max(leverage * left / gross, 0.0) - book.shares[columns]
        slippage = abs(trades) * prices * keeper.stock_costs.slippage(row, columns, trades, prices)
        costs = total(slippage) + total(keeper.stock_costs.costs.fee(trades, prices))
        factor = max(leverage * (left - costs) / gross, 0.0)
        fewer = self._rounded_up(abs(target) * (1 - factor), prices)
        self._order(row, columns, -np.sign(target) * np.minimum(fewer, abs(target)), "a withdrawal")
        return factor

    def end_day(self, row: int) -> None:
        """Say what moved, what is still owed and why there are orders, for alerts and `why`."""
        flow, owed = self._keeper.book.flows.cash_flow, self._state.withdrawing
        news = [f"{'took in' if flow > 0 else 'paid out'} {abs(flow):,.2f}"] if flow else []
        news += [f"resized its holdings for {self._traded_for}"] if self._traded_for else []
        if owed and (news or self._is_new):
            when = "it is resumed and has" if self._state.halted else "it has"
            news.append(f"owes a withdrawal of {owed:,.2f}, which it pays once {when} sold enough")
        if news:
            message = f"On {self._market.date(row)} the account {' and '.join(news)}."
            self._note(Incident(row, "cash_flow", message, amount=flow))
        self._is_new, self._traded_for = False, None

    def _drop_limit_exits(self, row: int) -> None:
        """They may never fill, so they give way to plain sales if a withdrawal would depend on them."""
        book = self._keeper.book
        if not (orders := book.waiting):
            return
        exits = orders.are(Kind.LIMIT) & (orders.unfilled * book.shares[orders.columns] < 0)
        if exits.any():
            held = book.after_orders()
            held[orders.columns[exits]] = book.shares[orders.columns[exits]]
            columns = np.flatnonzero(held)
            gross = total(np.nan_to_num(abs(held[columns]) * self._keeper.prices(row, columns)))
            if gross > self._leverage() * (book.equity - self._state.withdrawing):
                book.end_waiting(row, "replaced", "a withdrawal needed a sale without a limit", exits)

    def _leverage(self) -> float:
        """The gross exposure over equity that a withdrawal may leave."""
        rules = self._rules
        if not self._keeper.book.on_margin:
            return 1.0
        return min(rules.max_gross, _CLEAR_OF_A_CALL / rules.maintenance if rules.maintenance else np.inf)

    def _targets(self, row: int, only: Ints | None = None) -> tuple[Ints, Floats, Floats]:
        """The columns, shares and prices of what will be held once the waiting orders have filled."""
        target = self._keeper.book.after_orders()
        columns = np.flatnonzero(target) if only is None else np.sort(only[target[only] != 0])
        prices = self._keeper.prices(row, columns)
        return columns[prices > 0], target[columns[prices > 0]], prices[prices > 0]

    def _rounded_up(self, shares: Floats, prices: Floats) -> Floats:
        """To at least their value. A whole share more of every stock could be far too much."""
        if self._rules.fractional:
            return np.ceil(shares * 1e6) / 1e6
        whole = np.floor(shares)
        nearest = np.argsort(whole - shares, kind="stable")
        covered_before = np.cumsum(prices[nearest]) - prices[nearest]
        whole[nearest[covered_before < total((shares - whole) * prices)]] += 1
        return whole

    def _order(self, row: int, columns: Ints, more: Floats, cause: str) -> Floats:
        """Add to what waits, within --max-order. Returns what was added."""
        book = self._keeper.book
        pending = book.pending()[columns]
        if self._max_order:
            largest = np.maximum(
                self._keeper.size(row, columns, np.full(len(columns), self._max_order)), abs(pending)
            )
            more = np.clip(more, -largest - pending, largest - pending)
        if (changed := more != 0).any():
            book.reorder(row, columns[changed], (pending + more)[changed], f"{cause} changed its size")
            self._traded_for = cause
        return more
