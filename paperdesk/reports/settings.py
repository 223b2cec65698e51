"""The settings that an account had on its days, which `account set` can change."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from paperdesk.scheduler.changes import settings_after
from paperdesk.store.changes import changes_of
from paperdesk.store.queries.account import AccountRows

Settings = dict[str, Any]


def settings_in_force(rows: AccountRows) -> dict[date, Settings]:
    """By the day from which each held: those at the range's start, then after each change within it."""
    account = rows.account
    first, last = max(rows.start or account.start, account.start), rows.end or date.max
    history = {first: account.settings}
    changes = changes_of(rows.ledger, account)
    for count, change in enumerate(changes, 1):
        if change.kind in ("set", "update") and change.applied_on and change.applied_on <= last:
            after = settings_after(account, changes[:count])
            history[max(change.applied_on, first)] = after.model_dump(mode="json")
    return history


def settings_on(rows: AccountRows, day: str) -> Settings:
    (settings,) = settings_in_force(rows.on(day)).values()
    return settings


def over_time(history: Mapping[date, Mapping[str, Any]]) -> Settings:
    """Each field's value; where it changed, text such as "2bps; 5bps from 2024-03-01"."""
    fields = {}
    for key in dict.fromkeys(key for settings in history.values() for key in settings):
        values = [settings.get(key) for settings in history.values()]
        steps = zip(list(history)[1:], values[1:], values, strict=False)
        later = [f"{_text(value)} from {day}" for day, value, before in steps if value != before]
        fields[key] = "; ".join([_text(values[0]), *later]) if later else values[0]
    return fields


def _text(value: Any) -> str:
    return "none" if value is None else str(value)
