"""The README's first command against an awkward Yahoo, killed and run again.

With PAPERDESK_FULL_PULL=1, it also runs on the real member lists, which takes minutes.
"""

import os
import subprocess
import sys
import time

import pandas as pd
import pytest

from paperdesk.data.dataset import DataSet
from paperdesk.data.pull.renames import PAST_RENAMES
from paperdesk.market.market import Market
from tests.data.pull.reading import rows
from tests.standins import World, serving

COMMAND = "from paperdesk.cli.main import main; main()"


def first_pull(world, kill_after):
    """On the world's clock. Returns the requests of the second run."""
    clock = (
        f"import datetime, paperdesk.data.pull.update as u; u.utc_time = lambda _: {world.now.astimezone()!r}"
    )
    command = [
        sys.executable,
        "-c",
        f"{clock}; {COMMAND}",
        "data",
        "pull",
        "--universe",
        "sp500",
        "--name",
        "us",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as killed:
        while len(world.asked("yahoo")) < kill_after and killed.poll() is None:
            time.sleep(0.01)
        killed.kill()
    assert killed.returncode
    world.requests.clear()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return {name for name, _ in world.asked("yahoo")}


def assert_right(dataset, world, impostors):
    stored = rows(dataset, "bars").pivot(index="date", columns="symbol", values="close")
    truth = pd.DataFrame({s: bars["close"] for s, bars in world.bars.items() if s not in impostors})
    pd.testing.assert_frame_equal(
        stored,
        truth,
        check_like=True,
        check_names=False,
        check_index_type=False,
        check_column_type=False,
        check_freq=False,
    )


def priced_members(dataset, day):
    market = Market(dataset.version())
    return set(market.tickers(0)[market.members[market.row(pd.Timestamp(day).date())]])


def test_a_first_pull_ends_complete_and_right(workspace, monkeypatch, tmp_path):
    world = World([f"S{n:02}" for n in range(12)], "2020-03-02", "2020-04-30")
    for symbol in ("RTX", "CPWR", "OLD"):
        world.list(symbol)
    world.bars["CPWR"]["volume"] = 10.0
    world.members["RTX"] = "Industrials"
    world.history += [("UTX", "1996-01-02", "2020-04-03"), ("RTX", "2020-04-03", "")]
    world.history += [(symbol, "2015-01-02", "2020-03-20") for symbol in ("CPWR", "OLD", "GONE")]
    world.split("S01", "2020-03-16", 4)
    world.limit_yahoo(budget=7, refusals=8)
    world.fail("yahoo", "OLD", times=4)
    with serving(world, monkeypatch, tmp_path, yahoo_seam=False):
        asked = first_pull(world, kill_after=9)
    assert not asked & {"RTX", "S00", "S01"}
    assert_right(us := DataSet(workspace, "us"), world, {"CPWR"})
    assert priced_members(us, "2020-03-10") == {*world.members, "OLD"}


@pytest.mark.skipif(not os.environ.get("PAPERDESK_FULL_PULL"), reason="takes minutes")
def test_so_does_one_of_the_real_lists(workspace, monkeypatch, tmp_path, shared):
    members = pd.read_csv(shared / "universe/constituents.csv")
    history = pd.read_csv(shared / "universe/sp500_ticker_start_end.csv", keep_default_na=False)
    world = World(list(members["Symbol"]), "2019-06-03", "2026-12-30")
    world.files["members"] = (shared / "universe/constituents.csv").read_bytes()
    world.history = list(history.itertuples(index=False))
    left = history.groupby("ticker")["end_date"].agg(lambda ends: "" if "" in set(ends) else ends.max())
    left = left[(left > "2006-01-01") & ~left.index.isin(members["Symbol"])]
    impostors = {"CPWR", "EP", "FB", *left.index[left < "2019"][::3]}
    for symbol in impostors:
        world.list(symbol, "2026-12-01")
    for symbol in sorted(set(left.index[left > "2019-07"]) - {old for _, old, _ in PAST_RENAMES})[::2]:
        world.list(symbol)
    for symbol, bars in world.bars.items():  # short histories
        world.bars[symbol] = bars[(bars.index < "2019-07-31") | (bars.index > "2026-11-30")]
    for symbol in members["Symbol"][::40]:
        world.fail("yahoo", symbol, times=3)
    world.limit_yahoo(budget=400, refusals=16)
    with serving(world, monkeypatch, tmp_path, yahoo_seam=False):
        asked = first_pull(world, kill_after=300)
    us = DataSet(workspace, "us")
    stored = set(rows(us, "bars")["symbol"])
    print(
        len(asked),
        len(world.asked("yahoo")),
        len(stored),
        len(impostors),
        len(priced_members(us, "2019-07-15")),
        sorted(set(world.bars) - impostors - stored),
    )
    assert "AAPL" not in asked
    assert_right(us, world, impostors)
    assert {"META", "RTX", "ELV", "TFC", "MRSH", "TT"} <= priced_members(us, "2019-07-15")
    assert priced_members(us, "2026-12-30") == set(members["Symbol"])
