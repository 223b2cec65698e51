"""Which fit is in force on each day, and its forecasts. Neither is computed twice."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

import numpy as np

from paperdesk.arrays import Floats, read_only
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.progress import track
from paperdesk.signals.cluster import current_cluster
from paperdesk.signals.devices import DEVICES
from paperdesk.signals.fitting import Job, Outcome, forecast_rows, run
from paperdesk.signals.forecasts import read_forecasts, stored_forecasts, write_forecasts
from paperdesk.signals.identity import check_declared, digest, fold_key, model_name, settings_of
from paperdesk.signals.model import Forecaster, Model, SavedModel, TrainingRows
from paperdesk.signals.saved import (
    UnusableModelError,
    describe,
    load_fit,
    save_description,
    save_fit,
    verified,
)
from paperdesk.signals.workers import outcomes
from paperdesk.workspace import Workspace

__all__ = ["WalkForward", "stored_forecasts"]

_MOST_BYTES_HELD = 200_000_000  # training rows beyond these are built again when their turn comes
_HEAVY_BYTES = 500_000  # of training rows a fold
_HEAVY_SCORES = 500_000
_TORCH_IMPORT_SECONDS = 3.0


@dataclass(frozen=True)
class _Fold:
    cutoff: date
    start: date
    end: date
    size: int
    seeds: Mapping[str, int]  # by each member's hash


class WalkForward:
    """An ensemble's members have the seeds `seed`, `seed` + 1, ..., and are the fits of those single runs."""

    def __init__(
        self,
        model: Model,
        market: Market,
        workspace: Workspace,
        *,
        seed: int = 0,
        device: str = "auto",
        jobs: int | None = None,
    ) -> None:
        if device not in DEVICES:
            raise unknown_name("device", device, DEVICES)
        if seed < 0 or model.seeds < 1:
            raise InputError("The seed must be 0 or more, and an ensemble needs at least 1 member.")
        check_declared(model)
        self.model, self.market, self.workspace = model, market, workspace
        self.seed, self.device, self.jobs = seed, device, jobs
        self._folds: dict[date, _Fold] = {}
        self._held_rows: dict[date, TrainingRows] = {}
        self._in_force: dict[date, SavedModel] = {}
        self._fits: dict[str, SavedModel] = {}
        self._forecasters: dict[str, Forecaster] = {}
        self._forecasts: dict[str, dict[int, Floats]] = {}
        self._unsaved: dict[str, dict[int, Floats]] = defaultdict(dict)

    def prepare(self, rows: Sequence[int]) -> None:
        """Fit and forecast all that these decision rows lack, saving each fold as it finishes."""
        by_cutoff: dict[date, list[int]] = defaultdict(list)
        for row in sorted(map(int, rows)):
            by_cutoff[self._cutoff(row)].append(row)
        self._complete({self._fold(own[0]).cutoff: own for own in by_cutoff.values()})

    def model_for(self, row: int) -> SavedModel:
        """The fit in force for a decision on that row: found by its hash, else trained now."""
        cutoff = self._cutoff(row)
        if cutoff not in self._in_force:
            fold = self._fold(row)
            self._complete({cutoff: []})
            members = [self._fits[own] for own in fold.seeds]
            self._in_force[cutoff] = members[0] if len(members) == 1 else self._ensemble(members)
        return self._in_force[cutoff]

    def adopt(self, hash: str) -> SavedModel:
        """A live account's recorded model, whatever the data says now."""
        return verified(self.workspace, hash)

    def forecast(self, saved: SavedModel, row: int) -> Floats:
        """One row for each column of that day's view. Read-only."""
        forecasts = [self._member_forecast(own, row) for own in saved.members]
        return forecasts[0] if len(forecasts) == 1 else read_only(np.mean(forecasts, axis=0))

    def flush(self) -> None:
        """Store the forecasts that are new."""
        for member in list(self._unsaved):
            write_forecasts(self.workspace, self._fits[member], self.market, self._unsaved[member])
            del self._unsaved[member]

    def _cutoff(self, row: int) -> date:
        day = self.market.date(row)
        cutoff = self.model.cutoff(day)
        if cutoff > day:
            raise InputError(
                f"The model for {day} would learn from data up to {cutoff}, which is look-ahead. "
                f"Start on or after {cutoff}."
            )
        return cutoff

    def _training_rows(self, cutoff: date) -> TrainingRows:
        if cutoff in self._held_rows:
            return self._held_rows[cutoff]
        row = self.market.row(cutoff)
        if row < 0:
            raise InputError(
                f"Training needs prices up to {cutoff}, but the data starts on {self.market.date(0)}."
            )
        return self.model.training_rows(MarketView(self.market, row))

    def _fold(self, row: int) -> _Fold:
        cutoff = self._cutoff(row)
        if cutoff not in self._folds:
            try:
                rows = self._training_rows(cutoff)
            except InputError as error:
                raise InputError(f"{error} {self._remedy(row)}".strip()) from error
            key = fold_key(self.model, cutoff, rows)
            seeds = {digest(key, own): own for own in range(self.seed, self.seed + self.model.seeds)}
            size = sum(values.nbytes for values in rows.arrays.values())
            self._folds[cutoff] = _Fold(cutoff, rows.start, rows.end, size, seeds)
            held = sum(self._folds[own].size for own in self._held_rows)
            if not all(map(self._find, seeds)) and (not held or held + size < _MOST_BYTES_HELD):
                self._held_rows[cutoff] = rows
        return self._folds[cutoff]

    def _remedy(self, failed_row: int) -> str:
        tried = self._cutoff(failed_row)
        for row in range(failed_row + 1, len(self.market.dates)):
            cutoff = self.model.cutoff(self.market.date(row))
            if cutoff != tried:
                tried = cutoff
                with suppress(InputError):
                    self._training_rows(cutoff)
                    return f"Start on or after {self.market.date(row)}."
        return "No later start in this data set would work: add earlier history, or change the model."

    def _find(self, member: str) -> SavedModel | None:
        """A damaged fit counts as missing here, since it can be made again."""
        if member not in self._fits:
            with suppress(UnusableModelError):
                self._fits[member] = verified(self.workspace, member)
        return self._fits.get(member)

    def _known(self, member: str) -> dict[int, Floats]:
        if member not in self._forecasts:
            if member not in self._fits:
                self._fits[member] = describe(self.workspace, member)
            self._forecasts[member] = read_forecasts(self.workspace, self._fits[member], self.market)
        return self._forecasts[member]

    def _complete(self, wanted: Mapping[date, list[int]]) -> None:
        lacking: dict[str, tuple[_Fold, list[int]]] = {}
        for cutoff, rows in wanted.items():
            for member in self._folds[cutoff].seeds:
                found = self._find(member)
                missing = [row for row in rows if row not in self._known(member)] if found else rows
                if missing or not found:
                    lacking[member] = self._folds[cutoff], missing
        if not lacking:
            return
        largest = max((fold.size for own, (fold, _) in lacking.items() if own not in self._fits), default=0)
        scores = sum(self.market.listed[row] for _, rows in lacking.values() for row in rows)
        heavy = largest > _HEAVY_BYTES or scores > _HEAVY_SCORES
        finished = outcomes(
            run,
            self._jobs(lacking),
            len(lacking),
            self.market,
            self.jobs,
            current_cluster.get(),
            heavy=heavy or self.jobs is not None,
            import_seconds=_TORCH_IMPORT_SECONDS,
        )
        action = "Training" if largest else "Forecasting with"
        for outcome in track(finished, f"{action} {model_name(self.model)}", len(lacking)):
            self._keep(outcome, lacking[outcome.hash][0])
        self._held_rows.clear()

    def _jobs(self, lacking: Mapping[str, tuple[_Fold, list[int]]]) -> Iterator[Job]:
        for member, (fold, rows) in lacking.items():
            saved = self._fits.get(member)
            start_from = load_fit(self.workspace, saved) if saved else self._training_rows(fold.cutoff)
            yield Job(member, self.model, fold.cutoff, fold.seeds[member], self.device, start_from, rows)

    def _keep(self, outcome: Outcome, fold: _Fold) -> None:
        if outcome.fitted:
            saved = SavedModel(
                hash=outcome.hash,
                name=model_name(self.model),
                cutoff=fold.cutoff,
                train_start=fold.start,
                train_end=fold.end,
                seed=fold.seeds[outcome.hash],
                settings=settings_of(self.model),
                details=outcome.fitted.details,
                checksum="",
                trained_at=datetime.now(UTC).isoformat(timespec="seconds"),
                seconds=outcome.seconds,
                device=outcome.fitted.details.get("device", "cpu"),
            )
            self._fits[outcome.hash] = save_fit(self.workspace, saved, outcome.fitted)
        self._remember(outcome.hash, outcome.forecasts)
        self.flush()

    def _remember(self, member: str, forecasts: Mapping[int, Floats]) -> None:
        for row, forecast in forecasts.items():
            self._known(member)[row] = self._unsaved[member][row] = read_only(forecast)

    def _member_forecast(self, member: str, row: int) -> Floats:
        if row not in self._known(member):
            if member not in self._forecasters:
                self._forecasters[member] = self.model.forecaster(
                    load_fit(self.workspace, self._fits[member])
                )
            self._remember(member, forecast_rows(self._forecasters[member], self.market, [row]))
        return self._forecasts[member][row]

    def _ensemble(self, members: Sequence[SavedModel]) -> SavedModel:
        hashes = [member.hash for member in members]
        ensemble = replace(
            members[0],
            hash=digest(hashes),
            settings={**members[0].settings, "seeds": len(members)},
            details={**members[0].details, "ensemble_of": hashes},
            checksum=digest([member.checksum for member in members]),
            trained_at=max(member.trained_at for member in members),
            seconds=sum(member.seconds for member in members),
        )
        with suppress(UnusableModelError):
            if describe(self.workspace, ensemble.hash) == ensemble:
                return ensemble
        return save_description(self.workspace, ensemble)
