import numpy as np
import pandas as pd
import pytest

from paperdesk.market.market import Market
from paperdesk.market.tables import About, Frames
from paperdesk.market.view import MarketView
from paperdesk.strategies.risk import risk_model
from tests.markets import bars, market_of, random_closes, wide

STOCKS = 60
BETAS = np.linspace(0.5, 1.5, STOCKS)
SECTORS = np.arange(STOCKS) % 3


def planted(days=320, seed=0):
    """Closes with a market, three sectors and noise, and the returns' true covariance."""
    rng = np.random.default_rng(seed)
    loadings = np.column_stack([BETAS * 0.01, np.eye(3)[SECTORS] * 0.006])
    noise = rng.uniform(0.008, 0.02, STOCKS)
    returns = rng.normal(size=(days, 4)) @ loadings.T + rng.normal(size=(days, STOCKS)) * noise
    return wide(50 * np.cumprod(1 + returns, axis=0)), loadings @ loadings.T + np.diag(noise**2)


def with_sectors(close):
    sectors = pd.DataFrame({"symbol": close.columns, "sector": np.array(["A", "B", "C"])[SECTORS]})
    return market_of(close, sectors=sectors.assign(start=pd.NaT))


def last(market):
    return risk_model(MarketView(market, len(market.days) - 1))


def test_planted_risk_is_recovered():
    close, truth = planted()
    model = last(with_sectors(close))
    assert model.factors[:4] == ("market", "sector:A", "sector:B", "sector:C")
    assert np.corrcoef(model.betas, BETAS)[0, 1] > 0.85
    assert model.betas.mean() == pytest.approx(1)
    for book in (np.ones(STOCKS), (SECTORS == 0) - 1.0 * (SECTORS == 1), np.resize([1.0, -1.0], STOCKS)):
        assert model.volatility(book) == pytest.approx(np.sqrt(252 * book @ truth @ book), rel=0.25)


def test_factor_returns_are_those_that_made_the_returns():
    model = last(with_sectors(planted()[0]))
    earned = np.linspace(-0.002, 0.002, len(model.factors))
    earned[1:4] = 0
    assert model.factor_returns(model.exposures @ earned) == pytest.approx(earned, abs=1e-7)


def test_a_day_depends_on_neither_later_bars_nor_earlier_questions():
    close = planted()[0]
    close.iloc[:290, -1] = np.nan
    walked = with_sectors(close)
    for row in (*range(250, 320), 100, 305):
        risk_model(MarketView(walked, row))
    for row in (300, 292, 319):
        one, other = risk_model(MarketView(walked, row)), last(with_sectors(close[: row + 1]))
        for name in ("exposures", "covariance", "specific", "betas"):
            assert np.array_equal(getattr(one, name), getattr(other, name))


def test_young_halted_and_stale_stocks_are_not_taken_for_safe():
    close = planted()[0]
    close.iloc[:-2, -1] = np.nan
    close.iloc[-40:, 0] = np.nan
    close.iloc[:, 1] = 20.0
    model = last(market_of(close))
    assert np.isfinite(model.variances).all()
    assert np.linalg.eigvalsh(model.covariance).min() > 0
    assert (model.specific[[1, -1]] > np.median(model.specific)).all()
    assert model.specific[0] > 0.005**2


@pytest.mark.parametrize("stocks", [1, 2, 5, 25])
def test_few_stocks(stocks):
    model = last(market_of(random_closes(200, stocks)))
    book = np.full(stocks, 1 / stocks)
    assert model.volatility(book) == pytest.approx(0.015 * np.sqrt(252 / stocks), rel=0.45)


def test_monthly_bars():
    close = random_closes(80, 30).set_axis(pd.date_range("2010-01-31", periods=80, freq="ME", name="date"))
    market = Market(Frames({"bars": bars(close)}, About("adjusted", frequency="monthly")))
    assert np.sqrt(last(market).variances).mean() == pytest.approx(0.015, rel=0.15)
    assert last(market).bars_a_year == 12
    assert risk_model(MarketView(market, 5)) is None


def test_too_little_history_gives_no_model():
    market = market_of(random_closes(30, 30))
    assert risk_model(MarketView(market, 19)) is None
    assert risk_model(MarketView(market, 20)) is not None
