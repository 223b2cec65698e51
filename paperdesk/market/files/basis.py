"""Whether a file's prices are as traded, adjusted for splits, or adjusted for dividends too."""

import numpy as np
import pandas as pd

from paperdesk.market.files.aliases import simplified
from paperdesk.market.files.sheet import Sheet

_TELLING_SPLIT = np.log(1.2)  # a smaller one cannot be told from a day's move
_ROUNDING = 1e-3
_SPLIT_MEANING = "Give new shares for each old one, on the day of the split only: 2 for a two-for-one."


def basis_of(bars: pd.DataFrame, sheet: Sheet) -> str:
    """Prices count as raw or split-adjusted only where the file has the events that explain them."""
    has_dividends, has_splits, has_adjusted = (
        bars[name].notna().any() for name in ("dividend", "split", "adj_close")
    )
    if not (has_dividends or has_splits):
        return "adjusted"
    from_yahoo = any("stocksplits" in simplified(name) for name in sheet.names)
    if from_yahoo and not has_adjusted:
        return "adjusted"  # yfinance's default takes dividends out of Close, and lists them all the same
    if has_adjusted and not (has_dividends and has_splits):
        return "adjusted"
    by_symbol = bars.groupby("symbol")
    splits = np.log(bars["split"].fillna(1))
    if has_adjusted and not splits.any() and not bars["dividend"].any():
        adjustment = np.log(bars["adj_close"] / bars["close"]).groupby(bars["symbol"])
        if (adjustment.max() - adjustment.min() > _ROUNDING + 0.02 / by_symbol["close"].min()).any():
            return "adjusted"
    if not splits.any():
        return "split-adjusted" if from_yahoo else "raw"
    if (splits != 0).sum() > max(5, len(bars) // 5):
        raise sheet.error(f"has a split on most days. {_SPLIT_MEANING}")
    moves = np.log(bars["close"] / by_symbol["close"].shift())
    if has_adjusted:  # without the day's own move, even a small split shows
        moves -= np.log(bars["adj_close"] / by_symbol["adj_close"].shift())
    telling = (splits.abs() > (0.04 if has_adjusted else _TELLING_SPLIT)) & moves.notna()
    shown = ((moves + splits).abs() < moves.abs())[telling]
    if ((moves - splits).abs() < moves.abs() / 2)[telling].mean() > 0.5:
        raise sheet.error(f"has splits that go the other way from its prices. {_SPLIT_MEANING}")
    if shown.empty:
        return "split-adjusted" if from_yahoo else "raw"
    if 0.25 < shown.mean() < 0.75:
        raise sheet.error(
            "has prices that jump at some of its splits and not at others. "
            "Say which they are with --basis raw or --basis split-adjusted."
        )
    return "raw" if shown.mean() > 0.5 else "split-adjusted"
