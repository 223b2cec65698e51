"""A live account's settings, which `account set` changes from a day on."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from paperdesk.errors import InputError
from paperdesk.scheduler.live.control import find_live
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.accounts import RUNNING, AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.standing import Change, add_change, changes_of
from paperdesk.workspace import Workspace

_FIXED = ("strategy", "data", "start", "end", "cash", "broker", "fill", "fractional", "decide_now")


def settings_after(account: AccountRecord, changes: Iterable[Change]) -> AccountSettings:
    settings = dict(account.settings)
    for change in changes:
        if change.kind == "set":
            own = settings["settings"] | change.details.get("settings", {})
            settings |= change.details | {"settings": own}
    return AccountSettings.of(settings)


def changes_by(ledger: Ledger, account: AccountRecord, day: date | None = None) -> list[Change]:
    """Those in force on a day to come, or on the next day booked as far as is known."""
    changes = changes_of(ledger, account)
    return [own for own in changes if own.applied_on or (own.start or date.min) <= (day or date.min)]


def set_from(
    workspace: Workspace, name: str, options: Mapping[str, Any], own: Mapping[str, Any], day: date | None
) -> dict[str, Any]:
    """`own` are the strategy's. An option that is None goes back to its default. Returns the new values."""
    if fixed := [key for key in options if key in _FIXED]:
        raise InputError(f"An account's {fixed[0]} cannot change. Create another account.")
    if not (options or own):
        raise InputError("Nothing to change. Give an option, such as --max-position 0.1 or --set top=5.")
    with Ledger.open(workspace) as ledger:
        account = find_live(ledger, name, RUNNING)
        asked = Change(0, "set", {**options, "settings": dict(own)}, day, None)
        wanted = settings_after(account, [*changes_by(ledger, account, day), asked])
        settings = Plan.new(wanted, workspace).settings
        if account.broker == "alpaca":
            from paperdesk.scheduler.live.alpaca.linking import check_settings

            check_settings(settings)
        stored = settings.model_dump(mode="json")
        options, own = {key: stored[key] for key in options}, {key: stored["settings"][key] for key in own}
        with ledger.transaction():
            last_day = find_live(ledger, name, RUNNING).last_day
            if day and last_day and day <= last_day:
                raise InputError(
                    f"{name!r} is booked through {last_day}, which cannot change. Give a later day."
                )
            add_change(ledger, account, "set", options | {"settings": own}, day)
    return options | own
