"""A strategy with a model that trains in a millisecond, each month, and can be told to go wrong."""

import os
import signal
import time
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from paperdesk import ModelRanking
from paperdesk.signals.model import Fitted, Model, TrainingRows


@dataclass(frozen=True)
class TinyModel(Model):
    name = "tiny"
    cross_sectional = False

    fails_from: date = date.max
    blind_on: date = date.max
    dies_from: date = date.max
    hangs: bool = False

    def cutoff(self, decision):
        return decision.replace(day=1) - timedelta(1)

    def training_rows(self, view):
        return TrainingRows(view.dates[0].item(), view.date, {"returns": view.array("returns", 5).copy()})

    def fit(self, rows, seed, device):
        if self.hangs:
            print("Fitting for an hour", flush=True)
            time.sleep(3600)
        if rows.end >= self.dies_from:
            os.kill(os.getpid(), signal.SIGKILL)
        if rows.end >= self.fails_from:
            raise MemoryError("out of memory")
        return Fitted({"level": np.array([np.nanmean(rows.arrays["returns"]) + seed / 1e3])}, {})

    def forecaster(self, fitted):
        def forecast(view):
            distance = abs(view.array("returns", 1)[0] - fitted.tensors["level"][0])
            return distance * np.nan if view.date == self.blind_on else distance

        return forecast


class Tiny(ModelRanking):
    top: int = 2
    fails_from: date = date.max
    blind_on: date = date.max
    dies_from: date = date.max
    hangs: bool = False
    ensemble: int = 1

    def model(self):
        return TinyModel(self.fails_from, self.blind_on, self.dies_from, self.hangs, seeds=self.ensemble)
