"""Who is in an index and since when, and whether a vendor's series is that member's."""

from collections.abc import Mapping

import pandas as pd

from paperdesk.data.pull.renames import under_newest_tickers, without_overlaps
from paperdesk.data.vendors.network import SourceError
from paperdesk.data.vendors.prices import Listing
from paperdesk.market.tables import joined

_LIKELY_CUT_OFF = 0.8  # of the members before
_FEW = 5
_WEEK, _MONTH, _SAME_EVENT = (pd.Timedelta(days=days) for days in (7, 30, 120))
THINNEST_MEMBER = 500_000  # dollars traded on the median day, for the S&P 500


def members_from(spells: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """The spells that have not ended by that day."""
    return spells[~(spells["end"] <= day)]


def first_spells(history: pd.DataFrame, listed: pd.DataFrame, today: pd.Timestamp) -> pd.DataFrame:
    """The published history under today's tickers, with today's members dated by the list's `added`."""
    spells = under_newest_tickers(history, today, set(listed["symbol"]))
    added = pd.to_datetime(spells["symbol"].map(listed.set_index("symbol")["added"])).where(
        spells["end"].isna()
    )
    # A much later day is that of a merger. A much earlier one is believed where it is that of an old ticker,
    # whose spell ended as this one began.
    old_start = added.clip(lower=spells["start"].min()).to_numpy()[:, None]
    same_start = abs(old_start - spells["start"].to_numpy()) <= _SAME_EVENT
    replaced = (same_start & (abs(spells[["start"]].to_numpy() - spells["end"].to_numpy()) <= _WEEK)).any(
        axis=1
    )
    believed = (abs(added - spells["start"]) <= _SAME_EVENT) | (replaced & (added < spells["start"]))
    left_before = pd.to_datetime(spells["symbol"].map(spells.groupby("symbol")["end"].max()))
    return without_overlaps(
        spells.assign(start=spells["start"].mask(believed & ~(left_before > added), added))
    )


def membership_changes(
    spells: pd.DataFrame, listed: pd.DataFrame, seen: pd.Timestamp, undecided: pd.Timestamp | None
) -> pd.DataFrame:
    """The rows that end leavers' spells and start entrants', on the list's day or else on the day seen.

    No change reaches back before `undecided`, the first day on which no account can have decided.
    """
    members = members_from(spells, seen)
    if len(listed) < min(len(members) * _LIKELY_CUT_OFF, len(members) - _FEW):
        raise SourceError(f"the list has {len(listed)} members against {len(members)}, so it looks cut off")
    entrants = listed[~listed["symbol"].isin(members["symbol"])]
    starts = entrants["added"]
    if undecided is not None:  # a day long past is that of a renamed company
        starts = starts.where(starts >= undecided - _MONTH).clip(lower=undecided)
    starts = starts.mask(
        starts < pd.to_datetime(entrants["symbol"].map(spells.groupby("symbol")["end"].max()))
    )
    starts = starts.fillna(seen)
    leavers = members[~members["symbol"].isin(listed["symbol"]) & members["end"].isna()]
    # The list does not date leavers, but they had made room by the day of the last entrant.
    last_entry = starts.max() if 0 < len(leavers) <= len(starts) else seen
    is_news = last_entry > spells["start"].max()
    leavers = leavers.assign(end=last_entry if is_news else seen)
    return joined("membership", [leavers, entrants[["symbol"]].assign(start=starts)])


def sector_changes(stored: pd.DataFrame, listed: pd.DataFrame, seen: pd.Timestamp | None) -> pd.DataFrame:
    """Without `seen`, today's sectors stand for all of history."""
    listed = listed.dropna(subset="sector")
    known = listed["symbol"].map(stored.groupby("symbol")["sector"].last())
    return joined("sectors", [listed[listed["sector"] != known].assign(start=seen)])


def other_companies(
    bars: pd.DataFrame,
    spells: pd.DataFrame,
    listings: Mapping[str, Listing],
    first_day: pd.Timestamp,
    thinnest: float | None,
) -> dict[str, tuple[pd.Timestamp, str]]:
    """By symbol, the end of the last spell that its series cannot belong to, and why not.

    `bars` are whole histories, and no symbol's begins before `first_day`. With `thinnest`, every member
    was a stock that traded at least that many dollars a day.
    """
    ended = spells.sort_values("end")
    places = bars.groupby("symbol").indices
    found = {}
    for symbol, start, end in ended[["symbol", "start", "end"]].itertuples(index=False):
        if symbol not in places:
            continue
        series, start = bars.iloc[places[symbol]], first_day if pd.isna(start) else max(start, first_day)
        first, last = series["date"].min(), series["date"].max()
        if end <= first_day and first <= first_day + _MONTH:
            continue  # the vendor's history does not reach the spell
        inside = series[series["date"].between(start, end, inclusive="left")]
        traded = (inside["close"] * inside["volume"]).median()
        kind = listings.get(symbol, Listing("", "")).kind
        if first >= end or (first > max(start + _MONTH, start + (end - start) / 2) and last > end + _MONTH):
            found[symbol] = end, f"its prices begin on {first:%F}, and the member left on {end:%F}"
        elif thinnest and kind not in ("", "EQUITY") and last > end + _MONTH:
            found[symbol] = end, f"it is listed as {kind}, not as a stock"
        elif thinnest and traded < thinnest:
            found[symbol] = end, f"it traded only ${traded:,.0f} a day until the member left on {end:%F}"
    return found
