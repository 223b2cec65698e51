"""Whether a symbol's splits and dividends agree with its prices. Imports and pulls use the same rule."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.data.files.tidy import blanks_as

# Moves are logarithms of factors.
_TELLING = np.log(1.2)  # a smaller event cannot be told from a week's move
_WEEK = 5
_LARGE_DIVIDEND, _LARGE_SPLIT = np.log(1.1), np.log(1.4)
_NEARBY_DAYS, _SAME_SIZE = 14, 0.08
_QUIET, _HEAVY_VOLUME, _USUAL_BARS = np.log(1.1), 3, 20
_SQUEEZE = 3.5  # stocks that need a reverse split do move by up to this factor around it
_ADJUSTMENT_SLACK, _CENT = 0.02, 0.01


class Contradiction(NamedTuple):
    symbol: str
    date: date
    kind: Literal["split", "dividend", "repeated split", "adj_close"]
    detail: str

    def __str__(self) -> str:
        return f"{self.symbol} on {self.date}: {self.detail}"


def contradictions(symbol: str, bars: pd.DataFrame | Mapping[str, Any]) -> list[Contradiction]:
    """The days on which booking one symbol's events would give a false return, earliest first.

    `bars` are as traded and in order of date, with `date, close, dividend, split` and perhaps `adj_close`.
    A dividend is per share after that day's split. The events of a row without a close go to the next bar.
    A "repeated split" is dated by the day on which the price makes the extra jump.
    """
    close, ratios, paid = (np.asarray(bars[name], float) for name in ("close", "split", "dividend"))
    priced = ... if (close > 0).all() else close > 0
    shares = np.cumprod(blanks_as(1.0, ratios))
    cash = np.cumsum(blanks_as(0.0, paid) * shares)[priced]
    days, close, shares = np.asarray(bars["date"]).astype("M8[D]")[priced], close[priced], shares[priced]
    before, after = close[:-1], close[1:]
    split, dividend = shares[1:] / shares[:-1], np.diff(cash) / shares[1:]
    move, splitting, paying = np.log(after / before), np.log(split), np.log1p(dividend / after)
    total = move + splitting + paying
    usual = _TELLING * np.sqrt(np.maximum(np.diff(days).astype(int) / _WEEK, 1))
    found: dict[np.intp, Contradiction] = {}

    def note(row: np.intp, kind: Any, detail: str) -> None:
        change = f"the close goes from {before[row]:.6g} to {after[row]:.6g}"
        found.setdefault(row, Contradiction(symbol, days[row + 1].item(), kind, f"{change}, {detail}"))

    # The price is much nearer to where it would be without the split.
    unshown = (abs(splitting) > _TELLING) & (abs(total) > np.maximum(usual, 1.5 * abs(total - splitting)))
    for row in np.flatnonzero(unshown):
        note(row, "split", f"so a split of {split[row]:.6g} would return {np.expm1(total[row]):+,.0%}")
    for row in np.flatnonzero((paying > _LARGE_DIVIDEND) & (total > usual)):
        note(
            row, "dividend", f"so a dividend of {dividend[row]:.6g} would return {np.expm1(total[row]):+,.0%}"
        )
    for at in np.flatnonzero(abs(splitting) > _LARGE_SPLIT):
        nearby = abs((days[1:] - days[at + 1]).astype(int)) <= _NEARBY_DAYS
        for row in np.flatnonzero(nearby & (abs(total + splitting[at]) < _SAME_SIZE)):
            note(row, "repeated split", f"which counts the split of {split[at]:.6g} on {days[at + 1]} twice")
    if "adj_close" in bars:
        adjusted = np.asarray(bars["adj_close"], float)[priced]
        adjusted = np.where(adjusted > 0, adjusted, np.nan)
        stated, cents = np.diff(np.log(adjusted)), _CENT / np.minimum(adjusted, close)
        # Some vendors add a dividend to the day's close, and others take it off the close before.
        with np.errstate(invalid="ignore", divide="ignore"):
            taken_off = np.log(after * split / (before - dividend * split))
        apart = np.fmin(abs(stated - total), abs(stated - taken_off))
        for row in np.flatnonzero(apart > _ADJUSTMENT_SLACK + np.maximum(cents[1:], cents[:-1])):
            returns = f"{np.expm1(total[row]):+,.1%}, but adj_close returns {np.expm1(stated[row]):+,.1%}"
            note(row, "adj_close", f"which with that day's events returns {returns}")
    return [found[row] for row in sorted(found)]


def unapplied_split(dates: pd.Series, moves: pd.Series, day: pd.Timestamp, ratio: float) -> Any:
    """The label of any bar, on or near a split's day, whose split-adjusted move is still the split's.

    A small split is looked for only on its own day, since a real move may resemble it.
    """
    size = abs(np.log(ratio))
    near = abs(dates - day) <= pd.Timedelta(days=_NEARBY_DAYS * int(size > _LARGE_SPLIT))
    misfit = abs(moves + np.log(ratio))[near]
    # A spin-off's small factor often comes with a real fall of half its size.
    return misfit.idxmin() if size > _TELLING and misfit.min() < np.clip(0.1, size / 4, size / 3) else None


def is_plain_fault(ratio: float, mended_move: float, volumes: Floats) -> bool:
    """Whether a move of a split's size is surely the vendor's fault. `volumes` end with that day's.

    Mending a fault leaves a quiet day. A real move seldom matches the split, and it comes on heavy volume.
    """
    earlier = volumes[:-1][volumes[:-1] > 0][-_USUAL_BARS:]
    heavy = len(earlier) > 0 and volumes[-1] >= _HEAVY_VOLUME * max(ratio, 1) * np.median(earlier)
    return bool(abs(mended_move) < _QUIET and not heavy and not 1 / _SQUEEZE < ratio < 1)
