"""Membership given as lists, `date, symbol`: all members on each date."""

import numpy as np
import pandas as pd


def spells_of_lists(lists: pd.DataFrame) -> pd.DataFrame:
    days, places = np.unique(lists["date"].to_numpy(), return_inverse=True)
    members = pd.DataFrame({"symbol": lists["symbol"].array, "place": places})
    members = members[members["symbol"] != ""].drop_duplicates().sort_values(["symbol", "place"])
    following = np.append(days[1:], np.datetime64("NaT", "D"))
    places = members["place"].to_numpy()
    return _joined(members[["symbol"]].assign(start=days[places], end=following[places]))


def with_lists(spells: pd.DataFrame, lists: pd.DataFrame) -> pd.DataFrame:
    """The spells, overruled from the first list until they next change after the last."""
    first, changes = lists["date"].min(), pd.concat([spells["start"], spells["end"]])
    resumed = changes[changes > lists["date"].max()].min()
    before, listed = spells[~(spells["start"] >= first)], spells_of_lists(lists)
    parts = [before.assign(end=before["end"].where(before["end"] < first, first))]
    if pd.notna(resumed):
        after = spells[~(spells["end"] <= resumed)]
        parts.append(after.assign(start=after["start"].where(after["start"] > resumed, resumed)))
        listed = listed.fillna({"end": resumed})
    return _joined(pd.concat([*parts, listed]).sort_values(["symbol", "start"], na_position="first"))


def _joined(spells: pd.DataFrame) -> pd.DataFrame:
    """Sorted spells, with those that touch made one."""
    begins = (spells["symbol"] != spells["symbol"].shift()) | (spells["start"] != spells["end"].shift())
    ends = spells["end"].to_numpy()[np.roll(begins.to_numpy(), -1)]
    return spells[begins.to_numpy()].assign(end=ends).reset_index(drop=True)
