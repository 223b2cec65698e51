"""What an account's changes mean for its model: which fit was chosen, and whether the last one must go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from paperdesk.engine.records import Change, ModelState, RecordedModel
from paperdesk.signals.model import Model, SavedModel

_REDEFINING = ("set", "update")


@dataclass(frozen=True)
class Definition:
    """All that decides a fit, but for its rows."""

    seed: int
    model: Model | None
    strategy: type = field(compare=False)


def choice(action: str, fit: SavedModel | None, known: Sequence[Change], sleeve: str = "") -> dict[str, Any]:
    """The details of a change of kind "model". `known` are the changes whose model the fit suits."""
    asked = {"action": action, **({"sleeve": sleeve} if sleeve else {})}
    if fit is None:
        return asked
    suits = [change.id for change in known if change.kind in _REDEFINING]
    named = {"hash": fit.hash, "checksum": fit.checksum, "cutoff": str(fit.cutoff)}
    return {**asked, **named, "suits": suits}


def alters_model(change: Change) -> bool:
    """Whether a change of its kind can."""
    return change.kind in (*_REDEFINING, "model")


def concerning(changes: Sequence[Change], sleeve: str) -> list[Change]:
    """Without the fits that were chosen for other sleeves."""
    return [c for c in changes if c.kind != "model" or c.details.get("sleeve", "") == sleeve]


def latest_choice(changes: Sequence[Change]) -> Change | None:
    """The one asked for last wins, even over one that was asked for earlier and had to wait."""
    return max((change for change in changes if change.kind == "model"), key=lambda c: c.id, default=None)


def model_state(
    last: RecordedModel | None,
    changes: Sequence[Change],
    defined_by: Callable[[Sequence[Change]], Definition],
    fit_before: Callable[[date], tuple[date, str | None] | None],
) -> ModelState:
    """For the next decision, from the last decision's fit and the changes, each with its `applied_on`.

    `fit_before` gives the date and fit of the last decision before a day. Earlier settings are loaded only
    while a fit that predates a change is in use, so an old account costs no more than a young one.
    """

    def served_before(change: Change) -> bool:
        found = fit_before(change.applied_on or date.max)
        return bool(last and found and found[1] == last.hash)

    def definition(count: int) -> Definition:
        return defined_by(changes[:count])

    state, redefining = ModelState(last), [n for n, c in enumerate(changes) if c.kind in _REDEFINING]
    outlived = [n for n in redefining if served_before(changes[n])]
    while outlived and outlived != redefining[-len(outlived) :]:  # it served, was replaced, and came back
        outlived.pop(0)
    if outlived and (made_by := definition(outlived[0])) != defined_by(changes):
        first = next(n for n in outlived if definition(n + 1) != made_by)
        state = ModelState(last, changes[first].applied_on, made_by.model, made_by.strategy)

    asked = latest_choice(changes)
    if asked is None:
        return state
    details = asked.details
    if "hash" not in details:
        was_chosen = last and any(c.details.get("hash") == last.hash for c in changes if c.kind == "model")
        if was_chosen and served_before(asked):
            return replace(state, replace_from=state.replace_from or asked.applied_on)
        return state
    decided = fit_before(date.max)
    if decided and decided[0] >= (asked.applied_on or date.max) and decided[1] != details["hash"]:
        return state  # it has ended already
    if _has_stopped_suiting(details["suits"], changes, defined_by):
        if last and last.hash == details["hash"]:  # it must go, even if the change has been undone
            state = replace(state, replace_from=state.replace_from or changes[redefining[-1]].applied_on)
        return replace(state, dropped=details["hash"])
    chosen = RecordedModel(date.fromisoformat(details["cutoff"]), details["hash"], details["checksum"])
    return replace(state, chosen=chosen, pinned=details["action"] != "retrain")


def _has_stopped_suiting(
    suits: Sequence[int], changes: Sequence[Change], defined_by: Callable[[Sequence[Change]], Definition]
) -> bool:
    """Whether on any day the model was not the one that a fit was chosen for. `suits` are changes' ids."""

    def defined_on(day: date) -> Definition:
        return defined_by([c for c in redefining if c.id in suits or (c.applied_on or date.max) <= day])

    redefining = [change for change in changes if change.kind in _REDEFINING]
    days = sorted({change.applied_on or date.max for change in redefining if change.id not in suits})
    return any(defined_on(day) != defined_on(date.min) for day in days)
