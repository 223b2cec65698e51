import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.market.market import Market
from paperdesk.reports.forecasts import Forecasts, forecasts_of
from paperdesk.signals.storage import describe, read_forecasts
from tests.markets import random_closes, store
from tests.reports.pages.accounts import Modelled

CLOSES = random_closes(330, 12)


def assert_same(found, expected):
    assert found.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(found[expected.columns], expected, atol=1e-12)


@pytest.mark.parametrize("schedule", ["daily", "monthly"])
def test_each_score_meets_the_return_until_the_next_decision(workspace, schedule):
    store(workspace, CLOSES)
    account = paperdesk.backtest(Modelled(schedule=schedule), "test", "a", start="2016-01-01")
    found, decided = forecasts_of(account), account.decisions["date"]
    assert_same(found.scores.rank(axis=1), (-CLOSES.pct_change()).loc[decided[:-1]].rank(axis=1))
    assert_same(found.returns, CLOSES.loc[decided].pct_change().shift(-1)[:-1])


def test_a_live_accounts_forecasts_are_found_in_each_data_version(workspace):
    store(workspace, CLOSES[:300])
    account = paperdesk.create_account("a", Modelled(ensemble=2), "test", start=CLOSES.index[298])
    for day in range(300, 303):
        store(workspace, CLOSES[day : day + 1])
        paperdesk.run_once(CLOSES.index[day])
    reversal = -CLOSES.pct_change()[298:302]
    market, ensemble = Market(DataSet(workspace, "test").version(2)), account.decisions["model_hash"][0]
    members = [describe(workspace, key) for key in describe(workspace, ensemble).members]
    shifts = [read_forecasts(workspace, member, market)[300][0] - reversal.iloc[2, 0] for member in members]
    assert abs(shifts[0] - shifts[1]) > 0.001
    assert_same(forecasts_of(account).scores, reversal + np.mean(shifts))


def test_forecasts_follow_their_securities_when_a_later_version_has_other_columns(workspace):
    store(workspace, CLOSES.iloc[:301, 1:])
    account = paperdesk.create_account("a", Modelled, "test", start=CLOSES.index[298])
    paperdesk.run_once(CLOSES.index[300])
    before = forecasts_of(account).scores
    store(workspace, CLOSES[:301])
    after = forecasts_of(account).scores
    assert_same(after, before)
    assert after["S000"].isna().all()


def test_a_stock_that_stops_trading_counts_until_then(workspace):
    closes = CLOSES.copy()
    closes.loc["2016-02-11":, "S000"] = np.nan
    store(workspace, closes)
    account = paperdesk.backtest(Modelled(schedule="monthly"), "test", "a", start="2016-01-01")
    last_month = closes["S000"]["2016-02-10"] / closes["S000"]["2016-01-29"] - 1
    assert forecasts_of(account).returns["S000"].tolist() == pytest.approx([last_month, np.nan], nan_ok=True)


def test_deciles_are_those_of_pandas():
    rng = np.random.default_rng(0)
    scores, returns = (pd.DataFrame(rng.normal(size=(3, 50))) for _ in range(2))
    scores.iloc[1, :20] = returns.iloc[1, :20] = np.nan
    expected = [returns.loc[n].groupby(pd.qcut(scores.loc[n], 10, labels=False)).mean() for n in range(3)]
    np.testing.assert_allclose(Forecasts(scores, returns).by_decile(), expected)
