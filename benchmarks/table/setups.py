"""Workspaces that no single command leaves."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import paperdesk
from benchmarks.table.sizes import DAY_BEFORE
from paperdesk.signals.model import Fitted, Forecaster, TrainingRows
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace


class LastWeek(paperdesk.Model):
    """Costs nothing to fit, and leaves as many forecasts to rank as a daily network."""

    def training_rows(self, view: paperdesk.MarketView) -> TrainingRows:
        return TrainingRows(view.date, view.date, {"returns": view.array("returns", 5)})

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        return Fitted({"weight": -np.ones(1)}, {"train_loss": [2.0, 1.0]})

    def forecaster(self, fitted: Fitted) -> Forecaster:
        return lambda view: fitted.tensors["weight"] * view.array("returns", 5).sum(axis=0)


class Modelled(paperdesk.ModelRanking):
    def model(self) -> LastWeek:
        return LastWeek()


def warm() -> None:
    paperdesk.backtest("reversal", "us", "warming", start="2023-12-26")
    paperdesk.delete_account("warming")


def new_account(top: int) -> None:
    paperdesk.create_account("live", "reversal", "us", settings={"top": top}, start="2023-10-02", cash=1e9)


def more_accounts(files: str, top: int, funds: int) -> None:
    """Beside the 30-year `main`: `modelled`, `live`, and `funds` more that only hold SPY throughout."""
    paperdesk.backtest(Modelled(top=top), "us", "modelled", start="2023-01-01", cash=1e9, jobs=1)
    paperdesk.create_account("live", "reversal", "us", settings={"top": top}, start="2023-12-01", cash=1e9)
    _run()
    spy = pd.read_parquet(Path(files, "closes.parquet"), columns=["date", "SPY"])
    paperdesk.import_data(spy, name="fund")
    for number in range(funds):
        paperdesk.backtest("buy-and-hold", "fund", f"fund-{number}")


def young_and_old(files: str, settings: dict[str, object]) -> None:
    """Two sector-LSTM accounts, whose next day has come as a new version of the data, as a pull leaves it.

    The old one's earlier days are `reversal`'s, which trades as much, so nine models need not be trained.
    """
    for name in ("young", "old"):
        paperdesk.create_account(name, "sector-lstm", "us", settings=settings, start="2023-12-27", cash=1e9)
    past: dict[str, Any] = {"start": "2014-01-02", "end": "2023-12-26", "cash": 1e9}
    paperdesk.backtest("reversal", "us", "past", settings={"top": settings["top"], "keep": True}, **past)
    stored = paperdesk.account("old").record.settings | {"start": past["start"]}
    paperdesk.delete_account("old", confirm=True)
    with Ledger.open(Workspace.at()) as ledger:
        ledger.execute(
            """UPDATE accounts SET name = 'old', kind = 'live', status = 'active', strategy = 'sector-lstm',
               settings = ? WHERE name = 'past'""",
            [json.dumps(stored)],
        )
    _run()
    paperdesk.import_data(Path(files, "day.parquet"), name="us")


def _run() -> None:
    for error in paperdesk.run_once(DAY_BEFORE)["error"].dropna():
        raise SystemExit(error)
