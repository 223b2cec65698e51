"""What an account's days were booked on: the versions of the data, the code and the models."""

from dataclasses import dataclass, field
from datetime import date
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Floats, read_only
from paperdesk.data.dataset import DataSet, Version
from paperdesk.engine.records import RecordedModel
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.scheduler.data_feed import only_adds_after, recent_markets
from paperdesk.scheduler.forecasting import Forecasting
from paperdesk.scheduler.plan import Plan
from paperdesk.signals.folds import forecast_rows
from paperdesk.signals.identity import edition_of
from paperdesk.signals.model import Forecaster, Model, SavedModel
from paperdesk.signals.storage import UnusableModelError, describe, load_fit, read_forecasts, verified
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.queries.comparison import Books
from paperdesk.strategies.base import Targets
from paperdesk.workspace import Workspace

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


class History:
    """Of an account with at least one day. Use it inside one transaction of the ledger."""

    def __init__(self, workspace: Workspace, ledger: Ledger, account: AccountRecord) -> None:
        self.workspace, self.ledger, self.account = workspace, ledger, account
        self.markets = recent_markets(workspace)
        self.books = Books(ledger, account)
        self._version = cache(DataSet(workspace, account.data).version)
        self.versions: dict[date, Version] = {
            day: self._version(number) for day, number in self.books.by_day("days", "data_version").items()
        }
        self.on_todays_data = Span(self._version().number, min(self.versions), max(self.versions))
        self.spans = self._spans()
        self.code = self.books.by_day("decisions", "code_version")
        self.checksums = self.books.by_day("live_days", "prices")
        self.models, self.stops = self.books.models(), self.books.stops()
        # The replays share these.
        self.findings = Findings()
        self.forecasters: dict[str, Forecaster] = {}
        self.forecasts: dict[tuple[str, int, date], Floats] = {}  # by fit, data version and day

    def market(self, span: Span) -> Market:
        return self.markets(self.account.data, span.version, span.last)

    def targets(self, view: MarketView, market: Market) -> Targets | None:
        """Those that the account recorded on the view's day."""
        if view.date not in self.code:
            return None
        recorded = self.books.weights(view.date)
        names, weights = list(recorded), np.array(list(recorded.values()), float)
        columns = np.array([market.column_of.get(name, view.width) for name in names], np.intp)
        known, kept = columns < view.width, np.isnan(weights)
        unlisted = {names[n]: float(weights[n]) for n in np.flatnonzero(~known & ~kept)}
        return Targets(columns[known & ~kept], weights[known & ~kept], columns[known & kept], unlisted)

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

    def __init__(self, plan: Plan, model: Model, history: History) -> None:
        super().__init__(model, plan.market, plan.settings, plan.workspace)
        self._data_version = plan.data_version
        self._history = history
        self._by_cutoff = {used.cutoff: used for used in reversed(history.models.values())}
        self._checked: dict[RecordedModel, tuple[SavedModel | None, str | None]] = {}
        self._stored: dict[tuple[str, str], dict[int, Floats]] = {}  # by fit and data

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
        return self._history.models.get(self._market.date(row)) or self._by_cutoff.get(self._cutoff(row))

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
        if fault:
            self._history.findings.models[self._market.date(row)] = fault
        return saved

    def _fresh(self, member: str, row: int) -> Floats:
        history, workspace, day = self._history, self._workspace, self._market.date(row)
        key = (member, self._data_version, day)
        if key not in history.forecasts:
            if member not in history.forecasters:
                fit = load_fit(workspace, describe(workspace, member))
                history.forecasters[member] = self._model.forecaster(fit)
            fresh = read_only(forecast_rows(history.forecasters[member], self._market, [row])[row])
            history.forecasts[key], stored = fresh, self._stored_for(member, row).get(row, fresh)
            if stored.shape != fresh.shape or not np.allclose(stored, fresh, _TOLERANCE, 1e-9, True):
                history.findings.forecasts[day] = (
                    f"model {member} no longer gives the forecast that is stored"
                )
        return history.forecasts[key]

    def _stored_for(self, member: str, row: int) -> dict[int, Floats]:
        """The forecasts on the version of the data that the day was booked on."""
        market, workspace = self._market, self._workspace
        data = self._history.versions.get(market.date(row), market.source).fingerprint
        if (member, data) not in self._stored:
            fit = describe(workspace, member)
            current = read_forecasts(workspace, fit, market, data, edition_of(self._model, fit))
            self._stored[member, data] = read_forecasts(workspace, fit, market, data) | current
        return self._stored[member, data]
