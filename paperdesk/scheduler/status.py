"""How each live account stands. It only reads the ledger."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import pandas as pd

from paperdesk.dates import utc_time
from paperdesk.scheduler.model_status import MODEL_COLUMNS, with_models
from paperdesk.store.accounts import RUNNING, find_account
from paperdesk.store.changes import count_changes
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.listings import list_health

COLUMNS = [
    "account",
    "status",
    "last_day",
    "equity",
    "next_run",
    "model_age",
    *MODEL_COLUMNS,
    "needs_person",
    "trouble",
    "note",
]
_OVERDUE = timedelta(hours=12)  # leaves room for cron at any time of the evening
CLOCK_SLACK = timedelta(minutes=5)  # a run recorded further ahead than this was under a wrong clock


def account_status(ledger: Ledger, now: datetime | None = None, only: str | None = None) -> pd.DataFrame:
    """One row a live account. `model_age` is in days, from the model's cutoff to the account's last day."""
    if only is not None:
        find_account(ledger, only)
    full = ledger.disk_is_full()
    rows = [with_models(ledger, _summary(row, utc_time(now), full)) for row in list_health(ledger, only)]
    rows = [row | {"note": _note(ledger, row["account"])} for row in rows]
    table = pd.DataFrame(rows, columns=COLUMNS).astype(MODEL_COLUMNS)
    return table.astype({"last_day": "M8[us]", "equity": float, "model_age": "Int64", "needs_person": bool})


def _note(ledger: Ledger, name: str) -> str | None:
    """How the user's files differ from those that the account runs on. That is no trouble."""
    account = find_account(ledger, name)
    if account.status not in RUNNING or not (account.copies or count_changes(ledger, account)):
        return None
    from paperdesk.scheduler.changes import current_settings  # these load the engine
    from paperdesk.scheduler.deployment import original_notes

    return " ".join(original_notes(current_settings(ledger, account))) or None


def _summary(row: dict[str, Any], now: datetime, disk_is_full: bool) -> dict[str, Any]:
    running, troubles = row["status"] in RUNNING, []
    urgent = row["status"] in ("halted", "liquidated")
    if urgent:
        troubles.append(f"{row['status'].capitalize()}: {row['reason'].rstrip('.')}.")
    if running and disk_is_full:  # which no run could record
        troubles.append("The workspace's disk is full, so no day can be booked. Free some space.")
        urgent = True
    checked_at = running and row["checked_at"] and datetime.fromisoformat(row["checked_at"])
    if checked_at and not row["as_of"] and checked_at > now + CLOCK_SLACK:
        troubles.append(
            f"Its last run was under a clock that read {checked_at:%F %R} UTC, which is still to come. "
            "Check the clock, and run it again."
        )
        urgent, row = True, row | {"next_run": now.isoformat()}
    elif running and row["trouble"]:
        troubles.append(row["trouble"])
        urgent |= datetime.fromisoformat(row["urgent_at"]) <= now
    next_run = (row["next_run"] if row["checked_at"] else row["created_at"]) if running else None
    if next_run and datetime.fromisoformat(next_run) + _OVERDUE < now:
        troubles.append("Its run is overdue. Start `paperdesk run`.")
        urgent = True
    age = row["cutoff"] and (date.fromisoformat(row["last_day"]) - date.fromisoformat(row["cutoff"])).days
    return {
        "account": row["name"],
        "status": row["status"],
        "last_day": row["last_day"],
        "equity": row["equity"],
        "next_run": next_run and f"{datetime.fromisoformat(next_run).astimezone(UTC):%F %R} UTC",
        "model_age": age,
        "needs_person": urgent,
        "trouble": " ".join(troubles) or None,
    }
