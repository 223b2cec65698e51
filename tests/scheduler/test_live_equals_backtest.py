"""A live account, restarted every day and retrained in January, against a backtest made elsewhere."""

import subprocess
import sys

import pandas as pd

import paperdesk
from paperdesk.workspace import Workspace
from tests.markets import random_closes, store
from tests.replays import Books

DAYS = ["2018-12-28", "2018-12-31", "2019-01-02", "2019-01-03"]


def test_fills_and_equity_are_identical(workspace, tmp_path):
    close = random_closes(760, 16, start="2016-01-04")
    sectors = pd.DataFrame({"symbol": close.columns, "sector": ["Energy", "Health"] * 8})
    elsewhere = Workspace(tmp_path / "elsewhere")
    store(workspace, close, fields={"open": close * 1.001}, sectors=sectors)
    store(elsewhere, close[: DAYS[-1]], fields={"open": close * 1.001}, sectors=sectors)
    options = {"settings": {"top": 4, "years": 1, "epochs": 2}, "start": DAYS[0]}

    paperdesk.create_account("own", "sector-lstm", "test", **options)
    for day in DAYS:
        subprocess.run([sys.executable, "-m", "paperdesk", "run", "--as-of", day], check=True)
    paperdesk.backtest("sector-lstm", "test", "own", home=elsewhere, **options)

    live, replayed = Books("own", workspace), Books("own", elsewhere)
    assert live.decisions["model_hash"].nunique() == 2
    for table in ("decisions", "targets", "orders", "fills"):
        pd.testing.assert_frame_equal(getattr(live, table), getattr(replayed, table), check_exact=True)
    assert live.days["equity"].tolist() == replayed.days["equity"].tolist()

    sides = live.targets.assign(long=live.targets["shares"] > 0).pivot(
        index="date", columns="security", values="long"
    )
    stayed = (sides == sides.shift()) & sides.notna()
    assert stayed.any(axis=None)
    assert not any(stayed.loc[order.date, order.security] for order in live.orders.itertuples())
