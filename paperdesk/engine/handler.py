"""The one handler of a trading day's events. Backtests and live accounts differ only in the clock."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, isfinite
from typing import Protocol

import numpy as np

from paperdesk import watchdog
from paperdesk.accounting.bookkeeper import BookKeeper, needs_margin
from paperdesk.accounting.costs import Costs
from paperdesk.accounting.outside_fills import OutsideKeeper
from paperdesk.accounting.records import Opening
from paperdesk.arrays import Floats
from paperdesk.brokers.registry import is_outside, simulated_broker
from paperdesk.engine.doubts import Doubts
from paperdesk.engine.gates import Gates, ModelTooOldError, forecast_fault
from paperdesk.engine.orders import scaled_at_fill, waiting_orders
from paperdesk.engine.records import AccountState, Checkpoint, Incident, Journal, SizedTargets, Versions
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, listed
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.symbols import ALWAYS
from paperdesk.market.view import MarketView
from paperdesk.signals.model import SavedModel
from paperdesk.strategies.base import Caps, Context, Strategy, Targets
from paperdesk.strategies.calls import call_strategy

_WORTH_SAYING = 0.95  # a target at the gross cap drifts a little past it every other night


class Forecasts(Protocol):
    """The model in force on each day, and what it forecasts."""

    def prepare(self, rows: Sequence[int]) -> None:
        """Train and forecast ahead for those days."""

    def forecast(self, row: int) -> tuple[SavedModel, Floats]:
        """Raises ModelTooOldError where no model may be used."""

    def failure(self, row: int) -> str | None:
        """Why that day's model could not be trained, if so."""

    def first_trainable(self, rows: Sequence[int]) -> int | None: ...

    def flush(self) -> None:
        """Keep the forecasts made so far."""


def first_checkpoint(settings: AccountSettings) -> Checkpoint:
    return Checkpoint(
        Opening(settings.cash), AccountState(owed_since=ALWAYS if settings.decide_now else None)
    )


