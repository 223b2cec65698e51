"""A model's folds: each decision's cutoff, and the rows that are learnt from."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass
from datetime import date
from functools import cache
from pathlib import Path

import paperdesk
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.class_options import check_values
from paperdesk.signals.features.evaluation import keep_every_day
from paperdesk.signals.identity import digest, fold_key, settings_of, users_code
from paperdesk.signals.input_files import files_opened
from paperdesk.signals.model import Model, TrainingRows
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
