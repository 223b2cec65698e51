"""Inspecting accounts that only live trading makes: late news, changed settings and an outside broker."""

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.market.tables import About
from paperdesk.reports.breakdowns import BREAKDOWNS
from paperdesk.reports.forecasts import forecasts_of
from tests.markets import bars, random_closes, store, wide
from tests.replays import events, weights_file
from tests.reports.pages.accounts import Modelled
from tests.scheduler.desks import step, store_world
from tests.standins import World
from tests.standins.trading import serving_trades

NAN = np.nan


def assert_ties(account):
    """Over all its days, and from each day on."""
    for start in account.equity.index[::2]:
        part = account.between(start)
        booked = part.days[["pnl", "price_pnl", "dividends", "fees", "slippage", "borrow"]].sum()
        for by in BREAKDOWNS[2:]:
            assert part.pnl(by)[booked.index].sum().tolist() == pytest.approx(booked.tolist(), abs=1e-6)


def learned_late(workspace, known, truth, weights, **tables):
    store(workspace, known[:4], basis="raw")
    settings = {"file": weights_file(workspace, truth, weights)}
    options = {"cash": 10_000, "start": truth.index[0], "cost": "0", "borrow": 0, "settings": settings}
    account = paperdesk.create_account("live", "weights", "test", **options)
    step(truth.index[3])
    store(workspace, truth, basis="raw", **tables)
    step(truth.index[-1])
    assert_ties(account)
    return account


def test_a_late_split_stays_on_its_side(workspace):
    close = wide({"A": [100, 100, 50, 50, 45, 45], "B": [10, 10, 10, 10, 11, 11]})
    late = events(close, (2, "A", "split", {"value": 2}))
    account = learned_late(workspace, close, close, {0: {"A": -0.3, "B": 0.5}}, events=late)
    assert account.pnl("side").set_index("side")["pnl"][["long", "short"]].tolist() == [500, 300]
    assert paperdesk.positions("live")["average_cost"].tolist() == [50, 10]


def test_a_late_rename_realises_nothing(workspace):
    close = wide({"A": [100, 100, NAN, NAN, NAN, NAN], "Z": [NAN, NAN, 100, 110, 120, 120]})
    store(workspace, close[:4], basis="raw")
    settings = {"file": weights_file(workspace, close, {0: {"A": 0.5}, 2: {"A": "keep", "Z": 0.2}})}
    options = {"cash": 10_000, "start": close.index[0], "cost": "0", "fill": "same-close"}
    account = paperdesk.create_account("live", "weights", "test", settings=settings, **options)
    step(close.index[3])
    store(workspace, close[4:], basis="raw", events=events(close, (2, "A", "rename", {"other": "Z"})))
    step(close.index[-1])
    assert_ties(account)
    assert account.summary()[["realised", "unrealised"]].tolist() == [0, 70 * 20]


def test_an_order_that_a_rebasing_replaced_leads_back_to_its_decision(workspace):
    close = wide({"A": [100] * 6, "B": [20] * 6})
    account = learned_late(workspace, close, close / 2, {0: {"A": 0.5}, 3: {"A": 0.5, "B": 0.4}})
    trail = account.why("B", close.index[4]).iloc[0]
    assert trail[["filled", "decision_date"]].tolist() == [400, str(close.index[3].date())]


def test_changed_settings_are_told_with_their_dates(workspace, tmp_path):
    close = random_closes(40, 8)
    store(workspace, close)
    options = {"start": close.index[20], "settings": {"top": 2, "lookback": 1}}
    account = paperdesk.create_account("live", "reversal", "test", **options)
    paperdesk.backtest("reversal", "test", "past", **options)
    day = close.index[30].date()
    paperdesk.set_account("live", start=day, cost="9bps", settings={"lookback": 5})
    step(close.index[-1])

    assert paperdesk.report(account).facts["Fees"] == f"2bps a half turn; 9bps a half turn from {day}"
    assert paperdesk.report(account, start=close.index[32]).facts["Fees"] == "9bps a half turn"
    before = paperdesk.report(account, end=close.index[29])
    assert "9bps" not in before.path.read_text("utf-8").split("<main")[1]
    assert paperdesk.compare("past", "live")["set.lookback"].tolist() == [1, f"1; 5 from {day}"]
    for row, lookback in ((25, 1), (35, 5)):
        expected = -close.pct_change(lookback).iloc[row]
        assert account.why(expected.idxmax(), close.index[row]).iloc[-1][["score", "rank"]].tolist() == [
            pytest.approx(expected.max()),
            1,
        ]


def test_forecasts_are_judged_by_the_schedule_then_in_force(workspace):
    close = random_closes(300, 8)
    store(workspace, close)
    account = paperdesk.create_account("live", Modelled, "test", start="2016-01-04")
    paperdesk.set_account("live", start="2016-01-15", settings={"schedule": "monthly"})
    step(close.index[-1])
    expected = close.loc["2016-02-29"] / close.loc["2016-01-29"] - 1
    assert forecasts_of(account).returns.loc["2016-01-29"].tolist() == pytest.approx(expected.tolist())


def test_a_daily_account_does_not_turn_a_monthly_ones_months_into_days(workspace):
    months = random_closes(25, 3).set_axis(pd.date_range("2013-01-31", periods=25, freq="ME", name="date"))
    dataset = DataSet(workspace, "monthly")
    dataset.publish(dataset.stage(append={"bars": bars(months)}, about=About(frequency="monthly")))
    store(workspace, random_closes(20, 3))
    paperdesk.create_account("monthly", "equal-weight", "monthly", start="2013-01-31")
    paperdesk.create_account("daily", "equal-weight", "test", start="2015-01-02")
    paperdesk.run_once("2015-01-31", account="monthly")
    assert paperdesk.pnl(all_live=True)["periods_a_year"] == 12
    with pytest.raises(paperdesk.InputError, match="'daily' has had none"):
        paperdesk.pnl("daily", start="2015-01-05")
    paperdesk.run_once("2015-01-30", account="daily")
    both = paperdesk.pnl(all_live=True)
    assert both["annual_return"] == pytest.approx(both["total_return"] / 2, rel=0.1)


def test_alpacas_flips_partial_fills_and_settlements_tie(workspace, monkeypatch):
    days = pd.bdate_range("2021-03-01", periods=6).strftime("%Y-%m-%d")
    world = World(list("ABCD"), "2021-02-25", "2021-04-30", now=f"{days[0]} 17:00")
    store_world(world, workspace)
    weights = {0: {"A": 0.3, "B": -0.3, "C": 0.2}, 1: {"A": -0.3, "B": -0.3, "D": 0.2}}
    settings = {"file": weights_file(workspace, world.bars["SPY"][2:], weights)}
    with serving_trades(world, monkeypatch) as server:
        options = {"broker": "alpaca", "start": days[0], "settings": settings}
        account = paperdesk.create_account("live", "weights", "test", **options)
        server.partial["C"] = 0.5
        for day in days:
            for time in ("09:31", "09:50", "17:00"):
                paperdesk.run_once(now=world.go_to(f"{day} {time}"))
            if day == days[2]:
                server.trade_in_the_app("B", 7)
            if day == days[3]:
                paperdesk.settle_account("live")
    assert account.events["kind"].tolist() == ["settlement"]
    assert_ties(account)
    flip = account.fills.query("symbol == 'A'").iloc[1:3]
    assert len(flip) == 2
    assert account.why("A", days[2])["filled"].iloc[0] == flip["quantity"].sum()
    assert "expired" in account.why("C", days[1])["answer"].iloc[0]
    assert "broker" in paperdesk.report(account).facts["Slippage"]
