"""The built-in broker."""

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.brokers.port import Bars, Execution, TradingCosts


def slipped(quantity: Floats, quote: Floats, slippage: float | Floats) -> Floats:
    """The very same quotes, where there is no slippage."""
    moves = isinstance(slippage, np.ndarray) or slippage
    return quote * (1 + np.sign(quantity) * slippage) if moves else quote


class PaperBroker:
    """Fills at the quote, plus slippage. It keeps no books of its own, so there is nothing to reconcile."""

    def __init__(self, costs: TradingCosts) -> None:
        self._costs = costs

    def match(
        self, day: int, columns: Ints, quantity: Floats, quote: Floats, slippage: float | Floats = 0.0
    ) -> Execution:
        price = slipped(quantity, quote, slippage)
        return Execution(price, self._costs.fee(quantity, price))

    def stop_prices(self, day: int, sides: Floats, levels: Floats, bars: Bars) -> Floats:
        # With the sign of its side, a worse price is a higher one.
        worst, signed = np.maximum(sides * bars.high, sides * bars.low), sides * levels
        return np.where(worst >= signed, sides * np.maximum(sides * bars.open, signed), np.nan)

    def limit_prices(self, day: int, sides: Floats, levels: Floats, bars: Bars) -> Floats:
        best, signed = np.minimum(sides * bars.high, sides * bars.low), sides * levels
        return np.where(best < signed, sides * np.minimum(sides * bars.open, signed), np.nan)

    def transfer(self, cash: float, column: int | None = None, shares: float = 0.0) -> None:
        pass

    def reconcile(self, cash: float, shares: Floats) -> None:
        pass
