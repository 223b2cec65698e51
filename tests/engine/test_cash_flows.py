"""Deposits, withdrawals and regular contributions: worked by hand, and never counted as PnL."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.errors import InputError
from tests.accounting.scripts import follow
from tests.markets import random_closes, store, wide
from tests.replays import FREE, Books, trade, weights_file
from tests.scheduler.desks import store_world
from tests.standins import World
from tests.standins.trading import serving_trades

BROKERS = pytest.mark.parametrize("broker", ["paper", "backtrader"])
START = "2015-01-28"  # row 2 is the last session of January


def market(workspace, **closes):
    close = wide(closes, START)
    store(workspace, close, basis="raw", fields={"open": close})
    return close


def live(workspace, close, weights, name="live", **options):
    settings = {"file": weights_file(workspace, close, weights)}
    options = FREE | {"cash": 10_000, "start": close.index[0], "fractional": False} | options
    return paperdesk.create_account(name, "weights", "test", settings=settings, **options)


def run_to(close, row):
    assert paperdesk.run_once(close.index[row])["error"].isna().all()


def view(workspace, name, account):
    with closing(sqlite3.connect(workspace.ledger)) as connection:
        return pd.read_sql(f"SELECT * FROM {name} WHERE account = ?", connection, params=[account])


@BROKERS
def test_a_contribution_is_invested_and_is_no_return(workspace, broker):
    close = market(workspace, A=[100, 100, 110, 110, 99])
    books = trade(workspace, close, {0: {"A": 1}}, contribution="22000/month", broker=broker)
    account = paperdesk.account(books.name)
    assert account.fills["quantity"].tolist() == [100, 200]
    assert account.equity.tolist() == pytest.approx([10_000, 10_000, 33_000, 33_000, 29_700])
    assert account.returns.tolist() == pytest.approx([0, 0, 0.1, 0, -0.1])
    summary = account.summary()
    expected = {"pnl": -2_300, "cash_flow": 22_000, "total_return": -0.01, "max_drawdown": -0.1}
    assert summary[list(expected)].to_dict() == pytest.approx(expected)
    for by in ("day", "month", "year", "symbol", "sector", "side", "factor", "strategy"):
        assert account.pnl(by)["pnl"].sum() == pytest.approx(-2_300)
    assert account.pnl("month")["return"].tolist() == pytest.approx([0.1, -0.1])
    assert account.pnl("year")[["return", "cash_flow"]].iloc[0].tolist() == pytest.approx([-0.01, 22_000])
    assert account.between("2015-02").summary()["total_return"] == pytest.approx(-0.1)
    assert paperdesk.accounts()["total_return"].item() == pytest.approx(-0.01)
    assert view(workspace, "daily_pnl", books.name)["return"].tolist() == pytest.approx([0, 0, 0.1, 0, -0.1])
    assert view(workspace, "monthly_pnl", books.name)["return"].tolist() == pytest.approx([0.1, -0.1])
    totals = view(workspace, "account_totals", books.name).iloc[0]
    assert totals[["final_equity", "pnl", "total_return"]].tolist() == pytest.approx([29_700, -2_300, -0.01])
    assert "for a deposit" in account.why("A", close.index[3])["answer"].iloc[0]


@BROKERS
def test_a_cash_account_sells_before_it_pays(workspace, broker):
    close = market(workspace, A=[100, 100, 100, 100, 110], B=[10] * 5)
    books = trade(workspace, close, {0: {"A": 0.6, "B": 0.3}}, contribution="-4000/month", broker=broker)
    # The 1,000 in cash goes at once. 3,060 of the 9,000 held is 20.4 and 102 shares, so one more of A.
    assert books.fills["quantity"].tolist() == [60, 300, -21, -102]
    assert books.days["cash_flow"].tolist() == pytest.approx([0, 0, -1_000, -3_000, 0])
    assert books.days["cash"].tolist() == pytest.approx([10_000, 1_000, 0, 120, 120])
    assert paperdesk.account(books.name).returns.tolist() == pytest.approx([0, 0, 0, 0, 390 / 6_000])


def test_a_gap_down_delays_the_rest_and_never_borrows(workspace):
    close = market(workspace, A=[100, 100, 100, 80, 80, 80])
    days = trade(workspace, close, {0: {"A": 1}}, contribution="-5000/month").days
    assert days["cash_flow"].tolist() == pytest.approx([0, 0, 0, -4_080, -920, 0])  # 51 shares at 80, then 12
    assert days["cash"].min() == 0


def test_same_close_fees_count_against_the_larger_account(workspace):
    close = market(workspace, A=[100] * 4)
    options = {"fill": "same-close", "cost": "10bps", "contribution": "990000/month"}
    account = paperdesk.account(trade(workspace, close, {2: {"A": 0.5}}, **options).name)
    assert account.days["pnl"].sum() == pytest.approx(-500)
    assert account.returns.tolist() == pytest.approx([0, 0, -0.0005, 0])
    assert account.performance.gross_returns.tolist() == pytest.approx([0, 0, 0, 0], abs=1e-12)
    assert view(workspace, "daily_pnl", account.name)["return"].tolist() == pytest.approx([0, 0, -0.0005, 0])


def test_on_margin_a_withdrawal_stays_within_the_gross_cap(workspace):
    close = market(workspace, A=[100] * 5, B=[100] * 5)
    days = trade(workspace, close, {0: {"A": 0.8, "B": -0.8}}, contribution="-7000/month").days
    assert days["cash_flow"].tolist() == pytest.approx([0, 0, -2_000, -5_000, 0])
    assert (days.eval("(long_value - short_value) / equity") <= 2).all()


def test_a_withdrawal_that_would_empty_the_account_is_not_paid(workspace):
    close = market(workspace, A=[100] * 4)
    account = paperdesk.account(trade(workspace, close, {0: {"A": 1}}, contribution="-10000/month").name)
    assert account.equity.tolist() == [10_000] * 4
    assert "10,000.00 was not paid" in account.summary()["warning"]


def test_loss_limits_neither_see_withdrawals_nor_miss_losses_behind_deposits(workspace):
    close = market(workspace, A=[100, 100, 100, 100, 91, 89, 89])
    limits = {"max_drawdown": 0.1, "max_daily_loss": 0.095, "fill": "same-close", "fractional": True}
    for amount in (-6_000, 50_000):
        incidents = trade(workspace, close, {0: {"A": 1}}, contribution=f"{amount}/month", **limits).incidents
        assert incidents.query("stopped == 1")[["date", "kind"]].to_numpy().tolist() == [
            ["2015-02-04", "drawdown"]
        ]


@BROKERS
def test_a_live_account_books_them_once_as_a_backtest_does(workspace, broker):
    close = market(workspace, A=[100, 100, 110, 110, 99, 99, 99])
    account = live(workspace, close, {0: {"A": 1}}, broker=broker)
    run_to(close, 1)
    paperdesk.deposit("live", 20_000)
    assert paperdesk.deposit("live", 2_000)["waiting"] == 22_000
    run_to(close, 4)
    replayed = trade(workspace, close, {0: {"A": 1}}, contribution="22000/month", end=close.index[4])
    pd.testing.assert_frame_equal(Books("live", workspace).days, replayed.days)
    paperdesk.halt("live")
    paperdesk.withdraw("live", 9_900)
    run_to(close, 5)
    assert account.equity.iloc[-1] == pytest.approx(29_700)
    assert len(account.orders) == 2
    with pytest.raises(InputError, match=r"has 19,800\.00"):
        paperdesk.withdraw("live", 19_800)
    assert paperdesk.verify("live").empty


def test_several_accounts_together_weigh_each_by_its_opening_equity(workspace):
    close = market(workspace, A=[100, 100, 110, 110, 99])
    live(workspace, close, {0: {"A": 1}}, contribution="22000/month")
    live(workspace, close, {0: {}}, "idle")
    run_to(close, 4)
    returns = [0, 0, 1_000 / 20_000, 0, -3_300 / 43_000]
    assert paperdesk.pnl(all_live=True, by="day")["return"].tolist() == pytest.approx(returns)
    summary = paperdesk.pnl(all_live=True)
    assert summary[["pnl", "total_return"]].tolist() == pytest.approx(
        [-2_300, np.prod(np.add(returns, 1)) - 1]
    )
    assert paperdesk.compare("live", "idle")["total_return"].tolist() == pytest.approx([-0.01, 0])


def test_research_sees_the_same_returns_as_pnl(workspace):
    store(workspace, random_closes(90, 4))
    options = {"contribution": "500000/month", "fill": "next-close"}
    expected = paperdesk.backtest("equal-weight", "test", slippage="1bps", **options).summary()
    assert abs(expected["annual_return"]) < 1
    ladder = paperdesk.ladder("equal-weight", "test", **options).tables["ladder"]
    assert ladder["annual_return"].iloc[-1] == pytest.approx(expected["annual_return"])
    sweep = paperdesk.sweep("equal-weight", "test", grid={"slippage": ["1bps", "9bps"]}, jobs=1, **options)
    assert sweep.trials["annual_return"].iloc[0] == pytest.approx(expected["annual_return"])


@pytest.mark.parametrize("contribution", ["300000/month", "-100000/month"])
def test_a_blend_with_cash_flows_still_sums(workspace, contribution):
    store(workspace, random_closes(70, 6))
    sleeves = [
        {"name": "held", "strategy": "buy-and-hold", "share": 0.6},
        {"name": "reset", "strategy": "equal-weight", "share": 0.4, "set": {"schedule": "weekly"}},
    ]
    account = paperdesk.backtest("blend", "test", settings={"sleeve": sleeves}, contribution=contribution)
    flows = account.days["cash_flow"].sum()
    assert flows == pytest.approx(3 * float(contribution.split("/")[0]))
    assert account.pnl("strategy")["pnl"].sum() == pytest.approx(account.equity.iloc[-1] - 1e6 - flows)
    held = Books(account.name, workspace).sleeve_positions.query("date == date.max()")
    values = held.eval("quantity * price").groupby(held["sleeve"]).sum()
    assert values.sum() == pytest.approx(account.days["long_value"].iloc[-1])
    assert values["held"] / account.equity.iloc[-1] == pytest.approx(0.6, abs=0.03)


def test_bad_input_is_refused_and_changes_nothing(workspace):
    close = market(workspace, A=[100] * 3)
    live(workspace, close, {0: {"A": 1}})
    for amount in (0, -5, float("nan"), 1e99, "lots"):
        with pytest.raises(InputError, match="no amount"):
            paperdesk.deposit("live", amount)
    assert Books("live", workspace).changes.empty
    for text in ("500", "500/fortnight", "nan/month", 500):
        with pytest.raises(InputError, match="500/month"):
            trade(workspace, close, {0: {"A": 1}}, contribution=text)
    with pytest.raises(InputError, match="is a backtest"):
        paperdesk.deposit(trade(workspace, close, {0: {"A": 1}}).name, 5)


def test_account_set_starts_and_ends_a_contribution(workspace):
    close = market(workspace, A=[100] * 6)
    account = live(workspace, close, {0: {}})
    for row, contribution in ((1, "100/day"), (3, "none")):
        run_to(close, row)
        paperdesk.set_account("live", contribution=contribution)
    run_to(close, 5)
    assert account.days["cash_flow"].tolist() == [0, 0, 100, 100, 0, 0]
    assert paperdesk.verify("live").empty


def test_deposits_too_small_for_a_share_add_up(workspace):
    close = market(workspace, A=[100] * 8)
    books = trade(workspace, close, {0: {"A": 1}}, contribution="45/day", fill="same-close")
    assert books.positions["quantity"].tolist() == [100, 100, 100, 101, 101, 102, 102, 103]


def test_an_account_at_an_outside_broker_refuses_them(workspace, monkeypatch):
    world = World(["A"], "2021-02-25", "2021-03-05", now="2021-03-01 17:00")
    with serving_trades(world, monkeypatch):
        store_world(world, workspace)
        with pytest.raises(InputError, match="--contribution"):
            paperdesk.create_account("live", "equal-weight", "test", broker="alpaca", contribution="5/day")
        paperdesk.create_account("live", "equal-weight", "test", broker="alpaca")
        with pytest.raises(InputError, match="--contribution"):
            paperdesk.set_account("live", contribution="5/day")
        with pytest.raises(InputError, match="outside broker"):
            paperdesk.withdraw("live", 5)


@pytest.mark.parametrize("contribution", ["3000/week", "-9000/week"])
def test_a_live_blend_of_one_sleeve_moves_cash_as_its_strategy_does(workspace, contribution):
    close = random_closes(25, 5)
    store(workspace, close, basis="raw", fields={"open": close * 1.01})
    options = {"contribution": contribution, "cash": 100_000, "start": close.index[0], "decide_now": True}
    monthly = {"schedule": "monthly"}
    alone = paperdesk.backtest("equal-weight", "test", settings=monthly, **options)
    sleeves = [{"name": "all", "strategy": "equal-weight", "share": 1, "set": monthly}]
    blend = paperdesk.create_account("live", "blend", "test", settings={"sleeve": sleeves}, **options)
    for row in (4, 5, 6, 10, 19, 24):
        run_to(close, row)
    pd.testing.assert_frame_equal(blend.days, alone.days, check_exact=True)
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize("target", [{"weight": 0, "limit": 150}, {"weight": 1, "limit": 50}])
def test_a_limit_out_of_reach_holds_up_no_withdrawal(workspace, target):
    close = wide({"A": [100] * 5}, START)
    store(workspace, close, basis="raw", fields={"open": close, "high": close + 1, "low": close - 1})
    script = {0: {"A": 0.9}} | {row: {"A": target} for row in (2, 3, 4)}
    books = follow(workspace, close, script, contribution="-3000/month")
    assert books.days["cash_flow"].tolist() == [0, 0, -1_000, -2_000, 0]
    assert books.fills["quantity"].tolist() == [90, -21]
    assert books.orders.set_index("id").loc[books.fills["order_id"], "kind"].tolist() == ["trade"] * 2
