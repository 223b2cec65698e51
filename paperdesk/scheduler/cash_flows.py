"""Asking a live account for a deposit or a withdrawal. The next day booked applies it."""

from paperdesk.brokers.registry import is_outside
from paperdesk.engine.cash_flows import checked_amount
from paperdesk.engine.records import ChangeKind
from paperdesk.errors import InputError
from paperdesk.store.accounts import find_live
from paperdesk.store.changes import add_change, coming_state
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.account import AccountRows
from paperdesk.workspace import Workspace


def request_cash_flow(workspace: Workspace, name: str, kind: ChangeKind, amount: float) -> dict[str, object]:
    """Returns the account's last equity, and all that waits to be booked with this."""
    try:
        amount = checked_amount(float(amount))
    except (TypeError, ValueError):
        raise InputError(f"{amount!r:.40} is no amount to move. Give a positive number.") from None
    with Ledger.open(workspace) as ledger, ledger.transaction():
        account = find_live(ledger, name, ("active", "halted"))
        if is_outside(account.broker):
            raise InputError(
                f"{name!r} is at an outside broker, whose cash Paperdesk cannot move. "
                "To trade another sum there, close the account and create one with --cash."
            )
        state, last_day = coming_state(ledger, account), str(account.last_day) if account.last_day else None
        days = AccountRows(ledger, account).on(last_day).days()
        equity = float(days["equity"].iloc[0]) if len(days) else account.cash
        waiting = state.asked - state.withdrawing
        if kind == "withdraw" and amount >= equity + waiting:
            counting = f", counting {waiting:+,.2f} that waits to be booked" if waiting else ""
            raise InputError(
                f"{name!r} has {equity + waiting:,.2f}{counting}, so it cannot pay {amount:,.2f} and go on. "
                "Withdraw less, or use `paperdesk account close`."
            )
        add_change(ledger, account, kind, {"amount": amount})
    flow = amount if kind == "deposit" else -amount
    return {"account": name, "cash_flow": flow, "waiting": waiting + flow, "equity": equity}
