"""Statistics of panels, one decision a row and NaN for a missing value, and the error of their mean."""

from collections.abc import Iterator, Sequence
from math import erfc, nan, sqrt

import numpy as np

from paperdesk.arrays import Array, Floats, Ints

FEWEST_STOCKS = 5
_FEWEST_PERIODS = 3  # that share no return, before an error is given
_CELLS_AT_ONCE = 40_000  # stays in the processor's cache
_LEAST_LEFT = 1e-3  # of the variance; less than that is a few swapped neighbours


def row_blocks(panel: Array, cells: int = _CELLS_AT_ONCE) -> Iterator[slice]:
    step = max(1, cells // max(panel.shape[1], 1))
    return (slice(first, first + step) for first in range(0, len(panel), step))


def places(values: Floats) -> tuple[Floats, Array]:
    """How many of its row lie below each value, and how many equal it, itself included."""
    below, tied = np.empty(values.shape), np.ones(values.shape, np.float32)
    width = values.shape[1]
    for block in row_blocks(values):
        missing = np.isnan(values[block])
        order = np.where(missing, np.inf, values[block]).argsort()  # NaN would forgo the vectorised sort
        order += np.arange(0, order.size, width)[:, None]
        ordered, place = values[block].take(order), np.tile(np.arange(width, dtype=float), len(order))
        repeats = np.zeros(order.shape, bool)
        np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:, 1:])
        order = order.ravel()
        if len(at := np.flatnonzero(repeats)):
            firsts = np.flatnonzero(np.diff(at, prepend=-2) > 1)
            lengths, heads = np.diff(firsts, append=len(at)), at[firsts] - 1
            place[at] = place[heads].repeat(lengths)
            tied[block].ravel()[order[np.append(heads, at)]] = np.append(lengths, lengths.repeat(lengths)) + 1
        below[block].ravel()[order] = place
        below[block][missing] = np.nan
    return below, tied


def ranks(values: Floats) -> Floats:
    """Evenly from -0.5 to 0.5 in each row. Ties share their mean, and a missing value gets 0."""
    below, tied = places(values)
    return _centred(below, tied)


def _centred(below: Floats, tied: Array) -> Floats:
    missing = np.isnan(below)
    count = below.shape[1] - np.count_nonzero(missing, axis=1, keepdims=True)
    centred: Floats = (below + (tied - count) / 2) / np.maximum(count, 1)
    centred[missing] = 0
    return centred


def row_sums(a: Array, b: Array) -> Floats:
    sums: Floats = np.einsum("ij,ij->i", a, b)
    return sums


def ratio(top: Array, bottom: Array) -> Floats:
    """NaN where `bottom` is 0."""
    quotient: Floats = top / np.where(bottom == 0, np.nan, bottom)
    return quotient


class Ranked:
    """Scores, sorted once for all that they are compared with."""

    def __init__(self, scores: Floats) -> None:
        self.scores, self.scored = scores, ~np.isnan(scores)
        self.counts = np.count_nonzero(self.scored, axis=1)
        self._below, self._tied = places(scores)

    @property
    def centred(self) -> Floats:
        """The scores' `ranks`."""
        return _centred(self._below, self._tied)

    def correlation(self, other: Floats) -> Floats:
        """Spearman's, over the stocks that both have. NaN where those are too few, or all tie."""
        found = np.empty(len(other))
        for block in row_blocks(other):
            both = self.scored[block] & ~np.isnan(other[block])
            counts = np.count_nonzero(both, axis=1)
            ours = _centred(self._below[block], self._tied[block])
            theirs = ranks(np.where(both, other[block], np.nan))
            if (fewer := counts < self.counts[block]).any():
                ours[fewer] = ranks(np.where(both[fewer], self.scores[block][fewer], np.nan))
            scale = np.sqrt(row_sums(ours, ours) * row_sums(theirs, theirs)) * (counts >= FEWEST_STOCKS)
            found[block] = ratio(row_sums(ours, theirs), scale)
        return found

    def shares(self, quantile: int, quantiles: int) -> Floats:
        """How much of each stock is in that quantile, 1 being the lowest. The edges are those of `pd.qcut`.

        Stocks that tie across an edge are split evenly, so that no order of names decides.
        """
        last = self.counts[:, None] - 1
        start = last * (quantile - 1) // quantiles + (quantile > 1)
        stop = np.where(last >= quantiles - 1, last * quantile // quantiles + 1, 0)
        shares = np.empty(self.scores.shape)
        for block in row_blocks(shares):
            below, tied = self._below[block], self._tied[block]
            inside = np.minimum(below + tied, stop[block]) - np.maximum(below, start[block])
            np.fmax(inside / tied, 0, out=shares[block])
        return shares


def residuals(scores: Floats, exposures: Sequence[Floats], groups: Ints | None = None) -> Floats:
    """What least squares leaves of each row's ranks, given the exposures' ranks and a mean for each group.

    A stock without an exposure counts as the median one.
    """
    left = np.empty(scores.shape)
    for block in row_blocks(scores):
        missing = np.isnan(scores[block])
        basis: list[Floats] = []
        for values in (*exposures, scores):
            part = ranks(np.where(missing, np.nan, values[block]))
            whole = row_sums(part, part)
            if groups is not None:
                cells = (groups[block] + (groups[block].max() + 1) * np.arange(len(part))[:, None])[~missing]
                part[~missing] -= np.bincount(cells, part[~missing])[cells] / np.bincount(cells)[cells]
            for unit in basis:
                part -= row_sums(part, unit)[:, None] * unit
            part = part.round(9)  # or rounding errors would be ranked
            part[row_sums(part, part) < _LEAST_LEFT * whole] = 0
            basis.append(np.nan_to_num(ratio(part, np.sqrt(row_sums(part, part))[:, None])))
        left[block] = np.where(missing, np.nan, part)
    return left


def mean_of(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else nan


def overlapping_mean(values: Floats, rows: Ints, horizon: int) -> tuple[float, float, float, float]:
    """The mean, its error, t and two-sided p-value, where each value spans `horizon` bars from its row.

    The variance is Hansen and Hodrick's: it counts in full every pair of values that share a bar, whatever
    the schedule. Newey and West's fading weights would understate it. It is never below that of independent
    values.
    """
    known = ~np.isnan(values)
    mean, values, rows = mean_of(values), values[known], rows[known]
    first, stop = rows.searchsorted(rows - horizon, "right"), rows.searchsorted(rows + horizon)
    count, pairs = len(values), int((stop - first).sum())
    if not count or count**2 < _FEWEST_PERIODS * pairs:
        return mean, nan, nan, nan
    sums = np.append(0, np.cumsum(values - mean))
    overlapping = (values - mean) @ (sums[stop] - sums[first]) / (count**2 - pairs)
    error = sqrt(max(overlapping, values.var(ddof=1) / count))
    if error < 1e-12:
        return mean, 0.0, nan, nan
    t, freedom = mean / error, count**2 / pairs - 1
    # Wallace's normal equivalent of Student's t. Importing SciPy would take as long as the analysis.
    z = (8 * freedom + 1) / (8 * freedom + 3) * sqrt(freedom * np.log1p(t * t / freedom))
    return mean, error, t, erfc(z / sqrt(2))
