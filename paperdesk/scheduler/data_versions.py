"""A data set as it was known at one time: in one version, and up to one day."""

import zlib
from collections.abc import Callable, Iterable
from datetime import date
from functools import lru_cache

import numpy as np

from paperdesk.data.dataset import DataSet, Version
from paperdesk.market.market import Market
from paperdesk.market.tables import SCHEMAS, TableName
from paperdesk.workspace import Workspace

Markets = Callable[[str, int, date], Market]  # by data set, version and last day
# The column that hides a row from earlier days. A new row of any other table may bear on them.
_KNOWN_FROM = {"bars": "date", "macro": "known"}


def recent_markets(workspace: Workspace) -> Markets:
    """Keeps two, since today's market may be compared with yesterday's."""

    @lru_cache(maxsize=2)
    def market(name: str, version: int, until: date) -> Market:
        return Market(DataSet(workspace, name).version(version), until)

    return market


def only_adds_after(day: date, old: Version, new: Version, tables: Iterable[TableName] = SCHEMAS) -> bool:
    """Whether the two versions surely agree up to that day. It reads only the rows that are new."""
    for table in tables:
        was, now = (list(version.segments.get(table, ())) for version in (old, new))
        if was == now:
            continue
        # With the first segment in place nothing was overwritten, and joining segments keeps rows in order.
        shared = sum(before == after for before, after in zip(was, now, strict=False))
        if not shared or table not in _KNOWN_FROM:
            return False
        days = new.read_segments(table, now[shared:], [_KNOWN_FROM[table]])[0].to_numpy()
        added = days[sum(segment.rows for segment in was[shared:]) :]
        if not (len(added) and added.min() > np.datetime64(day)):
            return False
    return old.about == new.about


def price_fields(fill: str) -> tuple[str, ...]:
    return ("close", "open") if fill == "next-open" else ("close",)


def price_checksum(market: Market, row: int, first: bool, fill: str) -> int:
    """Of the prices that a day is booked on; on an account's first day, of all before it too."""
    checksum = 0
    for field in price_fields(fill):
        for prices in market.panel(field)[0 if first else row : row + 1, : market.listed[row]]:
            checksum = zlib.crc32(np.nan_to_num(prices).data, checksum)
    return checksum
