"""A workspace with an account of each kind, some with names that must stay text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import paperdesk
from paperdesk.signals.model import Fitted, Model, TrainingRows
from tests.markets import store
from tests.signals.planted import planted_closes

SCRIPT = "<script>alert(1)</script>"
DROP = "'; DROP TABLE fills; --"
FORMULA = "=1+1/../?a&b#c"
LINK = '<a href="https://example.com">x</a></script><img src=x onerror=alert(1)>'
HOSTILE = (SCRIPT, DROP, FORMULA)


@dataclass(frozen=True)
class Reversing(Model):
    def training_rows(self, view):
        return TrainingRows(view.date, view.date, {"returns": view.array("returns", 5)})

    def fit(self, rows, seed, device):
        return Fitted(
            {"shift": np.array([seed / 2**32])}, {"train_loss": [3, 2, 1], "validation_loss": [3, 2.5, 2.6]}
        )

    def forecaster(self, fitted):
        return lambda view: fitted.tensors["shift"] - view.array("returns", 1)[0]


class Modelled(paperdesk.ModelRanking):
    top: int = 3
    ensemble: int = 1

    def model(self):
        return Reversing(seeds=self.ensemble)


def closes():
    prices = planted_closes(560, 20, reversal=0.3)
    return prices.set_axis([*(name.upper() for name in HOSTILE), *prices.columns[3:]], axis=1)


def build(home):
    prices = closes()
    store(
        home,
        prices,
        sectors=pd.DataFrame({"symbol": prices.columns, "sector": np.resize([LINK, "Banks"], 20)}),
    )
    paperdesk.backtest(Modelled, "test", SCRIPT, start="2016-01-01", home=home)
    paperdesk.backtest(
        "reversal", "test", DROP, settings={"top": 3}, fill="same-close", cost="5bps", home=home
    )
    paperdesk.create_account(FORMULA, Modelled, "test", start="2017-02-01", home=home)
    paperdesk.run_once("2017-02-28", home=home)
    paperdesk.create_account("new", "momentum", "test", home=home)
