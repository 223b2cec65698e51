"""What models learn: the return from one fill to a later one, as far as a view knows it."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from paperdesk.arrays import Bools, Floats, Ints
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView

Fill = Literal["next-open", "next-close", "same-close"]
Label = Literal["fill", "close"]  # from the account's fill to its next, or from the decision's close


def fill_delay(fill: Fill) -> int:
    """Bars from a decision to its fill."""
    return int(fill != "same-close")


def forward_returns(
    view: MarketView, horizon: int = 1, fill: Fill = "next-open", rows: ArrayLike | None = None
) -> Floats:
    """The total return of a position that is decided on each row, and closed `horizon` bars later.

    The shape is (rows, width); by default, every row of the view. See `returns_between` for the rules.
    """
    if horizon < 1:
        raise InputError(f"The horizon is {horizon}. Give a number of bars, 1 or more.")
    starts = np.arange(view.row + 1) if rows is None else np.asarray(rows, np.intp)
    return returns_between(view, starts, starts + horizon, fill)


def returns_between(view: MarketView, starts: Ints, ends: Ints, fill: Fill) -> Floats:
    """From the fill of a decision on each row of `starts` to that of one on its row of `ends`.

    NaN where the stock has no bar at the decision, cannot be bought, or is not yet sold when the view ends.
    A bar without an open fills at its close. A sale waits up to a year for the next bar, except at the same
    close, which takes the last price. A stock that is delisted before it trades again gets its final value.
    """
    delay = fill_delay(fill)
    known = (starts >= 0) & (ends + delay <= view.row)
    if not known.any():
        return np.full((len(starts), view.width), np.nan)
    first = int(starts[known].min())
    starts, ends, bars = starts[known] - first, ends[known] - first + delay, view.row + 1 - first
    closes, end_rows = view.array("close", bars), view.end_rows() - first
    prices = view.array("growth", bars)
    if fill == "next-open":
        opening = view.array("open", bars) / closes
        opening[np.isnan(opening)] = 1
        prices = np.multiply(opening, prices, out=opening)
    no_bar = np.isnan(closes)
    found = _gain(prices[starts + delay], prices[ends])
    undecided = no_bar[starts]
    found[undecided] = np.nan
    # Few stocks miss a bar or end while they are held, and only those need the slower rules.
    waiting = (no_bar[starts + delay] | no_bar[ends] | (ends <= starts + delay)[:, None]) > undecided
    if len(odd := np.flatnonzero(waiting.any(axis=0) | (end_rows >= starts.min()))):
        held = prices[:, odd], no_bar[:, odd], end_rows[odd]
        found[:, odd] = _across_gaps(*held, starts, ends, delay, 12 * view.bars_a_month)
    if known.all():
        return found
    labels = np.full((len(known), view.width), np.nan)
    labels[known] = found
    return labels


def _across_gaps(
    prices: Floats, no_bar: Bools, end_rows: Ints, starts: Ints, ends: Ints, delay: int, longest_wait: int
) -> Floats:
    """`ends` are the rows on which the sales are due."""
    bars = len(prices)
    # Each cell's next bar, its own included; `bars` where there is none.
    next_bar = np.where(no_bar, np.int32(bars), np.arange(bars, dtype=np.int32)[:, None])
    np.minimum.accumulate(next_bar[::-1], out=next_bar[::-1])
    first_trade, reopening, ends = next_bar[starts + 1], next_bar[ends], ends[:, None]
    last_wait = ends + longest_wait
    delisted = (end_rows >= starts[:, None]) & (end_rows < reopening) & (end_rows <= last_wait)
    exits = np.where(delisted, np.maximum(end_rows, ends), ends)
    if delay:
        reopens = (reopening < bars) & (reopening <= last_wait) & ~delisted
        paid = np.take_along_axis(prices, np.minimum(first_trade, bars - 1), 0)
        received = np.take_along_axis(prices, np.where(reopens, reopening, exits), 0)
        whole = (first_trade < ends) & (reopens | delisted | (last_wait < bars))
    else:
        paid, received = prices[starts], np.take_along_axis(prices, exits, 0)
        whole = (first_trade <= ends) | (received != paid)
    return np.where(whole & ~no_bar[starts], _gain(paid, received), np.nan)


def _gain(paid: Floats, received: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):  # after a total loss
        gain: Floats = received / paid
    gain -= 1
    gain[paid <= 0] = np.nan
    return gain


def above_median(returns: Floats) -> Floats:
    """Along the last axis, 1 above the median and else 0. NaN stays NaN, and does not count."""
    missing = np.isnan(returns)
    median = np.nanmedian(np.where(missing.all(-1, keepdims=True), 0, returns), axis=-1, keepdims=True)
    return np.where(missing, np.nan, returns > median)


def rows_before_overlap(periods: Ints, split: int, horizon: int) -> int:
    """How many rows may be trained on, where those from `split` on validate: the rest share their returns."""
    dates = np.unique(periods[:split])
    if len(dates) < horizon:
        raise InputError(f"A horizon of {horizon} leaves no rows to train on. Shorten it, or raise `years`.")
    return int(periods.searchsorted(dates[-horizon], side="right"))
