"""Takeuchi and Lee (2013): from the path of past returns to the chance of beating next month's median."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from paperdesk.arrays import Array, Floats
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import MonthlyModel, NetworkModel, check_months
from paperdesk.signals.inputs import days_months_ago, ends_month, rows_by, values_at
from paperdesk.signals.labels import above_median
from paperdesk.signals.model import TrainingRows

if TYPE_CHECKING:
    from torch.nn import Module

MONTHS = 12
LEAST_YEARS = 5


@dataclass(frozen=True, kw_only=True)
class TakeuchiModel(MonthlyModel, NetworkModel):
    name = "takeuchi"
    period = "monthly"
    least_years = LEAST_YEARS
    standardise = False  # the inputs are z-scores already, and the January flag stays as it is

    years: int = 12
    days: int = 20
    skip_months: int = 0
    min_price: float = 5.0
    pretrain: bool = False

    def features(self, view: MarketView) -> Array:
        """Cumulative monthly and daily returns, as z-scores across today's members, and the January flag."""
        columns = np.flatnonzero(view.universe)
        if view.raw_prices:  # an adjusted level depends on later splits
            columns = columns[view.array("close", 1)[0, columns] > self.min_price]
        monthly = rows_by(view, days_months_ago(view, self.skip_months + np.arange(MONTHS, -1, -1)))
        daily = view.row - np.arange(self.days, -1, -1)
        blocks = [values_at(view, "growth", rows, columns) for rows in (monthly, daily)]
        with np.errstate(divide="ignore", invalid="ignore"):
            returns = np.concatenate([growth[1:] / growth[0] - 1 for growth in blocks]).T
        whole = np.isfinite(returns).all(1)
        features = np.full((view.width, returns.shape[1] + 1), np.nan, np.float32)
        if whole.any():
            features[columns[whole], :-1] = _z_scores(returns[whole])
            features[:, -1] = _january_follows(view)
        return features

    def labels(self, returns: Floats) -> Floats:
        return returns  # `training_rows` takes the median, once it knows which stocks have inputs

    def training_rows(self, view: MarketView) -> TrainingRows:
        rows = super().training_rows(view)
        periods = rows.arrays["periods"]
        check_months(view, periods, min(self.years, LEAST_YEARS))
        months = np.split(rows.arrays["labels"], np.flatnonzero(np.diff(periods)) + 1)
        labels = np.concatenate([above_median(returns) for returns in months], dtype=np.float32)
        return replace(rows, arrays={**rows.arrays, "labels": labels})

    def network(self, shape: tuple[int, ...]) -> Module:
        from paperdesk.signals.takeuchi.network import Classifier

        return Classifier(shape[0], self.pretrain)

    def starting_network(self, inputs: Array, seed: int, device: str) -> Callable[[], Module]:
        from paperdesk.signals.takeuchi.network import Classifier, pretrained_encoder

        if not self.pretrain:
            return super().starting_network(inputs, seed, device)
        encoder = pretrained_encoder(inputs, self.training_for(len(inputs)), seed, device)
        return partial(Classifier, inputs.shape[1], True, encoder)


def _january_follows(view: MarketView) -> bool:
    """Whether most of the month from today lies in January. A monthly bar may be dated on any day."""
    return view.date.month == (12 if view.date.day > 15 or ends_month(view) else 1)


def _z_scores(values: Floats) -> Floats:
    deviation = values.std(0, ddof=min(1, len(values) - 1))
    scores: Floats = (values - values.mean(0)) / np.where(deviation > 0, deviation, 1)
    return scores
