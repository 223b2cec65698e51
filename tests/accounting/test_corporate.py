"""Splits, dividends, delistings and the like, worked by hand and against a vendor's adjusted prices."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import paperdesk
from tests.markets import market_of, store, wide
from tests.replays import Books, events, trade

NAN = np.nan


@pytest.fixture(params=[1, -1], ids=["long", "short"])
def side(request):
    return request.param


def test_a_split_pays_cash_for_the_fraction(workspace, broker, side):
    close = wide({"A": [100, 75, 75]})
    store(workspace, close, basis="raw", fields={"split": wide({"A": [1, 1.3333, 1]})})
    books = trade(workspace, close, {0: {"A": side * 0.5}}, fill="same-close", broker=broker)
    assert books.positions["quantity"].tolist() == [side * 50, side * 66, side * 66]
    assert books.events["cash"].tolist() == approx([side * 50])
    assert books.days["equity"].tolist() == approx([10_000] * 3)


def test_a_waiting_order_is_adjusted_for_a_split(workspace, broker):
    close = wide({"A": [100, 50, 50, 20]})
    store(workspace, close, basis="raw", fields={"split": wide({"A": [1, 2, 1, 2.5]})})
    books = trade(workspace, close, {0: {"A": 0.51}, 2: {}}, broker=broker)
    assert books.orders["status"].tolist() == ["replaced", "filled"] * 2
    assert books.fills["quantity"].tolist() == [102, -255]


def test_a_split_during_a_halt_moves_neither_equity_nor_returns(workspace, broker):
    close = wide({"A": [100, NAN, 51], "B": [1, 1, 1]})
    table = events(close, (1, "A", "split", {"value": 2}))
    store(workspace, close, basis="raw", events=table)
    books = trade(workspace, close, {0: {"A": 1}}, fill="same-close", broker=broker)
    assert books.days["equity"].tolist() == [10_000, 10_000, 10_200]
    assert market_of(close, "raw", events=table).panel("returns")[2, 0] == approx(0.02)


def test_a_dividend_goes_to_last_nights_holder_and_shorts_pay_it(workspace, broker, side):
    close = wide({"A": [100, 99, 97, 97]})
    store(workspace, close, basis="raw", fields={"open": close, "dividend": wide({"A": [0, 1, 2, 0]})})
    books = trade(workspace, close, {0: {"A": side * 0.5}, 1: {}}, broker=broker)
    assert books.days["dividends"].tolist() == [0, 0, side * 100, 0]
    assert books.days["equity"].tolist() == [10_000] * 4


def test_a_delisting_closes_the_holding_at_its_return(workspace, broker, side):
    close = wide({"A": [100, 80, NAN], "B": [1, 1, 1]})
    store(workspace, close, events=events(close, (1, "A", "delist", {"value": -0.25})))
    weights = {row: {"A": side * 0.5} for row in range(3)}
    books = trade(workspace, close, weights, fill="same-close", broker=broker)
    assert books.fills["price"].tolist() == [100, 60]
    assert books.days["equity"].iloc[-1] == 10_000 - side * 2_000


def test_a_series_that_ends_is_closed_after_the_set_days_not_before(workspace, broker, side):
    close = wide({"A": [100, 90, *[NAN] * 5], "B": [1] * 7})
    store(workspace, close)
    books = trade(
        workspace, close, {0: {"A": side * 0.5}, 2: {}}, fill="same-close", delist_after=3, broker=broker
    )
    assert books.fills[["date", "price"]].iloc[-1].tolist() == [f"{close.index[4]:%F}", 90]
    assert books.orders["status"].tolist() == ["filled", "cancelled", "filled"]
    assert books.days["equity"].tolist() == [10_000] + [10_000 - side * 500] * 6


def test_a_rename_keeps_the_position_and_frees_the_ticker(workspace, broker):
    close = wide({"FB": [100, 100, NAN, 5], "META": [NAN, NAN, 110, 120]})
    store(workspace, close, events=events(close, (2, "FB", "rename", {"other": "META"})))
    books = trade(
        workspace, close, {0: {"FB": 0.5}, 3: {"META": "keep", "FB": 0.1}}, fill="same-close", broker=broker
    )
    assert books.fills[["security", "quantity"]].values.tolist() == [
        ["FB", 50],
        [f"FB@{close.index[2]:%F}", 220],
    ]
    assert books.positions.query("security == 'FB'")["symbol"].tolist() == ["FB", "FB", "META", "META"]
    assert books.days["equity"].iloc[-1] == 11_000


def test_a_spinoff_delivers_shares_and_keeps_equity(workspace, broker, side):
    close = wide({"A": [100, 90, 90], "KID": [NAN, 30, 33]})
    store(
        workspace,
        close,
        basis="raw",
        events=events(close, (1, "A", "spinoff", {"other": "KID", "ratio": 1 / 3})),
    )
    books = trade(workspace, close, {0: {"A": side * 0.5}}, fill="same-close", broker=broker)
    assert books.positions["quantity"].tolist()[-2:] == [side * 50, side * 16]
    assert books.days["equity"].tolist() == approx([10_000, 10_000, 10_000 + side * 48])


def test_a_takeover_pays_cash_and_the_buyers_shares(workspace, broker, side):
    close = wide({"A": [100, NAN, NAN], "BIG": [200, 200, 210]})
    terms = {"value": 20, "other": "BIG", "ratio": 0.5}
    store(workspace, close, basis="raw", events=events(close, (1, "A", "takeover", terms)))
    books = trade(workspace, close, {0: {"A": side * 0.5}}, fill="same-close", broker=broker)
    assert books.positions.iloc[-1][["symbol", "quantity"]].tolist() == ["BIG", side * 25]
    assert books.days["equity"].tolist() == [10_000, 10_000 + side * 1000, 10_000 + side * 1250]


def test_a_stock_that_leaves_the_index_is_sold(workspace, broker):
    close = wide({"A": [10] * 4, "B": [10] * 4})
    members = pd.DataFrame({"symbol": ["A", "B"], "start": close.index[0], "end": [close.index[2], pd.NaT]})
    store(workspace, close, membership=members)
    paperdesk.backtest("equal-weight", "test", "own", cash=1000, cost="0", broker=broker)
    assert Books("own", workspace).fills["quantity"].tolist() == [50, 50, -50, 50]


@pytest.mark.parametrize("symbol", ["AAPL", "KO", "MSFT", "C"])
def test_daily_pnl_is_the_vendors_adjusted_return(workspace, shared, broker, side, symbol):
    file = shared / "raw-prices" / f"{symbol}.csv"
    vendor = pd.read_csv(file, index_col=0, parse_dates=True).sort_index()
    paperdesk.import_data(file, name="test")
    close = vendor[["close"]].set_axis([symbol], axis=1)
    # Small enough that a short survives the stock's rise.
    books = trade(workspace, close, {0: {symbol: side * 0.001}}, cash=1e11, fill="same-close", broker=broker)
    held = (books.days["long_value"] + books.days["short_value"]).shift()
    ours, theirs = (books.days["pnl"] / held)[1:], vendor["adjusted_close"].pct_change()[1:]
    assert (books.events["kind"] == "split").sum() == (vendor["split_coefficient"] != 1).sum() > 0
    assert ours.to_numpy() == approx(theirs.to_numpy(), abs=2e-6)


def test_100_shares_through_apples_2014_split_are_700(workspace, shared, broker):
    paperdesk.import_data(shared / "raw-prices" / "AAPL.csv", name="test")
    close = wide({"AAPL": [645.57]}, "2014-06-06")
    books = trade(
        workspace, close, {0: {"AAPL": 1}}, cash=64_600, end="2014-06-09", fill="same-close", broker=broker
    )
    assert books.positions["quantity"].tolist() == [100, 700]


@pytest.mark.parametrize(
    ("kind", "terms"), [("dividend", {"value": 20}), ("spinoff", {"other": "B", "ratio": 2})]
)
def test_a_payout_during_a_halt_does_not_move_equity(workspace, broker, side, kind, terms):
    close = wide({"A": [100, NAN, NAN, 80], "B": [10] * 4})
    store(workspace, close, basis="raw", events=events(close, (1, "A", kind, terms)))
    books = trade(workspace, close, {0: {"A": side * 0.5}}, fill="same-close", broker=broker)
    assert books.days["equity"].tolist() == [10_000] * 4


def test_a_dividend_of_the_whole_price_leaves_a_holding_worth_nothing(workspace):
    close = wide({"A": [100, NAN, NAN, NAN], "B": [10] * 4})
    store(workspace, close, basis="raw", events=events(close, (1, "A", "dividend", {"value": 100})))
    books = trade(workspace, close, {0: {"A": 0.5}, 1: {"A": 0.5}}, fill="same-close", delist_after=3)
    assert books.days["equity"].tolist() == [10_000] * 4
    assert books.days["cash"].iloc[-1] == 10_000
