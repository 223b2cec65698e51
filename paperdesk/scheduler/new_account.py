"""Opening a live account."""

from contextlib import suppress
from datetime import date
from functools import partial

import numpy as np
import pandas as pd

from paperdesk import isolation, watchdog
from paperdesk.arrays import Floats, Ints
from paperdesk.brokers.registry import is_outside, outside_class
from paperdesk.engine.orders import UnsupportedOrderError
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.view import MarketView
from paperdesk.scheduler.changes import check_broker_allows
from paperdesk.scheduler.deployment import check_storable, deploy, stored_form
from paperdesk.scheduler.outside.reconciliation import first_link
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.survivorship import survivorship
from paperdesk.source import absolute_reference, enter_code_of, leave_deployed_code
from paperdesk.store.accounts import add_account, check_name
from paperdesk.store.journal import write_incidents
from paperdesk.store.ledger import Ledger
from paperdesk.store.tickets import save_link
from paperdesk.strategies.blend import about_sleeve
from paperdesk.strategies.ranking import Ranking
from paperdesk.workspace import Workspace

_TRIAL_SECONDS = 5  # the trial decision only yields a hint


def open_account(workspace: Workspace, name: str, settings: AccountSettings) -> Plan:
    """With no start, the account's first day is the data's latest."""
    check_storable(settings)
    watchdog.set_limits(settings.time_limit, settings.training_limit)
    with Ledger.open(workspace) as ledger:
        check_name(ledger, name)
        plan, link = Plan.new(settings, workspace), None
        start = settings.start or min(plan.market.date(-1), date.today())
        if settings.end and settings.end < start:
            raise InputError(f"The account would start on {start}, after its end. Give an earlier --start.")
        plan = plan.with_settings(start=start)
        check_broker_allows(plan.settings, workspace)
        _check_trainable(plan)
        if is_outside(settings.broker):
            _check_order_types(plan)
            broker = absolute_reference(settings.broker, outside_class(settings.broker))
            link, cash = first_link(ledger, plan, "cash" in settings.model_fields_set)
            plan = plan.with_settings(cash=cash, broker=broker)
        stored = stored_form(deploy(plan.settings, workspace))
        with ledger.transaction():
            account = add_account(ledger, name, "live", plan.market.about.frequency, stored)
            write_incidents(ledger, account, plan.market, survivorship(plan.market, plan.rows()))
            if link:
                save_link(ledger, account, link)
    leave_deployed_code()
    return plan


def _check_trainable(plan: Plan) -> None:
    """A first decision that falls within the data must have the history that its model needs."""
    models, market = plan.models(), plan.market
    for name, strategy, *_ in plan.parts:
        due = market.decision_days(strategy.schedule)
        first = next((row for row in plan.rows() if due[row]), None)
        if (model := models.get(name)) and first is not None:
            enter_code_of(type(strategy))
            try:
                with about_sleeve(name), watchdog.limited("Building the model's training rows", "training"):
                    model.training_rows(MarketView(market, first).until(model.cutoff(market.date(first))))
            except InputError as error:
                raise InputError(f"{error} Give a later --start, or add earlier history.") from None


def _check_order_types(plan: Plan) -> None:
    """Those of a first decision, where that needs no training. Any others are refused on their day."""
    settings, row = plan.settings, plan.first_known_row
    if settings.runs_users_strategy and not plan.models():
        try:
            isolation.in_worker(
                partial(_trial_in_worker, settings, plan.workspace, row), *settings.references
            )
        except PaperdeskError as error:  # the runner will report any other
            if isinstance(error, UnsupportedOrderError):
                raise


def unaffordable(plan: Plan) -> pd.DataFrame:
    """The names of which the starting cash buys no whole share, and the capital that would buy one."""
    market, row = plan.market, plan.first_known_row
    columns, weights = _first_weights(plan, row)
    prices = market.close[row, columns]
    with np.errstate(divide="ignore"):
        capital = np.ceil(prices / abs(weights))
    short = (weights != 0) & (capital > plan.settings.cash) & (not plan.settings.fractional)
    names = {"symbol": market.tickers(row)[columns], "price": prices, "weight": weights, "capital": capital}
    return pd.DataFrame(names)[short].sort_values("capital", ascending=False, ignore_index=True)


def _first_weights(plan: Plan, row: int) -> tuple[Ints, Floats]:
    """The first decision's, where that needs no training; else what any member would get."""
    strategy = plan.strategy
    if not plan.models():
        settings = plan.settings
        with suppress(PaperdeskError):  # the runner will report it
            if not settings.runs_users_strategy:
                decided = _trial_decision(plan, row)
            else:
                trial = partial(_trial_in_worker, settings, plan.workspace, row)
                decided = isolation.in_worker(trial, *settings.references)
            if decided:
                return decided
    members = np.flatnonzero(MarketView(plan.market, row).universe)
    weight = 1 / max(len(members), 1)
    if isinstance(strategy, Ranking):
        legs = [leg for leg in (strategy.long, strategy.short) if leg]
        count = int(len(members) * strategy.fraction) if strategy.fraction else strategy.top
        weight = min(legs, default=0) / max(1, min(count, len(members) // max(len(legs), 1)))
    return members, np.full(len(members), weight)


def _trial_decision(plan: Plan, row: int) -> tuple[Ints, Floats] | None:
    decided = plan.with_settings(decide_now=True).handler().decide(row)
    return (decided.targets.columns, decided.targets.weights) if decided else None


def _trial_in_worker(settings: AccountSettings, workspace: Workspace, row: int) -> tuple[Ints, Floats] | None:
    """In a worker, since a user's decision may hang or crash."""
    watchdog.set_limits(min(settings.time_limit, _TRIAL_SECONDS), settings.training_limit)
    return _trial_decision(Plan.stored(settings, workspace), row)
