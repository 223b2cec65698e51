"""A made-up index with Welch-Goyal's series, each published with its usual lag."""

from functools import cache

import numpy as np
import pandas as pd

from paperdesk.data.macro_series import WELCH_GOYAL, listed_release
from paperdesk.market.market import Market
from paperdesk.market.tables import About, Frames
from paperdesk.market.view import MarketView
from tests.markets import bars

MONTHLY = About(frequency="monthly")


def released(series):
    """Macro rows from a frame by month end."""
    rows = series.rename_axis(index="date", columns="series").stack().dropna().rename("value").reset_index()
    known = [
        listed_release(name).known(group.to_numpy().astype("M8[D]"))
        for name, group in rows.groupby("series").date
    ]
    return rows.sort_values(["series", "date"], ignore_index=True).assign(known=np.concatenate(known))


@cache
def economy(years=14, signal=0.0, seed=0):
    """Tables from 1990, in which each standard deviation of `bm` adds `signal` to next month's return."""
    random = np.random.default_rng(seed)
    dates = pd.date_range("1989-12-31", periods=12 * years + 1, freq="ME")
    noise = pd.DataFrame(random.normal(size=(len(dates), len(WELCH_GOYAL))), dates, list(WELCH_GOYAL))
    series = 0.04 * np.exp(0.1 * noise)
    returns = 0.008 + signal * noise["bm"].shift().fillna(0) + 0.04 * random.normal(size=len(dates))
    series["index"] = 100 * np.exp(returns.cumsum())
    return {"bars": bars(series[["index"]].set_axis(["FUND"], axis=1)), "macro": released(series)}


def view_of(tables, day=None, about=MONTHLY):
    market = Market(Frames(tables, about))
    return MarketView(market, market.row(day) if day else len(market.dates) - 1)
