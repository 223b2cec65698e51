"""The settings that an account had on its days, which `account set` can change."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from paperdesk.store.changes import changes_of
from paperdesk.store.queries.account import AccountRows

Settings = dict[str, Any]


def settings_in_force(rows: AccountRows) -> dict[date, Settings]:
    """By the day from which each held: those at the range's start, then after each change within it."""
    account = rows.account
    first, last = max(rows.start or account.start, account.start), rows.end or date.max
    eras = {first: account.settings}
    changes = changes_of(rows.ledger, account)
    for count, change in enumerate(changes, 1):
        if change.kind == "set" and change.applied_on and change.applied_on <= last:
            from paperdesk.scheduler.changes import settings_after

            after = settings_after(account, changes[:count])
            eras[max(change.applied_on, first)] = after.model_dump(mode="json")
    return eras


def settings_on(rows: AccountRows, day: str) -> Settings:
    (settings,) = settings_in_force(rows.on(day)).values()
    return settings


def over_time(eras: Mapping[date, Mapping[str, Any]]) -> Settings:
    """Each field's value; where it changed, text such as "2bps; 5bps from 2024-03-01"."""
    told = {}
    for key in dict.fromkeys(key for own in eras.values() for key in own):
        values = [own.get(key) for own in eras.values()]
        steps = zip(list(eras)[1:], values[1:], values, strict=False)
        later = [f"{_text(value)} from {day}" for day, value, before in steps if value != before]
        told[key] = "; ".join([_text(values[0]), *later]) if later else values[0]
    return told


def _text(value: Any) -> str:
    return "none" if value is None else str(value)
