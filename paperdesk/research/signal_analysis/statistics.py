"""Statistics of panels, one decision a row and NaN for a missing value."""

from collections.abc import Iterator, Sequence
from math import nan

import numpy as np

from paperdesk.arrays import Array, Floats, Ints
from paperdesk.signals.skill import FEWEST_STOCKS

_CELLS_AT_ONCE = 40_000  # stays in the processor's cache
_LEAST_LEFT = 1e-3  # of the variance; less than that is a few swapped neighbours


def row_blocks(panel: Array, cells: int = _CELLS_AT_ONCE) -> Iterator[slice]:
    step = max(1, cells // max(panel.shape[1], 1))
    return (slice(first, first + step) for first in range(0, len(panel), step))


def row_sums(a: Array, b: Array) -> Floats:
    sums: Floats = np.einsum("ij,ij->i", a, b, dtype=float)
    return sums


def ratio(top: Array, bottom: Array) -> Floats:
    """NaN where `bottom` is 0."""
    quotient: Floats = top / np.where(bottom == 0, np.nan, bottom)
    return quotient


class Ranked:
    """A panel, sorted once for all that it is compared with."""

    def __init__(self, values: Floats) -> None:
        self.values, self.known = values, ~np.isnan(values)
        self.counts = np.count_nonzero(self.known, axis=1)
        # Halves and wholes, so exact: the rank less its row's mean, or 0 if missing; and how many share it.
        self._ranks, self._tied = np.empty(values.shape, np.float32), np.ones(values.shape, np.float32)
        for block in row_blocks(values):
            self._rank(block)
        self._squares = row_sums(self._ranks, self._ranks)

    def _rank(self, block: slice) -> None:
        known, width = self.known[block], self.values.shape[1]
        values = np.where(known, self.values[block], np.inf)  # NaN would forgo the vectorised sort
        order = values.argsort() + np.arange(0, values.size, width)[:, None]
        ordered, repeats = values.take(order), np.zeros(order.shape, bool)
        repeats[:, 1:] = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] < np.inf)
        order, ranks = order.ravel(), (np.arange(width) - (self.counts[block, None] - 1) / 2).ravel()
        if len(at := np.flatnonzero(repeats)):
            firsts = np.flatnonzero(np.diff(at, prepend=-2) > 1)
            lengths, heads = np.diff(firsts, append=len(at)), at[firsts] - 1
            cells, ties = np.append(heads, at), np.r_[: len(heads), np.arange(len(heads)).repeat(lengths)]
            ranks[cells] = (ranks[heads] + lengths / 2)[ties]
            self._tied[block].ravel()[order[cells]] = lengths[ties] + 1
        self._ranks[block].ravel()[order] = ranks
        self._ranks[block] *= known

    def ranks(self, block: slice = slice(None)) -> Floats:
        """Evenly from -0.5 to 0.5 in each row. Ties share their mean, and a missing value gets 0."""
        ranks: Floats = self._ranks[block] / np.maximum(self.counts[block, None], 1)
        return ranks

    def among(self, values: Floats) -> "Ranked":
        """Another panel, in the cells that this one has."""
        return Ranked(np.where(self.known, values, np.nan))

    def correlation(self, other: "Ranked") -> Floats:
        """Spearman's, over the stocks that both have. NaN where those are too few, or all tie."""
        found = ratio(row_sums(self._ranks, other._ranks), np.sqrt(self._squares * other._squares))
        both = self.known & other.known
        counts = np.count_nonzero(both, axis=1)
        if (again := (counts < np.maximum(self.counts, other.counts)) & (counts > 0)).any():
            ours, theirs = (Ranked(np.where(both[again], one.values[again], np.nan)) for one in (self, other))
            found[again] = ours.correlation(theirs)
        return np.where(counts < FEWEST_STOCKS, np.nan, found)

    def shares(self, quantile: int, quantiles: int) -> Floats:
        """How much of each stock is in that quantile, 1 being the lowest. The edges are those of `pd.qcut`.

        Stocks that tie across an edge are split evenly, so that no order of names decides.
        """
        last, middle = self.counts[:, None] - 1, self.counts[:, None] / 2
        start = last * (quantile - 1) // quantiles + (quantile > 1) - middle
        stop = np.where(last >= quantiles - 1, last * quantile // quantiles + 1, 0) - middle
        shares = np.empty(self.values.shape)
        for block in row_blocks(shares):
            ranks, tied = self._ranks[block], self._tied[block]
            inside = np.minimum(ranks + tied / 2, stop[block]) - np.maximum(ranks - tied / 2, start[block])
            shares[block] = np.maximum(inside / tied, 0) * self.known[block]
        return shares


def residuals(scores: Ranked, exposures: Sequence[Ranked], groups: Ints | None = None) -> Floats:
    """What least squares leaves of each row's ranks, given the exposures' ranks and a mean for each group.

    Exposures are ranked `among` the scores. A stock without one counts as the median stock.
    """
    left = np.empty(scores.values.shape)
    for block in row_blocks(left):
        missing = ~scores.known[block]
        basis: list[Floats] = []
        for ranked in (*exposures, scores):
            part = ranked.ranks(block)
            whole = row_sums(part, part)
            if groups is not None:
                cells = (groups[block] + (groups[block].max() + 1) * np.arange(len(part))[:, None])[~missing]
                part[~missing] -= np.bincount(cells, part[~missing])[cells] / np.bincount(cells)[cells]
            for unit in basis:
                part -= row_sums(part, unit)[:, None] * unit
            part = part.round(9)  # or rounding errors would be ranked
            part[row_sums(part, part) < _LEAST_LEFT * whole] = 0
            basis.append(part / np.sqrt(np.maximum(row_sums(part, part), 1e-300))[:, None])
        left[block] = np.where(missing, np.nan, part)
    return left


def mean_of(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else nan