class DayHandler:
    def __init__(
        self,
        market: Market,
        strategy: Strategy,
        settings: AccountSettings,
        costs: Costs,
        versions: Versions,
        forecasts: Forecasts | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        checkpoint = checkpoint or first_checkpoint(settings)
        rules = settings.rules(strategy, market.about.frequency)
        self.market, self.strategy, self.settings, self.versions = market, strategy, settings, versions
        self.keeper = (
            OutsideKeeper(market, costs, rules, checkpoint.opening)
            if is_outside(settings.broker)
            else BookKeeper(
                market, simulated_broker(settings.broker, costs), costs, rules, checkpoint.opening
            )
        )
        self.forecasts = forecasts
        self._limits = limits = settings.limits(rules.max_gross)
        self._caps = Caps(limits.gross, limits.net, limits.position, limits.order, settings.max_volume)
        self.gates = Gates(market, limits, checkpoint.state, checkpoint.opening.day is None)
        self._state = checkpoint.state
        self._is_due = market.decision_days(strategy.schedule)
        self._first_decision = checkpoint.first_decision
        self._decisions: list[SizedTargets] = []
        self._fills_at_open = settings.fill == "next-open"
        self.doubts = Doubts(market, self.keeper, settings.data, self._fills_at_open, self.gates.note)
        self._fills_at_once = self.keeper.stock_costs.fills_at_once = settings.fill == "same-close"
        if limits.binds_fills:
            self.keeper.fill_limits = limits.at_fill
        self._limits_losses = bool(limits.daily_loss or limits.drawdown)

    def prepare(self, rows: Sequence[int]) -> None:
        """Train and forecast ahead for those days, in parallel. It changes no result."""
        if self.forecasts and not (self._state.halted or self._state.closing):
            owed = rows[0] if rows and self._state.owed_since is not None else None
            self.forecasts.prepare([row for row in rows if self._is_due[row] or row == owed])

    def process(self, row: int, check: Callable[["DayHandler", int], None] | None = None) -> None:
        """The day's events, in order: open, close, decide, record. `check` sees the books at the close."""
        keeper, state = self.keeper, self._state
        if in_doubt := row in self.doubts.rows:
            self.doubts.begin(row)
        keeper.open(row, self._fills_at_open)
        keeper.close(row)
        self.gates.watch_data(row, keeper.corporate, keeper.book)
        if keeper.book.waiting and not self._fills_at_once:
            self.gates.note(waiting_orders(self.market, keeper, row))
        if check:
            check(self, row)
        if not keeper.liquidated:
            if self._limits_losses:
                self.gates.watch_losses(row, keeper.book)
            if state.flattening or (state.closing and not state.halted):
                self._flatten(row)
            elif (self._is_due[row] or state.owed_since is not None) and self._may_decide(row):
                self._act(row)
        if keeper.book.waiting and self._fills_at_once:
            self.gates.note(waiting_orders(self.market, keeper, row))
        if keeper.scaled_by < _WORTH_SAYING:
            self.gates.note(scaled_at_fill(self.market, keeper, row))
        if in_doubt:
            self.doubts.end(row)
        keeper.end_day(row)

    def decide(self, row: int) -> SizedTargets | None:
        """What the strategy wants at that day's close, sized. Nothing is changed."""
        book, market, owed_since = self.keeper.book, self.market, self._state.owed_since
        view = MarketView(market, row) if owed_since is None else _LateView(market, row, owed_since)
        model, forecast = self.forecasts.forecast(row) if self.forecasts else (None, None)
        shares, pending = book.shown_shares[: view.width], book.pending()[: view.width]
        seed = self.settings.seed
        # With its decision undone and nothing held, the account starts over, and buy-and-hold buys.
        first = None if owed_since == ALWAYS and not len(book.held) else self._first_decision
        context = Context(
            view,
            book.equity,
            book.cash,
            shares,
            pending,
            forecast,
            first,
            seed,
            self.keeper.stock_costs,
            self._caps,
        )
        targets = self._ask(view, context)
        self.doubts.asked(view, targets)
        if targets is None:
            return None
        _check_finite(targets, view)
        limited: dict[str, str] = {}
        kept_gross = 0.0
        if (keep := targets.keep) is not None:
            kept_gross = inf if book.waiting else abs(shares[keep]).dot(book.marks[keep]) / book.equity
        if self._limits.may_bind(targets, kept_gross):
            self._limits.refuse_absurd(targets, view.date)
            targets, limited = self._within_limits(row, targets)
        if targets.notes:
            limited |= targets.notes
        kept: Floats | None = None if targets.keep is None else shares[targets.keep] + pending[targets.keep]
        sized = self.keeper.size(row, targets.columns, targets.weights)
        on_margin = needs_margin(targets.weights, kept)
        return SizedTargets(row, targets, sized, kept, book.equity, on_margin, model, limited)

    def first_deciding_row(self, rows: Sequence[int]) -> int | None:
        """Where the strategy first has enough history to act."""
        due = [row for row in rows if self._is_due[row]]
        if self.forecasts:
            return self.forecasts.first_trainable(due)
        return next((row for row in due if self.decide(row)), None)

    def take_journal(self) -> Journal:
        """Hand over the days processed since the last call."""
        if self.forecasts:
            self.forecasts.flush()
        keeper = self.keeper
        decisions, self._decisions = self._decisions, []
        return Journal(
            self.market,
            keeper.book.take_activity(),
            decisions,
            self.versions,
            keeper.liquidated,
            self.gates.take_incidents(),
            replace(self._state),
        )

    def _ask(self, view: MarketView, context: Context) -> Targets | None:
        with watchdog.limited(f"The decision of {view.date}", "decision"):
            return call_strategy(self.strategy, view, context)

    def _may_decide(self, row: int) -> bool:
        gates = self.gates
        if self._state.halted:
            gates.postpone(row)
            return False
        stop = gates.stops.get(row) or (
            self._unusable_forecast(self.forecasts, row) if self.forecasts else None
        )
        if stop:
            gates.postpone(row, stop)
        return stop is None

    def _unusable_forecast(self, forecasts: Forecasts, row: int) -> Incident | None:
        try:
            model, forecast = forecasts.forecast(row)
        except ModelTooOldError as error:
            return Incident(row, "model", str(error))
        if failure := forecasts.failure(row):
            self.gates.note(Incident(row, "model", f"{failure} The model of {model.cutoff} stays in use."))
        if fault := forecast_fault(forecast):
            return Incident(row, "forecast", f"The forecast for {self.market.date(row)} {fault}.")
        return None

    def _act(self, row: int) -> None:
        decided, keeper = self.decide(row), self.keeper
        self._state.owed_since = None
        if decided is None:
            return
        targets, most = decided.targets, self._limits.order
        cut = keeper.order(row, targets.columns, decided.shares, targets.keep, decided.on_margin, most)
        for kind, message in decided.limited.items():
            self.gates.note(Incident(row, kind, message))
        if len(cut):
            names = listed(self.market.tickers(row)[cut].tolist())
            self.gates.note(Incident(row, "order_size", f"Cut to --max-order {most:g}: {names}."))
        if self._fills_at_once:
            keeper.fill_at_close(row)
        self._decisions.append(decided)
        if self._first_decision is None:
            self.doubts.note_restarts(row)
        self._first_decision = self._first_decision or self.market.date(row)

    def _flatten(self, row: int) -> None:
        stop = self.gates.stops.get(row)
        if not (stop and stop.kind == "missed"):
            self.keeper.flatten(row)
            if self._fills_at_once:
                self.keeper.fill_at_close(row)

    def _within_limits(self, row: int, targets: Targets) -> tuple[Targets, dict[str, str]]:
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
