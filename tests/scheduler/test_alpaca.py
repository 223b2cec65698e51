"""Accounts at Alpaca, through its real SDK, against the stand-in."""

import sqlite3
from collections import Counter
from contextlib import closing

import pandas as pd
import pytest

import paperdesk
from paperdesk import InputError
from paperdesk.brokers import alpaca
from tests.accounting import scripts
from tests.replays import weights_file
from tests.scheduler.desks import assert_books_tie, books, store_world
from tests.standins import World
from tests.standins.trading import Account, serving_trades

DAYS = [f"2021-03-{day:02}" for day in (1, 2, 3, 4, 5, 8, 9, 10)]
FLIP = {0: {"A": 0.3, "B": -0.3, "C": 0.2}, 1: {"A": -0.3, "B": -0.3, "D": 0.2}}


@pytest.fixture
def world():
    return World(list("ABCD"), "2021-02-25", "2021-04-30", now=f"{DAYS[0]} 17:00")


@pytest.fixture
def server(world, monkeypatch):
    with serving_trades(world, monkeypatch) as trading:
        yield trading


@pytest.fixture
def create(world, server, workspace):
    def create(weights=FLIP, name="live", **options):
        if not workspace.datasets.exists():
            store_world(world, workspace)
        settings = {"file": weights_file(workspace, world.bars["SPY"][2:], weights)}
        options = {"broker": "alpaca", "start": DAYS[0], "settings": settings} | options
        paperdesk.create_account(name, "weights", "test", **options)

    return create


@pytest.fixture
def run(world):
    def run(*moments):
        """A number stands for that day's morning and evening."""
        for moment in moments:
            for time in (
                [f"{DAYS[moment]} 09:31", f"{DAYS[moment]} 17:00"] if isinstance(moment, int) else [moment]
            ):
                done = paperdesk.run_once(now=world.go_to(time)).iloc[0]
                assert pd.isna(done["error"]), done["error"]
        return done

    return run


def held(server):
    return {symbol: shares for symbol, shares in server.account.positions.items() if shares}


def ours():
    positions = books().positions
    return (
        positions[positions["date"] == books().account["last_day"]].set_index("symbol")["quantity"].to_dict()
    )


def sent(server):
    return [
        (order["client_order_id"][-7:].strip("-0123456789"), order["status"])
        for order in server.account.orders
    ]


def test_a_flip_closes_before_it_opens_and_ends_where_the_paper_broker_does(world, server, create, run):
    world.dividend("B", DAYS[2], 1.5)
    create()
    create(name="paper", broker="paper", cash=100_000)
    run(0, 1)
    assert {name for name, status in sent(server) if status == "accepted"} - {"B-exit"} == {
        "A-exit",
        "C-exit",
    }
    assert paperdesk.status("live", now=world.now)["next_run"].item() == f"{DAYS[2]} 14:31 UTC"
    run(2, 3)
    assert held(server) == ours()
    assert held(server)["A"] < 0
    assert books().days["equity"].tolist() == pytest.approx(books("paper").days["equity"].tolist())
    assert_books_tie(books())
    omitted = books().days.eval("dividends - fees - borrow").sum()
    assert books().days["dividends"].sum() == 1.5 * books().events["position"].item() < 0
    assert books().days["cash"].iloc[-1] == pytest.approx(server.account.cash + omitted)


def test_limit_orders_rest_for_a_day_and_end_as_at_the_paper_broker(world, server, workspace, run):
    store_world(world, workspace)
    bars = {symbol: world.bars[symbol].loc[DAYS[1]] for symbol in "ABC"}
    limits = {"A": bars["A"]["open"] + 1.006, "B": bars["B"]["high"] - 0.05, "C": bars["C"]["low"] - 1}
    weights = {"A": 0.2, "B": -0.2, "C": 0.2}
    script = {2: {symbol: {"weight": weights[symbol], "limit": limits[symbol]} for symbol in limits}}
    close = world.bars["SPY"][2:]
    scripts.create(workspace, close, script, broker="alpaca", cash=100_000)
    run(0, f"{DAYS[1]} 09:31")
    assert [order["status"] for order in server.account.orders] == ["filled", "new", "new"]
    run(f"{DAYS[1]} 17:00", 2)
    assert books().orders["status"].tolist() == ["filled", "filled", "expired"]
    assert (len(books().decisions), "unfilled" in set(books().incidents["kind"])) == (1, False)
    paper = scripts.follow(workspace, close, script, cash=100_000, end=DAYS[2])
    pd.testing.assert_frame_equal(books().fills, paper.fills)
    assert held(server) == ours()


