"""The one handler of a trading day's events. Backtests and live accounts differ only in the clock."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import inf, isfinite

import numpy as np

from paperdesk import watchdog
from paperdesk.accounting.bookkeeper import BookKeeper, needs_margin
from paperdesk.accounting.costs import Costs
from paperdesk.accounting.outside_fills import OutsideKeeper
from paperdesk.accounting.records import Opening
from paperdesk.arrays import NO_COLUMNS, Floats
from paperdesk.brokers.port import OutsideBroker
from paperdesk.brokers.registry import is_outside, simulated_broker
from paperdesk.engine.cash_flows import CashFlows
from paperdesk.engine.doubts import Doubts
from paperdesk.engine.gates import Gates, ModelTooOldError, forecast_fault
from paperdesk.engine.incidents import Incident
from paperdesk.engine.netting import Netting
from paperdesk.engine.orders import check_terms, doubtful_ranges, scaled_at_fill, waiting_orders
from paperdesk.engine.records import AccountState, Checkpoint, Journal, SizedTargets, Versions
from paperdesk.engine.settings import AccountSettings
from paperdesk.engine.sleeves import Allocation, Forecasts, Sleeve
from paperdesk.errors import InputError, listed
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.symbols import ALWAYS
from paperdesk.market.view import MarketView
from paperdesk.signals.model import SavedModel
from paperdesk.strategies.base import Caps, Context, Strategy, Targets
from paperdesk.strategies.blend import Blend, about_sleeve, parts_of
from paperdesk.strategies.calls import call_strategy

_WORTH_SAYING = 0.95  # a target at the gross cap drifts a little past it every other night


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
        forecasts: Mapping[str, Forecasts] | None = None,  # by sleeve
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
        self.venue: Callable[[], type[OutsideBroker] | None] = lambda: None  # loads an outside broker's class
        self.keeper.resting.set_stops(settings.stops())
        self._limits = limits = settings.limits(rules.max_gross)
        self._caps = Caps(limits.gross, limits.net, limits.position, limits.order, settings.max_volume)
        self.gates = Gates(market, limits, checkpoint.state, checkpoint.opening.day is None)
        self._state = checkpoint.state
        self.sleeves = [
            Sleeve(name, its, (forecasts or {}).get(name), market.decision_days(its.schedule))
            for name, its, *_ in parts_of(strategy)
        ]
        self.is_due, self.netting = self.sleeves[0].is_due, None
        self._has_decided = checkpoint.first_decision is not None
        if isinstance(strategy, Blend):
            self.netting = Netting(
                market,
                strategy,
                self.sleeves,
                self.keeper,
                rules,
                self._caps,
                self._state,
                checkpoint.sleeves,
            )
            self.is_due = self.netting.is_due
        else:
            self.sleeves[0].first_decision = checkpoint.first_decision
        self._decisions: list[SizedTargets] = []
        self._fills_at_open = settings.fill == "next-open"
        self.doubts = Doubts(market, self.keeper, settings.data, self._fills_at_open, self.gates.note)
        self._fills_at_once = self.keeper.stock_costs.fills_at_once = settings.fill == "same-close"
        if limits.binds_fills:
            self.keeper.fill_limits = limits.at_fill
        self._cash_flows = CashFlows(
            market, self.keeper, rules, self._state, settings.contribution, limits.order, self.gates.note
        )
        self._limits_losses = bool(limits.daily_loss or limits.drawdown)

    def prepare(self, rows: Sequence[int]) -> None:
        """Train and forecast ahead for those days, in parallel. It changes no result."""
        if self._state.halted or self._state.closing:
            return
        owed = rows[0] if rows and self._owes() else None
        for sleeve in self.sleeves:
            if sleeve.forecasts and not (self.netting and self.netting.is_idle(sleeve)):
                try:
                    sleeve.forecasts.prepare([row for row in rows if sleeve.is_due[row] or row == owed])
                except Exception as error:  # a blend meets it again on the day that it concerns
                    if not (self.netting and sleeve.forecasts.fault_in(error)):
                        raise

    def process(self, row: int, check: Callable[["DayHandler", int], None] | None = None) -> None:
        """The day's events, in order: open, close, decide, record. `check` sees the books at the close."""
        keeper, state, netting = self.keeper, self._state, self.netting
        if in_doubt := row in self.doubts.rows:
            self.doubts.begin(row)
        keeper.resting.halted = state.halted is not None
        keeper.open(row, self._fills_at_open)
        if doubted := keeper.resting.doubted:
            self.gates.note(doubtful_ranges(self.market, doubted, row))
            doubted.clear()
        if netting:
            netting.open(row, self._fills_at_open)
        keeper.close(row)
        if netting:
            netting.books.close(row)
        self.gates.watch_data(row, keeper.corporate, keeper.book)
        if keeper.book.waiting and not self._fills_at_once:
            self._note_waiting(row)
        if check:
            check(self, row)
        if not keeper.liquidated:
            if self._limits_losses:
                self.gates.watch_losses(row, keeper.book)
            moves_cash = self._cash_flows.book(row)
            if state.flattening or (state.closing and not state.halted):
                self._flatten(row)
            elif moves_cash:
                self._act_with_cash_flows(row)
            elif (self.is_due[row] or self._owes()) and self._may_decide(row):
                self._act(row, self._fills_at_once)
            if moves_cash:
                self._cash_flows.end_day(row)
        if keeper.book.waiting and self._fills_at_once:
            self._note_waiting(row)
        if keeper.scaled_by < _WORTH_SAYING:
            self.gates.note(scaled_at_fill(self.market, keeper, row))
        if in_doubt:
            self.doubts.end(row)
        keeper.end_day(row)
        if netting:
            netting.end_day(row, self._fills_at_once)

    def decide(self, row: int) -> SizedTargets | None:
        """What the strategy wants at that day's close, sized. No book is changed."""
        book, netted, model = self.keeper.book, None, None
        if self.netting:
            netted = self.netting.decide(row, self._answer, self._may_sleeve_decide)
            targets = netted.targets if netted else None
        else:
            targets, model = self._answer(self.sleeves[0], row, self._allocation(self.sleeves[0]))
        if targets is None:
            return None
        if targets.terms:
            check_terms(targets.terms, self.market, row, self.venue())
        asked, shares, pending = targets, book.shares, book.pending()
        limited: dict[str, str] = {}
        kept_gross = 0.0
        if (keep := targets.keep) is not None:
            kept_gross = inf if book.waiting else abs(shares[keep]).dot(book.marks[keep]) / book.equity
        if self._limits.may_bind(targets, kept_gross):
            self._limits.refuse_absurd(targets, self.market.date(row))
            targets, limited = self._within_limits(row, targets)
        if targets.notes:
            limited |= targets.notes
        kept: Floats | None = None if targets.keep is None else shares[targets.keep] + pending[targets.keep]
        if self.netting and netted:
            sized, on_margin = self.netting.size(row, netted, targets, kept)
        else:
            sized = self.keeper.size(row, targets.columns, targets.weights)
            on_margin = needs_margin(targets.weights, kept)
        return SizedTargets(row, targets, sized, kept, book.equity, on_margin, model, limited, asked)

    def first_deciding_row(self, rows: Sequence[int]) -> int | None:
        """Where every sleeve first has enough history to act."""
        firsts = []
        for sleeve in self.sleeves:
            due = [row for row in rows if sleeve.is_due[row]]
            if sleeve.forecasts:
                first = sleeve.forecasts.first_trainable(due)
            else:
                first = next(
                    (row for row in due if self._answer(sleeve, row, self._allocation(sleeve))[0]), None
                )
            if first is None:
                return None
            firsts.append(first)
        return max(firsts)

    def take_journal(self) -> Journal:
        """Hand over the days processed since the last call."""
        for sleeve in self.sleeves:
            if sleeve.forecasts:
                sleeve.forecasts.flush()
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
            self.netting.take_journals() if self.netting else {},
        )

    def keepers(self) -> dict[str, BookKeeper]:
        """By sleeve. The account's has no name."""
        return {"": self.keeper, **(self.netting.keepers if self.netting else {})}

    def _note_waiting(self, row: int) -> None:
        if incident := waiting_orders(self.market, self.keeper, row):
            self.gates.note(incident)

    def _owes(self) -> bool:
        return self._state.owed_since is not None or (self.netting is not None and self.netting.is_owed)

    def _allocation(self, sleeve: Sleeve) -> Allocation:
        if self.netting:
            return self.netting.allocation(sleeve)
        book = self.keeper.book
        return Allocation(book, book.equity, book.cash, self._caps, self._state.owed_since)

    def _answer(
        self, sleeve: Sleeve, row: int, allocation: Allocation
    ) -> tuple[Targets | None, SavedModel | None]:
        """One sleeve's targets, as shares of its own capital, and the model behind them."""
        market, (book, equity, cash, caps, owed_since) = self.market, allocation
        view = MarketView(market, row) if owed_since is None else _LateView(market, row, owed_since)
        model, forecast = self._forecast(sleeve, row)
        shares, pending = book.shown_shares[: view.width], book.pending()[: view.width]
        # With its decision undone and nothing held, it starts over, and buy-and-hold buys.
        first = None if owed_since == ALWAYS and not len(book.held) else sleeve.first_decision
        seed, costs = self.settings.seed, self.keeper.stock_costs
        context = Context(view, equity, cash, shares, pending, forecast, first, seed, costs, caps, book)
        try:
            if (targets := self._ask(sleeve, view, context)) is not None:
                _check_finite(targets, view)
                if self.netting:  # a small share would hide it in the netted targets
                    self._limits.refuse_absurd(targets, view.date)
        except InputError:
            with about_sleeve(sleeve.name):
                raise
        self.doubts.asked(view, targets)
        return targets, model

    def _forecast(self, sleeve: Sleeve, row: int) -> tuple[SavedModel, Floats] | tuple[None, None]:
        return sleeve.forecasts.forecast(row) if sleeve.forecasts else (None, None)

    def _ask(self, sleeve: Sleeve, view: MarketView, context: Context) -> Targets | None:
        with watchdog.limited(f"The decision of {self.market.iso_dates[view.row]}", "decision"):
            return call_strategy(sleeve.strategy, view, context)

    def _may_decide(self, row: int) -> bool:
        gates = self.gates
        if self._state.halted:
            gates.postpone(row)
            return False
        stop = gates.stops.get(row) or (
            None if self.netting else self._unusable_forecast(self.sleeves[0], row)
        )
        if stop:
            gates.postpone(row, stop)
        return stop is None

    def _may_sleeve_decide(self, sleeve: Sleeve, row: int) -> bool:
        """In a blend, a model that fails holds its own sleeve, and the others trade on."""
        assert self.netting
        if why := self._why_held(sleeve, row):
            self.netting.hold(sleeve, row, why)
            message = f"Sleeve {sleeve.name!r} made no decision on {self.market.date(row)}. {why}"
            self.gates.note(Incident(row, "sleeve", message, symbols=(sleeve.name,)))
        return not why

    def _why_held(self, sleeve: Sleeve, row: int) -> str | None:
        try:
            stop = self._unusable_forecast(sleeve, row)
        except Exception as error:  # a user's model can raise anything
            if sleeve.forecasts and (fault := sleeve.forecasts.fault_in(error)):
                return fault
            raise
        return stop.message if stop else None

    def _unusable_forecast(self, sleeve: Sleeve, row: int) -> Incident | None:
        if (forecasts := sleeve.forecasts) is None:
            return None
        try:
            model, forecast = forecasts.forecast(row)
        except ModelTooOldError as error:
            return Incident(row, "model", str(error))
        if failure := forecasts.failure(row):
            message, names = f"{failure} The model of {model.cutoff} stays in use.", (sleeve.name,)
            if sleeve.name:
                self.gates.note(Incident(row, "model", f"Sleeve {sleeve.name!r}: {message}", symbols=names))
            else:
                self.gates.note(Incident(row, "model", message))
        if fault := forecast_fault(forecast):
            return Incident(row, "forecast", f"The forecast for {self.market.date(row)} {fault}.")
        return None

    def _act_with_cash_flows(self, row: int) -> None:
        """Decide if that is due, invest the deposits that it did not size, and sell for what is owed."""
        flows, netting = self._cash_flows, self.netting
        is_due = self.is_due[row] or self._owes()
        if (is_due and not self._may_decide(row)) or self._state.halted or row in self.gates.stops:
            return
        if netting:  # first, since its sleeves do not all decide
            netting.scale(row, flows.invest(row))
        if decided := self._act(row, fills=False) if is_due else None:
            flows.invest(row, NO_COLUMNS if decided.targets.keep is None else decided.targets.keep)
        else:
            flows.invest(row)
        factor = flows.raise_cash(row)
        if netting:
            netting.scale(row, factor)
        if self._fills_at_once:
            self.keeper.fill_at_close(row)
            flows.pay()

    def _act(self, row: int, fills: bool) -> SizedTargets | None:
        decided, keeper = self.decide(row), self.keeper
        self._state.owed_since = None
        if decided is None:
            return None
        if not self._state.invests:
            self._state.uninvested = 0.0  # the decision sized all of the equity
        targets, max_order = decided.targets, self._limits.order
        cut = keeper.order(
            row, targets.columns, decided.shares, targets.keep, decided.on_margin, max_order, targets.terms
        )
        if (asked := decided.asked) and (asked.terms or keeper.resting.has_stops):
            keeper.resting.take_stops(asked.columns[asked.weights != 0], asked.terms)
        if self.netting:
            self.netting.order(row)
        for kind, message in decided.limited.items():
            self.gates.note(Incident(row, kind, message))
        if len(cut):
            names = listed(self.market.tickers(row)[cut].tolist())
            self.gates.note(Incident(row, "order_size", f"Cut to --max-order {max_order:g}: {names}."))
        if fills:
            keeper.fill_at_close(row)
        self._decisions.append(decided)
        if not self._has_decided:
            self._has_decided = True
            self.doubts.note_restarts(row)
            if not self.netting:
                self.sleeves[0].first_decision = self.market.date(row)
        return decided

    def _flatten(self, row: int) -> None:
        stop = self.gates.stops.get(row)
        if not (stop and stop.kind == "missed"):
            self.keeper.flatten(row)
            if self.netting:
                self.netting.flatten(row)
            if self._fills_at_once:
                self.keeper.fill_at_close(row)

    def _within_limits(self, row: int, targets: Targets) -> tuple[Targets, dict[str, str]]:
        book, kept_weights = self.keeper.book, np.zeros(0)
        if targets.keep is not None:
            shares = book.after_orders()[targets.keep]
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
