"""Bars as plain columns. A DataFrame costs more than parsing a small file, and copies a large one."""

from typing import Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Bools, Ints
from paperdesk.data.files.tidy import blank, in_key_order
from paperdesk.market.tables import BAR_FIELDS

Bars = dict[str, Any]
"""`date` in days, `symbol` as a Categorical, and an array for each of BAR_FIELDS."""


def bars_of(frame: pd.DataFrame) -> Bars:
    bars = {"date": frame["date"].to_numpy().astype("M8[D]"), "symbol": pd.Categorical(frame["symbol"])}
    bars |= {name: frame[name].to_numpy(float) if name in frame else blank(len(frame)) for name in BAR_FIELDS}
    return bars | {name: frame[name].to_numpy() for name in ("total_return", "permno") if name in frame}


def keep_rows(bars: Bars, rows: Ints | Bools) -> None:
    """In place and a column at a time, so that the bars are never in memory twice."""
    bars["date"], bars["symbol"] = bars["date"][rows], bars["symbol"][rows]
    for name in bars.keys() - {"date", "symbol"}:
        is_blank = name in BAR_FIELDS and np.isnan(bars[name]).all()
        bars[name] = blank(len(bars["date"])) if is_blank else bars[name][rows]


def in_order(bars: Bars, origin: str) -> Bars:
    """By symbol and date, without exact repeats. Rows that share a key and differ are refused."""
    if _ascend(bars):
        return bars
    keep_rows(bars, np.lexsort((bars["date"].view(np.int64), bars["symbol"].codes)))
    return bars if _ascend(bars) else bars_of(in_key_order(pd.DataFrame(bars), ["symbol", "date"], origin))


def _ascend(bars: Bars) -> bool:
    codes, days = bars["symbol"].codes, bars["date"].view(np.int64)
    return bool(((codes[1:] > codes[:-1]) | ((codes[1:] == codes[:-1]) & (days[1:] > days[:-1]))).all())
