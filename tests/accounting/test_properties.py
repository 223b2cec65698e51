"""Random markets, events, weights and cash flows: the books tie, the brokers agree, and restarts match."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.accounting.costs import Costs
from paperdesk.brokers.backtrader import BacktraderBroker
from paperdesk.brokers.port import ReconciliationError
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from tests.accounting.scripts import create, follow
from tests.markets import random_closes, store
from tests.replays import Books, events, trade, weights_file
from tests.scheduler.desks import assert_same_books, step

DAYS, STOCKS = 40, 7


def random_account(workspace, seed):
    rng = np.random.default_rng(seed)
    close = random_closes(DAYS, STOCKS, seed)
    split = close * 0 + rng.choice([1, 2, 1.5, 0.1], close.shape, p=[0.96, 0.02, 0.01, 0.01])
    close = close / split.cumprod()
    missing = rng.random(close.shape) < 0.08
    missing[rng.integers(10, DAYS) :, 1] = True
    missing[: rng.integers(20), 2] = True
    missing[:, 0] = missing[0, 3:] = False
    close = close.mask(missing)
    first, *_, a, b, c = close.columns
    rows = rng.integers(5, DAYS, 3)
    table = events(
        close,
        (rows[0], a, "delist", {"value": -rng.random()}),
        (rows[1], b, "takeover", {"value": 5, "other": first, "ratio": 0.37}),
        (rows[2], c, "spinoff", {"other": first, "ratio": 0.11}),
    )
    fields = {
        "open": (close * rng.normal(1, 0.03, close.shape)).mask(rng.random(close.shape) < 0.05),
        "volume": close * 0 + rng.integers(0, 50_000, close.shape),
        "split": split,
        "dividend": close * 0.01 * (rng.random(close.shape) < 0.05),
    }
    reach = 1 + abs(np.random.default_rng([seed, 1]).normal(0, 0.02, (2, *close.shape)))
    fields["high"] = np.fmax(fields["open"], close) * reach[0]
    fields["low"] = np.fmin(fields["open"], close) / reach[1]
    day = pd.Timestamp("2014-12-31")
    rate = pd.DataFrame({"series": ["dtb3"], "date": day, "known": day, "value": 0.04})
    store(workspace, close, basis="raw", fields=fields, events=table, macro=rate)

    long_only = seed % 3 == 0
    weights = {}
    for row in np.flatnonzero(rng.random(DAYS) < 0.6):
        drawn = rng.dirichlet(np.ones(STOCKS)) if long_only else rng.normal(0, 0.35, STOCKS)
        named = zip(close.columns, drawn.tolist(), rng.random(STOCKS), strict=True)
        weights[row] = {
            symbol: "keep" if luck < 0.1 else weight for symbol, weight, luck in named if luck < 0.9
        }
    options = {
        "cash": 100_000,
        "fill": str(rng.choice(["next-open", "next-close", "same-close"])),
        "cost": str(rng.choice(["5bps", "0.01/share"])),
        "min_fee": float(rng.choice([0, 1])),
        "slippage": "3bps",
        "borrow": 0.02,
        "fractional": bool(rng.random() < 0.3),
        "max_volume": 0.02 if rng.random() < 0.3 else None,
        "delist_after": 4,
        "trust_bars": True,  # a split goes missing with its bar
        "impact": 0 if seed % 4 in (0, 3) else 1,
        "contribution": (None, "30000/week", "-9000/week", "-700/day", "-60000/month")[seed % 5],
    }
    return close, weights, options


def with_order_types(close, weights, options, seed):
    """The same account, with limits, orders for the close, and stops of its own and by symbol."""
    rng, prices = np.random.default_rng([seed, 2]), close.ffill().bfill()

    def stops(chance):
        names = ("stop_loss", "take_profit", "trailing_stop")
        return {name: rng.uniform(0.01, 0.08) for name in names if rng.random() < chance}

    def target(row, symbol, weight):
        terms = [{}, {"limit": prices[symbol].iloc[row] * rng.normal(1, 0.03)}, {"at_close": True}]
        return {"weight": weight} | terms[0 if weight == "keep" else rng.integers(3)] | stops(0.15)

    script = {row: {s: target(row, s, w) for s, w in named.items()} for row, named in weights.items()}
    return script, options | stops(0.5)


@pytest.mark.parametrize("seed", range(34))
def test_the_books_tie_and_the_brokers_agree(workspace, seed):
    close, weights, options = random_account(workspace, seed)
    run = trade if seed < 24 else follow
    if run is follow:
        weights, options = with_order_types(close, weights, options, seed)
    books = run(workspace, close, weights, **options)
    days, fills, orders, booked = books.days.set_index("date"), books.fills, books.orders, books.events
    trips = paperdesk.trades(books.name)
    assert trips["pnl"].sum() == pytest.approx((days["pnl"] - days["interest"]).sum(), abs=1e-6)
    assert trips[["entry_date", "quantity"]].notna().all(axis=None)

    def by_day(amounts, rows):
        return amounts.astype(float).groupby(rows["date"]).sum().reindex(days.index, fill_value=0)

    def same(left, right):
        np.testing.assert_allclose(left, right, rtol=0, atol=1e-6)

    # Cash and holdings, rebuilt from the fills and events alone.
    flows = by_day(booked["cash"], booked) - by_day(fills["quantity"] * fills["price"] + fills["fee"], fills)
    same(days["cash"], 100_000 + (flows + days["interest"] - days["borrow"] + days["cash_flow"]).cumsum())
    positions = books.positions
    same(days["equity"], days["cash"] + by_day(positions["quantity"] * positions["price"], positions))
    changes = pd.concat([fills, booked]).pivot_table("quantity", "date", "security", "sum").astype(float)
    held = positions.pivot(index="date", columns="security", values="quantity")
    rebuilt = changes.reindex(days.index).fillna(0).cumsum()
    same(rebuilt, held.reindex_like(rebuilt).fillna(0))
    lines = days.eval("price_pnl + dividends + interest - fees - slippage - borrow")
    same(np.diff(days["equity"], prepend=100_000), lines + days["cash_flow"])
    same(days["pnl"], lines)
    assert days["cash_flow"].any() == bool(options["contribution"])
    if options["fill"] != "same-close":  # nothing then happens after the cash has moved
        growth = (1 + lines / days["equity"].shift(fill_value=100_000)).cumprod()
        same(days["equity"] / days["units"], 100_000 * growth)
    filled = fills.groupby("order_id")["quantity"].sum().reindex(orders["id"], fill_value=0)
    same(orders["quantity"] - orders["unfilled"], filled)
    assert orders["id"].tolist() == list(range(1, len(orders) + 1))
    assert orders.query("status not in ['filled', 'open']")["reason"].notna().all()
    if not books.decisions["on_margin"].any():
        assert days["cash"].min() >= 0

    if run is follow:
        assert_within_bars_and_limits(workspace, books)

    other = run(workspace, close, weights, broker="backtrader", **options)
    pd.testing.assert_frame_equal(books.fills, other.fills, rtol=0, atol=1e-4)
    np.testing.assert_allclose(days["equity"], other.days["equity"], rtol=0, atol=0.005)


def assert_within_bars_and_limits(workspace, books):
    fills = books.fills.join(books.orders.set_index("id")[["kind", "level"]], on="order_id")
    assert {"limit", "close"} < set(fills["kind"])
    limited = fills[fills["kind"].isin(["limit", "take_profit"])]
    assert (np.sign(limited["quantity"]) * (limited["price"] - limited["level"]) < 1e-9).all()
    assert (fills[fills["kind"].isin(["stop_loss", "trailing_stop"])].eval("position * quantity") <= 0).all()
    market = Market(DataSet(workspace, "test").version(), trust_bars=True)
    for fill in fills.dropna(subset="level").itertuples():
        at = market.row(date.fromisoformat(fill.date)), market.column_of[fill.security]
        quote = fill.price - fill.slippage / fill.quantity
        assert market.panel("low")[at] - 1e-9 <= quote <= market.panel("high")[at] + 1e-9


@pytest.mark.parametrize("seed", range(200, 202))
def test_restarting_every_day_loses_no_limit_or_stop(workspace, seed):
    close, weights, options = random_account(workspace, seed)
    script, options = with_order_types(close, weights, options, seed)
    replayed, live = follow(workspace, close, script, **options), create(workspace, close, script, **options)
    step(*close.index)
    assert_same_books(live, replayed)
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize("seed", range(100, 103))
def test_restarting_every_day_changes_nothing(workspace, seed):
    close, weights, options = random_account(workspace, seed)
    options["broker"] = "backtrader" if seed % 3 == 1 else "paper"
    replayed = trade(workspace, close, weights, **options)
    settings = {"file": weights_file(workspace, close, weights)}
    paperdesk.create_account("live", "weights", "test", settings=settings, start=close.index[0], **options)
    for day in close.index:
        assert paperdesk.run_once(day)["error"].isna().all()
    for table in ("days", "orders", "fills", "events", "positions"):
        live = getattr(Books("live", workspace), table)
        pd.testing.assert_frame_equal(live, getattr(replayed, table), check_exact=True)


def test_backtraders_books_are_really_compared():
    broker = BacktraderBroker(Costs(rate=0.01))
    broker.transfer(1000)
    broker.match(17000, np.array([1]), np.array([5.0]), np.array([100.0]))
    broker.reconcile(495, np.array([0, 5.0]))
    with pytest.raises(ReconciliationError, match="cash"):
        broker.reconcile(495.02, np.array([0, 5.0]))
    with pytest.raises(ReconciliationError, match="positions"):
        broker.reconcile(495, np.array([0, 4.0]))
