"""Whose each share is, in an account that several sleeves share.

Each sleeve has a book of its own, which takes splits, dividends and delistings as any book does. Only the
account's book trades. What the sleeves order against each other crosses at the auction's price, and the side
that is left over shares whatever the account filled. So their holdings always sum to the account's.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.accounting.costs import Costs
from paperdesk.accounting.outside_fills import OutsideKeeper
from paperdesk.accounting.records import SHARE_TOLERANCE, DayResult, Fills, Kind, Opening, Rules
from paperdesk.arrays import NO_COLUMNS, Floats, Ints
from paperdesk.brokers.paper import PaperBroker
from paperdesk.brokers.port import Execution
from paperdesk.market.market import Market

_CLOSE_OUTS = ("delisting", "takeover")
# Columns, what the account filled, the quotes, an outside broker's prices, and which of them a stop closed.
_Batch = tuple[Ints, Floats, Floats, Floats | None, Ints]


def apportioned(parts: Floats, totals: Floats, rules: Rules, claims: Floats | None = None) -> Floats:
    """`parts`, of sleeves by securities, changed so that each column sums to its total.

    The sleeves on the side of the column's sum take the difference, in proportion. Where no sleeve has a
    part on that side, it goes by the size of `claims`.
    """
    net = parts.sum(axis=0)
    off = np.flatnonzero(abs(net - totals) > SHARE_TOLERANCE + 1e-12 * abs(totals))
    if not len(off):
        return parts
    values, side = parts[:, off], np.sign(np.where(abs(net[off]) > SHARE_TOLERANCE, net[off], totals[off]))
    sizes = np.maximum(values * side, 0.0)
    others = np.where(sizes > 0, 0.0, values)
    if (unclaimed := ~sizes.any(axis=0)).any():
        sizes[:, unclaimed] = 0.0 if claims is None else abs(claims[:, off[unclaimed]])
        sizes[0, ~sizes.any(axis=0)] = 1.0
    amount, running = totals[off] - others.sum(axis=0), sizes.cumsum(axis=0)
    # Rounding the running sum leaves no share over.
    given = np.where(running == running[-1], amount, rules.round_down(amount * running / running[-1]))
    parts = parts.copy()
    parts[:, off] = others + np.diff(given, axis=0, prepend=0.0)
    return parts


class SleeveKeeper(BookKeeper):
    """It starts each day without cash, since cash and its interest are the account's."""

    def __init__(self, market: Market, costs: Costs, rules: Rules, opening: Opening) -> None:
        super().__init__(market, PaperBroker(costs), costs, rules, opening)

    def replace_orders(self, row: int, pending: Floats) -> None:
        columns = np.flatnonzero(abs(pending) > SHARE_TOLERANCE)
        self.book.waiting = None
        self.book.wait(self.book.new_orders(row, columns, pending[columns]))

    def take(self, row: int, columns: Ints, quantity: Floats, quote: Floats, price: Floats | None) -> None:
        """At the costs that it would pay alone. `price` is an outside broker's."""
        orders = self.book.new_orders(row, columns, quantity)
        if price is None:
            self._match(row, orders, quantity, quote)
        else:
            self.book.fill(row, orders, quantity, quote, Execution(price, self._costs.fee(quantity, price)))

    def receive(self, row: int, columns: Ints, quantity: Floats, price: Floats) -> None:
        """Shares that were not traded, and so cost nothing."""
        orders = self.book.new_orders(row, columns, quantity)
        self.book.fill(row, orders, quantity, price, Execution(price, np.zeros(len(price))))

    def day_result(self, row: int) -> DayResult:
        book = self.book
        book.value()
        book.end_day(row)
        result = book.take_activity().days[-1]
        self.corporate.news.clear()
        book.cash = 0.0
        book.value()
        book.overnight = (book.equity, book.equity)
        return result

    def _execute(self, row: int, prices: Floats, may_scale: bool = True) -> None:
        """Its fills are its part of the account's."""

    def _check_margin(self, row: int) -> None:
        """Margin is the account's."""


