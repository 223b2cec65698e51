"""Planted leaks. The view hides the future, so each has to go round it."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from paperdesk import ModelRanking, Ranking
from paperdesk.signals.model import Fitted, Model, TrainingRows


class WholeSampleScaler(Ranking):
    def scores(self, view, account):
        market = view._market
        if not hasattr(type(self), "spread"):
            type(self).spread = pd.Series(np.nanstd(market.panel("returns"), axis=0), market.securities)
        return view.array("returns", 1)[0] / self.spread[view.securities].to_numpy()


class CentredAverage(Ranking):
    def scores(self, view, account):
        return (
            view._market.close[max(0, view.row - 2) : view.row + 3, : view.width].mean(axis=0)
            / view.array("close", 1)[0]
        )


class TomorrowsMembers(Ranking):
    def scores(self, view, account):
        tomorrow = view._market.members[view.row : view.row + 2, : view.width][-1]
        return np.where(tomorrow, view.array("returns", 1)[0], np.nan)


class UnreleasedMacro(Ranking):
    def scores(self, view, account):
        measured = view._market.macro.series("cpi", np.datetime64("2100-01-01"))[: str(view.date)]
        return view.array("returns", 1)[0] * (measured.iloc[-1] - measured.iloc[-2])


class Unseeded(Ranking):
    def scores(self, view, account):
        return np.random.default_rng().random(view.width)


class Seeded(Ranking):
    def scores(self, view, account):
        return np.random.default_rng(account.seed).random(view.width)


@dataclass(frozen=True, kw_only=True)
class MeanReturn(Model):
    overlap: int = 0
    cutoff_year: int = -1

    def cutoff(self, decision):
        return date(decision.year + self.cutoff_year, 12, 31)

    def training_rows(self, view):
        labels = view._market.panel("returns")[view.row - 20 : view.row + 1 + self.overlap, : view.width]
        return TrainingRows(view.date, view.date, {"labels": labels})

    def fit(self, rows, seed, device):
        return Fitted({"mean": rows.arrays["labels"].mean(axis=0)}, {})

    def forecaster(self, fitted):
        return lambda view: fitted.tensors["mean"]


@dataclass(frozen=True, kw_only=True)
class NextDaysReturn(MeanReturn):
    def training_rows(self, view):
        return TrainingRows(view.date, view.date, {"labels": view._market.panel("returns")[[view.row + 2]]})


@dataclass(frozen=True, kw_only=True)
class FitsOnlyOnce(MeanReturn):
    def cutoff(self, decision):
        return date(decision.year, decision.month, 1)

    def fit(self, rows, seed, device):
        if rows.end > date(2015, 6, 1):
            raise RuntimeError("no convergence")
        return super().fit(rows, seed, device)


class Ensemble(ModelRanking):
    def model(self):
        return MeanReturn(seeds=2)


class StaleModel(ModelRanking):
    def model(self):
        return FitsOnlyOnce()


class LabelPastTheEnd(ModelRanking):
    def model(self):
        return NextDaysReturn()


class OverlappingLabel(ModelRanking):
    def model(self):
        return MeanReturn(overlap=3)


class TrainsOnItsTestYear(ModelRanking):
    def model(self):
        return MeanReturn(cutoff_year=0)
