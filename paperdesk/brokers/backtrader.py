"""Backtrader's own broker, stepped without Cerebro.

Each auction is one flat bar, and every order a market order placed just before it. That avoids
cheat-on-close and `Order.Close`, which clamp or drop slippage and fill on stale bars.

Stops and limits are first put to a second broker, which keeps no books, as backtrader's own `Stop` and
`Limit` orders on the day's bar. That decides whether each fills, and at what price.
"""

from collections import defaultdict
from datetime import date, datetime, time
from typing import Any

import backtrader as bt
import numpy as np

from paperdesk.arrays import Floats, Ints, total
from paperdesk.brokers.port import Bars, Execution, ReconciliationError, TradingCosts

_EPOCH = date(1970, 1, 1).toordinal()
_HALF_A_CENT = 0.005


class _Clock(list[float]):
    """A datetime line of one value."""

    moment = datetime(1970, 1, 1)

    def set(self, day: int, hour: int) -> None:
        self.moment = datetime.combine(date.fromordinal(_EPOCH + day), time(hour))
        self[:] = [bt.date2num(self.moment)]

    def datetime(self, ago: int = 0) -> Any:
        return self.moment


class _Feed:
    """As much of a data feed as the broker reads."""

    _name = _compensate = tick_open = tick_high = tick_low = tick_close = None

    class p:
        sessionend = time(23, 59)

    def __init__(self, clock: _Clock) -> None:
        self.datetime = clock
        self.open = self.high = self.low = self.close = [0.0]
        self.slippage = 0.0  # of its order in this auction

    def __len__(self) -> int:
        return 1

    def date2num(self, moment: Any) -> float:
        return self.datetime[0]


class _Commission(bt.CommInfoBase):  # type: ignore[misc]
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_PERC), ("percabs", True))
    costs: TradingCosts
    order_size: float

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        # Backtrader charges the two halves of a flip apart, which would double a minimum fee.
        return float(self.costs.fee(self.order_size, price)) * abs(size / self.order_size)


class _Order(bt.Order):  # type: ignore[misc]
    def __init__(self, is_buy: bool) -> None:
        # Backtrader otherwise reaches each parameter through a failed lookup, 25 times an order.
        self.__dict__.update(vars(self.p), ordtype=self.Buy if is_buy else self.Sell)
        super().__init__()


class _Engine(bt.brokers.BackBroker):  # type: ignore[misc]
    def place(self, feed: _Feed, size: float) -> Any:
        return self.submit(_Order(size > 0, data=feed, size=abs(size)))  # type: ignore[call-arg]

    def _ococheck(self, order: Any) -> None:
        """No order cancels another, and looking for one walks the whole auction at each fill."""

    def getcommissioninfo(self, data: _Feed) -> Any:
        return self.commission

    def _try_exec(self, order: Any) -> None:
        self.commission.order_size = order.created.size
        self.p.slip_perc = order.data.slippage
        super()._try_exec(order)

    def notify(self, order: Any) -> None:
        """Orders are read directly, which spares a copy at each change of status."""

    def _get_value(self, datas: Any = None, lever: bool = False) -> None:
        """Feeds are only current for what trades, and the book-keeper values the holdings."""


class _Quoter(_Engine):
    """Runs an order through backtrader's matching, and notes its price in place of booking it."""

    def price(self, feed: _Feed, is_buy: bool, kind: int, level: float) -> float:
        self._price = np.nan
        order = _Order(is_buy, data=feed, size=1, price=level, exectype=kind)  # type: ignore[call-arg]
        bt.brokers.BackBroker._try_exec(self, order)
        return self._price

    def _execute(self, order: Any, ago: int | None = None, price: float = np.nan, **_: Any) -> None:
        self._price = price


