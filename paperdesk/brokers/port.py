"""What a broker does: it matches orders. Sizing, margin and accruals are the book-keeper's."""

from typing import Any, Literal, NamedTuple, Protocol

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import PaperdeskError

BrokerName = Literal["paper", "backtrader", "alpaca"]


class ReconciliationError(PaperdeskError):
    """The broker's cash or positions are not ours."""


class Execution(NamedTuple):
    """A broker's answer, one entry an order."""

    price: Floats  # slippage included
    fee: Floats


class TradingCosts(Protocol):
    """What a simulated broker charges."""

    @property
    def slippage(self) -> float: ...

    def slipped(self, quantity: Floats, quote: Floats) -> Floats: ...

    def fee(self, quantity: Any, price: Any) -> Any: ...


class Broker(Protocol):
    def match(self, day: int, columns: Ints, quantity: Floats, quote: Floats) -> Execution:
        """Fill market orders, whole, in an auction at the quoted prices."""

    def transfer(self, cash: float, column: int | None = None, shares: float = 0.0) -> None:
        """Take in a change that is not a trade: a deposit, a dividend, a split."""

    def reconcile(self, cash: float, shares: Floats) -> None:
        """Raise ReconciliationError unless the broker's own books say the same."""
