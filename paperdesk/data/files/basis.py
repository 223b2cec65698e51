"""Whether a file's prices are as traded, adjusted for splits, or adjusted for dividends too."""

import numpy as np
import pandas as pd

from paperdesk.data.files.aliases import simplified
from paperdesk.data.files.bars import Bars
from paperdesk.data.files.sheet import Sheet

_TELLING_SPLIT = np.log(1.2)  # a smaller one cannot be told from a day's move
_ROUNDING = 1e-3
_SPLIT_MEANING = "Give new shares for each old one, on the day of the split only: 2 for a two-for-one."


def basis_of(bars: Bars, sheet: Sheet) -> str:
    """Prices count as raw or split-adjusted only where the file has the events that explain them."""
    has_dividends, has_splits, has_adjusted = (
        not np.isnan(bars[name]).all() for name in ("dividend", "split", "adj_close")
    )
    if not (has_dividends or has_splits):
        return "adjusted"
    from_yahoo = any("stocksplits" in simplified(name) for name in sheet.names)
    if from_yahoo and not has_adjusted:
        return "adjusted"  # yfinance's default takes dividends out of Close, and lists them all the same
    if has_adjusted and not (has_dividends and has_splits):
        return "adjusted"
    close, adj_close, symbols, ratios = (bars[name] for name in ("close", "adj_close", "symbol", "split"))
    rows = np.flatnonzero((ratios != 1) & ~np.isnan(ratios))
    if has_adjusted and not len(rows) and not (bars["dividend"] > 0).any():
        adjustment = pd.Series(np.log(adj_close / close)).groupby(symbols)
        lowest = pd.Series(close).groupby(symbols).min()
        if (adjustment.max() - adjustment.min() > _ROUNDING + 0.02 / lowest).any():
            return "adjusted"
    if len(rows) > max(5, len(close) // 5):
        raise sheet.error(f"has a split on most days. {_SPLIT_MEANING}")
    rows = rows[(rows > 0) & (symbols.codes[rows] == symbols.codes[rows - 1])]
    splits, moves = np.log(ratios[rows]), np.log(close[rows] / close[rows - 1])
    if has_adjusted:  # without the day's own move, even a small split shows
        moves -= np.log(adj_close[rows] / adj_close[rows - 1])
    telling = (abs(splits) > (0.04 if has_adjusted else _TELLING_SPLIT)) & ~np.isnan(moves)
    if not telling.any():
        return "split-adjusted" if from_yahoo else "raw"
    splits, moves = splits[telling], moves[telling]
    if np.mean(abs(moves - splits) < abs(moves) / 2) > 0.5:
        raise sheet.error(f"has splits that go the other way from its prices. {_SPLIT_MEANING}")
    shown = np.mean(abs(moves + splits) < abs(moves))
    if 0.25 < shown < 0.75:
        raise sheet.error(
            "has prices that jump at some of its splits and not at others. "
            "Say which they are with --basis raw or --basis split-adjusted."
        )
    return "raw" if shown > 0.5 else "split-adjusted"
