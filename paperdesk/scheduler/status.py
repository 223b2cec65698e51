"""How each live account stands. It only reads the ledger."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import pandas as pd

from paperdesk.dates import utc_time
from paperdesk.scheduler.model_status import (
    MODEL_COLUMNS,
    ModelHealth,
    fallen_notice,
    model_columns,
    model_health,
)
from paperdesk.store.accounts import RUNNING, AccountRecord, find_account
from paperdesk.store.changes import count_changes
from paperdesk.store.ledger import Ledger
from paperdesk.store.live_days import incidents_since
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
OVERDUE = "overdue"
_LATENESS = timedelta(hours=12)  # leaves room for cron at any time of the evening
CLOCK_SLACK = timedelta(minutes=5)  # a run recorded further ahead than this was under a wrong clock


class Problem(NamedTuple):
    word: str  # for a badge
    message: str
    needs_person: bool = True


class Health(NamedTuple):
    """`model_age` is in days, from the model's cutoff to the account's last day."""

    account: AccountRecord
    equity: float
    next_run: str | None
    model_age: int | None
    models: list[ModelHealth]
    problems: list[Problem]

    @property
    def needs_person(self) -> bool:
        return any(problem.needs_person for problem in self.problems)


def live_health(ledger: Ledger, now: datetime | None = None, only: str | None = None) -> list[Health]:
    """Of every live account, or of that one. `status` and the dashboard both show this."""
    now, full = utc_time(now), ledger.disk_is_full()
    return [_health(ledger, row, now, full) for row in list_health(ledger, only)]


def account_status(ledger: Ledger, now: datetime | None = None, only: str | None = None) -> pd.DataFrame:
    """One row a live account."""
    if only is not None:
        find_account(ledger, only)
    rows = [
        {
            **health._asdict(),
            "account": health.account.name,
            "status": health.account.status,
            "last_day": health.account.last_day,
            **model_columns(health.models),
            "needs_person": health.needs_person,
            "trouble": " ".join(problem.message for problem in health.problems) or None,
            "note": _note(ledger, health.account),
        }
        for health in live_health(ledger, now, only)
    ]
    table = pd.DataFrame(rows, columns=COLUMNS).astype(MODEL_COLUMNS)
    return table.astype({"last_day": "M8[us]", "equity": float, "model_age": "Int64", "needs_person": bool})


def _note(ledger: Ledger, account: AccountRecord) -> str | None:
    """How the user's files differ from those that the account runs on. That is no trouble."""
    if account.status not in RUNNING or not (account.copies or count_changes(ledger, account)):
        return None
    from paperdesk.scheduler.changes import current_settings  # these load the engine
    from paperdesk.scheduler.deployment import original_notes

    return " ".join(original_notes(current_settings(ledger, account))) or None


def _health(ledger: Ledger, row: dict[str, Any], now: datetime, disk_is_full: bool) -> Health:
    account, problems, next_run = find_account(ledger, row["name"]), [], None
    models = model_health(ledger, account)
    if account.status in ("halted", "liquidated"):
        problems.append(
            Problem(account.status, f"{account.status.capitalize()}: {row['reason'].rstrip('.')}.")
        )
    if account.status in RUNNING:
        if disk_is_full:  # which no run could record
            full = "The workspace's disk is full, so no day can be booked. Free some space."
            problems.append(Problem("disk full", full))
        planned = row["next_run" if row["checked_at"] else "created_at"]
        due = datetime.fromisoformat(planned) if planned else None
        checked_at = row["checked_at"] and datetime.fromisoformat(row["checked_at"])
        if checked_at and not row["as_of"] and checked_at > now + CLOCK_SLACK:
            message = (
                f"Its last run was under a clock that read {checked_at:%F %R} UTC, which is still to come. "
                "Check the clock, and run it again."
            )
            problems.append(Problem("wrong clock", message))
            due = now
        elif row["trouble"]:
            urgent = datetime.fromisoformat(row["urgent_at"]) <= now
            problems.append(Problem("trouble" if urgent else "waiting", row["trouble"], urgent))
        if due and due + _LATENESS < now:
            problems.append(Problem(OVERDUE, "Its run is overdue. Start `paperdesk run`."))
        problems += _warnings(ledger, account, models)
        next_run = f"{due.astimezone(UTC):%F %R} UTC" if due else None
    age = row["cutoff"] and (date.fromisoformat(row["last_day"]) - date.fromisoformat(row["cutoff"])).days
    return Health(account, row["equity"], next_run, age, models, problems)


def _warnings(ledger: Ledger, account: AccountRecord, models: list[ModelHealth]) -> Iterator[Problem]:
    """What the latest day showed, though the run went well."""
    latest = account.last_day or date.max
    for message in incidents_since(ledger, account, "daily_loss", latest):
        yield Problem("loss limit", message)
    for message in incidents_since(ledger, account, "held_back", latest):
        yield Problem("doubtful price", message, needs_person=False)
    for model in models:
        if model.skill.get("fallen"):
            yield Problem("weak model", fallen_notice(model.skill, model.sleeve), needs_person=False)
