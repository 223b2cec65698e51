"""What must stand beside an account's results wherever they appear."""

from datetime import date
from typing import Any

from paperdesk.data.checks import check_universe
from paperdesk.market.market import Market
from paperdesk.store.accounts import AccountRecord

NOT_TRADABLE = "Not tradable: same-close fills use the very close that the decision saw."


def warnings_about(account: AccountRecord) -> list[str]:
    found = [NOT_TRADABLE] if account.fill == "same-close" else []
    if account.status == "liquidated":
        found.append(f"Liquidated on {account.last_day} ({account.reason}).")
    elif account.reason:
        found.append(f"{account.status.capitalize()}: {account.reason.rstrip('.')}.")
    return found


def caveat_fields(*accounts: AccountRecord) -> dict[str, Any]:
    """`tradable` and `warning`, for a record about one account or several together."""
    found = [(own.name, warning) for own in accounts for warning in warnings_about(own)]
    texts = [f"{name}: {warning}" if len(accounts) > 1 else warning for name, warning in found]
    return {"tradable": all(own.fill != "same-close" for own in accounts), "warning": " ".join(texts) or None}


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
