"""Six of Welch and Goyal's series and Fama and French's five factors, as known at each decision."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from paperdesk.arrays import Floats, Ints

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

# Each factor's series: itself, or the two whose log ratio it is.
FACTORS = {"dp": ("d12", "index"), "ep": ("e12", "index")} | {
    name: (name,) for name in ("bm", "ntis", "tbl", "svar", "mkt_rf", "smb", "hml", "rmw", "cma")
}
_STALE = np.timedelta64(366, "D")


def current_factors(view: MarketView) -> list[str]:
    """Those whose series the data set has, with a value from the last year."""
    wanted = {series for own in FACTORS.values() for series in own}.intersection(view.macro_names)
    current = {series for series in wanted if view.macro(series).index[-1] > view.dates[-1] - _STALE}
    return [name for name, own in FACTORS.items() if current.issuperset(own)]


def factor_values(view: MarketView, names: Sequence[str], rows: Ints) -> Floats:
    """Rising rows by factors; NaN where one was not yet known, and for a row before the data starts."""
    values = np.full((len(rows), len(names)), np.nan)
    inside = rows[rows >= 0] - view.row - 1
    for column, name in enumerate(names):
        known = [view.macro_as_known(series, -inside[0])[inside] for series in FACTORS[name]]
        with np.errstate(divide="ignore", invalid="ignore"):
            values[rows >= 0, column] = np.log(known[0] / known[1]) if known[1:] else known[0]
    return np.where(np.isfinite(values), values, np.nan)
