"""Share counts across splits, and the market value that they give."""

from fractions import Fraction
from functools import cached_property

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Floats
from paperdesk.market.statements import Statements, keys_of

DIVIDENDS_IN_CLOSES = (
    "the closes are adjusted for later dividends. Import prices that have both close and adj_close "
    "(auto_adjust=False in yfinance), with --replace."
)
_NEW_CLASS = 1.5e-3  # a vendor prices a split into a new class of shares, so Alphabet's is 1.998
_ANNOUNCED_DAYS = 45
_ROUNDING = 2e-4
_SPLIT_DENOMINATORS = (2, 3, 4, 5, 10, 20)


def share_ratio(ratio: float) -> float:
    """New shares for old behind a vendor's price factor.

    One that is no simple fraction is a spin-off's, which leaves the count alone. Below 1 it hides a reverse
    split of unknown size, and the result is NaN.
    """
    size = max(ratio, 1 / ratio)
    simple = Fraction(size).limit_denominator(20)
    if round(size) > 1 and abs(round(size) / size - 1) < _NEW_CLASS:
        simple = Fraction(round(size))
    elif simple.denominator not in _SPLIT_DENOMINATORS or abs(simple / size - 1) > _ROUNDING:
        return 1.0 if ratio >= 1 else np.nan
    return float(simple if ratio > 1 else 1 / simple)


class Splits:
    """`table` has `column`, `day`, `ratio` and `in_closes`: whether earlier closes were divided by it."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table.sort_values(["column", "day"], ignore_index=True)
        self._columns, self._days = (self._table[name].to_numpy(np.intp) for name in ("column", "day"))
        self._levels = self._table.groupby(self._columns)["level"].last().loc[lambda level: level != 1]
        self._keys = keys_of(self._columns, self._days)
        self._shares = np.array([share_ratio(ratio) for ratio in self._table["ratio"]], float)

    @cached_property
    def _so_far(self) -> Floats:
        shares = pd.Series(self._shares).fillna(self._table["ratio"])
        return np.append(shares.groupby(self._columns).cumprod(), 1.0)

    def shares_for_one(self, columns: Array, days: Array) -> Floats:
        """What one share from before any split had become by each day."""
        last = self._keys.searchsorted(keys_of(columns, days), "right") - 1
        return self._so_far[np.where(np.append(self._columns, -1)[last] == columns, last, -1)]

    def adjusted(self, counts: Statements) -> Statements:
        """Counts in shares from before any split. No later split is used.

        A count for a day before a split, but published after it, may be in old shares or new. It is read in
        the way that comes nearer to the last count that leaves no doubt.
        """
        counts = counts.take(np.lexsort((counts.periods, keys_of(counts.columns, counts.known))))
        as_old = counts.values / self.shares_for_one(counts.columns, counts.periods)
        as_new = counts.values / self.shares_for_one(counts.columns, counts.known)
        clear = (
            pd.Series(np.where(as_old == as_new, as_new, np.nan)).groupby(counts.columns).ffill().to_numpy()
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            is_old = abs(np.log(as_old / clear)) < abs(np.log(as_new / clear))
        values, expires = np.where(is_old, as_old, as_new), counts.expires.copy()
        for at in np.flatnonzero(np.isnan(self._shares)):
            outdated = (counts.columns == self._columns[at]) & (counts.periods < self._days[at])
            expires[outdated] = np.minimum(expires[outdated], self._days[at])
        return self._with_early_counts_mended(counts._replace(values=values, expires=expires))

    def _with_early_counts_mended(self, counts: Statements) -> Statements:
        """A count from just before a split may hold it already. It is restated once the split shows that."""
        at = keys_of(counts.columns, counts.known).searchsorted(self._keys) - 1
        splits = np.flatnonzero(at > 0)
        last, before, days = counts.take(at[splits]), counts.take(at[splits] - 1), self._days[splits]
        with np.errstate(divide="ignore", invalid="ignore"):
            mended = last.values / self._shares[splits]
            early = abs(np.log(mended / before.values)) < abs(np.log(self._shares[splits])) / 10
        early &= (before.columns == self._columns[splits]) & (days - last.known <= _ANNOUNCED_DAYS)
        restated = last._replace(known=days, values=mended).take(early)
        return Statements(*map(np.concatenate, zip(counts, restated, strict=True)))

    def scale(self, values: Floats, days: Array) -> None:
        """Turn adjusted counts times the vendor's closes, on those days, into market values."""
        rows = days.searchsorted(self._days)
        ratios, in_closes = self._table["ratio"].to_numpy(), self._table["in_closes"].to_numpy()
        values[:, self._levels.index] /= self._levels.to_numpy()
        for at in np.flatnonzero(in_closes):  # later splits only undo the vendor's adjustment
            values[: rows[at], self._columns[at]] *= ratios[at]
        for at in np.flatnonzero(rows < len(days)):
            values[rows[at] :, self._columns[at]] *= (
                ratios[at] if np.isnan(self._shares[at]) else self._shares[at]
            )
