"""Replays of a recorded account, each with more or less of what really happened to it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from paperdesk.arrays import Floats, Texts, read_only
from paperdesk.market.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.scheduler.forecasting import Forecasting
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.live.stepping import Stepper, price_checksum, recent_markets
from paperdesk.scheduler.live.verifying.record import Record
from paperdesk.scheduler.plan import Plan, rows_between
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.signals.fitting import forecast_rows
from paperdesk.signals.forecasts import read_forecasts
from paperdesk.signals.model import Forecaster, Model, SavedModel
from paperdesk.signals.saved import UnusableModelError, describe, load_fit
from paperdesk.store.accounts import RUNNING, AccountRecord, add_account
from paperdesk.store.copying import scratch_ledger
from paperdesk.store.ledger import Ledger
from paperdesk.store.resuming import RecordedModel, State
from paperdesk.store.standing import Incident, add_change, changes_of
from paperdesk.strategies.base import Context, Targets
from paperdesk.strategies.calling import named_files
from paperdesk.workspace import Workspace

MISSED = ("missed", "reconcile")
_NOT_REPEATABLE = ("model", "revision")  # a failure to train, and a revision that has since been accepted
_TOLERANCE = 1e-5  # of a forecast, which another processor may round differently


@dataclass(frozen=True)
class Variant:
    forced: Collection[date] = ()  # the days on which the recorded targets stand in for the strategy
    misses_days: bool = True
    latest_data: bool = False


@dataclass
class Findings:
    """What the replays noticed apart from the books, by day."""

    prices: dict[date, str] = field(default_factory=dict)
    models: dict[date, str] = field(default_factory=dict)
    forecasts: dict[date, str] = field(default_factory=dict)
    code: dict[date, str] = field(default_factory=dict)


class History:
    """`ledger` holds the account alone."""

    def __init__(self, workspace: Workspace, ledger: Ledger, account: AccountRecord) -> None:
        self.workspace, self.ledger, self.account = workspace, ledger, account
        self.findings = Findings()
        self.markets = recent_markets(workspace)
        self.latest = DataSet(workspace, account.data).version().number
        self.versions = self._by_day("SELECT date, data_version FROM days ORDER BY date")
        self.code = self._by_day("SELECT date, code_version FROM decisions ORDER BY date")
        self.models = {
            date.fromisoformat(day): RecordedModel(date.fromisoformat(cutoff), *own)
            for day, cutoff, *own in ledger.execute(
                """SELECT date, coalesce(cutoff, date), model_hash, model_checksum FROM decisions
                   LEFT JOIN models ON hash = model_hash WHERE model_hash NOT NULL ORDER BY date"""
            )
        }
        self.stops: dict[date, dict[str, str]] = defaultdict(dict)
        for day, kind, message in ledger.execute("SELECT date, kind, message FROM incidents WHERE stopped"):
            self.stops[date.fromisoformat(day)][kind] = message
        self.prices: dict[tuple[date, str], tuple[Texts, Floats]] = {}  # by day and field, as known then
        self.forecasters: dict[str, Forecaster] = {}
        self.forecasts: dict[tuple[str, int, date], Floats] = {}  # by fit, data version and day
        self._checksums = self._by_day("SELECT date, prices FROM live_days")

    def _by_day(self, sql: str) -> dict[date, Any]:
        return {date.fromisoformat(day): value for day, value in self.ledger.execute(sql)}

    def replay(self, variant: Variant) -> Record:
        account = self.account
        stored = account.settings | {"broker": "paper" if account.broker == "alpaca" else account.broker}
        with scratch_ledger(self.workspace) as scratch:
            copy = add_account(scratch, account.name, "live", account.frequency, stored)
            for change in changes_of(self.ledger, account):
                kind, details = change.kind, change.details
                if kind == "settle":  # its positions made up for the broker, which the replay does not need
                    kind, details = kind if variant.misses_days else "resume", {"positions": {}}
                if change.applied_on:
                    add_change(scratch, copy, kind, details, change.applied_on)
            stepper = Stepper(scratch, self.workspace, copy, self.markets, partial(_Handler, self, variant))
            for version, days in groupby(
                self.versions, lambda d: self.latest if variant.latest_data else self.versions[d]
            ):
                if stepper.account.status in RUNNING:
                    self._step(stepper, self.markets(account.data, version, max(days)), variant)
            return Record.read(scratch, account.fill)

    def _step(self, stepper: Stepper, market: Market, variant: Variant) -> None:
        for row in rows_between(market, AccountSettings.of(self.account.settings), stepper.account.last_day):
            day, handler = market.date(row), stepper.begin(market, row)
            for kind, message in self.stops.get(day, {}).items():
                incident = Incident(row, kind, message)
                if kind == "reconcile" and variant.misses_days:
                    handler.guard.halt(incident)
                elif kind in _NOT_REPEATABLE or (kind == "missed" and variant.misses_days):
                    handler.guard.stop_on([incident])
            if not variant.latest_data:
                self._check_inputs(handler, row)
            handler.process(row)
            if handler.keeper.liquidated:
                break
        stepper.flush()

    def _check_inputs(self, handler: DayHandler, row: int) -> None:
        market, day = handler.plan.market, handler.plan.market.date(row)
        first, opens = day == next(iter(self.versions)), self.account.fill == "next-open"
        for name in ("open", "close") if opens else ("close",):
            self.prices[day, name] = market.securities, market.panel(name)[row].copy()
        if day in self._checksums and self._checksums[day] != price_checksum(market, row, first, opens):
            self.findings.prices[day] = (
                f"the prices {'up to' if first else 'of'} that day in version {handler.plan.data_version} of "
                f"{self.account.data!r} are not those that it was booked on: the stored files have changed"
            )
        was, now = self.code.get(day, handler.code_version).split("+"), handler.code_version.split("+")
        if was != now:
            parts = [f"Paperdesk ({was[0]} then, {now[0]} now)", f"the source of {self.account.strategy}"]
            parts += [f"the file {file}" for file in named_files(handler.plan.strategy)]
            changed = [part for n, part in enumerate(parts) if was[n : n + 1] != now[n : n + 1]]
            self.findings.code[day] = f"{' and '.join(changed) or 'a file'} changed afterwards"

    def targets(self, view: MarketView, market: Market) -> Targets | None:
        if view.date not in self.code:
            return None
        rows = self.ledger.execute(
            "SELECT security, weight FROM targets WHERE account_id = ? AND date = ?",
            [self.account.id, str(view.date)],
        ).fetchall()
        names = [security for security, _ in rows]
        weights = np.array([weight for _, weight in rows], float)
        columns, kept = (
            np.array([market.column_of.get(name, view.width) for name in names], np.intp),
            np.isnan(weights),
        )
        known = columns < view.width
        unlisted = {names[n]: float(weights[n]) for n in np.flatnonzero(~known & ~kept)}
        return Targets(columns[known & ~kept], weights[known & ~kept], columns[known & kept], unlisted)


class _Handler(DayHandler):
    def __init__(self, history: History, variant: Variant, plan: Plan, state: State) -> None:
        super().__init__(plan, state, jobs=1)
        self._history, self._variant = history, variant
        model = plan.strategy.model()
        self._recorded = self.forecasting = None if model is None else _RecordedModels(plan, model, history)

    def _act(self, row: int) -> None:
        forced = self._is_forced(row)
        self.forecasting = None if forced else self._recorded
        super()._act(row)
        self.forecasting = self._recorded

    def _ask(self, view: MarketView, context: Context) -> Targets | None:
        if self._is_forced(view.row):
            return self._history.targets(view, self.plan.market)
        return super()._ask(view, context)

    def _unusable_forecast(self, forecasting: Forecasting, row: int) -> Incident | None:
        if self._is_forced(row):
            message = self._history.stops.get(self.plan.market.date(row), {}).get("forecast")
            return Incident(row, "forecast", message) if message else None
        return super()._unusable_forecast(forecasting, row)

    def _is_forced(self, row: int) -> bool:
        """Also where the recorded model can no longer be read."""
        if self.plan.market.date(row) in self._variant.forced:
            return True
        return self._recorded is not None and not self._recorded.is_readable(row)


class _RecordedModels(Forecasting):
    """Forecasts afresh from each day's recorded model, and compares that with the stored forecast."""

    def __init__(self, plan: Plan, model: Model, history: History) -> None:
        super().__init__(plan, model, None, 1)
        self._history = history
        self._checked: dict[RecordedModel, tuple[SavedModel | None, str | None]] = {}
        self._stored: dict[str, dict[int, Floats]] = {}

    def is_readable(self, row: int) -> bool:
        recorded = self._model_of(row)
        return recorded is None or self._saved(recorded, row) is not None

    def forecast(self, row: int) -> tuple[SavedModel, Floats]:
        recorded = self._model_of(row)
        if not (saved := recorded and self._saved(recorded, row)):
            return super().forecast(row)
        members = [self._fresh(member, row) for member in saved.members]
        return saved, members[0] if len(members) == 1 else read_only(np.mean(members, axis=0))

    def flush(self) -> None:
        """Nothing is stored."""

    def _model_of(self, row: int) -> RecordedModel | None:
        """On a day without a decision, that of any other day with the same cutoff."""
        models, cutoff = self._history.models, self._cutoff(row)
        return models.get(self._market.date(row)) or next(
            (m for m in models.values() if m.cutoff == cutoff), None
        )

    def _saved(self, recorded: RecordedModel, row: int) -> SavedModel | None:
        if recorded not in self._checked:
            saved = fault = None
            try:
                saved = self._walk.adopt(recorded.hash)
                self.adopt(recorded)
            except UnusableModelError as error:
                fault = str(error).rstrip(".")
            self._checked[recorded] = saved, fault
        saved, fault = self._checked[recorded]
        if fault:
            self._history.findings.models[self._market.date(row)] = fault
        return saved

    def _fresh(self, member: str, row: int) -> Floats:
        history, market, workspace = self._history, self._market, self._plan.workspace
        day = market.date(row)
        key = (member, self._plan.data_version, day)
        if key not in history.forecasts:
            if member not in history.forecasters:
                history.forecasters[member] = self._model.forecaster(
                    load_fit(workspace, describe(workspace, member))
                )
            if member not in self._stored:
                self._stored[member] = read_forecasts(workspace, describe(workspace, member), market)
            fresh = history.forecasts[key] = read_only(
                forecast_rows(history.forecasters[member], market, [row])[row]
            )
            stored = self._stored[member].get(row, fresh)
            if stored.shape != fresh.shape or not np.allclose(
                stored, fresh, _TOLERANCE, 1e-9, equal_nan=True
            ):
                history.findings.forecasts[day] = (
                    f"model {member} no longer gives the forecast that is stored"
                )
        return history.forecasts[key]
