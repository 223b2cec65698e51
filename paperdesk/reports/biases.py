"""What is known to be wrong with a data set, as sentences for the head of a page."""

from paperdesk.market.checks import _universe
from paperdesk.market.market import Market


def data_biases(market: Market) -> list[str]:
    found = [own for own in _universe(market) if own.check == "survivorship"]
    if not found:
        return []
    worst = max(found, key=lambda own: own.count)
    others = f" Members lack prices in {len(found)} years in all." if len(found) > 1 else ""
    return [f"Survivorship bias: {worst.detail}.{others}"]
