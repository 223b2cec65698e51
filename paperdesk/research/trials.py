"""Running a sweep's trials through the one handler, each at most once."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from paperdesk.engine.incidents import KINDS
from paperdesk.market.market import Market
from paperdesk.progress import track
from paperdesk.reports.caveats import replay_caveats
from paperdesk.research.replays import equity_of
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay
from paperdesk.signals.identity import digest, model_name, settings_of
from paperdesk.signals.workers import Cluster, LostWorkerError, current_cluster, outcomes
from paperdesk.store.ledger import Ledger
from paperdesk.store.trials import add_trial, finished_trial


class _Result(NamedTuple):
    identity: str
    equity: pd.Series | None = None
    error: str | None = None
    warning: str | None = None


@dataclass(frozen=True)
class Trial:
    number: int
    equity: pd.Series | None
    warning: str | None = None
    error: str | None = None


class _Task(NamedTuple):
    identity: str
    plan: dict[str, Any]  # all but its market, which workers get once


def run_trials(ledger: Ledger, plans: Sequence[Plan], jobs: int | None) -> list[Trial]:
    """Each is written as it ends. One that the ledger has is not run again, unless it failed.

    A user's strategy always runs again, since its code may read anything.
    """
    plans = [_starting_on_a_session(plan) for plan in plans]
    identities = [plan.identity() for plan in plans]
    reusable = [
        key
        for key, plan in zip(identities, plans, strict=True)
        if not plan.settings.runs_users_strategy and not plan.settings.cost_model
    ]
    finished = {key: Trial(*done) for key in reusable if (done := finished_trial(ledger, key))}
    pending = {key: plan for key, plan in zip(identities, plans, strict=True) if key not in finished}
    for identity, equity, error, warning in track(_results(pending, jobs), "Trials", len(pending)):
        plan = pending[identity]
        if equity is not None:
            plan = plan.with_settings(start=equity.index[0].date())
        with ledger.transaction():
            settings = plan.settings.model_dump(mode="json")
            number = add_trial(ledger, settings, identity, plan.data_version, error, equity, warning)
        finished[identity] = Trial(number, equity, warning, error)
    return [finished[key] for key in identities]


def _starting_on_a_session(plan: Plan) -> Plan:
    """A start on a holiday is stored as the session that follows, so the identity must use that too."""
    dated = plan.settings.start and plan.rows()
    return plan.with_settings(start=plan.market.date(plan.first_row)) if dated else plan


def _results(plans: dict[str, Plan], jobs: int | None) -> Iterator[_Result]:
    failures: dict[str, str | None] = {}
    plain, forecasting = [], []
    for identity, plan in plans.items():
        task = _Task(identity, {name: value for name, value in vars(plan).items() if name != "market"})
        if not (models := plan.models()):
            plain.append(task)
            continue
        fits = [
            (model_name(model), settings_of(model), model.seeds, model._option("refit"))
            for model in models.values()
        ]
        span = [part.strategy.schedule for part in plan.parts], plan.settings.start, plan.settings.end
        shared = digest(fits, plan.settings.seed, *span)
        if shared not in failures:
            failures[shared] = _train(plan, jobs)
        if failures[shared]:
            yield _Result(identity, error=failures[shared])
        else:
            forecasting.append(task)
    if not plans:
        return
    first = next(iter(plans.values()))
    apart = jobs != 1 and first.settings.runs_users_strategy
    first.market.panel("growth")  # once here, rather than for each task
    if first.settings.fill == "next-open":
        first.market.panel("open")
    first.market.save_panels()
    yield from _run_despite_crashes(plain, first.market, jobs, current_cluster.get(), apart)
    # These only read stored forecasts, which a cluster cannot see.
    yield from _run_despite_crashes(forecasting, first.market, jobs, None, apart)


def _run_despite_crashes(
    tasks: Sequence[_Task], market: Market, jobs: int | None, cluster: Cluster | None, apart: bool
) -> Iterator[_Result]:
    """When a worker dies, each trial that was under way runs alone, to find the one to blame."""
    waiting, running = deque(tasks), dict[str, _Task]()

    def hand_out() -> Iterator[_Task]:
        while waiting:
            task = waiting.popleft()
            running[task.identity] = task
            yield task

    while waiting:
        with suppress(LostWorkerError):
            for result in outcomes(_run, hand_out(), len(waiting), market, jobs, cluster, apart=apart):
                del running[result[0]]
                yield result
        apart = True
        while running:
            identity, task = running.popitem()
            try:
                yield from outcomes(_run, iter([task]), 1, market, jobs, cluster, apart=True)
            except LostWorkerError as error:
                yield _Result(identity, error=str(error))


def _train(plan: Plan, jobs: int | None) -> str | None:
    """Fit and forecast ahead, so that trials which share the model do not each train it."""
    try:
        handler, rows = plan.handler(jobs=jobs), plan.rows()
        first = rows.start if plan.settings.start else handler.first_deciding_row(rows)
        rows = range(rows.stop if first is None else first, rows.stop)
        handler.prepare(rows)
    except Exception as error:
        return describe_error(error)
    # An account would carry on with its last good model, but that is not the trial that was asked for.
    models = [sleeve.forecasts for sleeve in handler.sleeves if sleeve.forecasts]
    return next(filter(None, (model.failure(row) for model in models for row in rows)), None)


def _run(task: _Task, market: Market) -> _Result:
    try:
        journal = replay(Plan(**task.plan, market=market), 1)
    except SystemExit:
        return _Result(task.identity, error="The strategy called exit().")
    except Exception as error:
        return _Result(task.identity, error=describe_error(error))
    caveats = replay_caveats(journal, task.plan["settings"].cash)
    if faults := [text for kind, text in caveats.items() if KINDS[kind].spoils]:
        return _Result(task.identity, error=" ".join(faults))
    return _Result(task.identity, equity_of(journal), warning=" ".join(caveats.values()) or None)