class BacktraderBroker:
    def __init__(self, costs: TradingCosts) -> None:
        self._clock = _Clock()
        self._feeds: defaultdict[int, _Feed] = defaultdict(lambda: _Feed(self._clock))
        self._positions: defaultdict[int, Any] = defaultdict(bt.Position)
        self._engine = _Engine(checksubmit=False)
        self._engine.set_slippage_perc(0.0, slip_open=True, slip_match=True, slip_out=True)
        self._engine.commission = _Commission()
        self._engine.commission.costs = costs
        self._engine.start()
        self._engine.cash = 0.0
        self._quoter = _Quoter()

    def match(
        self, day: int, columns: Ints, quantity: Floats, quote: Floats, slippage: float | Floats = 0.0
    ) -> Execution:
        engine = self._engine
        # Backtrader has no margin account and silently rejects what its cash does not cover, so it is lent
        # enough for the auction. The book-keeper has already shrunk the orders to what the account allows.
        offset = abs(engine.cash) + 3 * total(
            abs(quantity) * quote + engine.commission.costs.fee(quantity, quote)
        )
        engine.cash += offset
        self._clock.set(day, 9)
        orders = []
        parts = columns, quantity, quote, np.full(len(quote), slippage)
        for column, size, price, move in zip(*(part.tolist() for part in parts), strict=True):
            feed = self._feeds[column]
            feed.close[0], feed.slippage = price, move
            position = engine.positions[feed] = self._positions[column]
            position.datetime = self._clock.moment
            orders.append(engine.place(feed, size))
        self._clock.set(day, 16)
        engine.next()
        engine.cash -= offset
        # Its every step walks these, so it is only shown the positions that trade.
        engine.positions.clear()
        engine._pchildren.clear()

        if unfilled := [order for order in orders if order.status != bt.Order.Completed]:
            raise ReconciliationError(f"Backtrader left an order {unfilled[0].getstatusname()}.")
        executed = [order.executed.exbits[0] for order in orders]
        return Execution(np.array([bit.price for bit in executed]), np.array([bit.comm for bit in executed]))

    def stop_prices(self, day: int, sides: Floats, levels: Floats, bars: Bars) -> Floats:
        return self._prices(day, bt.Order.Stop, sides, levels, bars)

    def limit_prices(self, day: int, sides: Floats, levels: Floats, bars: Bars) -> Floats:
        # Backtrader fills a limit that is only touched, so it is given the next float beyond.
        beyond = np.nextafter(levels, -sides * np.inf)
        prices = self._prices(day, bt.Order.Limit, sides, beyond, bars)
        return np.where(prices == beyond, levels, prices)

    def _prices(self, day: int, kind: int, sides: Floats, levels: Floats, bars: Bars) -> Floats:
        self._clock.set(day, 9)
        feed, prices = _Feed(self._clock), np.full(len(sides), np.nan)
        for n in np.flatnonzero((levels > 0) & ~np.isnan(bars.open)).tolist():
            feed.open, feed.high, feed.low = ([float(field[n])] for field in bars)
            feed.close = feed.open
            prices[n] = self._quoter.price(feed, bool(sides[n] > 0), kind, float(levels[n]))
        return prices

    def transfer(self, cash: float, column: int | None = None, shares: float = 0.0) -> None:
        self._engine.cash += cash
        if column is not None and shares:
            # A stock's cost basis has no bearing on backtrader's cash.
            self._positions[column] = bt.Position(self._positions[column].size + shares, 1.0)

    def reconcile(self, cash: float, shares: Floats) -> None:
        theirs = {column: position.size for column, position in self._positions.items() if position.size}
        self._positions = defaultdict(bt.Position, {column: self._positions[column] for column in theirs})
        held = np.flatnonzero(shares)
        if theirs != dict(zip(held.tolist(), shares[held].tolist(), strict=True)):
            raise ReconciliationError("Backtrader's positions differ from the ledger's.")
        if not abs(self._engine.cash - cash) <= max(_HALF_A_CENT, abs(cash) * 1e-12):
            raise ReconciliationError(
                f"Backtrader has {self._engine.cash:,.2f} in cash; the ledger, {cash:,.2f}."
            )
        self._engine.cash = cash  # so that rounding cannot build up over the years
