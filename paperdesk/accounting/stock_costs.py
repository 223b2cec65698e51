"""An account's costs for each stock on each day, as the book charges them and as its strategy sees them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paperdesk.accounting.costs import Costs
from paperdesk.arrays import Floats, Ints
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.market import Market
from paperdesk.market.tables import PRICE_FIELDS
from paperdesk.market.view import MarketView
from paperdesk.source import inside_code_of

_LARGEST_MOVE = 0.5  # of the price, so that a sale of any size still brings something
_LARGE_TRADE = 1e6  # in cash: beyond any minimum fee


class CostRates(NamedTuple):
    """Trading `x` in cash costs `linear * |x| + impact * |x| ** 1.5`. Each array has shape (width,)."""

    linear: Floats  # fees, slippage and half the spread, as a fraction of the value traded
    impact: Floats
    borrow: Floats  # a year, as a fraction of a short's value


class StockCosts:
    """A fill pays the rates that were known at the close before its day."""

    def __init__(self, costs: Costs, market: Market) -> None:
        self.costs, self._market = costs, market
        self.fills_at_once = False  # at the close of the decision
        self._is_users = type(costs) is not Costs
        self.varies_slippage = self._is_users or bool(costs.impact or costs.spread_field)
        self.varies_borrow = self._is_users or bool(costs.borrow_field)
        self._latest: dict[str, tuple[int, Floats]] = {}

    def check(self, row: int) -> None:
        """Raise InputError, before an account exists, where the data cannot serve these costs."""
        market, costs = self._market, self.costs
        if costs.impact and not (market.panel("volume") > 0).any():
            raise InputError(
                "The data set has no volume, so --impact cannot size a trade. "
                "Import prices with their volume, or leave it out."
            )
        for field in filter(None, (costs.spread_field, costs.borrow_field)):
            if field in PRICE_FIELDS:
                raise InputError(f"{field} is no cost. Name a field from `paperdesk data import --fields`.")
            market.fields.statements(field)
        if self._is_users:
            self._fee_rates(row)

    def slippage(self, row: int, columns: Ints, quantity: Floats, quote: Floats) -> float | Floats:
        """How far each price moves against its fill on that day, as a fraction."""
        if not self.varies_slippage:
            return self.costs.slippage
        linear, impact = self._trading_rates(row)
        move: Floats = linear[columns] + impact[columns] * np.sqrt(abs(quantity) * quote)
        return np.minimum(move, _LARGEST_MOVE)

    def borrow_rates(self, row: int) -> Floats:
        """For the night after that day's close."""
        return self._rates(self.costs.borrow_rates, row)

    def for_decision(self, row: int) -> CostRates:
        """What the orders of that day's decision will pay, if they fill at their first chance."""
        width = self._market.listed[row]
        linear, impact = self._trading_rates(row if self.fills_at_once else row + 1)
        linear = linear[:width] + self._fee_rates(row)
        return CostRates(linear, impact[:width].copy(), self.borrow_rates(row)[:width].copy())

    def _trading_rates(self, fill_row: int) -> tuple[Floats, Floats]:
        known = max(fill_row - 1, 0)
        return self._rates(self.costs.slippage_rates, known), self._rates(self.costs.impact_rates, known)

    def _fee_rates(self, row: int) -> Floats:
        def fee(view: MarketView) -> Floats:
            price = np.nan_to_num(view.array("close", 1)[0], nan=100.0)
            shares = _LARGE_TRADE / price
            both: Floats = self.costs.fee(shares, price) + self.costs.fee(-shares, price)
            return both / (2 * _LARGE_TRADE)

        return self._rates(fee, row)[: self._market.listed[row]]

    def _rates(self, method: Callable[[MarketView], Floats], row: int) -> Floats:
        """One for every column of the market. A stock that lists later pays the highest."""
        name = method.__name__
        if name not in self._latest or self._latest[name][0] != row:
            view = MarketView(self._market, row, trusted=not self._is_users)
            known = self._from_user(method, view) if self._is_users else method(view)
            rates = np.full(len(self._market.securities), known.max(initial=0.0))
            rates[: view.width] = known
            self._latest[name] = row, rates
        return self._latest[name][1]

    def _from_user(self, method: Callable[[MarketView], Floats], view: MarketView) -> Floats:
        name = f"{type(self.costs).__name__}.{method.__name__}"
        try:
            with inside_code_of(type(self.costs)):
                rates = np.broadcast_to(np.asarray(method(view), float), view.width)
        except PaperdeskError:
            raise
        except Exception as error:
            raise InputError(
                f"{name} failed on {view.date}: {type(error).__name__}: {error}. "
                "It must return one number, or one for each column of the view."
            ) from error
        if len(bad := np.flatnonzero(~(np.isfinite(rates) & (rates >= 0)))):
            raise InputError(
                f"{name} gave {view.symbols[bad[0]]} a cost of {rates[bad[0]]} on {view.date}. "
                "Give every stock a number, 0 or more, even one without a bar."
            )
        return rates
