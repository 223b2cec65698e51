"""Watching a live model's forecasts come true, a day at a time, from the latest rows of the ledger."""

import json
from datetime import date
from math import isnan, nan
from typing import Any

import numpy as np

from paperdesk.engine.handler import DayHandler
from paperdesk.engine.records import Journal
from paperdesk.market.market import Market
from paperdesk.scheduler.changes import changes_by
from paperdesk.scheduler.failures import log_error
from paperdesk.scheduler.forecasting import Forecasting
from paperdesk.scheduler.model_state import alters_model, concerning
from paperdesk.scheduler.model_status import fallen_notice, in_words, is_blank, whose
from paperdesk.signals import skill
from paperdesk.signals.model import SavedModel, scores_in
from paperdesk.signals.skill import Estimate
from paperdesk.store.accounts import AccountRecord
from paperdesk.store.ledger import Ledger
from paperdesk.store.models import SkillRows

_MOST_PENDING = 260  # forecasts whose returns are still to come: a year's horizon, decided daily


def watch_skill(
    ledger: Ledger, account: AccountRecord, handler: DayHandler, row: int, journal: Journal
) -> "list[SkillWatch]":
    """Once the day is processed, and before it is written. One for each model that ranks stocks."""
    day, watches = handler.market.date(row), []
    for sleeve in handler.sleeves:
        if isinstance(forecasting := sleeve.forecasts, Forecasting) and forecasting.model.cross_sectional:
            changes = concerning(changes_by(ledger, account, day), sleeve.name)
            changed_on = max((c.applied_on or day for c in changes if alters_model(c)), default=date.min)
            rows = SkillRows(ledger, account.id, sleeve.name)
            decided = bool(journal.decisions_of(sleeve.name))
            watches.append(SkillWatch(rows, forecasting, handler.market, row, decided, changed_on))
    return watches


class SkillWatch:
    """One day of one model. Making it does the work, so that `write` is all that the transaction waits for.

    Forecasts are pooled over scheduled refits, which alone give too few. The count starts afresh when a
    person changes the fit.
    """

    def __init__(
        self,
        rows: SkillRows,
        forecasting: Forecasting,
        market: Market,
        row: int,
        decided: bool,
        changed_on: date,
    ) -> None:
        self._rows, self._forecasting, self._market, self._row = rows, forecasting, market, row
        self._day = market.date(row)
        self._forecasts = rows.forecasts(skill.WINDOW + _MOST_PENDING)
        self._changed = [forecast for forecast in self._forecasts if self._realise(forecast)]
        if decided:
            self._forecasts.append(self._todays(changed_on))
            self._changed.append(self._forecasts[-1])
        before = rows.skill()
        self._was_fallen = bool(before and before["fallen"])
        self._skill = self._measure() if self._forecasts else None

    def write(self, news: dict[str, str]) -> None:
        """Inside the day's transaction. It adds to the summary and, on the day that skill falls, an alert."""
        for forecast in self._changed:
            self._rows.save_forecast(forecast)
        if self._skill:
            self._rows.save_skill(self._day, self._skill)
        if self._skill and self._skill["forecasts"]:
            news["summary"] += f" {whose(self._rows.sleeve)} rank correlation is {in_words(self._skill)}."
            if self._skill["fallen"] and not self._was_fallen:
                news["skill"] = (
                    f"{news.get('skill', '')} {fallen_notice(self._skill, self._rows.sleeve)}".lstrip()
                )

    def _end(self, forecast: dict[str, Any]) -> tuple[int, int | None]:
        start = self._market.row(date.fromisoformat(forecast["date"]))
        return start, skill.label_end(self._forecasting.model, self._market, start, self._row)

    def _realise(self, forecast: dict[str, Any]) -> bool:
        if forecast["scores"] is None:
            return False
        start, end = self._end(forecast)
        if end is None:
            return False
        stored = json.loads(forecast["scores"])
        scores = np.array([stored.get(security, nan) for security in self._market.securities.tolist()])
        correlation = skill.rank_correlation(scores, self._forecasting.model, self._market, start, end)
        forecast.update(scores=None, rank_correlation=correlation)
        return True

    def _todays(self, changed_on: date) -> dict[str, Any]:
        fit, forecast = self._forecasting.forecast(self._row)
        last = self._forecasts[-1] if self._forecasts else None
        counted_from = last["counted_from"] if last else str(self._day)
        if last and last["model_hash"] == fit.hash:
            validation = last["validation"], last["validation_error"]
        else:
            validation = self._on_validation(fit)
            if last and str(changed_on) > last["date"]:
                counted_from = str(self._day)
        scores = zip(self._market.securities.tolist(), scores_in(forecast).tolist(), strict=False)
        return {
            "date": str(self._day),
            "model_hash": fit.hash,
            "counted_from": counted_from,
            "validation": validation[0],
            "validation_error": validation[1],
            "scores": json.dumps({security: score for security, score in scores if not isnan(score)}),
            "rank_correlation": None,
        }

    def _on_validation(self, fit: SavedModel) -> Estimate:
        try:
            return self._forecasting.on_validation(fit)
        except Exception as error:  # a figure for the record must not stop the trading
            log_error(f"Model {fit.hash} could not be scored on its validation days", error)
            return Estimate()

    def _measure(self) -> dict[str, Any]:
        latest = self._forecasts[-1]
        counted = [
            forecast
            for forecast in self._forecasts
            if forecast["counted_from"] == latest["counted_from"]
            and not is_blank(forecast["rank_correlation"])
        ][-skill.WINDOW :]
        spans = [(start, end or self._row) for start, end in map(self._end, counted)]
        overlapping = skill.overlap(*zip(*spans, strict=True)) if spans else 1
        live = skill.estimate(np.array([forecast["rank_correlation"] for forecast in counted]), overlapping)
        # Each forecast is set against its own fit. Their errors are averaged, as if they all erred together.
        marks = [(forecast["validation"], forecast["validation_error"]) for forecast in counted or [latest]]
        validation = Estimate(*np.array(marks, float).mean(0).tolist())
        return {
            "forecasts": len(counted),
            "rank_ic": live.mean,
            "rank_ic_error": live.error,
            "validation_ic": validation.mean,
            "validation_ic_error": validation.error,
            "fallen": skill.has_fallen(live, validation, len(counted) / overlapping, self._was_fallen),
        }
