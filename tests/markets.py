"""Made-up markets for tests."""

import numpy as np
import pandas as pd

from paperdesk.data.dataset import DataSet
from paperdesk.market.calendar import sessions
from paperdesk.market.market import Market
from paperdesk.market.tables import About, Frames


def trading_days(count, start="2015-01-02"):
    year = int(start[:4])
    days = sessions("XNYS", year, year + count // 240 + 2)
    return pd.DatetimeIndex(days[days >= np.datetime64(start)][:count], name="date")


def wide(values, start="2015-01-02"):
    """A frame by trading day, from {symbol: values} or a 2-d array."""
    frame = pd.DataFrame(values, dtype=float)
    if not isinstance(values, dict):
        frame.columns = [f"S{n:03}" for n in frame.columns]
    return frame.set_axis(trading_days(len(frame), start))


def random_closes(days, stocks, seed=0, start="2015-01-02"):
    returns = np.random.default_rng(seed).normal(0.0003, 0.015, (days, stocks))
    return wide(50 * np.cumprod(1 + returns, axis=0), start)


def bars(close, **fields):
    """Tidy bars from wide frames; `adj_close` is the close unless given."""
    frames = {"close": close, "adj_close": close} | fields
    tidy = pd.DataFrame({name: frame.stack() for name, frame in frames.items()})
    return tidy.rename_axis(["date", "symbol"]).dropna(subset="close").reset_index()


def market_of(close, basis="adjusted", fields=None, **tables):
    return Market(Frames({"bars": bars(close, **(fields or {})), **tables}, About(basis)))


def store(workspace, close, name="test", basis="adjusted", fields=None, **tables):
    """Write a data set, or add to it."""
    dataset = DataSet(workspace, name)
    staged = dataset.stage(append={"bars": bars(close, **(fields or {})), **tables}, about=About(basis))
    return dataset.publish(staged)
