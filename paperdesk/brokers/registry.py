"""Finding a broker by its name, or in a user's file or package. Each adapter loads on first use."""

import sys
from pkgutil import resolve_name

from paperdesk.brokers.port import Broker, OutsideBroker, TradingCosts
from paperdesk.errors import unknown_name
from paperdesk.source import class_reference, find_class, names_a_file

SIMULATED = {
    "paper": "paperdesk.brokers.paper:PaperBroker",
    "backtrader": "paperdesk.brokers.backtrader:BacktraderBroker",
}
OUTSIDE = {"alpaca": "paperdesk.brokers.alpaca:Alpaca"}


def broker_reference(given: object) -> str:
    """The text that stands for a broker's name, file or class. Nothing is loaded."""
    if isinstance(given, type) and issubclass(given, OutsideBroker):
        in_package = getattr(sys.modules.get(given.__module__), "__package__", None)
        return f"{given.__module__}:{given.__qualname__}" if in_package else class_reference(given)
    reference, built_in = str(given), SIMULATED | OUTSIDE
    if not (reference in built_in or ":" in reference or names_a_file(reference)):
        remedy = "For your own, give FILE.py:Class, package.module:Class or a subclass of OutsideBroker."
        raise unknown_name("broker", reference, built_in, remedy)
    return reference


def is_outside(reference: str) -> bool:
    return reference not in SIMULATED


def simulated_broker(name: str, costs: TradingCosts) -> Broker:
    broker: Broker = resolve_name(SIMULATED[name])(costs)
    return broker


def outside_class(reference: str) -> type[OutsideBroker]:
    remedy = "Subclass OutsideBroker and give it every abstract method."
    kind: type[OutsideBroker] = find_class(OUTSIDE.get(reference, reference), OutsideBroker, "broker", remedy)
    return kind
