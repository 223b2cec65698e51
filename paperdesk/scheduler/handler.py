"""The one handler of a trading day's events. Backtests and live accounts differ only in the clock."""

from collections.abc import Sequence
from math import isfinite

import numpy as np

from paperdesk.arrays import Floats, read_only
from paperdesk.brokers.keeper import BookKeeper, needs_margin
from paperdesk.brokers.port import connect
from paperdesk.brokers.records import Opening
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.scheduler.forecasting import Forecasting
from paperdesk.scheduler.plan import Plan
from paperdesk.store.journal import Decided, Journal
from paperdesk.store.resuming import State
from paperdesk.strategies.base import Context, Targets
from paperdesk.strategies.calling import call_strategy, code_version


class DayHandler:
    def __init__(self, plan: Plan, state: State | None = None, jobs: int | None = None) -> None:
        settings, market = plan.settings, plan.market
        state = state or State(Opening(settings.cash))
        costs, rules = settings.costs(), settings.rules(plan.strategy, market.about.frequency)
        self.plan = plan
        self.keeper = BookKeeper(market, connect(settings.broker, costs), costs, rules, state.opening)
        self.forecasting = Forecasting.of(plan, state.models, jobs)
        self._is_due = market.decision_days(plan.strategy.schedule)
        self._first_decision = state.first_decision
        self._decisions: list[Decided] = []
        self._fills_at_open = settings.fill == "next-open"
        self._fills_at_once = settings.fill == "same-close"

    def prepare(self, rows: Sequence[int]) -> None:
        """Train and forecast ahead for those days, in parallel. It changes no result."""
        if self.forecasting:
            self.forecasting.prepare([row for row in rows if self._is_due[row]])

    def process(self, row: int) -> None:
        """The day's events, in order: open, close, decide, record."""
        keeper = self.keeper
        keeper.open(row, self._fills_at_open)
        keeper.close(row)
        if self._is_due[row] and not keeper.liquidated and (decided := self.decide(row)):
            targets = decided.targets
            keeper.order(row, targets.columns, decided.shares, targets.keep, decided.on_margin)
            if self._fills_at_once:
                keeper.fill_at_close(row)
            self._decisions.append(decided)
            self._first_decision = self._first_decision or self.plan.market.date(row)
        keeper.book.end_day(row)

    def decide(self, row: int) -> Decided | None:
        """What the strategy wants at that day's close, sized. Nothing is changed."""
        book, view = self.keeper.book, MarketView(self.plan.market, row)
        model, forecast = self.forecasting.forecast(row) if self.forecasting else (None, None)
        shares, pending = read_only(book.shares[: view.width]), read_only(book.pending()[: view.width])
        seed = self.plan.settings.seed
        context = Context(view, book.equity, book.cash, shares, pending, forecast, self._first_decision, seed)
        targets = call_strategy(self.plan.strategy, view, context)
        if targets is None:
            return None
        _check_finite(targets, view)
        kept: Floats | None = None if targets.keep is None else shares[targets.keep] + pending[targets.keep]
        sized = self.keeper.size(row, targets.columns, targets.weights)
        return Decided(row, targets, sized, kept, book.equity, needs_margin(targets.weights, kept), model)

    def first_deciding_row(self, rows: Sequence[int]) -> int | None:
        """Where the strategy first has enough history to act."""
        due = [row for row in rows if self._is_due[row]]
        if self.forecasting:
            return self.forecasting.first_trainable(due)
        return next((row for row in due if self.decide(row)), None)

    def take_journal(self) -> Journal:
        """Hand over the days processed since the last call."""
        if self.forecasting:
            self.forecasting.flush()
        plan, activity = self.plan, self.keeper.book.take_activity()
        decisions, self._decisions = self._decisions, []
        code = code_version(plan.strategy)
        return Journal(plan.market, activity, decisions, plan.data_version, code, self.keeper.liquidated)


def _check_finite(targets: Targets, view: MarketView) -> None:
    if not isfinite(targets.weights.dot(targets.weights)):
        worst = np.nan_to_num(abs(targets.weights), nan=np.inf).argmax()
        raise InputError(
            f"On {view.date} the strategy gave {view.symbols[targets.columns[worst]]} a weight of "
            f"{targets.weights[worst]}. Return a number or KEEP, or leave the symbol out."
        )