def test_stops_and_orders_for_the_close_are_refused_at_creation(world, server, workspace, create):
    with pytest.raises(InputError, match=r"no stop orders\. Leave out --trailing-stop"):
        create(trailing_stop=0.1)
    for terms in ({"stop_loss": 0.1}, {"at_close": True}):
        with pytest.raises(InputError, match="for A on 2021-03-01 cannot be sent"):
            scripts.create(
                workspace, world.bars["SPY"][2:], {2: {"A": {"weight": 0.1, **terms}}}, broker="alpaca"
            )
    assert paperdesk.accounts().empty
    create()
    with pytest.raises(InputError, match="no stop orders"):
        paperdesk.set_account("live", stop_loss=0.1)


@pytest.mark.parametrize("fault", [429, "late 504", "late drop", "drop", "html", "late html", 500])
def test_no_fault_loses_an_order_or_sends_one_twice(server, create, run, fault):
    create()
    run(0, 1)
    for request in ("POST /v2/orders", "GET /v2/orders", "GET /v2/account", "GET /v2/positions"):
        server.fail(request, fault, fault)
    run(2)
    assert not server.faults
    assert max(Counter(order["client_order_id"] for order in server.account.orders).values()) == 1
    assert set(books().orders["status"]) == {"filled"}
    assert held(server) == ours()


def test_an_answer_that_never_comes_times_out_and_the_order_is_found(server, create, run, monkeypatch):
    create()
    monkeypatch.setenv("PAPERDESK_TIMEOUT_SECONDS", "1")
    server.fail("POST /v2/orders", "late hang")
    run(0)
    assert [name for name, _ in sent(server)] == ["A-entry", "B-entry", "C-entry"]


def test_a_server_that_stays_down_is_an_error_that_the_next_run_mends(world, server, create, run):
    create()
    server.fail("POST /v2/orders", "late 504")
    server.fail("GET /v2/orders:", *[504] * 4)
    assert "504" in paperdesk.run_once(now=world.now)["error"].item()
    assert paperdesk.status(now=world.now)["needs_person"].item()
    run(1)
    assert [name for name, _ in sent(server)[:3]] == ["A-entry", "B-entry", "C-entry"]
    assert len(books().fills) == 3


