"""What a broker does: it matches orders. Sizing, margin and accruals are the book-keeper's."""

from typing import Literal, Protocol

from paperdesk.arrays import Floats, Ints
from paperdesk.brokers.costs import Costs
from paperdesk.brokers.records import Execution
from paperdesk.errors import PaperdeskError

BrokerName = Literal["paper", "backtrader", "alpaca"]


class ReconciliationError(PaperdeskError):
    """The broker's cash or positions are not ours."""


class Broker(Protocol):
    def match(self, day: int, columns: Ints, quantity: Floats, quote: Floats) -> Execution:
        """Fill market orders, whole, in an auction at the quoted prices."""

    def transfer(self, cash: float, column: int | None = None, shares: float = 0.0) -> None:
        """Take in a change that is not a trade: a deposit, a dividend, a split."""

    def reconcile(self, cash: float, shares: Floats) -> None:
        """Raise ReconciliationError unless the broker's own books say the same."""


def connect(name: BrokerName, costs: Costs) -> Broker:
    """Alpaca matches while no day is being booked, so its accounts get a broker with nothing to do."""
    if name == "backtrader":
        from paperdesk.brokers.backtrader import BacktraderBroker

        return BacktraderBroker(costs)
    from paperdesk.brokers.paper import PaperBroker

    return PaperBroker(costs)
