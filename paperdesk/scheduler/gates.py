"""Data that no decision should be made on."""

from collections.abc import Sequence

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.market import Market
from paperdesk.store.standing import Incident
from paperdesk.workspace import Workspace

_A_FEW = 3  # missing symbols never stop a day, however small the data set
_SHARP_FALL = 0.2
_MOST_NAMED = 8


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def lost_members(market: Market, row: int) -> tuple[Ints, int]:
    """The members that had a bar the day before and have none now, and how many had one."""
    had = ~np.isnan(market.close[max(row - 1, 0)]) & market.members[row]
    return np.flatnonzero(had & np.isnan(market.close[row])), int(had.sum())


def thin_days(market: Market) -> dict[int, Incident]:
    """By row: the days on which the number of members with a bar fell sharply."""
    found = {}
    for row in np.flatnonzero(market.bars_lost > _A_FEW).tolist():
        lost, had = lost_members(market, row)
        if len(lost) > max(_A_FEW, _SHARP_FALL * had):
            message = (
                f"On {market.date(row)}, {len(lost)} of the {had} members that had a bar the day before have "
                f"none: {listed(market.tickers(row)[lost].tolist())}."
            )
            found[row] = Incident(row, "coverage", message)
    return found


def forecast_fault(forecast: Floats) -> str | None:
    """NaN is a model's way to pass over one symbol, so only a forecast of nothing else is a fault."""
    if np.isinf(forecast).any():
        return "holds an infinite value"
    return "holds no number" if np.isnan(forecast).all() else None


def waiting_revision(workspace: Workspace, market: Market) -> Incident | None:
    """The first day whose bars a large revision, not yet accepted, holds back."""
    version = market.source
    if not isinstance(version, Version) or "pull" not in version.notes:
        return None
    from paperdesk.market.pulling.revisions import waiting_bars
    from paperdesk.market.stored_bars import StoredBars

    dataset = DataSet(workspace, version.name)
    if (waiting := waiting_bars(dataset)).empty:
        return None
    symbols = sorted(waiting["symbol"].unique())
    stored = StoredBars(version).last_days
    newer = waiting["date"][waiting["date"] > stored.reindex(waiting["symbol"]).to_numpy()]
    first = (newer.min() if len(newer) else stored.max()).to_datetime64().astype("M8[D]")
    message = (
        f"A large revision of {listed(symbols)} waits. See it with `paperdesk data diff {dataset.name}`, "
        f"then run `paperdesk data accept {dataset.name}`."
    )
    return Incident(int(market.dates.searchsorted(first)), "revision", message)
