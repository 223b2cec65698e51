"""A sleeve is a strategy with its schedule and model. A blend has several, and any other account has one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Protocol

from paperdesk.accounting.book import Book
from paperdesk.arrays import Floats
from paperdesk.signals.model import SavedModel
from paperdesk.strategies.base import Caps, Strategy


class Forecasts(Protocol):
    """The model in force on each day, and what it forecasts."""

    def prepare(self, rows: Sequence[int]) -> None:
        """Train and forecast ahead for those days."""

    def forecast(self, row: int) -> tuple[SavedModel, Floats]:
        """Raises ModelTooOldError where no model may be used."""

    def failure(self, row: int) -> str | None:
        """Why that day's model could not be trained, if so."""

    def fault_in(self, error: Exception) -> str | None:
        """What to say of an error that it raised; None if the machine failed, and not the model."""

    def first_trainable(self, rows: Sequence[int]) -> int | None: ...

    def flush(self) -> None:
        """Keep the forecasts made so far."""


@dataclass(slots=True)
class Sleeve:
    """A strategy with its schedule and model. An ordinary account has one, without a name."""

    name: str
    strategy: Strategy
    forecasts: Forecasts | None
    is_due: Sequence[bool]  # by row
    first_decision: date | None = None


class Allocation(NamedTuple):
    """The book, capital and limits that a sleeve decides with."""

    book: Book
    equity: float
    cash: float
    caps: Caps
    owed_since: int | None
