"""The macro inputs of the covariate LSTM, each as it was known on the day."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

# The names under which a data set may hold oil, gold, the VIX, the 10-year yield and the term spread.
SERIES = (("oil",), ("gold",), ("vix",), ("dgs10", "gs10"), ("t10y3m", "tms"))
_PRICES = ("oil", "gold")
_DAYS_TO_LAST_PRICE = 10


def covariate_names(available: Collection[str]) -> list[str]:
    found = (next((name for name in names if name in available), None) for names in SERIES)
    return [name for name in found if name]


def covariate_values(view: MarketView, names: Sequence[str], bars: int) -> Floats:
    """Days by series: log returns of prices, and levels of the rest. NaN where there is none."""
    values = np.full((bars, len(names)), np.nan)
    for column, name in enumerate(names):
        known = view.macro_as_known(name, bars + _DAYS_TO_LAST_PRICE)
        if name in _PRICES:
            # A price of zero or less, as oil had on 20 April 2020, has no return: the last good one stands.
            known = np.diff(np.log(pd.Series(np.where(known > 0, known, np.nan)).ffill()), prepend=np.nan)
        values[-len(known) :, column] = known[-bars:]
    return values
