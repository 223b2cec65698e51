"""A live account's settings, which `account set` changes from a day on."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from paperdesk.engine.records import Change
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.scheduler.control import find_live
from paperdesk.scheduler.plan import Plan
from paperdesk.store.accounts import RUNNING, AccountRecord
from paperdesk.store.changes import add_change, changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace

_FIXED = ("strategy", "data", "start", "end", "cash", "broker", "fill", "fractional", "decide_now")


def settings_after(account: AccountRecord, changes: Iterable[Change]) -> AccountSettings:
    settings = dict(account.settings)
    for change in changes:
        if change.kind == "set":
            own = settings["settings"] | change.details.get("settings", {})
            settings |= change.details | {"settings": own}
    return AccountSettings.of(settings)


def current_settings(ledger: Ledger, account: AccountRecord) -> AccountSettings:
    return settings_after(account, _changes_by(ledger, account, date.min))


def _changes_by(ledger: Ledger, account: AccountRecord, day: date) -> list[Change]:
    """Those that are applied or undated, and those that start by that day."""
    return [own for own in changes_of(ledger, account) if own.applied_on or (own.start or day) <= day]


def check_broker_allows(settings: AccountSettings) -> None:
    if settings.profile and settings.broker != "alpaca":
        raise InputError("--profile names Alpaca's keys, so it needs --broker alpaca. Leave it out.")
    unsupported = {
        "--fill": settings.fill != "next-open",
        "--fractional": settings.fractional,
        "--max-volume": settings.max_volume,
        "--slippage": settings.costs().slippage,
        "--end": settings.end,
    }
    if settings.broker == "alpaca" and (given := [option for option, used in unsupported.items() if used]):
        raise InputError(
            "At Alpaca, whole shares fill at the next open, at Alpaca's prices, until `account close`. "
            f"That needs data with opening prices, and no {' or '.join(given)}."
        )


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
        wanted = settings_after(account, [*_changes_by(ledger, account, day or date.min), asked])
        settings = Plan.new(wanted, workspace).settings
        check_broker_allows(settings)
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
