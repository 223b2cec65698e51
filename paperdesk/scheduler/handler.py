"""The one handler of a trading day's events. Backtests and live accounts differ only in the clock."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from math import isfinite

import numpy as np

from paperdesk.arrays import Floats
from paperdesk.brokers.keeper import BookKeeper, needs_margin
from paperdesk.brokers.outside import OutsideKeeper
from paperdesk.brokers.port import connect
from paperdesk.brokers.records import Opening
from paperdesk.errors import InputError, listed
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.tickers import ALWAYS
from paperdesk.market.view import MarketView
from paperdesk.scheduler.forecasting import Forecasting, ModelTooOldError
from paperdesk.scheduler.gates import forecast_fault
from paperdesk.scheduler.guard import Guard
from paperdesk.scheduler.plan import Plan
from paperdesk.store.journal import Decided, Journal
from paperdesk.store.resuming import State
from paperdesk.store.standing import Incident, Standing
from paperdesk.strategies.base import Context, Targets
from paperdesk.strategies.calling import call_strategy, code_version


def first_state(plan: Plan) -> State:
    settings = plan.settings
    return State(Opening(settings.cash), Standing(owed_since=ALWAYS if settings.decide_now else None))


class DayHandler:
    def __init__(
        self, plan: Plan, state: State | None = None, jobs: int | None = None, trains_apart: bool = False
    ) -> None:
        settings, market = plan.settings, plan.market
        state = state or first_state(plan)
        costs, rules = settings.costs(), settings.rules(plan.strategy, market.about.frequency)
        keeper = OutsideKeeper if settings.broker == "alpaca" else BookKeeper
        self.plan = plan
        self.keeper = keeper(market, connect(settings.broker, costs), costs, rules, state.opening)
        model = plan.strategy.model()
        self.forecasting = (
            None if model is None else Forecasting(plan, model, state.model, jobs, trains_apart)
        )
        self._limits = limits = settings.limits()
        self.guard = Guard(market, limits, state.standing)
        self._standing = state.standing
        self._is_due = market.decision_days(plan.strategy.schedule)
        self._first_decision = state.first_decision
        self._decisions: list[Decided] = []
        self._fills_at_open = settings.fill == "next-open"
        self._fills_at_once = settings.fill == "same-close"
        self._limits_losses = bool(limits.daily_loss or limits.drawdown)
        self._limits_targets = bool(limits.gross or limits.position or limits.net is not None)

    def prepare(self, rows: Sequence[int]) -> None:
        """Train and forecast ahead for those days, in parallel. It changes no result."""
        if self.forecasting and not (self._standing.halted or self._standing.closing):
            owed = rows[0] if rows and self._standing.owed_since is not None else None
            self.forecasting.prepare([row for row in rows if self._is_due[row] or row == owed])

    def process(self, row: int, check: Callable[["DayHandler", int], None] | None = None) -> None:
        """The day's events, in order: open, close, decide, record. `check` sees the books at the close."""
        keeper, standing = self.keeper, self._standing
        keeper.open(row, self._fills_at_open)
        keeper.close(row)
        if check:
            check(self, row)
        if not keeper.liquidated:
            if self._limits_losses:
                self.guard.watch_losses(row, keeper.book)
            if standing.flattening or (standing.closing and not standing.halted):
                self._flatten(row)
            elif (self._is_due[row] or standing.owed_since is not None) and self._may_decide(row):
                self._act(row)
        keeper.book.end_day(row)

    def decide(self, row: int) -> Decided | None:
        """What the strategy wants at that day's close, sized. Nothing is changed."""
        book, market, owed_since = self.keeper.book, self.plan.market, self._standing.owed_since
        view = MarketView(market, row) if owed_since is None else _LateView(market, row, owed_since)
        model, forecast = self.forecasting.forecast(row) if self.forecasting else (None, None)
        shares, pending = book.shown_shares[: view.width], book.pending()[: view.width]
        seed = self.plan.settings.seed
        # With its decision undone and nothing held, the account starts over, and buy-and-hold buys.
        first = None if owed_since == ALWAYS and not len(book.held) else self._first_decision
        context = Context(view, book.equity, book.cash, shares, pending, forecast, first, seed)
        targets = self._ask(view, context)
        if targets is None:
            return None
        _check_finite(targets, view)
        limited = None
        if self._limits_targets:
            targets, limited = self._within_limits(row, targets)
        kept: Floats | None = None if targets.keep is None else shares[targets.keep] + pending[targets.keep]
        sized = self.keeper.size(row, targets.columns, targets.weights)
        on_margin = needs_margin(targets.weights, kept)
        return Decided(row, targets, sized, kept, book.equity, on_margin, model, limited)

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
        plan, keeper = self.plan, self.keeper
        decisions, self._decisions = self._decisions, []
        return Journal(
            plan.market,
            keeper.book.take_activity(),
            decisions,
            plan.data_version,
            self.code_version,
            keeper.liquidated,
            self.guard.take_incidents(),
            replace(self._standing),
        )

    @cached_property
    def code_version(self) -> str:
        return code_version(self.plan.strategy)

    def _ask(self, view: MarketView, context: Context) -> Targets | None:
        return call_strategy(self.plan.strategy, view, context)

    def _may_decide(self, row: int) -> bool:
        guard = self.guard
        if self._standing.halted:
            guard.postpone(row)
            return False
        stop = guard.stops.get(row) or (
            self._unusable_forecast(self.forecasting, row) if self.forecasting else None
        )
        if stop:
            guard.postpone(row, stop)
        return stop is None

    def _unusable_forecast(self, forecasting: Forecasting, row: int) -> Incident | None:
        try:
            model, forecast = forecasting.forecast(row)
        except ModelTooOldError as error:
            return Incident(row, "model", str(error))
        if failure := forecasting.failure(row):
            self.guard.note(Incident(row, "model", f"{failure} The model of {model.cutoff} stays in use."))
        if fault := forecast_fault(forecast):
            return Incident(row, "forecast", f"The forecast for {self.plan.market.date(row)} {fault}.")
        return None

    def _act(self, row: int) -> None:
        decided, keeper = self.decide(row), self.keeper
        self._standing.owed_since = None
        if decided is None:
            return
        targets, most = decided.targets, self._limits.order
        cut = keeper.order(row, targets.columns, decided.shares, targets.keep, decided.on_margin, most)
        if decided.limited:
            self.guard.note(Incident(row, "limit", decided.limited))
        if len(cut):
            names = listed(self.plan.market.tickers(row)[cut].tolist())
            self.guard.note(Incident(row, "order_size", f"Cut to --max-order {most:g}: {names}."))
        if self._fills_at_once:
            keeper.fill_at_close(row)
        self._decisions.append(decided)
        self._first_decision = self._first_decision or self.plan.market.date(row)

    def _flatten(self, row: int) -> None:
        stop = self.guard.stops.get(row)
        if not (stop and stop.kind == "missed"):
            self.keeper.flatten(row)
            if self._fills_at_once:
                self.keeper.fill_at_close(row)

    def _within_limits(self, row: int, targets: Targets) -> tuple[Targets, str | None]:
        book, kept_weights = self.keeper.book, np.zeros(0)
        if targets.keep is not None:
            shares = (book.shares + book.pending())[targets.keep]
            kept_weights = np.nan_to_num(shares * self.keeper.prices(row, targets.keep) / book.equity)
        return self._limits.applied(targets, kept_weights)


class _LateView(MarketView):
    """For a decision that was put off: what came in for the day on which it was due still counts."""

    __slots__ = ("_due_row",)

    def __init__(self, market: Market, row: int, due_day: int) -> None:
        super().__init__(market, row)
        self._due_row = bisect_left(market.days, due_day)

    def previous_decision_day(self, schedule: Schedule) -> int:
        return MarketView(self._market, self._due_row).previous_decision_day(schedule)


def _check_finite(targets: Targets, view: MarketView) -> None:
    if not isfinite(targets.weights.dot(targets.weights)):
        worst = np.nan_to_num(abs(targets.weights), nan=np.inf).argmax()
        raise InputError(
            f"On {view.date} the strategy gave {view.symbols[targets.columns[worst]]} a weight of "
            f"{targets.weights[worst]}. Return a number or KEEP, or leave the symbol out."
        )
