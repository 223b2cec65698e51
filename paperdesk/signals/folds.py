"""A model's folds: each decision's cutoff, the rows learnt from, and the job that fits and forecasts."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from datetime import date
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

import paperdesk
from paperdesk.arrays import Floats
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.class_options import check_values
from paperdesk.signals.devices import explaining_full_gpu
from paperdesk.signals.features.evaluation import keep_every_day
from paperdesk.signals.identity import digest, fold_key, model_name, settings_of, users_code
from paperdesk.signals.input_files import files_opened
from paperdesk.signals.model import Fitted, Forecaster, Model, TrainingRows
from paperdesk.signals.training import DivergedError
from paperdesk.source import file_hash
from paperdesk.workspace import Workspace, atomic_path

_MOST_BYTES_HELD = 200_000_000  # training rows beyond these are built again when their turn comes


@dataclass(frozen=True)
class Fold:
    cutoff: date
    start: date
    end: date
    key: str  # with a seed, it gives a fit's hash
    size: int  # of the training rows, in bytes


class Folds:
    """Building a fold's rows only to hash them would be most of a rerun's work, so its key is noted on disk.

    Not so for a user's model, whose rows may come from anywhere.
    """

    def __init__(self, model: Model, market: Market, workspace: Workspace) -> None:
        self._model, self._market, self._workspace = model, market, workspace
        self._folds: dict[date, Fold] = {}
        self._held: dict[Fold, TrainingRows] = {}
        self.files_read: set[str] = set()  # by a user's model, in building its rows

    def cutoff(self, row: int) -> date:
        day = self._market.date(row)
        cutoff = self._model.cutoff(day)
        if cutoff > day:
            raise InputError(
                f"The model for {day} would learn from data up to {cutoff}, which is look-ahead. "
                f"Start on or after {cutoff}."
            )
        return cutoff

    def of_row(self, row: int) -> Fold:
        """Where there is too little history, the error names a start that would work."""
        cutoff = self.cutoff(row)
        try:
            return self.until(cutoff)
        except InputError as error:
            remedy = "No later start in this data set would work either."
            with suppress(InputError):
                if later := self.first_trainable(range(row + 1, len(self._market.dates))):
                    remedy = f"Start on or after {self._market.date(later)}."
            raise InputError(f"{error} {remedy}") from error

    def first_trainable(self, rows: Iterable[int]) -> int | None:
        """None without rows. Where none has enough history, the last failure is raised."""
        tried, failure = None, None
        for row in rows:
            try:
                if (cutoff := self.cutoff(row)) != tried:
                    tried = cutoff
                    self.until(cutoff)
                    return row
            except InputError as error:
                failure = error
        if failure:
            raise failure
        return None

    def training_rows(self, fold: Fold) -> TrainingRows:
        return self._held.get(fold) or self._build(fold.cutoff)

    def done(self, fold: Fold) -> None:
        """Its fits exist, so its rows are not needed, now or in a rerun."""
        self._held.pop(fold, None)
        if (note := self._note(fold.cutoff)) and self._noted(fold.cutoff) != fold:
            with suppress(OSError), atomic_path(note) as scratch:  # a full disk only costs time
                scratch.write_text(json.dumps(astuple(fold), default=str))

    def until(self, cutoff: date) -> Fold:
        if cutoff not in self._folds:
            self._folds[cutoff] = self._noted(cutoff) or self._hashed(cutoff)
        return self._folds[cutoff]

    def _hashed(self, cutoff: date) -> Fold:
        rows = self._build(cutoff)
        size = sum(values.nbytes for values in rows.arrays.values())
        fold = Fold(cutoff, rows.start, rows.end, fold_key(self._model, cutoff, rows), size)
        if not self._held or sum(held.size for held in self._held) + size < _MOST_BYTES_HELD:
            self._held[fold] = rows
        return fold

    def _build(self, cutoff: date) -> TrainingRows:
        row = self._market.row(cutoff)
        if row < 0:
            raise InputError(
                f"Training needs prices up to {cutoff}, but the data starts on {self._market.date(0)}."
            )
        check_values(self._model)
        keep_every_day(self._market)
        is_users = bool(users_code(self._model))
        with files_opened(is_users) as opened:
            rows = self._model.training_rows(MarketView(self._market, row, trusted=not is_users))
        self.files_read |= opened
        return rows

    def _noted(self, cutoff: date) -> Fold | None:
        if note := self._note(cutoff):
            with suppress(OSError, ValueError, TypeError):  # a lost or damaged note is made again
                _, start, end, key, size = json.loads(note.read_bytes())
                return Fold(cutoff, date.fromisoformat(start), date.fromisoformat(end), key, size)
        return None

    def _note(self, cutoff: date) -> Path | None:
        model, market = self._model, self._market
        if users_code(model):
            return None
        data = market.fingerprint, min(cutoff, market.until or cutoff)
        name = digest(built_in_code(), type(model), model.version, settings_of(model), data, cutoff)
        return self._workspace.forecasts / "folds" / f"{name}.json"


@cache
def built_in_code() -> str:
    return file_hash(*sorted(Path(paperdesk.__file__).parent.rglob("*.py")))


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
            if fault := score_fault(forecast.reshape(len(forecast), -1)[:, 0], job.model.ties_allowed):
                faults.append(fault)
                continue
        return replace(fitted, details={**fitted.details, "discarded_fits": faults}), forecaster
    raise PaperdeskError(
        f"The {model_name(job.model)} model trained up to {job.cutoff} was refused after {ATTEMPTS} seeds: "
        f"{faults[-1]}. Change its settings, or check the data with `paperdesk data check`."
    )
