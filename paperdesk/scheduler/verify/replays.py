"""Replays of a recorded account, each with more or less of what really happened to it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import partial
from uuid import uuid4

from paperdesk.brokers.registry import is_outside
from paperdesk.engine.handler import DayHandler, Forecasts
from paperdesk.engine.records import Checkpoint, Incident
from paperdesk.market.view import MarketView
from paperdesk.scheduler.changes import settings_after
from paperdesk.scheduler.data_feed import price_checksum
from paperdesk.scheduler.plan import Plan, rows_between
from paperdesk.scheduler.recovery import Recovery
from paperdesk.scheduler.verify.history import History, RecordedModels
from paperdesk.store.accounts import add_account
from paperdesk.store.changes import add_change, changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.comparison import Books
from paperdesk.strategies.base import Context, Targets
from paperdesk.strategies.calling import named_files

_NOT_REPEATABLE = ("model", "revision")  # a failure to train, and a revision that has since been accepted


@dataclass(frozen=True)
class Variant:
    """How a replay departs from the account."""

    forced: Collection[date] = ()  # the days on which the recorded targets stand in for the strategy
    misses_days: bool = True
    todays_data: bool = False


def replay(history: History, scratch: Ledger, variant: Variant) -> Books:
    """Into a new account of the scratch ledger."""
    account = history.account
    stored = account.settings | {"broker": "paper" if is_outside(account.broker) else account.broker}
    copy = add_account(scratch, uuid4().hex, "live", account.frequency, stored)
    for change in changes_of(history.ledger, account):
        kind, details = change.kind, change.details
        if kind == "settle":  # its positions made up for the broker, which the replay does not need
            kind, details = kind if variant.misses_days else "resume", {"positions": {}}
        if change.applied_on:
            add_change(scratch, copy, kind, details, change.applied_on)
    recovery = Recovery(
        scratch, history.workspace, copy, history.markets, partial(_Handler, history, variant)
    )
    for span in [history.on_todays_data] if variant.todays_data else history.spans:
        if recovery.account.status != "liquidated":
            market = history.market(span)
            for row in rows_between(market, settings_after(account, []), recovery.account.last_day):
                handler = recovery.begin(market, row)
                handler.process(row)
                if handler.keeper.liquidated:
                    break
            recovery.flush()
    return Books(scratch, copy)


class _Handler(DayHandler):
    """Meets the stops that the account met, and notes the inputs that are no longer the same."""

    def __init__(self, history: History, variant: Variant, plan: Plan, checkpoint: Checkpoint) -> None:
        self._history, self._variant = history, variant
        model = plan.strategy.model()
        self._recorded = None if model is None else RecordedModels(plan, model, history)
        super().__init__(
            plan.market, plan.strategy, plan.settings, plan.versions(), self._recorded, checkpoint
        )

    def process(self, row: int, check: object = None) -> None:
        day, variant = self.market.date(row), self._variant
        for kind, message in self._history.stops.get(day, {}).items():
            if kind == "reconcile" and variant.misses_days:
                self.gates.halt(Incident(row, kind, message))
            elif kind in _NOT_REPEATABLE or (kind == "missed" and variant.misses_days):
                self.gates.stop_on([Incident(row, kind, message)])
        if not variant.todays_data:
            self._check_prices(row, day)
            self._check_code(day)
        super().process(row)

    def _check_prices(self, row: int, day: date) -> None:
        history, account, first = self._history, self._history.account, day == self._history.spans[0].first
        booked = history.checksums.get(day)
        if booked is not None and booked != price_checksum(self.market, row, first, account.fill):
            history.findings.prices[day] = (
                f"the prices {'up to' if first else 'of'} that day in version {self.versions.data} of "
                f"{account.data!r} are not those that it was booked on: the stored files have changed"
            )

    def _check_code(self, day: date) -> None:
        history = self._history
        was, now = history.code.get(day, self.versions.code).split("+"), self.versions.code.split("+")
        if was != now:
            parts = [f"Paperdesk ({was[0]} then, {now[0]} now)", f"the source of {history.account.strategy}"]
            parts += [f"the file {file}" for file in named_files(self.strategy)]
            changed = [part for n, part in enumerate(parts) if was[n : n + 1] != now[n : n + 1]]
            history.findings.code[day] = f"{' and '.join(changed) or 'a file'} changed afterwards"

    def _act(self, row: int) -> None:
        forced = self._is_forced(row)
        self.forecasts = None if forced else self._recorded
        super()._act(row)
        self.forecasts = self._recorded

    def _ask(self, view: MarketView, context: Context) -> Targets | None:
        if self._is_forced(view.row):
            return self._history.targets(view, self.market)
        return super()._ask(view, context)

    def _unusable_forecast(self, forecasting: Forecasts, row: int) -> Incident | None:
        if self._is_forced(row):
            message = self._history.stops.get(self.market.date(row), {}).get("forecast")
            return Incident(row, "forecast", message) if message else None
        return super()._unusable_forecast(forecasting, row)

    def _is_forced(self, row: int) -> bool:
        """Also where the recorded model can no longer be read."""
        if self.market.date(row) in self._variant.forced:
            return True
        return self._recorded is not None and not self._recorded.is_readable(row)
