"""What the monthly models share: counting months back from a decision, and when they are refitted."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from paperdesk.arrays import Days, Floats, Ints
from paperdesk.errors import InputError
from paperdesk.signals.model import Model
from paperdesk.signals.training import Training

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

_FEWEST_STEPS, _SMALLEST_BATCH = 32, 32


def ends_month(view: MarketView) -> bool:
    return view.row in view.month_ends()[-1:]


def days_months_ago(view: MarketView, months: ArrayLike) -> Days:
    """The same day of each earlier month; from a month's last session, each month's last day."""
    today = view.dates[-1]
    month = today.astype("M8[M]")
    earlier = month - np.asarray(months)
    days = (earlier + 1).astype("M8[D]") - 1
    if not ends_month(view):
        days = np.minimum(days, earlier + (today - month))
    no_later: Days = np.minimum(days, today)
    return no_later


def rows_by(view: MarketView, days: Days) -> Ints:
    """The last row on or before each day; -1 before the data starts."""
    return view.dates.searchsorted(days, side="right") - 1


def values_at(view: MarketView, field: str, rows: Ints, columns: Ints) -> Floats:
    """Rows by columns; NaN for a row before the data starts."""
    values: Floats = view.array(field)[np.maximum(rows, 0)][:, columns]
    values[rows < 0] = np.nan
    return values


@dataclass(frozen=True, kw_only=True)
class MonthlyModel(Model):
    """Refitted each January, or for the last time on `train_until`."""

    validation: float = 1 / 6  # the share of the months, the latest, that only chooses the epoch
    train_until: date | None = None
    training: Training = field(default_factory=partial(Training, patience=5))

    def cutoff(self, decision: date) -> date:
        if self.train_until and decision > self.train_until:
            return self.train_until
        return super().cutoff(decision)

    def validation_rows(self, periods: Ints) -> int:
        months = np.unique(periods)
        held_out = min(max(1, round(len(months) * self.validation)), len(months) - 1)
        return int((periods >= months[-held_out]).sum())

    def training_for(self, rows: int) -> Training:
        """A small market gets smaller batches, or its epochs would have too few steps to learn anything."""
        size = min(self.training.batch_size, max(_SMALLEST_BATCH, rows // _FEWEST_STEPS))
        # Larger validation batches are slower: their inputs are allocated afresh, page by page.
        return replace(self.training, batch_size=size, validation_batch_size=self.training.batch_size)


def check_months(view: MarketView, periods: Ints, years: float) -> None:
    """Membership may start long after the prices do, so it is the labelled months that count."""
    found, needed = len(np.unique(periods)), round(12 * years) - 2  # the first two give inputs, but no label
    if found < needed:
        raise InputError(
            f"Training needs {needed} months in which members have inputs and a return, "
            f"but up to {view.date} there are {found}."
        )
