import numpy as np
import pandas as pd
import pytest

import paperdesk
from tests.markets import random_closes, store, wide
from tests.reports.books import trade


def test_a_planted_edge_is_significant_and_noise_is_not(workspace):
    returns = np.random.default_rng(0).normal(0, 0.01, (500, 3))
    returns += [0, 0.004, 0.0001] - returns.mean(axis=0)
    store(workspace, wide(100 * np.cumprod(1 + returns, axis=0)))
    accounts = [trade({0: {f"S00{n}": 1.0}}, name) for n, name in enumerate(["base", "edge", "noise"])]
    table = paperdesk.compare(*accounts).set_index("account")
    assert table["p_value"]["edge"] < 0.05 < table["p_value"]["noise"]
    assert table["verdict"]["edge"].startswith("A significantly higher")
    assert table["sharpe_difference"][1:].tolist() == pytest.approx(
        table["sharpe"][1:] - table["sharpe"]["base"]
    )


def test_only_differing_settings_are_listed_and_only_shared_days_count(workspace):
    store(workspace, random_closes(80, 6))
    first = paperdesk.backtest("reversal", "test", "a", settings={"top": 1}, start="2015-02-02")
    paperdesk.backtest("reversal", "test", "b", settings={"top": 2}, start="2015-03-02", cost="9bps")
    table = paperdesk.compare("a", "b")
    assert list(table.filter(regex=r"^(option|set)\.")) == ["option.start", "option.cost", "set.top"]
    assert table["start"].astype(str).tolist() == ["2015-03-02"] * 2
    assert table["total_return"][0] == pytest.approx(first.equity.iloc[-1] / first.equity["2015-02-27"] - 1)
    with pytest.raises(paperdesk.InputError, match="two or more"):
        paperdesk.compare("a")


def test_accounts_without_shared_days_are_shown_but_not_tested(workspace):
    store(workspace, random_closes(80, 2))
    paperdesk.backtest("equal-weight", "test", "a", end="2015-02-02")
    paperdesk.backtest("equal-weight", "test", "b", start="2015-03-02")
    table = paperdesk.compare("a", "b")
    assert table["sharpe"].notna().all()
    assert table["verdict"][1].startswith("Too few shared days")


def test_daily_and_monthly_accounts_are_tested_by_month():
    daily = random_closes(800, 2)
    monthly = daily.groupby(pd.Grouper(freq="ME")).tail(1).iloc[:-1]
    accounts = [paperdesk.backtest("buy-and-hold", prices) for prices in (daily, monthly)]
    tested = paperdesk.compare(*accounts).iloc[1]
    assert abs(tested["sharpe_difference"]) < 0.3
    assert tested["p_value"] > 0.05
