"""Data that no decision should be made on."""

from datetime import date
from typing import NamedTuple

import numpy as np

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import listed
from paperdesk.market.dataset import DataSet, Version
from paperdesk.market.market import Market
from paperdesk.store.standing import Incident
from paperdesk.workspace import Workspace

_A_FEW = 3  # missing symbols never stop a day, however small the data set
_SHARP_FALL = 0.2


def _lost_members(market: Market, row: int) -> tuple[Ints, int]:
    """The members that had a bar the day before and have none now, and how many had one."""
    had = ~np.isnan(market.close[max(row - 1, 0)]) & market.members[row]
    return np.flatnonzero(had & np.isnan(market.close[row])), int(had.sum())


def thin_days(market: Market) -> dict[int, Incident]:
    """By row: the days on which the number of members with a bar fell sharply."""
    found = {}
    for row in np.flatnonzero(market.bars_lost > _A_FEW).tolist():
        lost, had = _lost_members(market, row)
        if len(lost) > max(_A_FEW, _SHARP_FALL * had):
            message = (
                f"On {market.date(row)}, {len(lost)} of the {had} members that had a bar the day before have "
                f"none: {listed(market.tickers(row)[lost].tolist())}."
            )
            found[row] = Incident(row, "coverage", message)
    return found


def set_aside(market: Market, row: int) -> Incident | None:
    """The members without a bar, on a day that is not thin."""
    if names := market.tickers(row)[_lost_members(market, row)[0]].tolist():
        return Incident(row, "set_aside", f"No bar on {market.date(row)}, so set aside: {listed(names)}.")
    return None


def forecast_fault(forecast: Floats) -> str | None:
    """NaN is a model's way to pass over one symbol, so only a forecast of nothing else is a fault."""
    if np.isinf(forecast).any():
        return "holds an infinite value"
    return "holds no number" if np.isnan(forecast).all() else None


class HeldBack(NamedTuple):
    first_day: date
    message: str

    def first_row(self, market: Market) -> int:
        return int(market.dates.searchsorted(np.datetime64(self.first_day)))


def waiting_revision(workspace: Workspace, market: Market) -> Incident | None:
    waiting = held_back(workspace, market.source) if isinstance(market.source, Version) else None
    return waiting and Incident(waiting.first_row(market), "revision", waiting.message)


def held_back(workspace: Workspace, version: Version) -> HeldBack | None:
    """The bars that a large revision, not yet accepted, holds back."""
    if "pull" not in version.notes:
        return None
    from paperdesk.market.pulling.revisions import waiting_bars
    from paperdesk.market.stored_bars import StoredBars

    dataset = DataSet(workspace, version.name)
    if (waiting := waiting_bars(dataset)).empty:
        return None
    symbols = sorted(waiting["symbol"].unique())
    stored = StoredBars(version).last_days
    newer = waiting["date"][waiting["date"] > stored.reindex(waiting["symbol"]).to_numpy()]
    message = (
        f"A large revision of {listed(symbols)} waits. See it with `paperdesk data diff {dataset.name}`, "
        f"then run `paperdesk data accept {dataset.name}`."
    )
    return HeldBack((newer.min() if len(newer) else stored.max()).date(), message)
