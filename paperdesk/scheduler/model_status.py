"""What `status`, summaries and alerts say about a live account's model. It only reads the ledger."""

from datetime import date
from math import isnan
from typing import Any, NamedTuple

from paperdesk.scheduler.model_state import alters_model, concerning, latest_choice
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.changes import changes_of
from paperdesk.store.checkpoints import fit_before
from paperdesk.store.ledger import Ledger
from paperdesk.store.live_days import incidents_since
from paperdesk.store.models import SkillRows
from paperdesk.store.sleeves import sleeve_names

MODEL_COLUMNS = {"pinned": object, "rank_ic": float, "rank_ic_error": float, "validation_ic": float}


class ModelHealth(NamedTuple):
    sleeve: str
    skill: dict[str, Any]  # its row of `model_skill` on the last day, if it ranks stocks
    pinned: str | None


def model_health(ledger: Ledger, account: AccountRecord) -> list[ModelHealth]:
    """One for each sleeve, whether or not it has a model."""
    found = []
    for sleeve in sleeve_names(account):
        skill = SkillRows(ledger, account.id, sleeve).skill() or {}
        current = skill.get("date") == str(account.last_day)  # else its model no longer ranks stocks
        found.append(ModelHealth(sleeve, skill if current else {}, _pinned(ledger, account, sleeve)))
    return found


def model_columns(models: list[ModelHealth]) -> dict[str, Any]:
    """An account's `MODEL_COLUMNS`. A blend has no one rank correlation."""
    skill = models[0].skill if len(models) == 1 else {}
    pins = [f"{sleeve}: {fit}" if sleeve else fit for sleeve, _, fit in models if fit]
    return {name: skill.get(name) for name in MODEL_COLUMNS} | {"pinned": ", ".join(pins) or None}


def _pinned(ledger: Ledger, account: AccountRecord, sleeve: str) -> str | None:
    changes = concerning(changes_of(ledger, account), sleeve)
    asked = latest_choice(changes)
    if asked is None or asked.details["action"] not in ("use", "import"):
        return None
    pinned: str = asked.details["hash"]
    if asked.applied_on is None:
        return pinned
    # A fit whose pin has been dropped still decides for as long as retraining fails.
    changed_on = max(change.applied_on for change in changes if change.applied_on and alters_model(change))
    if any(pinned in message for message in incidents_since(ledger, account, "unpinned", changed_on)):
        return None
    day, used = fit_before(ledger, account, date.max, sleeve) or (date.min, None)
    return pinned if used == pinned or day < asked.applied_on else None


def whose(sleeve: str) -> str:
    return f"In sleeve {sleeve!r}, the model's" if sleeve else "The model's"


def in_words(measured: dict[str, Any]) -> str:
    """A row of `model_skill`."""
    count, error, mark = measured["forecasts"], measured["rank_ic_error"], measured["validation_ic"]
    return "".join(
        [
            f"{measured['rank_ic']:+.3f}",
            "" if is_blank(error) else f" (standard error {error:.3f})",
            f" over {count} forecast{'s' * (count != 1)}",
            "" if is_blank(mark) else f", against {mark:+.3f} on validation",
        ]
    )


def fallen_notice(measured: dict[str, Any], sleeve: str = "") -> str:
    mark = "zero" if is_blank(measured["validation_ic_error"]) else "its validation"
    return (
        f"{whose(sleeve)} rank correlation has fallen clearly below {mark}: {in_words(measured)}. "
        "It still trades. Consider `paperdesk model retrain`, `model use` or `halt`."
    )


def is_blank(value: float | None) -> bool:
    return value is None or isnan(value)