def test_partial_refused_and_unshortable_orders_end_with_their_reasons(server, create, run):
    create({0: {"A": 0.2, "B": -0.2, "C": 0.2, "D": 0.2}})
    server.partial["A"], server.unshortable, server.refusing = 0.5, {"B"}, {"C"}
    assert run(0, 1)["status"] == "active"
    orders = books().orders.set_index("symbol")
    assert orders["status"].tolist() == ["expired", "rejected", "rejected", "filled"]
    assert "hard to borrow" in orders.loc["B", "reason"]
    assert "not tradable" in orders.loc["C", "reason"]
    assert ours() == held(server) == {"A": orders.loc["A", "quantity"] // 2, "D": orders.loc["D", "quantity"]}


def test_an_exit_that_sticks_holds_entries_for_a_while_and_its_own_flip_for_good(server, create, run):
    create()
    run(0, 1)
    server.partial["A"] = 0
    run(f"{DAYS[2]} 09:31")
    assert "D" not in held(server)
    run(f"{DAYS[2]} 09:50", f"{DAYS[2]} 17:00")
    assert held(server) == ours()
    assert held(server)["A"] > 0 < held(server)["D"]


def test_a_cash_account_buys_only_what_its_exits_have_paid_for(server, create, run):
    create({0: {"A": 0.98}, 1: {"B": 0.98}})
    run(0, 1)
    server.partial["A"] = 0.5
    run(f"{DAYS[2]} 10:00", f"{DAYS[2]} 17:00")
    assert books().orders["status"].tolist() == ["filled", "expired", "shrunk"]
    assert abs(books().days["cash"].iloc[-1]) < 3_000  # the overnight gap on what was bought


def test_after_an_outage_it_records_the_gap_and_trades_to_the_current_target(server, create, run):
    create(FLIP | {2: {"B": 0.5}, 3: {"C": 0.4}})
    run(0, 1, f"{DAYS[4]} 17:00", 5)
    assert books().incidents.query("kind == 'missed'")["date"].tolist() == DAYS[2:4]
    assert books().decisions["date"].tolist() == [DAYS[0], DAYS[1], DAYS[4]]
    assert set(books().fills["date"]) == {DAYS[1], DAYS[2], DAYS[5]}
    assert not any(
        "0302" in order["client_order_id"] and order["symbol"] == "D" for order in server.account.orders
    )
    assert list(held(server)) == list(ours()) == ["C"]
    causes = paperdesk.verify("live").set_index("cause")
    assert causes.loc["a missed day", "date"] == pd.Timestamp(DAYS[2])
    create(FLIP | {2: {"B": 0.5}, 3: {"C": 0.4}}, name="paper", broker="paper", cash=100_000)
    paperdesk.run_once(DAYS[5], account="paper")
    gap = books().days["equity"].iloc[-1] - books("paper").days["equity"].iloc[-1]
    assert causes["pnl_gap"].sum() == pytest.approx(gap, abs=0.02)


def test_orders_wait_out_a_closure_that_our_calendar_lacks(world, server, create, run):
    world.close_market(DAYS[2])
    create()
    assert "stale" in run(0, 1, 2)["trouble"]
    run(3)
    assert set(books().orders["status"]) == {"filled"}
    assert held(server) == ours()


def _trade(world, server):
    server.trade_in_the_app("D", 7)


def _deposit(world, server):
    server.charge("CSD", 500)


def _unknown_symbol(world, server):
    server.trade_in_the_app("SPY", 3)


@pytest.mark.parametrize(
    ("meddle", "said"),
    [
        (_trade, "D 7 there and 0 here"),
        (_deposit, "500.00 more cash"),
        (_unknown_symbol, "buy 3 SPY"),
        (None, "shares of A"),
    ],
)
def test_a_difference_halts_until_it_is_settled_at_no_gain_or_loss(world, server, create, run, meddle, said):
    if not meddle:
        world.split("A", DAYS[2], 2)
    create({row: {"A": 0.5} for row in range(7)}, cost="0")
    run(0, 1)
    if meddle:
        meddle(world, server)
    assert run(2)["status"] == "halted"
    assert said in paperdesk.status(now=world.now)["trouble"].item()
    assert books().orders["date"].max() <= DAYS[1]
    paperdesk.resume("live")
    assert run(3)["status"] == "halted"
    paperdesk.settle_account("live")
    assert run(4, 5, 6)["status"] == "active"
    assert list(ours()) == ["A"]
    assert held(server) == ours() | ({"SPY": 3} if meddle is _unknown_symbol else {})
    assert abs(books().days.eval("pnl / equity")).max() < 0.03
    assert_books_tie(books())


def test_its_own_fees_and_many_pages_are_no_difference(server, create, run, monkeypatch):
    monkeypatch.setattr(alpaca, "_ORDERS_A_PAGE", 3)
    create({0: dict.fromkeys("ABCD", 0.2)})
    run(0)
    for _ in range(130):
        server.charge("FEE", -0.25)
    assert run(1, 2)["status"] == "active"
    assert len(books().fills) == 4
    assert not any("by_client_order_id" in request for request in server.requests)


def test_a_reset_halts_and_settling_moves_to_the_new_account(world, server, create, run, monkeypatch):
    create({0: {"A": 0.5}})
    run(0, 1)
    server.account, server.keys["APCA-API-KEY-ID"] = Account(), "new-key"
    assert "refused the keys" in paperdesk.run_once(now=world.go_to(f"{DAYS[2]} 17:00"))["error"].item()
    monkeypatch.setenv("APCA_API_KEY_ID", "new-key")
    assert "another account at Alpaca" in paperdesk.run_once(now=world.now)["error"].item()
    assert books().account["status"] == "halted"
    assert paperdesk.settle_account("live")["alpaca"].tolist() == [0]
    assert run(3, 4)["status"] == "active"
    assert held(server) == ours() != {}


def test_halt_cancels_at_alpaca_and_close_flattens_and_frees_the_login(server, create, run):
    create()
    run(0, 1)
    with pytest.raises(InputError, match="account close"):
        paperdesk.delete_account("live", confirm=True)
    paperdesk.halt()
    before = held(server)
    run(2)
    assert held(server) == ours() == before
    paperdesk.close_account("live")
    assert run(3, 4)["status"] == "closed"
    assert held(server) == {}
    create(name="next")
    paperdesk.delete_account("live", confirm=True)


def test_a_halt_lifted_before_the_next_run_still_cancels_the_whole_decision(server, create, run):
    create()
    create(name="paper", broker="paper", cash=100_000)
    run(0, 1)
    before = held(server)
    paperdesk.halt()
    paperdesk.resume()
    run(2)
    assert held(server) == before
    run(3)
    assert held(server)["A"] < 0
    assert books().days["equity"].tolist() == pytest.approx(books("paper").days["equity"].tolist())


def test_tickets_with_the_statuses_that_version_0_2_stored_go_on(server, create, run, workspace):
    create({0: dict.fromkeys("ABC", 0.2)})
    run(0)
    server.account.orders[0]["status"] = "canceled"
    with closing(sqlite3.connect(workspace.ledger)) as ledger, ledger:
        stored = zip(("canceled", "accepted", "partially_filled"), "ABC", strict=True)
        ledger.executemany("UPDATE tickets SET status = ? WHERE symbol = ?", stored)
    run(1)
    assert books().orders["status"].tolist()[:4] == ["cancelled", "filled", "filled", "open"]
    run(2)
    assert held(server) == ours()
    assert list(ours()) == ["A", "B", "C"]


def test_a_dry_run_shows_the_orders_and_sends_nothing(world, server, create, run):
    create()
    run(0, f"{DAYS[1]} 09:31")
    server.requests.clear()
    orders = paperdesk.dry_run(now=world.go_to(f"{DAYS[1]} 17:00"))
    assert {request.split()[0] for request in server.requests} == {"GET"}
    assert books().account["last_day"] == DAYS[0]
    run(f"{DAYS[1]} 17:00")
    assert orders["quantity"].tolist() == books().orders.query("status == 'open'")["quantity"].tolist() != []


def test_a_profile_set_from_a_later_day_leaves_todays_keys_in_use(server, create, run):
    create()
    paperdesk.set_account("live", start=DAYS[5], profile="later")
    run(0, 1)
    assert held(server) == ours() != {}


def test_what_it_refuses(server, create, monkeypatch, workspace):
    create()
    with pytest.raises(InputError, match="'live' already trades this login"):
        create(name="second")
    with pytest.raises(InputError, match="APCA_API_KEY_ID_OTHER"):
        create(name="second", profile="other")
    with pytest.raises(InputError, match="no --fill"):
        create(name="second", fill="same-close")
    with pytest.raises(InputError, match="without --as-of"):
        paperdesk.run_once(DAYS[0], account="live")
    assert "without --as-of" in paperdesk.run_once(DAYS[0])["error"].item()
    with pytest.raises(InputError, match="cannot replay"):
        paperdesk.backtest("equal-weight", "test", "replay", broker="alpaca")
    assert not server.account.orders
    assert b"stand-in" not in workspace.ledger.read_bytes()


@pytest.mark.parametrize(
    "url",
    ["https://api.alpaca.markets", "http://127.0.0.1@example.invalid", "http://localhost.example.invalid"],
)
def test_only_the_paper_host_or_loopback_is_an_address(monkeypatch, url):
    monkeypatch.setenv("PAPERDESK_ALPACA_URL", url)
    with pytest.raises(InputError, match="paper accounts only"):
        alpaca.address()


def test_a_blend_sends_only_its_net_orders(world, server, workspace, run):
    store_world(world, workspace)
    sides = {"one": {"A": 0.6, "B": 0.2}, "two": {"A": -0.2, "B": -0.2}}
    files = {
        name: weights_file(workspace, world.bars["SPY"][2:], {0: weights}) for name, weights in sides.items()
    }
    sleeves = [{"name": name, "strategy": "weights", "set": {"file": file}} for name, file in files.items()]
    options = {"broker": "alpaca", "start": DAYS[0], "settings": {"sleeve": sleeves}}
    paperdesk.create_account("live", "blend", "test", **options)
    run(f"{DAYS[0]} 17:00", 1, 2)
    parts = books().sleeve_positions.query(f"date == '{DAYS[2]}'").groupby("symbol")["quantity"]
    assert parts.count().to_dict() == {"A": 2, "B": 2}
    assert parts.sum().to_dict() == {"A": held(server)["A"], "B": 0}
    assert list(held(server)) == ["A"]
    assert "(odd shares)" not in paperdesk.pnl("live", by="strategy")["strategy"].tolist()
