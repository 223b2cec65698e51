"""Limits and stops on worked bars, at both simulated brokers, and against backtrader's whole engine."""

import json
import sqlite3
from contextlib import closing

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk import InputError, Strategy, Target
from tests.accounting.scripts import SCRIPTED, create, follow
from tests.markets import random_closes, store, wide
from tests.replays import Books, events
from tests.scheduler.desks import assert_books_tie, assert_same_books, step

FLAT = (100, 100, 100, 100)
LONG, SHORT = {0: {"A": 0.5}}, {0: {"A": -0.5}}


def stored(workspace, *bars, tables=lambda close: {}, **more):
    """A's open, high, low and close, after two flat days at 100. B stays at 100."""
    table = np.array([FLAT, FLAT, *bars], float)
    fields = {
        name: wide({"A": table[:, n], "B": np.full(len(table), 100)})
        for n, name in enumerate(("open", "high", "low", "close"))
    }
    close = fields.pop("close")
    for name, values in more.items():
        fields[name] = wide({"A": values, "B": [values[0]] * len(values)})
    store(workspace, close, basis="raw", fields=fields, **tables(close))
    return close


def fills(books):
    """The row, kind, quantity and price of each."""
    rows = {day: row for row, day in enumerate(books.days["date"])}
    kinds = books.orders.set_index("id")["kind"]
    return [
        (rows[fill.date], kinds[fill.order_id], fill.quantity, round(fill.price, 6))
        for fill in books.fills.itertuples()
    ]


def at_both_brokers(workspace, close, script, options):
    books, other = (
        follow(workspace, close, script, broker=name, **options) for name in ("paper", "backtrader")
    )
    assert fills(books) == fills(other)
    return books


LOSS, BOTH = {"stop_loss": 0.1}, {"stop_loss": 0.1, "take_profit": 0.1}
EXITS = {
    "a touch sets a stop off": (LONG, LOSS, [(99, 99, 90, 95)], (2, "stop_loss", -50, 90)),
    "a near miss does not": (LONG, LOSS, [(99, 99, 90.01, 95)], None),
    "a gap fills at the open": (LONG, LOSS, [(85, 99, 84, 95)], (2, "stop_loss", -50, 85)),
    "a short's stop is above": (SHORT, LOSS, [(101, 112, 99, 100)], (2, "stop_loss", 50, 110)),
    "the stop comes first": (LONG, BOTH, [(100, 115, 85, 112)], (2, "stop_loss", -50, 90)),
    "unless the open is past the profit": (LONG, BOTH, [(112, 115, 85, 90)], (2, "take_profit", -50, 112)),
    "a profit must be traded through": (LONG, BOTH, [(100, 110, 99, 105)], None),
    "a short's profit is below": (SHORT, BOTH, [(100, 101, 89, 95)], (2, "take_profit", 50, 90)),
    "a trail follows earlier closes, not highs": (
        LONG,
        {"trailing_stop": 0.1},
        [(100, 140, 95, 120), (119, 131, 109, 130), (125, 126, 110, 112)],
        (4, "trailing_stop", -50, 117),
    ),
    "a doubtful low does nothing": (LONG, LOSS, [(100, 101, 10, 99)], None),
    "unless bars are trusted": (
        LONG,
        LOSS | {"trust_bars": True},
        [(100, 101, 10, 99)],
        (2, "stop_loss", -50, 90),
    ),
    "a range on another basis does nothing": (LONG, LOSS, [(100, 81, 79, 99)], None),
    "a close counts without a range": (LONG, LOSS, [(100, np.nan, np.nan, 88)], (2, "stop_loss", -50, 90)),
    "without an open it is the price": (LONG, LOSS, [(np.nan, 99, 80, 88)], (2, "stop_loss", -50, 88)),
    "KEEP does not buy back": (
        LONG | {2: {"A": "keep"}},
        LOSS,
        [(99, 99, 89, 95), FLAT],
        (2, "stop_loss", -50, 90),
    ),
    "a stop cancels an order to add": (
        LONG | {1: {"A": 0.9}},
        LOSS,
        [(85, 99, 84, 95)],
        (2, "stop_loss", -50, 85),
    ),
    "a symbol's stop outlasts KEEP": (
        {0: {"A": {"weight": 0.5, "stop_loss": 0.02}}, 1: {"A": "keep"}},
        LOSS,
        [(99, 99, 89, 95)],
        (2, "stop_loss", -50, 98),
    ),
    "but not a new weight": (
        {0: {"A": {"weight": 0.5, "stop_loss": 0.02}}, 1: {"A": 0.5}},
        {},
        [(99, 99, 89, 95)],
        None,
    ),
    "False lifts the account's": (
        {0: {"A": {"weight": 0.5, "stop_loss": False}}},
        LOSS,
        [(99, 99, 80, 95)],
        None,
    ),
}


