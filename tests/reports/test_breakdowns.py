import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.reports.breakdowns import BREAKDOWNS
from paperdesk.store.queries.blotter import Blotter
from tests.markets import random_closes, store, trading_days, wide
from tests.reports.books import busy_account, events, trade

PARTS = ["pnl", "price_pnl", "dividends", "interest", "fees", "slippage", "borrow", "traded"]


def pnl_by(account, by):
    return account.pnl(by).set_index(by)["pnl"].to_dict()


@pytest.mark.parametrize(("seed", "fill"), [(0, "next-open"), (1, "same-close"), (2, "next-close")])
def test_every_breakdown_ties_to_the_books_over_any_dates(workspace, seed, fill):
    whole = busy_account(workspace, seed, fill=fill)
    equity = whole.equity
    assert {"split", "dividend", "spinoff", "takeover"} <= set(whole.events["kind"])
    first, last = sorted(np.random.default_rng(seed).choice(range(1, len(equity)), 2, replace=False))
    ranges = [
        (whole, equity.iloc[-1] - 1e6),
        (whole.between(*equity.index[[first, last]]), equity.iloc[last] - equity.iloc[first - 1]),
    ]
    for account, change in ranges:
        booked = account.days[PARTS].sum()
        assert booked["pnl"] == pytest.approx(change, abs=1e-4)
        assert booked.ne(0).all()
        for by in BREAKDOWNS:
            assert account.pnl(by)[PARTS].sum().to_dict() == pytest.approx(booked.to_dict(), abs=1e-4), by
        summary = account.summary()
        assert summary["gross_pnl"] - summary[["fees", "slippage", "borrow"]].sum() == pytest.approx(change)


def test_a_flip_is_split_between_the_sides(workspace):
    store(workspace, wide({"A": [100, 110, 99]}))
    account = trade({0: {"A": 0.5}, 1: {"A": -0.5}}, cost="10bps")
    long_fees, short_fees = 5 + 5.5, 47 * 110 * 0.001  # 50 bought and sold, then 47 sold short
    assert pnl_by(account, "side") == pytest.approx(
        {"long": 500 - long_fees, "short": 47 * 11 - short_fees, "(interest)": 0}
    )


def test_borrow_falls_on_the_shorts_of_the_night_before_by_value(workspace):
    store(workspace, wide({"A": [10] * 4, "B": [10] * 4, "C": [10] * 4}))
    account = trade({0: {"A": -0.3, "B": -0.1, "C": 0.4}, 1: {"C": 0.1}}, borrow=0.1)
    fee = account.days["borrow"].sum()
    borrow = account.pnl("symbol").set_index("symbol")["borrow"]
    assert fee > 0
    assert borrow[["A", "B", "C"]].tolist() == pytest.approx([0.75 * fee, 0.25 * fee, 0])


def test_shares_from_a_takeover_that_cover_a_short_count_on_the_short_side(workspace):
    close = wide({"TARGET": [45, 49, np.nan, np.nan], "BUYER": [100, 98, 98, 108]})
    store(workspace, close, basis="raw", events=events((1, "TARGET", "takeover", 0, "BUYER", 0.5)))
    account = trade({0: {"TARGET": 0.45, "BUYER": -0.3}})
    # 100 shares become 50 of the buyer's: 30 cover the short, and 20 then gain 10 each.
    assert pnl_by(account, "side") == pytest.approx({"long": 400 + 200, "short": 60, "(interest)": 0})


def test_a_renamed_security_has_one_row_under_its_latest_symbol(workspace):
    close = wide({"OLD": [10, 11, np.nan, np.nan], "NEW": [np.nan, np.nan, 12, 13]})
    store(workspace, close, events=events((2, "OLD", "rename", None, "NEW", None)))
    account = trade({0: {"OLD": 1.0}})
    assert pnl_by(account, "symbol") == {"NEW": 3000, "(interest)": 0}
    assert pnl_by(account, "sector") == {"(no sector)": 3000, "(interest)": 0}
    assert paperdesk.fills("a", symbol="new")["symbol"].tolist() == ["OLD"]
    with account.read() as rows:
        assert Blotter(rows, "new").page(1).orders["symbol"].tolist() == ["OLD"]


def test_realised_and_unrealised_follow_average_cost_through_a_split(workspace):
    store(
        workspace,
        wide({"A": [10, 20, 10, 15, 16]}),
        basis="raw",
        events=events((2, "A", "split", 2, None, None)),
    )
    account = trade({0: {"A": 0.1}, 1: {"A": 4001 / 11_000}, 3: {"A": 1501 / 13_000}})
    assert account.fills["quantity"].tolist() == [100, 100, -300]  # 400 shares after the split, at 7.50
    assert account.summary()[["realised", "unrealised"]].tolist() == pytest.approx([2250, 850])
    held = paperdesk.positions("a").iloc[0]
    assert held[["quantity", "average_cost", "unrealised"]].tolist() == pytest.approx([100, 7.5, 850])
    later = account.between(trading_days(4)[3]).summary()
    assert later[["realised", "unrealised"]].tolist() == pytest.approx([2250, 850 - 1000])


def test_live_accounts_add_up_whenever_each_began(workspace):
    close = random_closes(40, 3)
    store(workspace, close)
    paperdesk.backtest("equal-weight", "test", "left-out")
    paperdesk.create_account("early", "equal-weight", "test", start=close.index[0], cash=1e5)
    paperdesk.create_account("late", "buy-and-hold", "test", start=close.index[20], cash=3e5)
    assert paperdesk.pnl("late")[["final_equity", "fills"]].tolist() == [3e5, 0]
    assert all(paperdesk.pnl("late", by=by)["pnl"].sum() == 0 for by in BREAKDOWNS)
    paperdesk.run_once(close.index[-1])
    final = sum(paperdesk.account(name).equity.iloc[-1] for name in ("early", "late"))
    together = paperdesk.pnl(all_live=True)
    assert together[["starting_equity", "final_equity"]].tolist() == pytest.approx([4e5, final])
    for by in BREAKDOWNS:
        assert paperdesk.pnl(all_live=True, by=by)["pnl"].sum() == pytest.approx(final - 4e5, abs=1e-6)
    days = paperdesk.pnl(all_live=True, by="day")
    assert np.diff(days["equity"], prepend=4e5) == pytest.approx(days["pnl"], abs=1e-6)


def test_monthly_returns_compound_to_the_total(workspace):
    account = busy_account(workspace)
    months = account.pnl("month")
    assert months["month"].tolist() == list(pd.period_range("2015-01", "2016-03", freq="M").astype(str))
    assert (1 + months["return"]).prod() == pytest.approx(account.equity.iloc[-1] / 1e6)


def test_shares_received_and_traded_at_the_same_close_cost_that_close(workspace):
    close = wide({"A": [100, 90, 90], "B": [20, 20, 25]})
    store(workspace, close, basis="raw", events=events((1, "A", "spinoff", 0, "B", 0.5)))
    trade({0: {"A": 0.5}, 1: {"A": 0.45, "B": 0.02}})
    held = paperdesk.positions("a").set_index("symbol")
    assert held.loc["B", ["quantity", "average_cost", "unrealised"]].tolist() == [10, 20, 50]


def test_a_mistyped_status_is_refused(workspace):
    store(workspace, wide({"A": [10, 11]}))
    trade({0: {"A": 0.5}})
    with pytest.raises(paperdesk.InputError, match="cancelled"):
        paperdesk.orders("a", status="canceled")
