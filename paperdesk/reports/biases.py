"""What is known to be wrong with a data set, as sentences for the head of a page."""

from datetime import date

from paperdesk.market.checks import _universe
from paperdesk.market.market import Market


def data_biases(market: Market, start: date | None = None, end: date | None = None) -> list[str]:
    """Of those that touch the years from `start` to `end`."""
    years = range((start or date.min).year, (end or date.max).year + 1)
    found = [
        own
        for own in _universe(market)
        if own.check == "survivorship" and own.start and own.end
        if own.start.year < years.stop and own.end.year >= years.start
    ]
    if not found:
        return []
    worst = max(found, key=lambda own: own.count)
    others = f" That is the worst of {len(found)} years with such gaps." if len(found) > 1 else ""
    return [f"Survivorship bias: {worst.detail}.{others}"]
