"""Replays of a recorded account on the data and models that it used, with more or less of what it met."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from paperdesk.accounting.records import TERMS, Terms
from paperdesk.arrays import Floats, read_only
from paperdesk.brokers.registry import is_outside
from paperdesk.data.dataset import DataSet, Version
from paperdesk.engine.handler import DayHandler
from paperdesk.engine.incidents import Incident
from paperdesk.engine.records import Checkpoint, ModelState, RecordedModel
from paperdesk.engine.sleeves import Sleeve
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.scheduler.changes import settings_after
from paperdesk.scheduler.data_feed import only_adds_after, price_checksum, recent_markets
from paperdesk.scheduler.forecasting import Forecasting, look_ahead
from paperdesk.scheduler.plan import Plan, rows_between
from paperdesk.scheduler.recovery import Recovery
from paperdesk.scheduler.verify.upgrade import EarlierDays
from paperdesk.signals.identity import edition_of
from paperdesk.signals.jobs import forecast_rows
from paperdesk.signals.model import Forecaster, Model, SavedModel
from paperdesk.signals.storage import UnusableModelError, describe, load_fit, read_forecasts, verified
from paperdesk.store.accounts import AccountRecord, add_account
from paperdesk.store.changes import add_change, changes_of
from paperdesk.store.earlier_books import last_earlier_day
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.comparison import Books
from paperdesk.store.sleeves import sleeve_names
from paperdesk.strategies.base import Context, Targets
from paperdesk.strategies.blend import Part
from paperdesk.strategies.calls import named_files
from paperdesk.workspace import Workspace

_NOT_REPEATABLE = ("model", "revision")  # a failure to train, and a revision that has since been accepted
_TOLERANCE = 1e-5  # of a forecast, which another processor may round differently


class Span(NamedTuple):
    """Days that can be replayed on one version of the data."""

    version: int
    first: date
    last: date


@dataclass
class Findings:
    """What the replays noticed apart from the books, by day."""

    prices: dict[date, str] = field(default_factory=dict)
    models: dict[date, str] = field(default_factory=dict)
    forecasts: dict[date, str] = field(default_factory=dict)
    code: dict[date, str] = field(default_factory=dict)
    as_booked: str | None = None  # about days that were booked under earlier rules


class History:
    """Of an account with at least one day. Use it inside one transaction of the ledger."""

    def __init__(self, workspace: Workspace, ledger: Ledger, account: AccountRecord) -> None:
        self.workspace, self.ledger, self.account = workspace, ledger, account
        self.markets = recent_markets(workspace, "none")  # so that the cache is checked too
        self.books = Books(ledger, account)
        self._version = cache(DataSet(workspace, account.data).version)
        self.versions: dict[date, Version] = {
            day: self._version(number) for day, number in self.books.by_day("days", "data_version").items()
        }
        self.on_todays_data = Span(self._version().number, min(self.versions), max(self.versions))
        self.spans = self._spans()
        self.code = self.books.by_day("decisions", "code_version")
        self.checksums = self.books.by_day("live_days", "prices")
        self.stops, names = self.books.stops(), sleeve_names(account)
        self.decisions = {name: self.books.models(name) for name in names}  # each one's model, by day
        self.holds = {name: self.books.holds(name) for name in names}
        # The replays share these.
        self.findings = Findings()
        self.files = TemporaryDirectory()  # for the versions of fed files that are no longer the user's
        self.forecasters: dict[str, tuple[Model, Forecaster]] = {}  # by fit
        self.forecasts: dict[tuple[str, int, date], Floats] = {}  # by fit, data version and day

    def market(self, span: Span) -> Market:
        return self.markets(self.account.data, span.version, span.last, self.account.trust_bars)

    def targets(self, view: MarketView, market: Market, sleeve: str = "") -> Targets | None:
        """Those that the sleeve recorded on the view's day."""
        if view.date not in self.decisions[sleeve]:
            return None
        recorded = self.books.weights(view.date, sleeve)
        names, weights = list(recorded), np.array(list(recorded.values()), float)
        columns = np.array([market.column_of.get(name, view.width) for name in names], np.intp)
        known, kept = columns < view.width, np.isnan(weights)
        unlisted = {names[n]: float(weights[n]) for n in np.flatnonzero(~known & ~kept)}
        terms, none = self.books.terms(view.date), [None] * len(TERMS)
        table = np.array([terms.get(name, none) for name in names], float).reshape(-1, len(TERMS))
        targets = Targets(columns[known & ~kept], weights[known & ~kept], columns[known & kept], unlisted)
        targets.terms = Terms.of_table(columns[known], table[known].T)
        return targets

    def _spans(self) -> list[Span]:
        """A version that only adds later days stands in for the one before, so that daily pulls load once."""
        by_version = groupby(self.versions, lambda day: self.versions[day].number)
        runs = [(number, list(days)) for number, days in by_version]
        each = [Span(number, days[0], days[-1]) for number, days in runs]
        spans = each[:1]
        for span in [*each[1:], self.on_todays_data]:
            before = spans[-1]
            if only_adds_after(before.last, self._version(before.version), self._version(span.version)):
                spans[-1] = span._replace(first=before.first)
            elif span.last > before.last:
                spans.append(span)
        return spans


