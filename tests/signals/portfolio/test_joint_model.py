from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import multivariate_normal

from paperdesk.market.view import MarketView
from paperdesk.signals.portfolio.model import HistoricalModel, JointModel
from paperdesk.signals.portfolio.moments import Moments, from_forecast, shrunk
from paperdesk.signals.portfolio.network import FACTORS, gaussian_loss
from tests.markets import market_of, random_closes, wide

QUICK = {"window": 10, "hidden": 12, "learning_rate": 0.01, "epochs": 12, "patience": 4}


def forecasts(model, log_returns, trained_rows, rows):
    market = market_of(wide(50 * np.exp(np.cumsum(log_returns, axis=0))))
    forecaster = model.forecaster(model.fit(model.training_rows(MarketView(market, trained_rows)), 0, "cpu"))
    views = [MarketView(market, row) for row in rows]
    return [from_forecast(view, forecaster(view))[1] for view in views]


def test_it_finds_one_asset_leading_another_and_nothing_in_the_rest():
    returns = np.random.default_rng(0).normal(0, 0.01, (1400, 3))
    returns[1:, 1] += 0.8 * returns[:-1, 0]
    means = np.array([day.mean for day in forecasts(JointModel(**QUICK), returns, 1099, range(1100, 1399))])
    skill = 1 - ((returns[1101:] - means) ** 2).mean(0) / (returns[1101:] ** 2).mean(0)
    assert skill[1] > 0.25  # the most possible is 0.39
    assert abs(skill[[0, 2]]).max() < 0.05


def test_the_default_risk_is_rolling_volatility_and_the_correlation_of_the_last_days_forecasts():
    returns = np.random.default_rng(1).normal(0, 0.01, (600, 4))
    days = forecasts(JointModel(**QUICK), returns, 560, range(590, 600))
    assert days[-1].volatility == pytest.approx(returns[-10:].std(0))
    assert days[-1].correlation == pytest.approx(
        np.corrcoef([day.mean for day in days], rowvar=False), abs=1e-4
    )


def test_the_heads_learn_planted_regimes_of_volatility_and_correlation():
    random = np.random.default_rng(2)
    stormy = np.arange(1500) // 75 % 2 == 1
    returns = 0.01 * random.normal(size=(1500, 4)) + 0.03 * stormy[:, None] * random.normal(size=(1500, 1))
    rows = [row for row in range(1200, 1500) if 15 < row % 75 < 74]
    days = forecasts(JointModel(heads=True, **QUICK), returns, 1199, rows)
    found = pd.DataFrame([(day.volatility.mean(), day.correlation[0, 1:].mean()) for day in days])
    calm, storm = found.groupby(stormy[rows]).mean().to_numpy()
    assert (calm[0], storm[0]) == pytest.approx((0.01, 0.0316), rel=0.25)
    assert (calm[1], storm[1]) == pytest.approx((0, 0.9), abs=0.25)


def test_the_likelihood_is_scipys_over_the_assets_that_have_a_return():
    random = np.random.default_rng(3)
    outputs, labels = random.normal(size=(6, 5, 2 + FACTORS)), random.normal(size=(6, 5))
    present = random.random((6, 5)) < 0.8
    expected = 0
    for output, label, has in zip(outputs, labels, present, strict=True):
        joint = output[:, 2:] @ output[:, 2:].T + np.eye(5)
        scale = np.exp(output[:, 1]) / np.sqrt(joint.diagonal())
        covariance = (joint * np.outer(scale, scale))[has][:, has]
        expected -= multivariate_normal(output[has, 0], covariance).logpdf(label[has])
    batch = {"label": labels, "weight": present * 1.0, "day": np.ones(6, int), "inputs": labels}
    loss = gaussian_loss(lambda _: torch.tensor(outputs), {k: torch.tensor(v) for k, v in batch.items()}, 1)
    assert float(loss) + 0.5 * np.log(2 * np.pi) == pytest.approx(expected / present.sum())


def test_the_baseline_is_the_training_years_mean_and_covariance():
    returns = np.random.default_rng(4).normal(0, 0.01, (700, 3))
    (moments,) = forecasts(HistoricalModel(), returns, 600, [699])
    assert moments.mean == pytest.approx(returns[1:601].mean(0), abs=1e-9)
    assert moments.covariance == pytest.approx(np.cov(returns[1:601].T, ddof=0), abs=1e-9)


def test_history_with_gaps_gives_a_valid_correlation_and_shrinking_lessens_it():
    random = np.random.default_rng(5)
    returns = random.normal(size=(40, 30)) + random.normal(size=(40, 1))
    returns[random.random(returns.shape) < 0.4] = np.nan
    sample, less = Moments.sample(returns), shrunk(returns)
    assert np.linalg.eigvalsh(sample.correlation).min() > -1e-12
    assert sample.volatility == pytest.approx(np.nanstd(returns, axis=0))
    assert less.correlation.diagonal() == pytest.approx(1)
    assert abs(less.correlation).sum() < 0.9 * abs(sample.correlation).sum()


def test_a_named_asset_stays_in_the_model_after_a_rename():
    closes = random_closes(600, 2).set_axis(["OLD", "B"], axis=1)
    closes["NEW"] = closes["OLD"][300:]
    closes.loc[closes.index[300] :, "OLD"] = np.nan
    rename = {"date": closes.index[300], "symbol": "OLD", "kind": "rename", "value": np.nan, "other": "NEW"}
    market = market_of(closes, events=pd.DataFrame([rename]))
    rows = JointModel(symbols=("B", "OLD")).training_rows(MarketView(market, market.row(date(2017, 3, 1))))
    assert rows.arrays["securities"].tolist() == ["B", "OLD"]
    assert not np.isnan(rows.arrays["returns"]).any()
