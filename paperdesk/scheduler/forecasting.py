"""Which model is in force for an account on each day, and its forecast."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from itertools import groupby

from paperdesk import watchdog
from paperdesk.arrays import Floats
from paperdesk.engine.gates import ModelTooOldError
from paperdesk.engine.records import ModelState, RecordedModel
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import PaperdeskError
from paperdesk.market.market import Market
from paperdesk.scheduler.failures import describe_error
from paperdesk.signals.model import Model, SavedModel
from paperdesk.signals.skill import Estimate, on_validation
from paperdesk.signals.storage import UnusableModelError, describe, joint_checksum, load_fit, verified
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.signals.workers import LostWorkerError
from paperdesk.source import enter_code_of, inside_code_of
from paperdesk.strategies.blend import Part
from paperdesk.workspace import Workspace


def look_ahead(fit: SavedModel, day: date) -> str | None:
    """Why the fit may not decide at that day's close, if it has learnt from a later one."""
    if fit.learnt_until <= day:
        return None
    return f"Model {fit.hash} learnt from data up to {fit.learnt_until}, so to use it on {day} is look-ahead"


class Forecasting:
    """An account keeps a model until the next cutoff, whatever revisions or upgrades come between.

    A fit that a person chose comes first. Where retraining fails, the last good fit goes on for
    `model_grace` days more, with the model that made it.
    """

    def __init__(
        self,
        model: Model,
        market: Market,
        settings: AccountSettings,
        workspace: Workspace,
        state: ModelState | None = None,
        jobs: int | None = 1,
        part: Part | None = None,
    ) -> None:
        self._part = part
        # A step that ends a worker is known by its name, so no two sleeves may share one.
        self._whose = f" for sleeve {part.name!r}" if part and part.name else ""
        self._settings, self._workspace = settings, workspace
        self._market = market
        self.model = model
        self._state = state = state or ModelState()
        self._kept = None if state.replace_from else state.last
        self._adopted: dict[RecordedModel, SavedModel] = {}
        self._scheduled: SavedModel | None = None
        self._last_used: SavedModel | None = None
        self._failures: dict[date, Exception] = {}
        self._walk = WalkForward(
            model, market, workspace, seed=settings.seed, device=settings.device, jobs=jobs
        )
        self._former_walk = state.made_by and WalkForward(state.made_by, market, workspace)

    def prepare(self, rows: Sequence[int]) -> None:
        """Train the models of those days and forecast them, ahead of the decisions."""
        self._enter_code()
        rows = [row for row in rows if not self._without_training(row)]
        folds = [(cutoff, list(fold_rows)) for cutoff, fold_rows in groupby(rows, self._cutoff)]
        if not folds:
            return
        try:
            with _training([cutoff for cutoff, _ in folds], self._whose):
                self._walk.prepare(rows)
        except OSError:
            raise
        except Exception as error:
            if isinstance(error, LostWorkerError) and not watchdog.current:
                raise  # another try would run in this process, and could end it
            if len(folds) == 1:
                self._failures[folds[0][0]] = error
                return
            for _, fold_rows in folds:  # to find which failed
                self.prepare(fold_rows)
                if folds[0][0] in self._failures and not (self._state.last or self._state.chosen):
                    raise self._failures[folds[0][0]] from None

    def forecast(self, row: int) -> tuple[SavedModel, Floats]:
        """The model in force on that day, and its forecast. Every fit that decides passes through here."""
        self._enter_code()
        saved = self._in_force(row)
        if fault := look_ahead(saved, self._market.date(row)):
            raise PaperdeskError(f"{fault}. Choose another with `paperdesk model use`.")
        self._last_used = saved
        step = f"The forecast of {self._market.date(row)}{self._whose}"
        with watchdog.limited(step, "loading"), self.code_of(saved):
            return saved, self._walk_of(saved).forecast(saved, row)

    def chosen(self, row: int) -> RecordedModel | None:
        """The fit that a person chose for that day: a pinned one, or one that no refit has overtaken."""
        chosen = self._state.chosen
        return chosen if chosen and (self._state.pinned or self._cutoff(row) <= chosen.cutoff) else None

    def maker_of(self, saved: SavedModel) -> Model:
        """The model with whose settings and code that fit forecasts."""
        return self._walk_of(saved).model

    def code_of(self, saved: SavedModel) -> AbstractContextManager[None]:
        """Within it, that model's imports find the modules that were stored with it."""
        return inside_code_of(None if self._walk_of(saved) is self._walk else self._state.made_in)

    def on_validation(self, saved: SavedModel) -> Estimate:
        """The fit's rank correlation on the days that it held out."""
        members = [load_fit(self._workspace, describe(self._workspace, member)) for member in saved.members]
        with watchdog.limited(f"Validating model {saved.hash}", "training"), self.code_of(saved):
            return on_validation(self.maker_of(saved), saved, members, self._market)

    def failure(self, row: int) -> str | None:
        """Why that day's model could not be trained, if so."""
        error = self._failures.get(self._cutoff(row))
        return None if error is None else f"Retraining failed: {describe_error(error).rstrip('.')}."

    def fault_in(self, error: Exception) -> str | None:
        """What to say of an error that it raised; None if the machine failed, and not the model."""
        if isinstance(error, OSError) or (isinstance(error, LostWorkerError) and not watchdog.current):
            return None
        return f"Its model failed: {describe_error(error).rstrip('.')}."

    def adopt(self, recorded: RecordedModel) -> SavedModel:
        """The saved model, if its weights are still those that the account decided with."""
        if recorded in self._adopted:
            return self._adopted[recorded]
        workspace = self._workspace
        saved = verified(workspace, recorded.hash)
        checksum = joint_checksum([describe(workspace, member) for member in saved.members])
        if (saved.hash, checksum) != (recorded.hash, recorded.checksum):
            raise UnusableModelError(workspace.models / recorded.hash, "not the one that the account used")
        return self._adopted.setdefault(recorded, saved)

    def first_trainable(self, rows: Sequence[int]) -> int | None:
        self._enter_code()
        return self._walk.folds.first_trainable(rows)

    def flush(self) -> None:
        self._walk.flush()
        if self._former_walk:
            self._former_walk.flush()

    def _enter_code(self) -> None:
        """Another sleeve's may have run since."""
        if self._part and self._part.name:
            enter_code_of(type(self._part.strategy))

    def _in_force(self, row: int) -> SavedModel:
        if recorded := self._without_training(row):
            return self.adopt(recorded)
        cutoff = self._cutoff(row)
        if self._scheduled is None or self._scheduled.cutoff != cutoff:
            self._scheduled = self._retrained(row, cutoff)
        return self._scheduled or self._last_good(row, cutoff)

    def _without_training(self, row: int) -> RecordedModel | None:
        kept = self._kept
        return self.chosen(row) or (kept if kept and kept.cutoff == self._cutoff(row) else None)

    def _walk_of(self, saved: SavedModel) -> WalkForward:
        last = self._state.last
        return self._former_walk if self._former_walk and last and last.hash == saved.hash else self._walk

    def _retrained(self, row: int, cutoff: date) -> SavedModel | None:
        if cutoff not in self._failures:
            try:
                with _training([cutoff], self._whose):
                    return self._walk.model_for(row)
            except OSError:
                raise
            except Exception as error:  # a user's model can raise anything
                self._failures[cutoff] = error
        return None

    def _last_good(self, row: int, cutoff: date) -> SavedModel:
        last, ended = self._state.last, self._state.replace_from
        saved = self._last_used or (self.adopt(last) if last else None)
        if saved is None:
            raise self._failures[cutoff]
        if ended and last and last.hash == saved.hash:
            first = self._market.row(ended)
        else:
            first = row
            while first and self._cutoff(first - 1) > saved.cutoff:
                first -= 1
        if (late := self._market.days[row] - self._market.days[first]) >= self._settings.model_grace:
            raise ModelTooOldError(
                f"{self.failure(row)} The last good model was due for replacement {late} days ago, "
                "which is past --model-grace."
            )
        return saved

    def _cutoff(self, row: int) -> date:
        return self.model.cutoff(self._market.date(row))


def _training(cutoffs: Sequence[date], whose: str) -> AbstractContextManager[None]:
    """If this step ends a live account's worker, the next worker finds that it raises."""
    models = f"models of {cutoffs[0]} to {cutoffs[-1]}" if cutoffs[1:] else f"model of {cutoffs[0]}"
    return watchdog.limited(f"Fitting the {models}{whose}", "training", len(cutoffs))
