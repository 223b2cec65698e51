"""What is known to be wrong with a data set, as sentences for the head of a page."""

from datetime import date

from paperdesk.data.checks.universe import check_universe
from paperdesk.market.market import Market


class Biases:
    def __init__(self, market: Market) -> None:
        self._found = [own for own in check_universe(market) if own.check == "survivorship"]
        self._last_day = market.date(-1)

    def between(self, start: date | None, end: date | None) -> list[str]:
        """Those that touch the years from `start` to `end`."""
        start, end = start or date.min, end or date.max
        found = [own for own in self._found if own.start.year <= end.year and own.end.year >= start.year]
        if end < self._last_day:
            # Where one series runs on past the rest, the data's last year is thin only after they stop.
            found = [own for own in found if not own.bars or own.start.year < self._last_day.year]
        if not found:
            return []
        worst = max(found, key=lambda own: own.bars)
        others = f" That is the worst of {len(found)} years with such gaps." if len(found) > 1 else ""
        return [f"Survivorship bias: {worst.detail}.{others}"]
