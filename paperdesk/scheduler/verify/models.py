"""Forecasts made afresh from each day's recorded model, and compared with the stored ones."""

import numpy as np

from paperdesk.arrays import Floats, read_only
from paperdesk.engine.records import RecordedModel
from paperdesk.scheduler.forecasting import Forecasting
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.verify.history import History
from paperdesk.signals.folds import forecast_rows
from paperdesk.signals.identity import edition_of
from paperdesk.signals.model import Model, SavedModel
from paperdesk.signals.storage import UnusableModelError, describe, load_fit, read_forecasts, verified

_TOLERANCE = 1e-5  # of a forecast, which another processor may round differently


class RecordedModels(Forecasting):
    def __init__(self, plan: Plan, model: Model, history: History) -> None:
        super().__init__(model, plan.market, plan.settings, plan.workspace)
        self._data_version = plan.data_version
        self._history = history
        self._by_cutoff = {own.cutoff: own for own in reversed(history.models.values())}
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
