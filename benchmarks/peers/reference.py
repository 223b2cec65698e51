"""The reference replay's inputs, loaded as a peer's user would, and as quickly as pandas can."""

import pandas as pd

from benchmarks.timing import SHARED

PRICES, WEIGHTS = SHARED / "us_daily.parquet", SHARED / "reference_weights.csv"
START, END, CASH, COST = "2014-01-01", "2023-12-31", 10_000_000, 0.0002


def load() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Closes and weights, days by symbols. A day without a decision has NaN weights."""
    weights = pd.read_csv(WEIGHTS, parse_dates=["date"]).pivot(
        index="date", columns="symbol", values="weight"
    )
    in_range = [("date", ">=", pd.Timestamp(START)), ("date", "<=", pd.Timestamp(END))]
    bars = pd.read_parquet(PRICES, columns=["date", "symbol", "adj_close"], filters=in_range)
    closes = bars.pivot(index="date", columns="symbol", values="adj_close")[weights.columns]
    closes.index = pd.DatetimeIndex(closes.index)
    return closes.astype(float), weights.fillna(0.0).reindex(closes.index)
