"""Finding a broker by its name."""

from paperdesk.brokers.paper import PaperBroker
from paperdesk.brokers.port import Broker, BrokerName, TradingCosts


def connect(name: BrokerName, costs: TradingCosts) -> Broker:
    """Alpaca matches while no day is being booked, so its accounts get a broker with nothing to do."""
    if name == "backtrader":
        from paperdesk.brokers.backtrader import BacktraderBroker

        return BacktraderBroker(costs)

    return PaperBroker(costs)
