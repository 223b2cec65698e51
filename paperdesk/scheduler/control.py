"""Halting, resuming, closing and changing a live account. The next day booked applies each request."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from paperdesk.brokers.registry import is_outside
from paperdesk.engine.options import SET_OPTIONS
from paperdesk.engine.records import Change, ChangeKind
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.scheduler.changes import changes_by, check_broker_allows, settings_after
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.outside.order_manager import cancel_open_orders
from paperdesk.scheduler.plan import Plan
from paperdesk.store.accounts import RUNNING, find_live, live_accounts
from paperdesk.store.changes import add_change
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

_ACTS_ON = {"halt": RUNNING, "resume": ("halted",), "close": ("active", "halted", "liquidated")}


def request(workspace: Workspace, kind: ChangeKind, name: str | None, reason: str) -> list[str]:
    """Halt, resume or close one account, or every one that it can. Returns their names."""
    statuses, failures = _ACTS_ON[kind], []
    with Ledger.open(workspace) as ledger:
        with ledger.transaction():
            chosen = live_accounts(ledger, statuses) if name is None else [find_live(ledger, name, statuses)]
            for account in chosen:
                add_change(ledger, account, kind, {"reason": reason} if kind == "halt" else {})
        for account in chosen:
            if kind != "resume" and is_outside(account.broker):
                try:
                    cancel_open_orders(ledger, account)
                except Exception as error:  # a user's adapter may raise anything
                    failures.append(
                        f"{account.name!r} sends no more orders, but those at its broker stay open until "
                        f"the runner reaches it: {describe_error(error)}"
                    )
    if failures:
        raise PaperdeskError(" ".join(failures))
    return [account.name for account in chosen]


def set_from(
    workspace: Workspace,
    name: str,
    options: Mapping[str, Any],
    of_strategy: Mapping[str, Any],
    day: date | None,
) -> dict[str, Any]:
    """Returns the new values. None is read as `AccountSettings.of` reads it."""
    if fixed := [key for key in options if key not in SET_OPTIONS]:
        raise InputError(f"An account's {fixed[0]} cannot change. Create another account.")
    if not (options or of_strategy):
        raise InputError("Nothing to change. Give an option, such as --max-position 0.1 or --set top=5.")
    with Ledger.open(workspace) as ledger:
        account = find_live(ledger, name, RUNNING)
        asked = Change(0, "set", {**options, "settings": dict(of_strategy)}, day, None)
        wanted = settings_after(account, [*changes_by(ledger, account, day or date.min), asked])
        settings = Plan.new(wanted, workspace).settings
        check_broker_allows(settings)
        stored = settings.model_dump(mode="json")
        options = {key: stored[key] for key in options}
        of_strategy = {key: stored["settings"][key] for key in of_strategy}
        with ledger.transaction():
            last_day = find_live(ledger, name, RUNNING).last_day
            if day and last_day and day <= last_day:
                raise InputError(
                    f"{name!r} is booked through {last_day}, which cannot change. Give a later day."
                )
            add_change(ledger, account, "set", options | {"settings": of_strategy}, day)
    return options | of_strategy
