"""One fold's job, wherever it runs: fit, refuse a fit that ranks nothing, and forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

from paperdesk.arrays import Floats
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.devices import explaining_full_gpu
from paperdesk.signals.identity import model_name, users_code
from paperdesk.signals.input_files import files_opened
from paperdesk.signals.model import Fitted, Forecaster, Model, TrainingRows, scores_in
from paperdesk.signals.training import DivergedError

ATTEMPTS = 4
_ROUNDING = 4 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Job:
    hash: str
    model: Model
    cutoff: date
    seed: int
    device: str
    start_from: TrainingRows | Fitted
    rows: Sequence[int]  # of the market, to forecast


@dataclass(frozen=True)
class Outcome:
    hash: str
    fitted: Fitted | None  # None where the job started from a fit
    seconds: float
    forecasts: dict[int, Floats]
    files_read: set[str] = field(default_factory=set)  # by a user's model, in fitting


def run(job: Job, market: Market) -> Outcome:
    started, is_users = perf_counter(), bool(users_code(job.model))
    with files_opened(is_users) as opened:
        if isinstance(job.start_from, Fitted):
            fitted, forecaster = None, job.model.forecaster(job.start_from)
        else:
            fitted, forecaster = _checked_fit(job, job.start_from, market)
    seconds = perf_counter() - started
    return Outcome(
        job.hash, fitted, seconds, forecast_rows(forecaster, market, job.rows, not is_users), opened
    )


def forecast_rows(
    forecaster: Forecaster, market: Market, rows: Sequence[int], trusted: bool = False
) -> dict[int, Floats]:
    forecasts = {}
    with threadpool_limits(1):
        for row in rows:
            view = MarketView(market, row, trusted)
            forecast = np.array(forecaster(view), float)
            if forecast.ndim not in (1, 2) or len(forecast) != view.width:
                raise InputError(
                    f"The model's forecast for {view.date} has shape {forecast.shape}. "
                    f"Give one row for each of the view's {view.width} symbols."
                )
            forecasts[row] = forecast[:, 0] if forecast.shape[1:] == (1,) else forecast
    return forecasts


def score_fault(scores: Floats, ties_allowed: bool = False) -> str | None:
    """Why one day's scores cannot rank stocks, if they cannot. Ties matter most where the legs are."""
    ranked = np.sort(scores[~np.isnan(scores)])
    if not len(ranked) or np.isinf(ranked).any():
        return "its scores are not finite"
    differs = np.diff(ranked) > _ROUNDING * np.maximum(np.abs(ranked[1:]), np.abs(ranked[:-1]))
    leg = max(2, len(ranked) // 10)
    if ties_allowed or not len(differs):
        return None
    if min(differs.mean(), differs[:leg].mean(), differs[-leg:].mean()) < 0.5:
        return (
            f"it gives {len(ranked)} stocks only {differs.sum() + 1} distinct scores, so ties would pick them"
        )
    return None


def _checked_fit(job: Job, rows: TrainingRows, market: Market) -> tuple[Fitted, Forecaster]:
    """Judged on the cutoff's own cross-section, so that nothing later decides which fit is kept."""
    last_row = market.row(job.cutoff)
    faults: list[str] = []
    for attempt in range(ATTEMPTS):
        seed = int(np.random.SeedSequence([job.seed, job.cutoff.toordinal(), attempt]).generate_state(1)[0])
        try:
            with threadpool_limits(1), explaining_full_gpu():
                fitted = job.model.fit(rows, seed, job.device)
        except DivergedError as error:
            faults.append(str(error))
            continue
        forecaster = job.model.forecaster(fitted)
        if job.model.cross_sectional:
            forecast = forecast_rows(forecaster, market, [last_row])[last_row]
            if fault := score_fault(scores_in(forecast), job.model.ties_allowed):
                faults.append(fault)
                continue
        return replace(fitted, details={**fitted.details, "discarded_fits": faults}), forecaster
    raise PaperdeskError(
        f"The {model_name(job.model)} model trained up to {job.cutoff} was refused after {ATTEMPTS} seeds: "
        f"{faults[-1]}. Change its settings, or check the data with `paperdesk data check`."
    )
