"""Files of index membership, sectors and corporate events."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.data.files.column_names import simplified
from paperdesk.data.files.formats import Source, open_sheet
from paperdesk.data.files.sheet import ReadOptions, Sheet
from paperdesk.data.files.tidy import in_key_order
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import EVENT_KINDS

_KIND_SYNONYMS = {"reversesplit": "split", "stocksplit": "split", "cashdividend": "dividend"}
_KIND_SYNONYMS |= {"delisted": "delist", "delisting": "delist", "tickerchange": "rename"}
_KIND_SYNONYMS |= {"merger": "takeover", "acquisition": "takeover"}
_EVENT_NEEDS = {
    "split": "new shares for each old one in the value column",
    "dividend": "cash a share in the value column",
    "delist": "a return of -1 or more in the value column, or a blank",
    "jump": "1 in the value column for a real move, or the split that adjusted prices have missed",
    "rename": "the new ticker in the other column",
    "spinoff": "the new company in other and its shares a share in ratio, or cash in value",
    "takeover": "cash a share in the value column, or the buyer in other and its shares a share in ratio",
}
_STILL_A_MEMBER = "present|current|now|today|ongoing|active"
_AS_OF = re.compile(r"(?im)\bas of:? +(.*\d)")
_BETWEEN_SYMBOLS = re.compile(r"""[][{}'",;|\n]+|^\(|\)$""")  # also as Python and JSON write a list
_NOT_A_MEMBER = re.compile(r"(remov|delet|drop)\w*|out|no|false|0|-1")


def read_membership(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """`symbol, start, end`: a row for each spell. `end` is exclusive. NaT leaves a side open."""
    table = read_spells_or_lists(source, options)
    return spells_of_lists(table) if "date" in table else table


def read_spells_or_lists(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """Spells, or `date, symbol` where the file lists all members on each of its dates."""
    sheet = _stocks(open_sheet(source, options))
    symbol, start, end = sheet.need_symbols(), sheet.find("start"), sheet.find("end")
    if start is None and end is None and (date := sheet.find("date")) is not None:
        return _lists(sheet, date, symbol)
    if start is None and end is None and (as_of := _AS_OF.search(sheet.title)):
        dates = pa.chunked_array([[as_of[1]] * len(sheet)], pa.string())
        return _lists(replace(sheet, names=["as of", "symbol"], columns=[dates, sheet.columns[symbol]]), 0, 1)
    if end is not None:
        sheet, _ = sheet.blanked(end, _STILL_A_MEMBER)
    elif any(sheet.holds_dates(at) for at in sheet.other_columns(symbol, sheet.need("start"))):
        raise sheet.lacks("end")
    start = sheet.need("start")
    starts, ends = sheet.optional_dates(start, end)
    sheet.refuse(ends < starts, start, "is after the end of its spell. Correct one of the dates.")
    spells = pd.DataFrame({"symbol": sheet.symbols(symbol).astype("str"), "start": starts, "end": ends})
    return in_key_order(spells[starts != ends], ["symbol", "start"], sheet.origin)


def _stocks(sheet: Sheet) -> Sheet:
    """A fund's holdings, as iShares lists them, also have cash, futures and unlisted rights."""
    if (kind := sheet.find("asset_class")) is None or not _AS_OF.search(sheet.title):
        return sheet
    listed = ~sheet.labels(sheet.need_symbols()).isin(["", "-", "--"])
    return sheet.where(listed & (sheet.labels(kind, str.lower) == "equity"))


def _lists(sheet: Sheet, date: int, symbol: int) -> pd.DataFrame:
    remarks = (sheet.labels(at, str.lower).categories for at in sheet.other_columns(date, symbol))
    if sheet.find("kind") is not None or any(
        len(words) <= 3 and any(map(_NOT_A_MEMBER.fullmatch, words)) for words in remarks
    ):
        raise sheet.error(
            "has rows that are not members, as a log of additions and removals does. "
            "Give symbol, start and end for each spell, or only date and symbol for each date's members."
        )
    lists = pd.DataFrame({"date": sheet.dates(date), "symbol": sheet.labels(symbol).astype("str")})
    members = lists.assign(symbol=lists["symbol"].str.split(_BETWEEN_SYMBOLS)).explode("symbol")
    return members.assign(symbol=members["symbol"].astype("category").map(canonical).astype("str"))


def read_sectors(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """`symbol, sector, start`. `start` is NaT where the sector has always held."""
    sheet = _stocks(open_sheet(source, options))
    symbol, sector, start = sheet.need_symbols(), sheet.need("sector"), sheet.find("start")
    if start is None or "added" in simplified(sheet.names[start]):  # when it joined an index, not a sector
        start = sheet.find("date")
    sectors = sheet.labels(sector, lambda text: " ".join(text.split()))
    # "ENERGY" among many "Energy" is one sector, under its commonest spelling.
    spellings = {name.lower(): name for name in sectors.value_counts().sort_values(kind="stable").index}
    table = pd.DataFrame({"symbol": sheet.symbols(symbol).astype("str")})
    table["sector"] = pd.array([spellings[name.lower()] for name in sectors], dtype="str")
    table["start"] = sheet.optional_dates(start)[0]
    given = ~table["sector"].str.lower().isin(["", "-", "n/a", "#n/a", "nan", "null"])
    return in_key_order(table[given], ["symbol", "start"], sheet.origin)


def _event_kind(text: str) -> str:
    return _KIND_SYNONYMS.get(simplified(text), simplified(text))


def read_events(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """`date, symbol, kind, value, other, ratio`."""
    sheet = open_sheet(source, options)
    date, symbol, kind = sheet.date_column(), sheet.need_symbols(), sheet.need("kind")
    kinds = np.asarray(sheet.labels(kind, _event_kind))
    sheet.refuse(~np.isin(kinds, EVENT_KINDS), kind, f"is no kind of event. Use {', '.join(EVENT_KINDS)}.")
    value, ratio = sheet.named_numbers(["value", "ratio"], ratios=["value", "ratio"]).values()
    other_at = sheet.find("other")
    other = np.full(len(sheet), "") if other_at is None else np.asarray(sheet.labels(other_at, canonical))
    is_split, has_other = kinds == "split", other != ""
    value, ratio = np.where(is_split & np.isnan(value), ratio, value), np.where(is_split, np.nan, ratio)
    has_shares = has_other & (ratio > 0)
    complete = {"split": value > 0, "dividend": value >= 0, "delist": ~(value < -1), "rename": has_other}
    complete["jump"] = value > 0
    complete["spinoff"] = has_shares | (value > 0)
    complete["takeover"] = np.where(has_other, has_shares & ~(value < 0), value >= 0)
    for name, needs in _EVENT_NEEDS.items():
        sheet.refuse((kinds == name) & ~complete[name], kind, f"needs {needs}.")
    events = pd.DataFrame({"date": sheet.dates(date), "symbol": sheet.symbols(symbol).astype("str")})
    others = pd.Series(other, dtype="str").where(has_other)
    events = events.assign(kind=pd.array(kinds, dtype="str"), value=value, other=others, ratio=ratio)
    return in_key_order(events, ["date", "symbol", "kind"], sheet.origin)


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
