from datetime import date

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.research.studies import neural_portfolio
from paperdesk.research.studies.framework import study
from tests.markets import random_closes, store


@pytest.fixture
def returns(shared, workspace):
    paperdesk.import_data(shared / "ten_large_caps.csv", name="ten")
    return neural_portfolio.daily_log_returns(Market(DataSet(workspace, "ten").version(), date(2023, 12, 29)))


def test_the_papers_table_3_and_what_forecasts_that_know_nothing_score(returns):
    assert returns.dropna()["AAPL"].agg(["mean", "std"]).tolist() == pytest.approx(
        [0.00085, 0.017921], abs=5e-7
    )
    following = returns.shift(-1)["2019-12-31":]
    naive = neural_portfolio.naive_errors(following, following)
    assert naive["zero"]["rmse"] == pytest.approx(0.0264, abs=5e-5)
    assert naive["always up"]["direction"] == pytest.approx(0.527, abs=5e-4)


def test_the_papers_equal_weight_is_a_mean_of_log_returns_and_an_account_earns_more(returns):
    free = {"fill": "same-close", "cost": "0", "fractional": True}
    account = paperdesk.backtest("equal-weight", "ten", "equal", start="2019-12-31", end="2023-12-29", **free)
    found = neural_portfolio.averaged_log_measures(
        neural_portfolio.decided_weights(account), returns.shift(-1)
    )
    assert found == pytest.approx({"log_return": 0.2332, "log_sharpe": 0.7756}, abs=1e-4)
    tested = account.between("2020-01-01")
    assert 252 * tested.returns.mean() == pytest.approx(0.3209, abs=5e-5)
    assert tested.summary()["sharpe"] == pytest.approx(1.07, abs=5e-3)


def test_realised_volatility_shares_no_day_with_the_forecast():
    returns = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 1)))
    assert neural_portfolio.realised_volatility(returns.shift(-1))[0][10] == pytest.approx(
        returns[0][11:32].std()
    )


def test_a_quick_study_runs_on_other_data_with_a_late_listing(workspace, tmp_path):
    closes = random_closes(800, 4)
    closes.iloc[:770, 3] = np.nan
    store(workspace, closes)
    settings = {"window": 10, "hidden": 4}
    tables = study("neural-portfolio", "test", quick=True, settings=settings, jobs=1, out=tmp_path).tables
    assert tables["headline"].notna().all(axis=None)
    errors = tables["forecasts"].set_index("forecast")
    assert errors.loc[["neural", "zero"], "rmse"].to_numpy() == pytest.approx(0.015, rel=0.15)
    assert tables["volatility"]["realised_over_predicted"].to_numpy() == pytest.approx(1, abs=0.2)
    assert "Predicted and realised volatility" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("days", "settings", "message"),
    [(200, {}, "more history"), (800, {"risk": "heads"}, "chooses 'risk'"), (800, {"seeds": 0}, "from 1 to")],
)
def test_the_study_refuses_what_it_cannot_run(workspace, days, settings, message):
    store(workspace, random_closes(days, 3))
    with pytest.raises(InputError, match=message):
        study("neural-portfolio", "test", settings=settings)
