"""A data set's survivorship bias, as incidents, so that a result can state it without loading the data."""

import numpy as np

from paperdesk.data.checks import survivorship_gaps
from paperdesk.engine.incidents import Incident
from paperdesk.market.market import Market


def survivorship(market: Market, rows: range) -> list[Incident]:
    """One for each year of those days that lacks prices, on its first day. `amount` is the share lacking."""
    years = market.dates[rows.start : rows.stop].astype("datetime64[Y]").astype(int) + 1970
    gaps = list(survivorship_gaps(market, slice(rows.start, rows.stop)))
    return [
        Incident(rows.start + int(index), "survivorship", f"{gap.detail}.", amount=lacking)
        for year, index in zip(*np.unique(years, return_index=True), strict=True)
        for gap, lacking in gaps
        if gap.start.year <= year <= gap.end.year
    ]