@pytest.mark.parametrize("rule", EXITS)
def test_a_stop(workspace, rule):
    script, options, bars, expected = EXITS[rule]
    books = at_both_brokers(workspace, stored(workspace, *bars), script, options)
    assert fills(books)[1:] == ([expected] if expected else [])
    assert ("doubtful" in " ".join(books.incidents["message"])) == ("does nothing" in rule)


def limit(weight, price, **more):
    return {1: {"A": {"weight": weight, "limit": price, **more}}}


ORDERS = {
    "a touch is no fill": (limit(0.5, 95), {}, (99, 99, 95, 97), []),
    "traded through": (limit(0.5, 95), {"slippage": "10bps"}, (99, 99, 94.99, 97), [(2, "limit", 50, 95)]),
    "a better open pays slippage": (
        limit(0.5, 95),
        {"slippage": "10bps"},
        (90, 99, 90, 97),
        [(2, "limit", 50, 90.09)],
    ),
    "a sale": (limit(-0.5, 105), {}, (99, 106, 94, 97), [(2, "limit", -50, 105)]),
    "it rests in a same-close account too": (
        limit(0.5, 101),
        {"fill": "same-close"},
        (99, 99, 95, 97),
        [(2, "limit", 50, 99)],
    ),
    "stopped on the way down": (
        limit(0.5, 95),
        BOTH,
        (110, 110, 80, 97),
        [(2, "limit", 50, 95), (2, "stop_loss", -50, 85.5)],
    ),
    "no profit on a high that may have come first": (
        limit(0.5, 95),
        BOTH,
        (110, 110, 94, 97),
        [(2, "limit", 50, 95)],
    ),
    "the stop comes before an exit's limit": (
        LONG | limit(0, 105),
        LOSS,
        (100, 106, 89, 97),
        [(1, "trade", 50, 100), (2, "stop_loss", -50, 90)],
    ),
    "a flip survives its stop": (
        LONG | {1: {"A": -0.5}},
        {"stop_loss": 0.15},
        (85, 86, 84, 85),
        [(1, "trade", 50, 100), (2, "stop_loss", -50, 85), (2, "trade", -50, 85)],
    ),
    "for the close": (
        {1: {"A": {"weight": 0.5, "at_close": True}}},
        {},
        (99, 99, 95, 97),
        [(2, "close", 50, 97)],
    ),
}


@pytest.mark.parametrize("rule", ORDERS)
def test_an_order_with_terms(workspace, rule):
    script, options, bar, expected = ORDERS[rule]
    books = at_both_brokers(workspace, stored(workspace, bar, (97, 97, 97, 97)), script, options)
    assert fills(books) == expected
    assert "waiting" not in set(books.incidents["kind"])
    if not expected:
        assert books.orders[["status", "closed_on"]].to_numpy().tolist() == [
            ["expired", books.days["date"][2]]
        ]


def test_levels_follow_splits_and_dividends(workspace):
    bars = (50, 50, 46, 50), (45, 45, 40.6, 44), (44, 44, 40, 41)
    close = stored(workspace, *bars, split=[1, 1, 2, 1, 1], dividend=[0, 0, 0, 5, 0])
    for stop in ("stop_loss", "trailing_stop"):
        assert fills(follow(workspace, close, LONG, **{stop: 0.1}))[1:] == [(4, stop, -100, 40.5)]
    assert fills(follow(workspace, close, limit(0.5, 94))) == [(2, "limit", 100, 47)]
    assert fills(follow(workspace, close, {2: limit(0.5, 47)[1]})) == [(3, "limit", 100, 42)]


def test_a_spin_off_sets_no_stop_off(workspace):
    def tables(close):
        return {"events": events(close, (2, "A", "spinoff", {"other": "B", "ratio": 0.2}))}

    close = stored(workspace, (80, 80, 80, 80), (80, 80, 73, 80), (80, 80, 71, 80), tables=tables)
    assert fills(follow(workspace, close, LONG, **LOSS))[1:] == [(4, "stop_loss", -50, 72)]


