"""The built-in broker."""

from paperdesk.arrays import Floats, Ints
from paperdesk.brokers.port import Execution, TradingCosts


class PaperBroker:
    """Fills at the quote, plus slippage. It keeps no books of its own, so there is nothing to reconcile."""

    def __init__(self, costs: TradingCosts) -> None:
        self._costs = costs

    def match(self, day: int, columns: Ints, quantity: Floats, quote: Floats) -> Execution:
        price = self._costs.slipped(quantity, quote)
        return Execution(price, self._costs.fee(quantity, price))

    def transfer(self, cash: float, column: int | None = None, shares: float = 0.0) -> None:
        pass

    def reconcile(self, cash: float, shares: Floats) -> None:
        pass