class RecordedModels(Forecasting):
    """Forecasts made afresh from each day's recorded model, and compared with the stored ones."""

    def __init__(
        self, plan: Plan, model: Model, history: History, state: ModelState | None, part: Part
    ) -> None:
        super().__init__(model, plan.market, plan.settings, plan.workspace, state, part=part)
        self._data_version = plan.data_version
        self._history = history
        self._used = history.decisions[part.name]
        self._by_cutoff = {used.cutoff: used for used in reversed(self._used.values()) if used}
        self._checked: dict[RecordedModel, tuple[SavedModel | None, str | None]] = {}
        self._stored: dict[tuple[str, str], dict[int, Floats]] = {}  # by fit and data

    def is_readable(self, row: int) -> bool:
        recorded = self._model_of(row)
        return recorded is None or self._saved(recorded, row) is not None

    def forecast(self, row: int) -> tuple[SavedModel, Floats]:
        recorded = self._model_of(row)
        if not (saved := recorded and self._saved(recorded, row)):
            return super().forecast(row)
        self._enter_code()
        with self.code_of(saved):
            members = [self._fresh(self.maker_of(saved), member, row) for member in saved.members]
        return saved, members[0] if len(members) == 1 else read_only(np.mean(members, axis=0))

    def flush(self) -> None:
        """Nothing is stored."""

    def _model_of(self, row: int) -> RecordedModel | None:
        """The fit that a person chose, else the day's, else that of another day with the same cutoff."""
        day, chosen = self._market.date(row), self.chosen(row)
        used = self._used.get(day)
        if chosen and used and used != chosen:
            self._history.findings.models[day] = f"model {chosen.hash} was chosen, but {used.hash} was used"
        return chosen or used or self._by_cutoff.get(self._cutoff(row))

    def _saved(self, recorded: RecordedModel, row: int) -> SavedModel | None:
        if recorded not in self._checked:
            saved = fault = None
            try:
                saved = verified(self._workspace, recorded.hash)
                self.adopt(recorded)
            except UnusableModelError as error:
                fault = str(error).rstrip(".")
            self._checked[recorded] = saved, fault
        saved, fault = self._checked[recorded]
        day = self._market.date(row)
        if fault := fault or (look_ahead(saved, day) if saved else None):
            self._history.findings.models[day] = fault
        return saved

    def _fresh(self, model: Model, member: str, row: int) -> Floats:
        history, workspace, day = self._history, self._workspace, self._market.date(row)
        key = (member, self._data_version, day)
        if key not in history.forecasts:
            # A model that reads a fed file is made again for each version of it.
            if member not in history.forecasters or history.forecasters[member][0] is not model:
                fit = load_fit(workspace, describe(workspace, member))
                history.forecasters[member] = model, model.forecaster(fit)
            fresh = read_only(forecast_rows(history.forecasters[member][1], self._market, [row])[row])
            history.forecasts[key], stored = fresh, self._stored_for(model, member, row).get(row, fresh)
            if stored.shape != fresh.shape or not np.allclose(stored, fresh, _TOLERANCE, 1e-9, True):
                history.findings.forecasts[day] = (
                    f"model {member} no longer gives the forecast that is stored"
                )
        return history.forecasts[key]

    def _stored_for(self, model: Model, member: str, row: int) -> dict[int, Floats]:
        """The forecasts on the version of the data that the day was booked on."""
        market, workspace = self._market, self._workspace
        data = self._history.versions.get(market.date(row), market.source).fingerprint
        if (member, data) not in self._stored:
            fit = describe(workspace, member)
            current = read_forecasts(workspace, fit, market, data, edition_of(model, fit))
            self._stored[member, data] = read_forecasts(workspace, fit, market, data) | current
        return self._stored[member, data]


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
    stored["copies"] = account.copies
    copy = add_account(scratch, uuid4().hex, "live", account.frequency, stored)
    for change in changes_of(history.ledger, account):
        kind, details = change.kind, change.details
        if kind == "settle":  # its positions made up for the broker, which the replay does not need
            kind, details = kind if variant.misses_days else "resume", {"positions": {}}
        if kind == "update":
            details = details | {"broker": stored["broker"]}
        if change.applied_on:
            add_change(scratch, copy, kind, details, change.applied_on, change.id)
    recovery = Recovery(
        scratch,
        history.workspace,
        copy,
        history.markets,
        partial(_Handler, history, variant),
        Path(history.files.name),
    )
    upgrade = last_earlier_day(history.ledger, account)
    earlier = EarlierDays(history.ledger, account, *upgrade, recovery) if upgrade else None
    for span in [history.on_todays_data] if variant.todays_data else history.spans:
        if recovery.account.status != "liquidated":
            market = history.market(span)
            for row in rows_between(market, settings_after(account, []), recovery.account.last_day):
                if earlier and market.date(row) <= earlier.last_day:
                    ended = earlier.process(market, row)
                else:
                    (handler := recovery.begin(market, row)).process(row)
                    ended = bool(handler.keeper.liquidated)
                if ended:
                    break
            recovery.flush()
    if earlier and variant == Variant():
        history.findings.as_booked = earlier.note()
    return Books(scratch, copy)