def test_what_the_volume_cap_leaves_of_a_stop_is_sold_next_and_pays_costs(workspace):
    close = stored(workspace, (99, 99, 89, 95), (97, 99, 96, 98), volume=[1e4, 1e4, 200, 1e4])
    books = follow(workspace, close, LONG | {2: {"A": "keep"}}, cost="10bps", **LOSS)
    assert fills(books)[1:] == [(2, "stop_loss", -20, 90), (3, "stop_loss", -30, 97)]
    assert books.fills["fee"].tolist() == pytest.approx([5, 1.8, 2.91])


def test_a_deposit_buys_no_limit_order_at_the_market(workspace):
    close = stored(workspace, (99, 99, 94, 97))
    live = create(workspace, close, {0: {"A": 0.2}, 1: {"A": "keep", "B": {"weight": 0.2, "limit": 90}}})
    step(close.index[0])
    paperdesk.deposit("live", 10_000)
    step(close.index[2])
    assert [fill[1] for fill in fills(live)] == ["trade", "trade"]
    assert live.orders.query("symbol == 'B'")[["kind", "status"]].to_numpy().tolist() == [
        ["limit", "expired"]
    ]


def test_data_without_ranges_is_refused(workspace):
    store(workspace, close := random_closes(5, 1), fields={"open": close})
    with pytest.raises(InputError, match=r"--trailing-stop needs .* no highs"):
        follow(workspace, close, {0: {"S000": 1}}, trailing_stop=0.1)
    with pytest.raises(InputError, match=r"limit for S000 on 2015-01-02 needs .* no highs"):
        follow(workspace, close, {0: {"S000": {"weight": 1, "limit": 50}}})
    assert paperdesk.accounts().empty


@pytest.mark.parametrize(
    "terms",
    [
        {"limit": float("nan")},
        {"limit": 0},
        {"stop_loss": 10},
        {"stop_loss": 0},
        {"limit": 9, "at_close": True},
    ],
)
def test_a_mistaken_term_is_refused(workspace, terms):
    with pytest.raises(InputError, match="On 2015-01-02 the strategy gave A "):
        follow(workspace, stored(workspace), {0: {"A": {"weight": 0.5, **terms}}})


def test_a_strategy_sees_weights_costs_and_entry_dates(workspace):
    seen = []

    class Watching(Strategy):
        def decide(self, view, account):
            if view.row == 4:
                seen.extend(
                    part.to_dict() for part in (account.weights, account.average_cost, account.entry_date)
                )
            return {0: {"A": 0.25}, 1: {"A": 0.5}, 3: {"A": 0.25}}.get(view.row)

    close = stored(workspace, (120,) * 4, (60,) * 4, (60,) * 4, split=[1, 1, 1, 2, 1])
    paperdesk.backtest(Watching, "test", "seen", start=close.index[0], cash=10_000, cost="0")
    assert seen == [{"A": pytest.approx(43 * 60 / 10_500)}, {"A": 55.0}, {"A": close.index[1]}]
    assert paperdesk.positions("seen")["average_cost"].item() == pytest.approx(55)


def test_a_stop_set_later_rests_on_the_history_of_a_holding_from_an_earlier_release(workspace):
    bars = (50,) * 4, (45,) * 4, (44, 44, 40, 41)
    close = stored(workspace, *bars, split=[1, 1, 2, 1, 1], dividend=[0, 0, 0, 5, 0])
    live = create(workspace, close, LONG)
    step(close.index[3])
    with closing(sqlite3.connect(workspace.ledger)) as ledger, ledger:
        ledger.execute("DELETE FROM holdings")
    paperdesk.set_account("live", stop_loss=0.1)
    step(close.index[4])
    assert fills(live)[1:] == [(4, "stop_loss", -100, 40.5)]
    assert paperdesk.verify("live").empty


def test_a_halted_account_sets_no_stop_off(workspace):
    close = stored(workspace, (99, 99, 85, 88), (87, 88, 86, 87))
    live = create(workspace, close, LONG, **LOSS)
    step(close.index[1])
    paperdesk.halt("live")
    step(close.index[2])
    paperdesk.resume("live")
    step(close.index[3])
    assert fills(live)[1:] == [(3, "stop_loss", -50, 87)]


