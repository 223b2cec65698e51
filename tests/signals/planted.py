"""Markets with effects planted in them, for the daily models."""

from datetime import date

import numpy as np
import pandas as pd

from paperdesk.market.view import MarketView
from tests.markets import market_of, wide

SECTORS = ("Falling", "Flat", "Rising")


def planted_closes(days=400, stocks=30, reversal=0.0, drift=0.0, seed=0):
    """From 2015 on. A return undoes `reversal` of the last one, and each sector drifts its own way."""
    returns = np.random.default_rng(seed).normal(0, 0.01, (days, stocks))
    for day in range(1, days):
        returns[day] -= reversal * returns[day - 1]
    return wide(50 * np.cumprod(1 + returns + drift * (np.arange(stocks) % 3 - 1), axis=0))


def sector_table(closes):
    return pd.DataFrame({"symbol": closes.columns, "sector": np.resize(SECTORS, closes.shape[1])})


def sector_market(closes, **tables):
    return market_of(closes, sectors=sector_table(closes), **tables)


def rows_from(market, year, count=None):
    """The decision rows from that January on that have a next day."""
    return range(market.row(date(year - 1, 12, 31)) + 1, len(market.dates) - 1)[:count]


def forecasts(walk, rows):
    walk.prepare(rows)
    return np.array([walk.forecast(walk.model_for(row), row) for row in rows])


def skill(market, scores, rows):
    """The mean daily rank correlation with the next day's return."""
    realised = pd.DataFrame(market.panel("returns")[np.array(rows) + 1]).rank(axis=1)
    return pd.DataFrame(scores).rank(axis=1).corrwith(realised, axis=1).mean()


def view_on(market, day):
    return MarketView(market, market.row(day))
