"""What must stand beside an account's results wherever they appear."""

from typing import Any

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
