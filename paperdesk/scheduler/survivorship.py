"""A data set's survivorship bias, as incidents, so that a result can state it without loading the data."""

import numpy as np

from paperdesk.data.checks import check_universe
from paperdesk.engine.incidents import Incident
from paperdesk.market.market import Market


def survivorship(market: Market, rows: range) -> list[Incident]:
    """One for each year of those days that lacks prices, on its first day. `amount` counts the bars."""
    years = market.dates[rows.start : rows.stop].astype("datetime64[Y]").astype(int) + 1970
    gaps = [gap for gap in check_universe(market) if gap.check == "survivorship"]
    if rows.stop < len(market.days):
        # Where one series runs on past the rest, the data's last year is thin only after they stop.
        gaps = [gap for gap in gaps if not gap.bars or gap.start.year < market.date(-1).year]
    return [
        Incident(rows.start + int(index), "survivorship", f"{gap.detail}.", amount=float(gap.bars))
        for year, index in zip(*np.unique(years, return_index=True), strict=True)
        for gap in gaps
        if gap.start.year <= year <= gap.end.year
    ]
