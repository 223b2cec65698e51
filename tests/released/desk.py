"""What a user did with Paperdesk 0.2.0 (commit 32b8289), and does next. All the data is made up.

`0.2.0.zip` holds the workspace that the release wrote, the user's files, the broker's memory, the outcomes
before and after going on, and that release's tutorial and examples. It was made by
`python -m tests.released.desk 0.2.0.zip`, with this folder copied into a checkout of that commit.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_LZMA, ZipFile

import numpy as np
import pandas as pd
import pytest

import paperdesk
from tests.markets import bars, random_closes
from tests.released.story import outcome
from tests.scheduler.desks import store_world
from tests.signals.timing.economy import economy
from tests.standins import World
from tests.standins.trading import serving_trades

ROOT = Path(__file__).parents[2]
FOLDER = "/desk"  # stands for the user's folder in the stored ledger
CLOSE = random_closes(540, 8).round(2)
STOCKS = bars(CLOSE, open=CLOSE.shift().bfill(), volume=CLOSE * 0 + 20_000)
LAST_DAY = CLOSE.index[515]
ON_STOCKS = ("calm", "network", "file")
LIVE = (*ON_STOCKS, "timing", "outside")
ACCOUNTS = (*LIVE, "tested")
NETWORK = {"settings": {"years": 1, "top": 2}, "start": "2017-01-03"}
LSTM = {"settings": {"top": 2, "years": 1, "layers": 1, "hidden": 3, "epochs": 1}, "start": "2017-01-03"}
TIMING = {"learner": "nn1", "rebalance": "yearly", "candidates": 2, "ensemble": 2, "epochs": 5}


@contextmanager
def broker(monkeypatch):
    world = World(list("ABCD"), "2021-02-25", "2021-03-31", now="2021-03-01 17:00")
    with serving_trades(world, monkeypatch) as server:
        yield server


def begin(folder, server):
    from paperdesk.market.dataset import DataSet  # where that release has it

    from paperdesk.market.tables import About
    from paperdesk.workspace import Workspace

    sectors = pd.DataFrame({"symbol": CLOSE.columns, "sector": np.resize(["Energy", "Utilities"], 8)})
    paperdesk.import_data(STOCKS[STOCKS["date"] <= LAST_DAY], name="stocks", sectors=sectors)
    network = f"{folder}/examples/own_network.py"
    paperdesk.backtest(network, "stocks", "tested", jobs=1, **NETWORK)
    paperdesk.backtest("sector-lstm", "stocks", "lstm", jobs=1, **LSTM)
    paperdesk.create_account("network", network, "stocks", **NETWORK)
    calm = {"settings": {"count": 3}, "start": "2016-12-01"}  # its orders are larger than a day's volume
    paperdesk.create_account("calm", f"{folder}/examples/own_strategy.py", "stocks", cash=1e7, **calm)
    weights = _weights(folder / "weights.csv", CLOSE.index[500::7], CLOSE.columns)
    paperdesk.create_account("file", "weights", "stocks", settings=weights, start=CLOSE.index[500])
    _run(LAST_DAY, *ON_STOCKS)

    monthly = DataSet(Workspace.at(), "economy")
    monthly.publish(monthly.stage(append=economy(signal=0.01), about=About(frequency="monthly")))
    paperdesk.create_account("timing", "market-timing", "economy", settings=TIMING, start="2002-12-01")
    _run("2003-03-31", "timing")

    store_world(server.world, Workspace.at())
    weights = _weights(folder / "flips.csv", server.world.days[2:7], list("ABCD"))
    paperdesk.create_account(
        "outside", "weights", "test", settings=weights, broker="alpaca", start="2021-03-01"
    )
    _trade(
        server, "01 17:00", "02 09:31", "02 17:00"
    )  # which leaves exits at the broker, and entries planned


def go_on(server):
    paperdesk.import_data(STOCKS[STOCKS["date"] > LAST_DAY], name="stocks")
    _run(CLOSE.index[-1], *ON_STOCKS)
    _run("2003-09-30", "timing")
    _trade(server, "03 09:31", "03 17:00", "04 09:31", "04 17:00")


def move_user_files(folder, old, new):
    """The ledger names the user's files by their full paths."""
    with closing(sqlite3.connect(folder / "home" / "ledger.sqlite", isolation_level=None)) as ledger:
        for table in ("accounts", "trials"):
            ledger.execute(
                f"UPDATE {table} SET strategy = replace(strategy, :old, :new), "
                "settings = replace(settings, :old, :new)",
                {"old": str(old), "new": str(new)},
            )
        ledger.execute("VACUUM")


def _weights(file, days, symbols):
    weights = np.random.default_rng(0).uniform(-0.2, 0.2, (len(days), len(symbols))).round(2)
    pd.DataFrame(weights, days, symbols).to_csv(file)
    return {"file": file}


def _run(day, *accounts):
    for account in accounts:
        assert paperdesk.run_once(day, account=account, jobs=1)["error"].isna().all()


def _trade(server, *times):
    for time in times:
        done = paperdesk.run_once(account="outside", now=server.world.go_to(f"2021-03-{time}"), jobs=1)
        assert done["error"].isna().all(), done["error"].tolist()


def write(path):
    with TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        folder = Path(temporary)
        patch.setenv("PAPERDESK_HOME", str(folder / "home"))
        shutil.copytree(ROOT / "examples", folder / "examples")
        shutil.copy(ROOT / "docs" / "tutorial.md", folder)
        with broker(patch) as server, ZipFile(path, "w", ZIP_LZMA) as archive:
            begin(folder, server)
            move_user_files(folder, folder, FOLDER)
            for file in sorted(folder.rglob("[!.]*.*")):
                if file.suffix != ".pyc":
                    archive.write(file, file.relative_to(folder))
            move_user_files(folder, FOLDER, folder)
            archive.writestr("broker.json", json.dumps(asdict(server.account)))
            archive.writestr("before.json", json.dumps(outcome(ACCOUNTS)))
            go_on(server)
            archive.writestr("after.json", json.dumps(outcome(ACCOUNTS)))


if __name__ == "__main__":
    write(sys.argv[1])
