"""`risk` and `pnl --by factor`, on a market with a planted factor."""

import json

import numpy as np
import pytest

import paperdesk
from tests.markets import store, wide
from tests.replays import trade

DAYS, STOCKS, ROW = 200, 100, 150
EVERYTHING = {f"S{n:03}": 1 / STOCKS for n in range(STOCKS)}


@pytest.fixture
def close(workspace):
    """The market moves 1% a day, and each stock 1% more, all between the open and the close."""
    rng = np.random.default_rng(0)
    returns = 0.01 * rng.choice([-1, 1], (DAYS, 1)) + rng.normal(0, 0.01, (DAYS, STOCKS))
    close = wide(50 * np.cumprod(1 + returns, axis=0))
    store(workspace, close, fields={"open": close / (1 + returns), "volume": 1e6 / close})
    return close


def test_a_days_risk_is_the_planted_one(workspace, close, cli):
    weights = {ROW: {"S000": 0.5, "S001": -0.2}, ROW + 5: EVERYTHING}
    name = trade(workspace, close, weights, cash=1e5, fill="same-close", fractional=True).name
    summary, factors, holdings = paperdesk.risk(name, date=close.index[ROW])
    planted = 0.01 * np.sqrt(252 * (0.3**2 + 0.5**2 + 0.2**2))
    assert summary["predicted_volatility"] == pytest.approx(planted, rel=0.2)
    assert factors.set_index("factor").loc["market", "exposure"] == pytest.approx(0.3)
    assert factors["risk_share"].sum() == pytest.approx(1) == holdings["risk_share"].sum()
    assert holdings["symbol"].tolist() == ["S000", "S001"]
    np.testing.assert_allclose(holdings["days_to_liquidate"], [0.5, 0.2])

    last = json.loads(cli("risk", name, "--format", "json").stdout)["summary"]
    assert last["predicted_volatility"] == pytest.approx(0.01 * np.sqrt(252), rel=0.1)
    assert last["beta"] == pytest.approx(1, abs=0.02)
    assert "Largest contributors" in cli("risk", name).stdout
    assert paperdesk.risk(name, date=close.index[ROW - 1]).summary["predicted_volatility"] == 0
    assert "too little history" in cli("risk", name, "--date", "2015-01-05").stderr
    assert "starts on" in cli("risk", name, "--date", "2014").stderr


@pytest.mark.parametrize("fill", ["next-open", "next-close"])
def test_a_book_that_times_the_market_earns_the_markets_pnl(workspace, close, fill):
    short = {symbol: -weight for symbol, weight in EVERYTHING.items()}
    weights = {row: EVERYTHING if row % 2 else short for row in range(ROW, ROW + 12)}
    name = trade(workspace, close, weights, cash=1e5, fill=fill, fractional=True, cost="2bps").name
    for day in close.index[ROW + 3 : ROW + 6]:
        pnl = paperdesk.pnl(name, by="factor", start=day, end=day).set_index("factor")["pnl"]
        figures = paperdesk.pnl(name, by="day", start=day, end=day).iloc[0]
        assert pnl.sum() == pytest.approx(figures["pnl"])
        assert pnl["market"] == pytest.approx(figures["price_pnl"], rel=0.1)
        assert pnl["(costs)"] == -figures["fees"]


def test_days_without_a_model_have_a_row_of_their_own(workspace, close):
    books = trade(workspace, close, {0: {"S000": 1}}, end=close.index[10])
    pnl = paperdesk.pnl(books.name, by="factor").set_index("factor")["pnl"]
    assert pnl["(no risk model)"] == pytest.approx(books.days["pnl"].sum())
    assert pnl["(specific)"] == pytest.approx(0, abs=1e-9)


def test_tracking_error_and_information_ratio(workspace, close):
    name = trade(workspace, close, {0: {"S000": 1}}, fill="same-close", fractional=True).name
    returns = close.pct_change().fillna(0)
    active = returns["S000"] - returns["S001"]
    summary = paperdesk.pnl(name, benchmark="S001")
    assert summary["tracking_error"] == pytest.approx(active.std() * np.sqrt(252))
    assert summary["information_ratio"] == pytest.approx(active.mean() / active.std() * np.sqrt(252))
