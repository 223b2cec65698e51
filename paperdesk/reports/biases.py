"""What is known to be wrong with a data set, as sentences for the head of a page."""

from datetime import date

from paperdesk.market.checks import _universe
from paperdesk.market.market import Market


class Biases:
    def __init__(self, market: Market) -> None:
        self._found = [own for own in _universe(market) if own.check == "survivorship"]

    def between(self, start: date | None, end: date | None) -> list[str]:
        """Those that touch the years from `start` to `end`."""
        first, last = (start or date.min).year, (end or date.max).year
        found = [
            own
            for own in self._found
            if (own.start or date.min).year <= last and (own.end or date.max).year >= first
        ]
        if not found:
            return []
        worst = max(found, key=lambda own: own.count)
        others = f" That is the worst of {len(found)} years with such gaps." if len(found) > 1 else ""
        return [f"Survivorship bias: {worst.detail}.{others}"]
