"""Dates what a later pull learns so that no decision already made could have known it."""

import pandas as pd

from paperdesk.data.vendors.network import SourceError
from paperdesk.market.tables import among, joined

_LIKELY_CUT_OFF = 0.8  # of the members before
_FEW = 5


def members_from(spells: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """The spells that have not ended by that day."""
    return spells[~(spells["end"] <= day)]


def membership_changes(spells: pd.DataFrame, listed: pd.Series, seen: pd.Timestamp) -> pd.DataFrame:
    """The rows that end leavers' spells, and start entrants', on the day seen."""
    members = members_from(spells, seen)
    if len(listed) < min(len(members) * _LIKELY_CUT_OFF, len(members) - _FEW):
        raise SourceError(f"the list has {len(listed)} members against {len(members)}, so it looks cut off")
    leavers = members[~members["symbol"].isin(listed)].assign(end=seen)
    entrants = pd.DataFrame({"symbol": listed[~listed.isin(members["symbol"])], "start": seen})
    return joined("membership", [leavers, entrants])


def sector_changes(stored: pd.DataFrame, listed: pd.DataFrame, seen: pd.Timestamp | None) -> pd.DataFrame:
    """Without `seen`, today's sectors stand for all of history."""
    listed = listed.dropna(subset="sector")
    known = listed["symbol"].map(stored.groupby("symbol")["sector"].last())
    return joined("sectors", [listed[listed["sector"] != known].assign(start=seen)])


def not_before(undecided: pd.Timestamp | None, fresh: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Macro rows, with a stored series' new values known no sooner than the first day without a decision."""
    late = ~among(fresh, stored, ["series", "date"]) & fresh["series"].isin(stored["series"].unique())
    return fresh.assign(known=fresh["known"].mask(late, fresh["known"].clip(lower=undecided)))