class _Handler(DayHandler):
    """Meets the stops that the account met, and notes the inputs that are no longer the same."""

    def __init__(self, history: History, variant: Variant, plan: Plan, checkpoint: Checkpoint) -> None:
        self._history, self._variant = history, variant
        models, states = plan.models(), checkpoint.models
        self._recorded = {
            part.name: RecordedModels(plan, models[part.name], history, states.get(part.name), part)
            for part in plan.parts
            if part.name in models
        }
        super().__init__(
            plan.market,
            plan.strategy,
            plan.settings,
            plan.costs(),
            plan.versions(),
            self._recorded,
            checkpoint,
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
        # A day from before bars were screened has the checksum of them all.
        markets = map(self.market.trusting, (account.trust_bars, True))
        if booked is not None and booked not in (
            price_checksum(m, row, first, account.fill) for m in markets
        ):
            history.findings.prices[day] = (
                f"the prices {'up to' if first else 'of'} that day in version {self.versions.data} of "
                f"{account.data!r} are not those that it was booked on: the stored files have changed"
            )

    def _check_code(self, day: date) -> None:
        history = self._history
        was, now = history.code.get(day, self.versions.code).split("+"), self.versions.code.split("+")
        if was != now:
            parts = [f"Paperdesk ({was[0]} then, {now[0]} now)", f"the source of {self.settings.strategy}"]
            parts += [f"the file {file}" for file in named_files(self.strategy)]
            changed = [part for n, part in enumerate(parts) if was[n : n + 1] != now[n : n + 1]]
            history.findings.code[day] = f"{' and '.join(changed) or 'a file'} changed afterwards"

    def _forecast(self, sleeve: Sleeve, row: int) -> tuple[SavedModel, Floats] | tuple[None, None]:
        return (None, None) if self._is_forced(sleeve, row) else super()._forecast(sleeve, row)

    def _ask(self, sleeve: Sleeve, view: MarketView, context: Context) -> Targets | None:
        if self._is_forced(sleeve, view.row):
            return self._history.targets(view, self.market, sleeve.name)
        return super()._ask(sleeve, view, context)

    def _why_held(self, sleeve: Sleeve, row: int) -> str | None:
        return self._history.holds[sleeve.name].get(self.market.date(row)) or super()._why_held(sleeve, row)

    def _unusable_forecast(self, sleeve: Sleeve, row: int) -> Incident | None:
        if sleeve.forecasts and self._is_forced(sleeve, row):
            message = self._history.stops.get(self.market.date(row), {}).get("forecast")
            return Incident(row, "forecast", message) if message else None
        return super()._unusable_forecast(sleeve, row)

    def _is_forced(self, sleeve: Sleeve, row: int) -> bool:
        """Also where the recorded model can no longer be read."""
        if self.market.date(row) in self._variant.forced:
            return True
        return sleeve.name in self._recorded and not self._recorded[sleeve.name].is_readable(row)
