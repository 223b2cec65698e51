"""Blends that meet stops, limit orders and cash flows, worked by hand."""

import json

import pandas as pd
import pytest

import paperdesk
from tests.accounting.scripts import SCRIPTED
from tests.markets import store, wide
from tests.replays import FREE, Books
from tests.scheduler.desks import assert_books_tie, assert_same_books, step

BID = {"A": {"weight": 0.5, "limit": 95}}
AT_CLOSE = {"A": {"weight": 0.5, "at_close": True}}
LONG, DEPOSIT, STOP = {0: {"A": 1}}, {"contribution": "10000/month"}, {"stop_loss": 0.1}
# Each sleeve's script, the options, the low of row 3, the fills as (quantity, price), and the final holdings.
CASES = {
    "a limit gives way to a deposit": ([LONG, {2: BID}], DEPOSIT, 90, [(50, 100), (50, 100)], [100, 0]),
    "so does the close": ([LONG, {2: AT_CLOSE}], DEPOSIT, 99, [(50, 100), (100, 100)], [100, 50]),
    "equal limits are netted": ([{2: BID}, {2: BID}], {}, 90, [(50, 95)], [25, 25]),
    "so are orders for the close": ([{2: AT_CLOSE}, {2: AT_CLOSE}], {}, 99, [(50, 100)], [25, 25]),
    "a cut hands no shares to a limit": ([LONG, {2: BID}], {"max_position": 0.4}, 99, [(40, 100)], [40, 0]),
    "nor does a withdrawal": (
        [LONG, {2: BID}],
        {"contribution": "-6000/month"},
        99,
        [(50, 100), (-11, 100)],
        [39, 0],
    ),
    "a stop closes both sides": (
        [LONG | {3: {"A": "keep"}}, {0: {"A": -0.4}, 3: {}}],
        STOP,
        80,
        [(30, 100), (-30, 90)],
        [0, 0],
    ),
    "a deposit grows opposite sleeves": ([LONG, {0: {"A": -1}}], DEPOSIT, 99, [], [100, -100]),
}


def blend_options(workspace, scripts, low):
    close = wide({"A": [100] * 5}, "2015-01-28")  # row 2 is the last session of January
    lows = wide({"A": [99, 99, 99, low, 99]}, "2015-01-28")
    store(workspace, close, basis="raw", fields={"open": close, "high": close + 1, "low": lows})
    sleeves = [
        {"name": f"s{n}", "strategy": SCRIPTED, "set": {"script": json.dumps(script)}}
        for n, script in enumerate(scripts)
    ]
    return close.index, FREE | {"settings": {"sleeve": sleeves}, "start": close.index[0], "cash": 10_000}


@pytest.mark.parametrize("case", CASES)
def test_a_blend_with_terms(workspace, case):
    scripts, more, low, fills, holdings = CASES[case]
    days, options = blend_options(workspace, scripts, low)
    paperdesk.backtest("blend", "test", "desk", **options, **more)
    books = Books("desk", workspace)
    assert list(zip(books.fills["quantity"], books.fills["price"], strict=True)) == fills
    held = books.sleeve_positions
    last = held[pd.to_datetime(held["date"]) == days[-1]].set_index("sleeve")["quantity"]
    assert last.reindex(["s0", "s1"], fill_value=0).tolist() == holdings


def test_a_deposit_does_not_stop_a_live_blend_whose_sleeve_gives_a_limit(workspace):
    days, options = blend_options(workspace, [LONG, {2: BID}], 90)
    replay = paperdesk.backtest("blend", "test", "replay", **options, **DEPOSIT)
    assert "a limit order lapsed" in replay.summary()["warning"]
    paperdesk.create_account("live", "blend", "test", **options, **DEPOSIT)
    step(*days[2:])
    assert_same_books(Books("live", workspace), Books("replay", workspace))
    assert_books_tie(Books("live", workspace))
    assert paperdesk.verify("live").empty


def test_a_stop_falls_on_the_sleeve_that_took_the_shares_over_at_the_open(workspace):
    _, options = blend_options(workspace, [LONG | {2: {}}, {2: {"A": 1}}], 80)
    pnl = paperdesk.backtest("blend", "test", **options, **STOP).pnl("strategy").set_index("strategy")["pnl"]
    assert pnl[["s0", "s1"]].tolist() == pytest.approx([0, -500])
