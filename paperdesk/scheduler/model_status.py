"""What `status`, summaries and alerts say about a live account's model. It only reads the ledger."""

from datetime import date
from math import isnan
from typing import Any

from paperdesk.scheduler.model_state import concerning, latest_choice
from paperdesk.store.accounts import RUNNING, AccountRecord, find_account
from paperdesk.store.changes import changes_of
from paperdesk.store.checkpoints import fit_before
from paperdesk.store.ledger import Ledger
from paperdesk.store.models import SkillRows
from paperdesk.store.sleeves import sleeve_names

MODEL_COLUMNS = {"pinned": object, "rank_ic": float, "rank_ic_error": float, "validation_ic": float}


def with_models(ledger: Ledger, status: dict[str, Any]) -> dict[str, Any]:
    """An account's row of `status`, with `MODEL_COLUMNS`. A fall in skill is told, but needs no person."""
    account = find_account(ledger, status["account"])
    names, row = sleeve_names(account), dict.fromkeys(MODEL_COLUMNS) | status
    for sleeve in names:
        measured = SkillRows(ledger, account.id, sleeve).skill() or {}
        if measured.get("date") != str(account.last_day):  # its model no longer ranks stocks
            measured = {}
        if len(names) == 1:
            row |= {name: measured.get(name) for name in MODEL_COLUMNS}
        if measured.get("fallen") and account.status in RUNNING:
            row["trouble"] = " ".join(filter(None, [row["trouble"], fallen_notice(measured, sleeve)]))
    pins = [f"{name}: {fit}" if name else fit for name in names if (fit := _pinned(ledger, account, name))]
    return row | {"pinned": ", ".join(pins) or None}


def _pinned(ledger: Ledger, account: AccountRecord, sleeve: str) -> str | None:
    asked = latest_choice(concerning(changes_of(ledger, account), sleeve))
    if asked is None or asked.details["action"] not in ("use", "import"):
        return None
    day, used = fit_before(ledger, account, date.max, sleeve) or (date.min, None)
    pinned: str = asked.details["hash"]
    return pinned if used == pinned or day < (asked.applied_on or date.max) else None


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
