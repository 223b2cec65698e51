"""Characteristics from the user's own table, each usable only after a stated lag."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import pandas as pd

from paperdesk.arrays import Floats, Ints
from paperdesk.signals.history import days_months_ago
from paperdesk.signals.pricing.characteristics import unit_ranks

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

_MONTHS_IN_FORCE = 15  # a yearly figure lasts until the next, with a quarter to spare


class OwnCharacteristics:
    """`table` has date, symbol and a column a characteristic, and is sorted by date."""

    def __init__(self, table: pd.DataFrame, lag_months: int) -> None:
        self._days = table["date"].to_numpy().astype("M8[D]")
        self._values = table.drop(columns="date").set_index("symbol")
        self._lag_months = lag_months
        rows = pd.util.hash_pandas_object(table, index=False).to_numpy()
        self._content = hashlib.sha256(rows.tobytes()).hexdigest()[:16]
        self.names = [f"file:{name}" for name in self._values]
        self.symbols: set[str] = set(table["symbol"].unique())

    def __str__(self) -> str:
        """Part of a fit's hash, so that stored forecasts never outlive the values behind them."""
        return f"{', '.join(self.names)}; lag_months={self._lag_months}; content {self._content}"

    def ranked(self, view: MarketView, columns: Ints) -> Floats:
        """Each of those symbols' newest usable values, ranked among them."""
        limits = days_months_ago(view, [self._lag_months + _MONTHS_IN_FORCE, self._lag_months])
        in_force = self._values.iloc[slice(*self._days.searchsorted(limits, side="right"))]
        newest = in_force.groupby(level="symbol", sort=False).last()
        return unit_ranks(newest.reindex(view.symbols[columns]).to_numpy(float))
