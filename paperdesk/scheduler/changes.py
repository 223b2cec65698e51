"""A live account's settings, which `account set` and `account update` change from a day on."""

from collections.abc import Iterable
from datetime import date

from paperdesk.brokers.registry import is_outside, outside_class
from paperdesk.engine.records import Change
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.scheduler.deployment import deployed_reference
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.changes import changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace


def settings_after(account: AccountRecord, changes: Iterable[Change]) -> AccountSettings:
    settings, copies = dict(account.settings), dict(account.copies)
    for change in changes:
        copies |= change.details.get("copies", {})
        if change.kind == "update":
            settings |= {key: change.details[key] for key in ("strategy", "broker")}
            dropped = change.details["dropped"]
            kept = {key: value for key, value in settings["settings"].items() if key not in dropped}
            settings["settings"] = kept | change.details["settings"]
        if change.kind == "set":
            of_strategy = settings["settings"] | change.details.get("settings", {})
            settings |= change.details | {"settings": of_strategy}
    return AccountSettings.of(settings | {"copies": copies})


def current_settings(ledger: Ledger, account: AccountRecord) -> AccountSettings:
    return settings_after(account, changes_by(ledger, account, date.min))


def changes_by(ledger: Ledger, account: AccountRecord, day: date) -> list[Change]:
    """Those that are applied or undated, and those that start by that day."""
    changes = changes_of(ledger, account)
    return [change for change in changes if change.applied_on or (change.start or day) <= day]


def check_broker_allows(settings: AccountSettings, workspace: Workspace) -> None:
    if not is_outside(settings.broker):
        if settings.profile:
            raise InputError("--profile names an outside broker's keys, and this has none. Leave it out.")
        return
    broker = outside_class(deployed_reference(settings.broker, settings, workspace))
    if "market" not in broker.supports.order_types:
        raise InputError(f"Paperdesk sends market orders, which {broker.name} does not support.")
    if stops := settings.stop_options():
        raise InputError(
            f"Paperdesk sends {broker.name} no stop orders. "
            f"Leave out {' and '.join(stops)}, or use --broker paper."
        )
    unsupported = {
        "--fill": settings.fill != "next-open",
        "--fractional": settings.fractional and not broker.supports.fractional,
        "--max-volume": settings.max_volume,
        "--slippage": settings.costs().slippage,
        "--impact": settings.impact,
        "--spread-field": settings.spread_field,
        "--cost-model": settings.cost_model,
        "--end": settings.end,
        "--contribution": settings.contribution,
    }
    if given := [option for option, used in unsupported.items() if used]:
        raise InputError(
            f"Orders at {broker.name} fill at the next open, at its prices, until `account close`. "
            f"That needs data with opening prices, and no {' or '.join(given)}."
        )
