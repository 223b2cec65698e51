"""What a person can ask of a live account. Each request is a change that the next day booked applies."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import pandas as pd

from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.scheduler.live.stepping import settings_after
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.accounts import RUNNING, AccountRecord, all_accounts, find_account
from paperdesk.store.ledger import Ledger
from paperdesk.store.standing import Change, ChangeKind, add_change, changes_of, refresh_status
from paperdesk.workspace import Workspace

_FIXED = ("strategy", "data", "start", "end", "cash", "broker", "fill", "fractional", "decide_now")
_ACTS_ON: dict[ChangeKind, tuple[str, ...]] = {
    "halt": RUNNING,
    "resume": ("halted",),
    "close": ("active", "halted", "liquidated"),
}


def _live(ledger: Ledger, name: str, statuses: tuple[str, ...]) -> AccountRecord:
    account = find_account(ledger, name)
    if account.kind != "live":
        raise InputError(f"{name!r} is a backtest. Name a live account.")
    if account.status not in statuses:
        raise InputError(f"{name!r} is {account.status}, and this needs one that is {' or '.join(statuses)}.")
    return account


def request(workspace: Workspace, kind: ChangeKind, name: str | None, reason: str = "") -> list[str]:
    """Halt, resume or close one account, or every one that it can. Returns their names."""
    with Ledger.open(workspace) as ledger:
        with ledger.transaction():
            every = [
                own for own in all_accounts(ledger) if own.kind == "live" and own.status in _ACTS_ON[kind]
            ]
            accounts = every if name is None else [_live(ledger, name, _ACTS_ON[kind])]
            for account in accounts:
                add_change(ledger, account, kind, {"reason": reason} if kind == "halt" else {})
                refresh_status(ledger, account)
        failures = [
            failure
            for account in accounts
            if kind != "resume" and account.broker == "alpaca" and (failure := _cancel(ledger, account))
        ]
    if failures:
        raise PaperdeskError(" ".join(failures))
    return [account.name for account in accounts]


def _cancel(ledger: Ledger, account: AccountRecord) -> str | None:
    from paperdesk.scheduler.live.alpaca.desk import alpaca_of
    from paperdesk.scheduler.live.alpaca.sending import cancel_open_orders

    try:
        cancel_open_orders(alpaca_of(ledger, account), account)
    except PaperdeskError as error:
        return (
            f"{account.name!r} sends no more orders, but those at Alpaca stay open until the runner reaches "
            f"it: {error}"
        )
    return None


def set_from(
    workspace: Workspace, name: str, options: Mapping[str, Any], day: date | None
) -> AccountSettings:
    """An option that is None goes back to its default. Returns the settings that will then be in force."""
    if fixed := [key for key in options if key in _FIXED]:
        raise InputError(f"An account's {fixed[0]} cannot change. Create another account.")
    if not any(value != {} for value in options.values()):
        raise InputError("Nothing to change. Give an option, such as --max-position 0.1 or --set top=5.")
    with Ledger.open(workspace) as ledger:
        account = _live(ledger, name, RUNNING)
        earlier = [
            c
            for c in changes_of(ledger, account)
            if c.applied_on or (c.start or date.min) <= (day or date.min)
        ]
        wanted = settings_after(account, [*earlier, Change(0, "set", dict(options), day, None)])
        settings = Plan.new(wanted, workspace).settings
        if account.broker == "alpaca":
            from paperdesk.scheduler.live.alpaca.desk import check_settings

            check_settings(settings)
        stored = settings.model_dump(mode="json")
        own = {key: stored["settings"][key] for key in options.get("settings", ())}
        with ledger.transaction():
            last_day = _live(ledger, name, RUNNING).last_day
            if day and last_day and day <= last_day:
                raise InputError(
                    f"{name!r} is booked through {last_day}, which cannot change. Give a later day."
                )
            add_change(ledger, account, "set", {key: stored[key] for key in options} | {"settings": own}, day)
    return settings


def settle(workspace: Workspace, name: str) -> pd.DataFrame:
    from paperdesk.scheduler.live.alpaca.desk import Desk

    with Ledger.open(workspace) as ledger:
        account = _live(ledger, name, RUNNING)
        if account.broker != "alpaca" or account.status != "halted":
            raise InputError(
                f"{name!r} is not an Alpaca account that has halted, so there is nothing to settle."
            )
        market = Market(DataSet(workspace, account.data).version(), account.last_day)
        return Desk(ledger, account).settle(market)
