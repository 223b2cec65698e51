"""Halting, resuming and closing. Each request is a change that the next day booked applies."""

from collections.abc import Sequence

from paperdesk.engine.records import ChangeKind
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.store.accounts import RUNNING, AccountRecord, all_accounts, find_account
from paperdesk.store.changes import add_change
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

_ACTS_ON = {"halt": RUNNING, "resume": ("halted",), "close": ("active", "halted", "liquidated")}


def live_accounts(ledger: Ledger, statuses: Sequence[str] = RUNNING) -> list[AccountRecord]:
    return [own for own in all_accounts(ledger) if own.kind == "live" and own.status in statuses]


def find_live(ledger: Ledger, name: str, statuses: Sequence[str] = ()) -> AccountRecord:
    account = find_account(ledger, name)
    if account.kind != "live":
        raise InputError(f"{name!r} is a backtest. Name a live account.")
    if statuses and account.status not in statuses:
        raise InputError(f"{name!r} is {account.status}, and this needs one that is {' or '.join(statuses)}.")
    return account


def request(workspace: Workspace, kind: ChangeKind, name: str | None, reason: str) -> list[str]:
    """Halt, resume or close one account, or every one that it can. Returns their names."""
    statuses, failures = _ACTS_ON[kind], []
    with Ledger.open(workspace) as ledger:
        with ledger.transaction():
            chosen = live_accounts(ledger, statuses) if name is None else [find_live(ledger, name, statuses)]
            for account in chosen:
                add_change(ledger, account, kind, {"reason": reason} if kind == "halt" else {})
        for account in chosen:
            if kind != "resume" and account.broker == "alpaca":
                from paperdesk.scheduler.outside.desk import cancel_open_orders

                try:
                    cancel_open_orders(ledger, account)
                except PaperdeskError as error:
                    failures.append(
                        f"{account.name!r} sends no more orders, but those at Alpaca stay open until the "
                        f"runner reaches it: {error}"
                    )
    if failures:
        raise PaperdeskError(" ".join(failures))
    return [account.name for account in chosen]
