"""A sector-LSTM day for 500 stocks, from a cold start, in an account's first year and in its tenth.

Each timed day arrives as a new version of the data, as a pull leaves it. The tenth-year account's earlier
days come from `reversal`, which trades as much, so that nine models need not be trained.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import paperdesk
from benchmarks.timing import PAPERDESK, print_table, run_process
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace
from tests.markets import random_closes, store

REPEATS = 3
SETTINGS = {"epochs": 1}  # the network is the default one; only its training is cut short
CASES = {"first year": "4 years", "first year, long data": "13 years", "tenth year": "13 years"}


def add_days(workspace: Workspace, name: str, close: pd.DataFrame, **tables: pd.DataFrame) -> None:
    quarterly = (close.index.day_of_year.to_numpy()[:, None] + np.arange(close.shape[1])) % 91 == 0
    fields = {"open": close * 1.001, "dividend": close * 0.004 * quarterly}
    store(workspace, close, name, "raw", fields, **tables)


def give_a_past(workspace: Workspace, name: str, data: str, start: str) -> None:
    paperdesk.backtest("reversal", data, "past", start=start, cash=1e8, home=workspace)
    stored = paperdesk.account(name, home=workspace).record.settings | {"start": start, "cash": 1e8}
    with Ledger.open(workspace) as ledger:
        ledger.execute("DELETE FROM accounts WHERE name = ?", [name])
        ledger.execute(
            """UPDATE accounts SET name = ?, kind = 'live', status = 'active', strategy = 'sector-lstm',
               settings = ? WHERE name = 'past'""",
            [name, json.dumps(stored)],
        )


def main() -> None:
    close = random_closes(3300, 500, start="2011-01-03")[:"2023-12-15"]
    sectors = pd.DataFrame({"symbol": close.columns, "sector": [f"Sector {n % 11}" for n in range(500)]})
    history, days = close[: -REPEATS - 1], close.index[-REPEATS - 1 :]
    data = {"4 years": "short", "13 years": "long"}
    rows = []
    with TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        add_days(workspace, "short", history["2019-09":], sectors=sectors)
        add_days(workspace, "long", history, sectors=sectors)
        for case, span in CASES.items():
            paperdesk.create_account(case, "sector-lstm", data[span], settings=SETTINGS, home=workspace)
        give_a_past(workspace, "tenth year", "long", "2014-01-02")
        for day in days:
            for name in data.values():
                add_days(workspace, name, close[day:day])
            if day == days[0]:  # trains
                assert paperdesk.run_once(day, home=workspace)["error"].isna().all()
                continue
            for case in CASES:
                for forecasts in workspace.forecasts.glob("*/*/*.parquet"):  # or accounts would share them
                    forecasts.unlink()
                command = [*PAPERDESK, "run", "--as-of", day.date(), "--account", case]
                before = sum(os.times()[2:4])
                seconds = run_process(command, workspace.root).seconds
                rows.append((case, CASES[case], seconds, sum(os.times()[2:4]) - before))
    table = pd.DataFrame(rows, columns=["account", "data", "seconds", "cpu_seconds"])
    print_table(table.groupby("account", as_index=False).min().to_dict("records"))


if __name__ == "__main__":
    main()
