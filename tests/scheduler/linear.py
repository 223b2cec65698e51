"""Strategies whose models rank stocks and train in a moment."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from paperdesk import ModelRanking, NetworkModel
from paperdesk.signals.model import Fitted, Model, TrainingRows


@dataclass(frozen=True)
class SlopeModel(Model):
    """Regresses a day's return on that of `lag` days before, each month. It holds the last third out."""

    name = "slope"
    default_label = "close"

    lag: int = 1
    horizon: int = 1
    fails: bool = False

    def cutoff(self, decision):
        return decision.replace(day=1) - timedelta(1)

    def validation_rows(self, periods):
        return len(periods) // 3

    def training_rows(self, view):
        return TrainingRows(view.dates[0].item(), view.date, {"returns": view.array("returns")[1:].copy()})

    def fit(self, rows, seed, device):
        if self.fails:
            raise MemoryError("out of memory")
        returns = rows.arrays["returns"][: len(rows.arrays["returns"]) * 2 // 3 + 1 - self.horizon]
        before, after = returns[: -self.lag], returns[self.lag :]
        return Fitted(
            {"slope": np.array([np.nansum(before * after) / np.nansum(before**2) + seed / 1e15])}, {}
        )

    def forecaster(self, fitted):
        slope = fitted.tensors["slope"][0]
        return lambda view: slope * view.array("returns", self.lag)[0]


class Slope(ModelRanking):
    top: int = 2
    lag: int = 1
    days: int = 1
    fails: bool = False
    ensemble: int = 1

    def model(self):
        return SlopeModel(self.lag, self.days, self.fails, seeds=self.ensemble)


class LinearNetwork(NetworkModel):
    task = "regress"

    def training_rows(self, view):
        return TrainingRows(view.date, view.date, {})  # from which nothing can be fitted

    def cutoff(self, decision):
        return decision.replace(day=1) - timedelta(1)

    def features(self, view):
        return view.array("returns", 2).T

    def network(self, shape):
        from torch import nn

        return nn.Linear(shape[0], 1)


class Linear(ModelRanking):
    top: int = 1

    def model(self):
        return LinearNetwork()
