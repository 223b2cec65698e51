"""Running a sweep's trials through the one handler, each at most once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.progress import track
from paperdesk.research.outcomes import replayed_equity
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.plan import Plan
from paperdesk.signals.cluster import current_cluster
from paperdesk.signals.identity import digest, model_name, settings_of
from paperdesk.signals.workers import outcomes
from paperdesk.store.ledger import Ledger
from paperdesk.store.trials import add_trial, finished_trial


@dataclass(frozen=True)
class Trial:
    number: int
    equity: pd.Series | None
    error: str | None = None


class _Task(NamedTuple):
    identity: str
    plan: dict[str, Any]  # all but its market, which workers get once


def run_trials(ledger: Ledger, plans: Sequence[Plan], jobs: int | None) -> list[Trial]:
    """Each is written as it ends. One that the ledger has is not run again, unless it failed."""
    identities = [plan.identity() for plan in plans]
    found = {own: Trial(*done) for own in identities if (done := finished_trial(ledger, own))}
    lacking = {own: plan for own, plan in zip(identities, plans, strict=True) if own not in found}
    for identity, equity, error in track(_results(lacking, jobs), "Trials", len(lacking)):
        plan = lacking[identity]
        if equity is not None:
            plan = plan.with_settings(start=equity.index[0].date())
        with ledger.transaction():
            settings = plan.settings.model_dump(mode="json")
            number = add_trial(ledger, settings, identity, plan.data_version, error, equity)
        found[identity] = Trial(number, equity, error)
    return [found[own] for own in identities]


_Result = tuple[str, pd.Series | None, str | None]


def _results(plans: dict[str, Plan], jobs: int | None) -> Iterator[_Result]:
    failures: dict[str, str | None] = {}
    plain, forecasting = [], []
    for identity, plan in plans.items():
        task = _Task(identity, {name: own for name, own in vars(plan).items() if name != "market"})
        if (model := plan.strategy.model()) is None:
            plain.append(task)
            continue
        settings = plan.settings
        shared = digest(
            model_name(model),
            settings_of(model),
            model.seeds,
            settings.seed,
            plan.strategy.schedule,
            settings.start,
            settings.end,
        )
        if shared not in failures:
            failures[shared] = _train(plan, jobs)
        if failures[shared]:
            yield identity, None, failures[shared]
        else:
            forecasting.append(task)
    if not plans:
        return
    market = next(iter(plans.values())).market
    yield from outcomes(_run, iter(plain), len(plain), market, jobs, current_cluster.get())
    # These only read stored forecasts, which a cluster cannot see.
    yield from outcomes(_run, iter(forecasting), len(forecasting), market, jobs, None)


def _train(plan: Plan, jobs: int | None) -> str | None:
    """Fit and forecast ahead, so that trials which share the model do not each train it."""
    try:
        handler, rows = DayHandler(plan, jobs=jobs), plan.rows()
        first = rows.start if plan.settings.start else handler.first_deciding_row(rows)
        handler.prepare(range(rows.stop if first is None else first, rows.stop))
    except Exception as error:
        return _described(error)
    return None


def _run(task: _Task, market: Market) -> _Result:
    try:
        return task.identity, replayed_equity(Plan(**task.plan, market=market), 1), None
    except Exception as error:
        return task.identity, None, _described(error)


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, PaperdeskError) else f"{type(error).__name__}: {error}"
