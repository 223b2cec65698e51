import empyrical
import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.reports import metrics
from paperdesk.reports.breakdowns import BREAKDOWNS
from tests.markets import random_closes, store, trading_days, wide
from tests.replays import PLAIN_RULES
from tests.reports.books import busy_account, trade

LONG_ONLY = {"top": 2, "short": 0}


def by_empyrical(returns, bills, periods):
    return {
        "total_return": empyrical.cum_returns_final(returns),
        "annual_return": empyrical.annual_return(returns, annualization=periods),
        "volatility": empyrical.annual_volatility(returns, annualization=periods),
        "sharpe": empyrical.sharpe_ratio(returns - bills, annualization=periods),
        "sortino": empyrical.sortino_ratio(returns - bills, annualization=periods),
        "max_drawdown": empyrical.max_drawdown(returns),
    }


def assert_matches_empyrical(account, cash, periods=252):
    equity = account.equity
    returns = equity / equity.shift(fill_value=cash) - 1
    expected = by_empyrical(returns, account.days["bill_rate"] / periods, periods)
    assert account.summary()[list(expected)].to_dict() == pytest.approx(expected, rel=1e-9)


def test_the_reference_replay_matches_empyrical_and_ties_to_the_cent(shared):
    paperdesk.import_data(shared / "us_daily.parquet", name="us", sectors=shared / "sectors.csv")
    options = {"start": "2014-01-01", "end": "2023-12-31", "cash": 1e7, "borrow": 0, "fill": "same-close"}
    options |= PLAIN_RULES
    account = paperdesk.backtest(
        "weights", "us", settings={"file": shared / "reference_weights.csv"}, **options
    )
    assert_matches_empyrical(account, 1e7)
    for by in BREAKDOWNS:
        assert account.pnl(by)["pnl"].sum() == pytest.approx(4_280_559.55 - 1e7, abs=0.005)


def test_returns_count_in_excess_of_the_bill_rate(workspace):
    assert_matches_empyrical(busy_account(workspace), 1e6)


@pytest.mark.parametrize(("spacing", "periods"), [("ME", 12), ("D", 365), ("B", 260)])
def test_each_calendar_is_annualised_by_its_own_count(spacing, periods):
    count = 60 if periods == 12 else 600
    prices = random_closes(count, 2).set_axis(pd.date_range("2015-01-05", periods=count, freq=spacing))
    assert_matches_empyrical(paperdesk.backtest("buy-and-hold", prices), 1e6, periods)


def test_alpha_and_beta_match_empyrical():
    rng = np.random.default_rng(0)
    market = pd.Series(rng.normal(0, 0.01, 500), trading_days(500))
    returns = 0.0002 + 0.7 * market + rng.normal(0, 0.005, 500)
    expected = empyrical.alpha_beta(returns, market, annualization=1)
    assert metrics.alpha_beta(returns, market, 252) == pytest.approx((expected[0] * 252, expected[1]))
    assert np.isnan(metrics.alpha_beta(returns, market * 0, 252)).all()


def test_the_sharpe_interval_covers_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    samples = 0.3 - (rng.gamma(4, 0.5, (600, 400)) - 2)  # skewed, with a Sharpe ratio of 0.3
    intervals = np.array([metrics.sharpe_interval(pd.Series(sample), 1) for sample in samples])
    assert 0.925 < ((intervals[:, 0] < 0.3) & (intervals[:, 1] > 0.3)).mean() < 0.975


def test_drawdowns_and_hit_rate_by_hand():
    returns = pd.Series([-0.1, 0.05, 0.2, 0.0, -0.5, 0.1, 0.1])
    assert metrics.drawdown(returns).iloc[0] == pytest.approx(-0.1)
    assert (metrics.max_drawdown(returns), metrics.longest_drawdown(returns)) == (-0.5, 3)
    assert metrics.hit_rate(returns) == pytest.approx(4 / 6)
    assert np.isnan(metrics.sharpe(pd.Series([0.001] * 50), 252))


def test_at_the_break_even_cost_the_mean_return_is_zero(workspace):
    store(workspace, random_closes(200, 6).mul(1.002 ** np.arange(200), axis=0))
    cost = paperdesk.backtest("reversal", "test", cost="0", settings=LONG_ONLY).summary()["break_even_bps"]
    assert cost > 0
    free, paying = (
        paperdesk.backtest("reversal", "test", cost=f"{bps}bps", settings=LONG_ONLY)
        for bps in (0, round(cost, 3))
    )
    assert abs(paying.returns.mean()) < 0.03 * free.returns.mean()


def test_ruin_is_reported_as_such(workspace):
    store(workspace, wide({"A": [10, 11, 40, 41]}))
    summary = trade({0: {"A": -1.0}}, trust_bars=True).summary()
    figures = summary[["final_equity", "total_return", "annual_return", "max_drawdown"]]
    assert figures.tolist() == pytest.approx([-20_000, -3, -1, -3])
    assert summary["status"] == "liquidated"
    assert "Liquidated on 2015-01-06" in summary["warning"]


def test_targets_that_round_to_nothing_show_as_missing_exposure(workspace):
    store(workspace, wide({"CHEAP": [10, 10], "DEAR": [6e5, 6e5]}))
    summary = trade({0: {"CHEAP": 0.5, "DEAR": 0.5}}).summary()
    assert summary[["target_gross_exposure", "gross_exposure", "targets_rounded_to_zero"]].tolist() == [
        1,
        0.5,
        1,
    ]
