"""What must stand beside an account's results: how it traded, and its data set's biases."""

from datetime import date
from typing import Any

from paperdesk.data.checks import check_universe
from paperdesk.market.market import Market
from paperdesk.store.accounts import AccountRecord

NOT_TRADABLE = "Not tradable: same-close fills use the very close that the decision saw."


def warnings_about(account: AccountRecord) -> list[str]:
    warnings = [NOT_TRADABLE] if account.fill == "same-close" else []
    if account.status == "liquidated":
        warnings.append(f"Liquidated on {account.last_day} ({account.reason}).")
    elif account.reason:
        warnings.append(f"{account.status.capitalize()}: {account.reason.rstrip('.')}.")
    return warnings


def caveat_fields(*accounts: AccountRecord) -> dict[str, Any]:
    """`tradable` and `warning`, for a record about one account or several together."""
    prefix = "{}: " if len(accounts) > 1 else ""
    texts = [prefix.format(account.name) + text for account in accounts for text in warnings_about(account)]
    tradable = all(account.fill != "same-close" for account in accounts)
    return {"tradable": tradable, "warning": " ".join(texts) or None}


class Biases:
    def __init__(self, market: Market) -> None:
        self._gaps = [gap for gap in check_universe(market) if gap.check == "survivorship"]
        self._last_day = market.date(-1)

    def between(self, start: date | None, end: date | None) -> list[str]:
        """Those that touch the years from `start` to `end`."""
        start, end = start or date.min, end or date.max
        gaps = [gap for gap in self._gaps if gap.start.year <= end.year and gap.end.year >= start.year]
        if end < self._last_day:
            # Where one series runs on past the rest, the data's last year is thin only after they stop.
            gaps = [gap for gap in gaps if not gap.bars or gap.start.year < self._last_day.year]
        if not gaps:
            return []
        worst = max(gaps, key=lambda gap: gap.bars)
        others = f" That is the worst of {len(gaps)} years with such gaps." if len(gaps) > 1 else ""
        return [f"Survivorship bias: {worst.detail}.{others}"]
