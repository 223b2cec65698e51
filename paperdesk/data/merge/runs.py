"""Bars as they are merged: a run for each symbol and file, on the data set's price basis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from paperdesk.arrays import Bools, Floats, Ints
from paperdesk.data.files.bars import Bars
from paperdesk.data.files.prices import Prices
from paperdesk.data.files.tidy import blank
from paperdesk.market.tables import BAR_FIELDS, Basis

_PER_SHARE = ("open", "high", "low", "close", "dividend")


@dataclass(frozen=True)
class Run:
    """One symbol's bars from one source, in order of date."""

    days: Ints
    fields: dict[str, Floats]
    split_adjusted: bool = False
    first_return: float | None = None
    """Set where `adj_close` has no level of its own; NaN if the first bar's return is not known."""

    def __getitem__(self, name: str) -> Floats:
        return self.fields[name]

    @property
    def closes_only(self) -> bool:
        """Whether `adj_close` merely copies `close`, so that either may be what the file meant."""
        return self.first_return is not None and np.array_equal(self["close"], self["adj_close"])

    def take(self, rows: Ints | Bools) -> "Run":
        return replace(self, days=self.days[rows], fields={n: own[rows] for n, own in self.fields.items()})

    def times(
        self, price: float | Floats, adj_close: float | Floats = 1.0, volume: float | Floats = 1.0
    ) -> "Run":
        factors = {**dict.fromkeys(_PER_SHARE, price), "adj_close": adj_close, "volume": volume, "split": 1.0}
        return replace(self, fields={name: own * factors[name] for name, own in self.fields.items()})

    def split_products(self, after: int) -> Floats:
        """What an earlier price has been divided by, for each day on which it may have been downloaded."""
        splits = self["split"][self.days > after]
        return np.append(1.0, np.cumprod(splits[(splits > 0) & (splits != 1)]))

    def as_traded(self) -> "Run":
        later = np.append(np.cumprod(np.nan_to_num(self["split"], nan=1.0)[:0:-1])[::-1], 1.0)
        return self.times(later, volume=1 / later)


def runs_of(bars: Bars) -> Iterator[tuple[str, Run, slice]]:
    """Each symbol, its run and its rows, from bars in order of symbol and date."""
    days, symbols = bars["date"].view(np.intp), bars["symbol"]
    starts = np.flatnonzero(np.diff(symbols.codes, prepend=np.int8(-1))).tolist()
    for rows in map(slice, starts, [*starts[1:], len(days)]):
        yield symbols[rows.start], Run(days[rows], {name: bars[name][rows] for name in BAR_FIELDS}), rows


def runs_on_basis(prices: Prices, basis: Basis) -> Iterator[tuple[str, Run]]:
    returns = prices.bars.get("total_return")
    for symbol, run, rows in runs_of(prices.bars):
        if basis == "raw":
            run = replace(run, split_adjusted=prices.basis == "split-adjusted")
        else:
            first_return = None if returns is None else float(returns[rows.start])
            run = _adjusted(replace(run, first_return=first_return), prices.basis)
        if len(run.days):
            yield symbol, run


def _adjusted(run: Run, basis: str) -> Run:
    """The run with an `adj_close` on every bar."""
    if basis != "raw":  # the events are in these prices already
        held = ["split", "dividend"] if basis == "adjusted" else ["split"]
        run = replace(run, fields=run.fields | dict.fromkeys(held, blank(len(run.days))))
    close, adj_close = run["close"], run["adj_close"]
    if np.isnan(adj_close).all():
        shares = np.nan_to_num(run["split"], nan=1.0) * (1 + np.nan_to_num(run["dividend"] / _filled(close)))
        adj_close = close * np.cumprod(shares) / shares[0]
        run = replace(run, first_return=np.nan)
    elif np.isnan(adj_close).any():
        adj_close = np.where(np.isnan(adj_close), close * _filled(adj_close / close), adj_close)
    run = replace(run, fields=run.fields | {"adj_close": adj_close})
    return run.take(~np.isnan(close)) if np.isnan(close).any() else run


def _filled(values: Floats) -> Floats:
    filled: Floats = pd.Series(values).ffill().bfill().to_numpy() if np.isnan(values).any() else values
    return filled
