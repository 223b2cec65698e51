"""Which fit is in force on each day, and its forecasts. Neither is computed twice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Floats, read_only
from paperdesk.dates import timestamp
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.signals.class_options import check_declared
from paperdesk.signals.devices import DEVICES
from paperdesk.signals.folds import Fold, Folds
from paperdesk.signals.identity import (
    CODE,
    code_of,
    digest,
    edition_of,
    files_of,
    model_name,
    settings_of,
    users_code,
)
from paperdesk.signals.input_files import INPUT_FILES, changed_files, content_hashes
from paperdesk.signals.jobs import Job, Outcome, forecast_rows
from paperdesk.signals.model import Forecaster, Model, SavedModel
from paperdesk.signals.placement import placed_outcomes
from paperdesk.signals.storage import (
    UnusableModelError,
    describe,
    load_fit,
    read_forecasts,
    save_ensemble,
    save_fit,
    stored_days,
    verified,
    write_forecasts,
)
from paperdesk.workspace import Workspace

_HEAVY_BYTES = 500_000  # of training rows a fold
_HEAVY_SCORES = 500_000


class _Pending(NamedTuple):
    """One member's work: its fit, unless that is saved, and the forecasts of these rows."""

    fold: Fold
    seed: int
    rows: list[int]


class WalkForward:
    """An ensemble's members have the seeds `seed`, `seed` + 1, ..., and are the fits of those single runs.

    A user's model may read anything as it forecasts, so it is never given the forecasts of an earlier run.
    """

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
        self.device, self.jobs = device, jobs
        self.seeds = range(seed, seed + model.seeds)
        self.folds = Folds(model, market, workspace)
        self._in_force: dict[date, SavedModel] = {}
        self._fits: dict[str, SavedModel] = {}
        self._forecasters: dict[str, Forecaster] = {}
        self._forecasts: dict[str, dict[int, Floats]] = {}
        self._unsaved: dict[str, dict[int, Floats]] = defaultdict(dict)
        self._members: dict[tuple[str, int], str] = {}
        self._is_users = bool(users_code(model))
        self._forecast_here: dict[str, set[int]] = defaultdict(set)  # the rows of each member

    def prepare(self, rows: Sequence[int], seeds: Sequence[int] | None = None) -> None:
        """Fit and forecast all that these decision rows lack, saving each fold as it finishes.

        `seeds` limits that to some of an ensemble's members.
        """
        by_cutoff: dict[date, list[int]] = defaultdict(list)
        for row in sorted(map(int, rows)):
            by_cutoff[self.folds.cutoff(row)].append(row)
        self._complete(
            ((self.folds.of_row(days[0]), days) for days in by_cutoff.values()), seeds or self.seeds
        )

    def model_for(self, row: int) -> SavedModel:
        """The fit in force for a decision on that row: found by its hash, else trained now."""
        return self.fit_until(self.folds.of_row(row).cutoff)

    def fit_until(self, cutoff: date) -> SavedModel:
        """The same for any cutoff, scheduled or not."""
        if cutoff not in self._in_force:
            fold = self.folds.until(cutoff)
            self._complete([(fold, [])], self.seeds)
            members = [self._fits[self._member(fold, seed)] for seed in self.seeds]
            self._in_force[cutoff] = save_ensemble(self.workspace, members) if members[1:] else members[0]
        return self._in_force[cutoff]

    def forecast(self, saved: SavedModel, row: int) -> Floats:
        """One row for each column of that day's view. Read-only."""
        if not self._forecasts.keys() <= set(saved.members):  # decades of a wide market would fill the memory
            self._forecasts.clear()
            self._forecasters.clear()
        forecasts = [self._member_forecast(member, row) for member in saved.members]
        return forecasts[0] if len(forecasts) == 1 else read_only(np.mean(forecasts, axis=0))

    def flush(self) -> None:
        """Store the forecasts that are new."""
        for member in list(self._unsaved):
            self._write(self._fits[member], self._unsaved[member])
            del self._unsaved[member]

    def _write(self, fit: SavedModel, forecasts: Mapping[int, Floats]) -> None:
        write_forecasts(self.workspace, fit, self.market, forecasts, edition_of(self.model, fit))
        self._forecast_here[fit.hash].update(forecasts)

    def _member(self, fold: Fold, seed: int) -> str:
        """The fit's hash. Where the files that one read have changed, their new content leads to another."""
        if (fold.key, seed) not in self._members:
            member, named = digest(fold.key, seed), files_of(self.model)
            while self._is_users and (fit := self._find(member)):
                if (now := changed_files(fit.details.get(INPUT_FILES, {}), named)) is None:
                    break
                member = digest(member, now)
            self._members[fold.key, seed] = member
        return self._members[fold.key, seed]

    def _input_files(self, outcome: Outcome) -> dict[str, dict[str, str]]:
        opened, prices = self.folds.files_read | outcome.files_read, str(self.workspace.datasets)
        files = files_of(self.model) | {file for file in opened if not file.startswith(prices)}
        return {INPUT_FILES: content_hashes(files)} if files else {}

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
            fit = self._fits[member]
            stored, made = {}, self._forecast_here[member]
            if made or not self._is_users:
                stored = read_forecasts(self.workspace, fit, self.market, edition=edition_of(self.model, fit))
            if self._is_users:
                stored = {row: stored[row] for row in made & stored.keys()}
            self._forecasts[member] = stored | self._unsaved.get(member, {})
        return self._forecasts[member]

    def _complete(self, wanted: Iterable[tuple[Fold, list[int]]], seeds: Sequence[int]) -> None:
        pending: dict[str, _Pending] = {}
        for fold, rows in wanted:
            members = {self._member(fold, seed): seed for seed in seeds}
            for member, seed in members.items():
                found = self._find(member)
                missing = self._not_stored(found, rows) if found and rows else rows
                if missing or not found:
                    pending[member] = _Pending(fold, seed, missing)
            if all(member in self._fits for member in members):
                self.folds.done(fold)
        if pending:
            self._run(pending)
            for fold in {task.fold for task in pending.values()}:
                self.folds.done(fold)

    def _not_stored(self, fit: SavedModel, rows: list[int]) -> list[int]:
        if self._is_users:
            return [row for row in rows if row not in self._forecast_here[fit.hash]]
        days = stored_days(self.workspace, fit, self.market, edition_of(self.model, fit))
        return [row for row in rows if self.market.days[row] not in days]

    def _run(self, pending: Mapping[str, _Pending]) -> None:
        largest = max(
            (task.fold.size for member, task in pending.items() if member not in self._fits), default=0
        )
        scores = sum(self.market.listed[row] for task in pending.values() for row in task.rows)
        finished = placed_outcomes(
            lambda members: self._jobs({member: pending[member] for member in members}),
            list(pending),
            self.market,
            1 if self.jobs is None and self.model.threaded else self.jobs,
            heavy=largest > _HEAVY_BYTES or scores > _HEAVY_SCORES or self.jobs is not None,
            action="Training" if largest else "Forecasting with",
            name=model_name(self.model),
        )
        for outcome in finished:
            self._store(outcome, pending[outcome.hash])

    def _jobs(self, pending: Mapping[str, _Pending]) -> Iterator[Job]:
        rows_of = lru_cache(maxsize=1)(self.folds.training_rows)  # an ensemble's members follow each other
        for member, (fold, seed, rows) in pending.items():
            saved = self._fits.get(member)
            start_from = load_fit(self.workspace, saved) if saved else rows_of(fold)
            yield Job(member, self.model, fold.cutoff, seed, self.device, start_from, rows)

    def _store(self, outcome: Outcome, asked: _Pending) -> None:
        if outcome.fitted:
            saved = SavedModel(
                hash=outcome.hash,
                name=model_name(self.model),
                cutoff=asked.fold.cutoff,
                train_start=asked.fold.start,
                train_end=asked.fold.end,
                seed=asked.seed,
                settings=settings_of(self.model),
                details={**outcome.fitted.details, CODE: code_of(self.model), **self._input_files(outcome)},
                checksum="",
                trained_at=timestamp(),
                seconds=outcome.seconds,
                device=outcome.fitted.details.get("device", "cpu"),
            )
            self._fits[outcome.hash] = save_fit(self.workspace, saved, outcome.fitted)
        if outcome.forecasts:
            self._write(self._fits[outcome.hash], outcome.forecasts)
            self._forecasts.pop(outcome.hash, None)

    def _member_forecast(self, member: str, row: int) -> Floats:
        if row not in self._known(member):
            if member not in self._forecasters:
                self._forecasters[member] = self.model.forecaster(
                    load_fit(self.workspace, self._fits[member])
                )
            forecast = read_only(forecast_rows(self._forecasters[member], self.market, [row])[row])
            self._forecasts[member][row] = self._unsaved[member][row] = forecast
        return self._forecasts[member][row]
