"""What a user did with Paperdesk 0.1.0, and does next. All the data is made up.

`0.1.0.zip` holds the workspace that the release wrote, and the outcomes that it gave before and after
going on. It was made by `python -m tests.released.story 0.1.0.zip` in a checkout of that release.
"""

import json
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_LZMA, ZipFile

import pandas as pd
import pytest

import paperdesk
from tests.markets import random_closes
from tests.standins import World, serving

CLOSE = random_closes(30, 4).round(2).rename_axis(columns="symbol").stack().rename("close").reset_index()
ACCOUNTS = ("replay", "lstm", "paused")
GRID = {"top": [1, 2]}


@contextmanager
def vendor(monkeypatch, folder):
    world = World(list("ABCDEF"), "2019-12-02", "2021-01-29", now="2021-01-04 17:00")
    world.dividend("A", "2021-01-06", 0.5)
    world.split("B", "2021-01-08", 2)
    with serving(world, monkeypatch, folder):
        yield world


def begin(world):
    paperdesk.import_data(CLOSE[:80], name="imported")
    paperdesk.import_data(CLOSE[80:100], name="imported")
    paperdesk.backtest("reversal", "imported", "replay", settings={"top": 1})
    paperdesk.sweep("reversal", "imported", GRID, jobs=1)

    paperdesk.pull_data("pulled", universe="sp500", source="alpaca", start="2019-12-02", now=world.now)
    tiny = {"top": 2, "years": 1, "layers": 1, "hidden": 3, "epochs": 1, "keep": False}
    paperdesk.create_account("lstm", "sector-lstm", "pulled", settings=tiny)
    paperdesk.create_account("paused", "equal-weight", "pulled", broker="backtrader")
    _run(world, "01-04", "01-05")
    paperdesk.halt("paused", reason="holiday")
    _run(world, "01-06")
    paperdesk.set_account("lstm", start="2021-01-11", max_position=0.1)


def go_on(world):
    paperdesk.import_data(CLOSE[100:], name="imported")
    paperdesk.resume("paused")
    _run(world, "01-07", "01-12")


def outcome(accounts=ACCOUNTS):
    """The accounts' rows, as the commands show them."""
    return {
        name: {
            "days": _rows(paperdesk.pnl(name, by="day"), "date", "equity", "cash", "fees"),
            "fills": _rows(paperdesk.fills(name), "date", "symbol", "quantity", "price"),
            "orders": _rows(paperdesk.orders(name), "date", "symbol", "quantity", "status"),
        }
        for name in accounts
    }


def assert_outcome(file):
    expected = json.loads(file.read_text())
    found = outcome(expected)
    for name, tables in expected.items():
        for table, rows in tables.items():
            assert rows
            pd.testing.assert_frame_equal(
                pd.DataFrame(found[name][table]), pd.DataFrame(rows), rtol=1e-12, obj=f"{name}'s {table}"
            )


def _rows(table, *columns):
    table = table.reset_index()[list(columns)].astype({"date": str})
    return table.sort_values(list(columns)).values.tolist()


def _run(world, *days):
    for day in days:
        done = paperdesk.run_once(now=world.go_to(f"2021-{day} 17:00"), jobs=1)
        assert done[["error"]].isna().all(axis=None), done["error"].tolist()


def write(path):
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAPERDESK_HOME", str(home := Path(folder, "home")))
        with vendor(patch, Path(folder)) as world, ZipFile(path, "w", ZIP_LZMA) as archive:
            begin(world)
            for file in sorted(home.rglob("[!.]*.*")):
                archive.write(file, file.relative_to(folder))
            archive.writestr("before.json", json.dumps(outcome()))
            go_on(world)
            archive.writestr("after.json", json.dumps(outcome()))


if __name__ == "__main__":
    write(sys.argv[1])
