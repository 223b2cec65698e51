"""The reference replay's inputs, loaded as a peer's user would, and as quickly as pandas can."""

import pandas as pd

from benchmarks.timing import SHARED

PRICES, WEIGHTS = SHARED / "us_daily.parquet", SHARED / "reference_weights.csv"
START, END, CASH, COST = "2014-01-01", "2023-12-31", 10_000_000, 0.0002
STOP_LOSS, TAKE_PROFIT = 0.05, 0.1  # for benchmarks.stops


def load_weights() -> pd.DataFrame:
    """Decision days by symbols."""
    rows = pd.read_csv(WEIGHTS, parse_dates=["date"])
    return rows.pivot(index="date", columns="symbol", values="weight").fillna(0.0)


def load() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Closes and weights, days by symbols. A day without a decision has NaN weights."""
    weights = load_weights()
    in_range = [("date", ">=", pd.Timestamp(START)), ("date", "<=", pd.Timestamp(END))]
    bars = pd.read_parquet(PRICES, columns=["date", "symbol", "adj_close"], filters=in_range)
    closes = bars.pivot(index="date", columns="symbol", values="adj_close")[weights.columns]
    closes.index = pd.DatetimeIndex(closes.index)
    return closes.astype(float), weights.reindex(closes.index)