class SleeveBooks:
    """Call each of a day's steps after the account's book-keeper has taken it."""

    def __init__(
        self, market: Market, account: BookKeeper, keepers: Sequence[SleeveKeeper], rules: Rules
    ) -> None:
        self._market, self._account, self._keepers, self._rules = market, account, keepers, rules
        self._fills = self._outcomes = 0  # how many of the account's have been seen
        self._stop_ids: set[int] = set()  # of the latest orders that a stop or a take-profit placed

    def held(self) -> Floats:
        """Shares, of sleeves by securities."""
        return np.array([keeper.book.shares for keeper in self._keepers])

    def pending(self) -> Floats:
        return np.array([keeper.book.pending() for keeper in self._keepers])

    def open(self, row: int, fill_orders: bool) -> None:
        trades, close_outs = self._new_fills()
        for column, price in close_outs:  # of unsettled jumps, which are no event in the data
            for keeper in self._keepers:
                keeper.corporate.close_out(row, column, price, "delisting", "the account closed it")
        for keeper in self._keepers:
            keeper.open(row, False)
        self._share_out(row, trades, self._market.panel("open")[row] if fill_orders else None)

    def close(self, row: int) -> None:
        self._share_out(row, self._new_fills()[0], self._market.close[row])
        for keeper in self._keepers:
            keeper.close(row)
        self._tie_holdings(row)

    def order(self, row: int, pending: Floats, limited: Ints = NO_COLUMNS) -> None:
        """Make these the sleeves' open orders, as far as the account's own allow.

        Nothing crosses in the `limited` columns, since the auction's price may be beyond the limit.
        """
        net = self._account.book.pending()
        if len(limited):
            pending = pending.copy()
            pending[:, limited] *= pending[:, limited] * net[limited] > 0
        pending = apportioned(pending, net, self._rules, self.held())
        for keeper, wanted in zip(self._keepers, pending, strict=True):
            keeper.replace_orders(row, wanted)

    def end_day(self, row: int, fills_at_once: bool) -> list[DayResult]:
        self._share_out(row, self._new_fills()[0], self._market.close[row] if fills_at_once else None)
        return [keeper.day_result(row) for keeper in self._keepers]

    def forget_activity(self) -> None:
        """The account's book has handed over what it held."""
        self._fills = self._outcomes = 0

    def _new_fills(self) -> tuple[list[Fills], list[tuple[int, float]]]:
        """The account's trades since the last call, and the column and price of each holding closed out."""
        activity = self._account.book.activity
        fills, outcomes = activity.fills[self._fills :], activity.outcomes[self._outcomes :]
        self._fills, self._outcomes = len(activity.fills), len(activity.outcomes)
        ended = {int(outcome.orders.ids[0]) for outcome in outcomes if outcome.orders.kind in _CLOSE_OUTS}
        self._stop_ids = {
            order_id
            for orders in (outcome.orders for outcome in outcomes if outcome.orders.kinds is not None)
            for order_id in orders.ids[orders.are_stops() | orders.are(Kind.TAKE_PROFIT)].tolist()
        }
        trades = [batch for batch in fills if batch.order_ids[0] not in ended]
        return trades, [(int(b.columns[0]), float(b.quote[0])) for b in fills if b.order_ids[0] in ended]

    def _share_out(self, row: int, trades: list[Fills], prices: Floats | None) -> None:
        """One auction. Without `prices`, nothing crosses but in what the account traded."""
        if not (trades or any(keeper.book.waiting for keeper in self._keepers)):
            return
        pending = self.pending()
        for columns, filled, quote, price, stopped in self._batches(trades, pending, prices):
            held, wanted = self.held()[:, columns], pending[:, columns]
            net = wanted.sum(axis=0)
            ordered = filled.clip(np.minimum(net, 0), np.maximum(net, 0))
            quantity = apportioned(wanted, ordered, self._rules)
            pending[:, columns] = wanted - quantity
            # What no sleeve ordered, such as a stop or a liquidation, falls to those that hold it.
            after = apportioned(held + quantity, held.sum(axis=0) + filled, self._rules, held)
            quantity = np.where(after == held + quantity, quantity, after - held)
            if len(stopped):  # every sleeve is out, or a kept holding would come back when a short is covered
                quantity[:, stopped], targets = -held[:, stopped], (held + wanted)[:, stopped]
                pending[:, columns[stopped]] = targets * (targets.sum(axis=0) * filled[stopped] > 0)  # a flip
            for keeper, part in zip(self._keepers, quantity, strict=True):
                if len(some := np.flatnonzero(part)):
                    keeper.take(
                        row, columns[some], part[some], quote[some], None if price is None else price[some]
                    )
        self.order(row, pending)

    def _batches(self, trades: list[Fills], pending: Floats, prices: Floats | None) -> Iterator[_Batch]:
        """The account's trades, and then the crosses."""

        def crosses(among: Ints) -> Iterator[_Batch]:
            if prices is not None:
                wanted = pending[:, among]
                opposed = (wanted.max(axis=0) > 0) & (wanted.min(axis=0) < 0) & ~np.isnan(prices[among])
                if len(columns := among[opposed]):
                    yield columns, np.zeros(len(columns)), prices[columns], None, NO_COLUMNS

        is_outside = isinstance(self._account, OutsideKeeper)
        for batch in trades:
            stopped = NO_COLUMNS
            if self._stop_ids:
                stopped = np.flatnonzero(np.isin(batch.order_ids, [*self._stop_ids]) & (batch.position == 0))
                yield from crosses(batch.columns[stopped])  # the opening auction came before the stop
            yield batch.columns, batch.quantity, batch.quote, batch.price if is_outside else None, stopped
        yield from crosses(np.arange(pending.shape[1]))

    def _tie_holdings(self, row: int) -> None:
        """Each book rounds a split by itself, and a settlement changes only the account's."""
        book, held = self._account.book, self.held()
        if (tied := apportioned(held, book.shares, self._rules, held)) is held:
            return
        theirs = np.array([keeper.book.marks for keeper in self._keepers]) * (held != 0)
        prices = np.where(book.shares != 0, book.marks, theirs.max(axis=0))
        for keeper, change in zip(self._keepers, tied - held, strict=True):
            if len(columns := np.flatnonzero(change)):
                keeper.receive(row, columns, change[columns], prices[columns])
                keeper.book.value()
