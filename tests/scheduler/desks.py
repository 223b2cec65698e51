"""What the tests of live accounts share."""

from pathlib import Path

import pandas as pd

import paperdesk
from paperdesk.workspace import Workspace
from tests.markets import store
from tests.replays import Books

TINY = f"{Path(__file__).with_name('tiny.py')}:Tiny"
BOOKS = ("days", "decisions", "targets", "orders", "fills", "positions", "events")


def books(name="live"):
    return Books(name, Workspace.at())


def step(*days, account=None):
    """Run as of each day; returns the last run's row for the first account."""
    for day in days:
        done = paperdesk.run_once(day, account=account)
        assert done["error"].isna().all(), done["error"].tolist()
    return done.iloc[0]


def assert_same_books(one, other, tables=BOOKS):
    for table in tables:
        ours, theirs = (
            getattr(account, table).drop(columns="data_version", errors="ignore") for account in (one, other)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True, obj=table)


def assert_books_tie(account):
    days = account.days
    parts = days.eval("price_pnl + dividends + interest - fees - slippage - borrow")
    assert abs(parts - days["pnl"]).max() < 1e-6
    assert abs(days["equity"].iloc[-1] - account.account["cash"] - days.eval("pnl + cash_flow").sum()) < 1e-6
    assert abs(paperdesk.pnl(account.name, by="symbol")["pnl"].sum() - days["pnl"].sum()) < 1e-6
    assert abs(paperdesk.trades(account.name)["pnl"].sum() + days.eval("interest - pnl").sum()) < 1e-6


def store_world(world, workspace):
    """The whole of a world, as a raw data set that needs no pulling."""
    bars = pd.concat(world.bars, axis=1, sort=True).drop(columns="SPY", level=0)
    fields = {
        name: bars.xs(name, axis=1, level=1) for name in ("close", "open", "high", "low", "split", "dividend")
    }
    store(workspace, fields.pop("close"), basis="raw", fields=fields)
