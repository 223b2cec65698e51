"""What the monthly models share: when they are refitted, and which months they learn from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from paperdesk.arrays import Ints
from paperdesk.errors import InputError
from paperdesk.signals.model import Model
from paperdesk.signals.training import Training

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

_FEWEST_STEPS, _SMALLEST_BATCH = 32, 32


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
