"""Markets with a monthly effect planted in them."""

from datetime import date

import numpy as np
import pandas as pd

from paperdesk.market.market import Market
from paperdesk.market.tables import About, Frames
from paperdesk.market.view import MarketView
from paperdesk.signals.walk_forward import WalkForward
from tests.markets import bars, trading_days, wide


def reverting_closes(years=4, stocks=40, reversal=0.6, lag=1, seed=0):
    """From 2015 on. Each month undoes `reversal` of a stock's own news of `lag` months before.

    `reversal` may be one number a month.
    """
    rng = np.random.default_rng(seed)
    days = trading_days(253 * years)
    month = np.asarray((days.year - 2015) * 12 + days.month - 1)
    month = month[month < 12 * years]
    returns = rng.normal(0, 0.01, (len(month), stocks))
    news = pd.DataFrame(returns).groupby(month).sum().shift(lag, fill_value=0).to_numpy()
    returns -= (np.reshape(reversal, (-1, 1)) * news / np.bincount(month)[:, None])[month]
    return wide(50 * np.cumprod(1 + returns, axis=0))


def month_end_closes(closes):
    return closes.groupby(closes.index.to_period("M")).tail(1)


def monthly_market(closes):
    return Market(Frames({"bars": bars(month_end_closes(closes))}, About("adjusted", "monthly")))


def field_rows(frames, days_late=0):
    """The fields table, from a frame of periods by symbols for each field."""
    values = pd.concat({name: frame.stack().dropna() for name, frame in frames.items()})
    rows = values.rename_axis(["field", "date", "symbol"]).reset_index(name="value")
    return rows.assign(known=rows["date"] + pd.Timedelta(days=days_late))


def decisions(market, year):
    """That year's month ends that have a next one."""
    ends = MarketView(market, len(market.dates) - 1).month_ends()[:-1]
    return [row for row in ends.tolist() if market.date(row).year == year]


def scores_of(model, market, workspace, rows):
    walk = WalkForward(model, market, workspace, jobs=1)
    walk.prepare(rows)
    return [walk.forecast(walk.model_for(row), row) for row in rows]


def monthly_skill(model, market, workspace, year):
    """The mean rank correlation of that year's forecasts with the next month's returns."""
    rows = decisions(market, year)
    ends = MarketView(market, len(market.dates) - 1).month_ends()
    growth = market.panel("growth")
    realised = pd.DataFrame(growth[ends[ends.searchsorted(rows) + 1]] / growth[rows])
    scores = pd.DataFrame(scores_of(model, market, workspace, rows))
    return scores.corrwith(realised, axis=1, method="spearman").mean()


def another_future(closes, day):
    """Every later price differs, one stock stops trading and another lists."""
    changed = closes.copy()
    later = changed.index > pd.Timestamp(day)
    changed.loc[later] *= np.random.default_rng(1).uniform(0.5, 2, changed.loc[later].shape)
    changed.loc[later, changed.columns[0]] = np.nan
    changed.loc[later, "AAA"] = 10.0
    return changed


def view_on(market, *day):
    return MarketView(market, market.row(date(*day)))