def test_why_and_verify_know_limits_and_stops(workspace):
    close = stored(workspace, (99, 99, 94, 97), (97, 97, 80, 81))
    create(workspace, close, limit(0.5, 95, stop_loss=0.1))
    step(close.index[-1])
    bought, sold = (paperdesk.why("live", "A", day)["answer"][0] for day in close.index[2:])
    assert "at a limit of 95.0000, with a stop-loss of 10.00%" in bought
    assert sold.startswith(
        "Sold 50 shares at 85.5000. The price reached the holding's stop-loss level, 85.5000"
    )
    with closing(sqlite3.connect(workspace.ledger)) as ledger, ledger:
        ledger.execute("UPDATE targets SET limit_price = 96")
    assert "limit_price 96" in paperdesk.verify("live").to_string()


def test_the_audit_finds_a_limit_that_knows_tomorrows_low(workspace):
    class Peeking(Strategy):
        def decide(self, view, account):
            lows = view._market.panel("low")
            return {"S000": Target(0.5, limit=float(lows[min(view.row + 1, len(lows) - 1), 0]) * 1.001)}

    close = random_closes(12, 2)
    store(workspace, close, fields={"open": close, "high": close * 1.01, "low": close * 0.99})
    assert "the limit_price" in paperdesk.audit(Peeking, "test").faults["detail"].iloc[0]


def test_a_blend_stops_its_net_holding_and_refuses_a_limit_that_it_cannot_net(workspace):
    close = stored(workspace, (99, 99, 89, 95), FLAT)

    def blend(*scripts):
        sleeves = [
            {"name": f"s{n}", "strategy": SCRIPTED, "share": 0.5, "set": {"script": json.dumps(script)}}
            for n, script in enumerate(scripts)
        ]
        return {
            "settings": {"sleeve": sleeves},
            "start": close.index[0],
            "cash": 10_000,
            "cost": "0",
            **LOSS,
        }

    options = blend({0: {"A": 0.8}}, {0: {"A": -0.2, "B": {"weight": 0.4, "limit": 101}}})
    paperdesk.backtest("blend", "test", "replay", **options)
    paperdesk.create_account("live", "blend", "test", **options)
    step(*close.index)
    replayed = Books("replay", workspace)
    assert fills(replayed) == [(1, "trade", 30, 100), (1, "limit", 20, 100), (2, "stop_loss", -30, 90)]
    assert_same_books(Books("live", workspace), replayed)
    assert_books_tie(replayed)
    with pytest.raises(InputError, match="sleeve 's1' gave A a limit"):
        paperdesk.backtest("blend", "test", **blend({0: {"A": 0.8}}, {0: limit(0.2, 99)[1]}))


@pytest.mark.parametrize("seed", range(4))
def test_cerebro_with_its_own_trailing_stop_and_limit_exits_at_the_same_price(workspace, seed):
    rng, close, side = np.random.default_rng(seed), random_closes(80, 1, seed), (-1) ** seed
    opens = close.shift(fill_value=50) * rng.normal(1, 0.01, close.shape)
    fields = {
        "open": opens,
        "high": np.maximum(opens, close) * 1.005,
        "low": np.minimum(opens, close) / 1.005,
    }
    store(workspace, close, fields=fields)
    books = follow(
        workspace, close, {0: {"S000": side / 2}}, fill="same-close", trailing_stop=0.05, take_profit=0.06
    )
    exits = []

    class Bracket(bt.Strategy):
        def nextstart(self):
            leave, entry = self.sell if side > 0 else self.buy, self.data.close[0]
            stop = leave(exectype=bt.Order.StopTrail, trailpercent=0.05)
            leave(exectype=bt.Order.Limit, price=entry * (1 + side * 0.06), oco=stop)

        def notify_order(self, order):
            if order.status == order.Completed:
                exits.append((str(self.data.datetime.date()), pytest.approx(order.executed.price)))

    cerebro = bt.Cerebro(stdstats=False)
    bars = pd.DataFrame({name: frame["S000"] for name, frame in (fields | {"close": close}).items()})
    cerebro.adddata(bt.feeds.PandasData(dataname=bars))
    cerebro.addstrategy(Bracket)
    cerebro.run()
    assert len(exits) == 1
    assert list(zip(books.fills["date"], books.fills["price"], strict=True))[1:] == exits
