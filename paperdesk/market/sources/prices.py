"""What every vendor of prices has in common: batches, failures by symbol, and only finished bars."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Protocol

import numpy as np
import pandas as pd

from paperdesk.market.sources.network import RejectedError, SourceError
from paperdesk.market.tables import joined
from paperdesk.progress import track

NO_BARS = "the vendor has no bars for it"


@dataclass(frozen=True)
class Reply:
    """Raw bars, the events that bars cannot carry, and why any symbol is missing."""

    bars: pd.DataFrame = field(default_factory=lambda: joined("bars"))
    events: pd.DataFrame = field(default_factory=lambda: joined("events"))
    failed: Mapping[str, str] = field(default_factory=dict)


class Vendor(Protocol):
    batch_size: int

    def ask(self, symbols: Sequence[str], start: date, through: date) -> Reply:
        """A row without a close carries a split or dividend of a day without a bar."""


def fetch(vendor: Vendor, starts: Mapping[str, date], through: date) -> Reply:
    """Each symbol's bars from its start. No symbol's failure reaches another."""
    by_start = defaultdict(list)
    for symbol, start in starts.items():
        by_start[start].append(symbol)
    batches = [
        (symbols[first : first + vendor.batch_size], start)
        for start, symbols in by_start.items()
        for first in range(0, len(symbols), vendor.batch_size)
    ]
    replies = [
        reply
        for symbols, start in track(batches, "Pulling prices", len(batches))
        for reply in _ask(vendor, symbols, start, through)
    ]
    bars, events = joined("bars", [r.bars for r in replies]), joined("events", [r.events for r in replies])
    last = pd.Timestamp(through)
    bars = _events_on_bars(bars[bars["date"] <= last])
    failed = dict.fromkeys(sorted(starts.keys() - set(bars["symbol"].unique())), NO_BARS)
    for reply in replies:
        failed |= reply.failed
    return Reply(bars, events[events["date"] <= last], failed)


def _ask(vendor: Vendor, symbols: Sequence[str], start: date, through: date) -> Iterator[Reply]:
    try:
        yield vendor.ask(symbols, start, through)
    except RejectedError:  # one unknown symbol spoils its whole batch, so halve that until it stands alone
        if half := len(symbols) // 2:
            yield from _ask(vendor, symbols[:half], start, through)
            yield from _ask(vendor, symbols[half:], start, through)
    except SourceError as error:
        yield Reply(failed=dict.fromkeys(symbols, str(error)))


def _events_on_bars(rows: pd.DataFrame) -> pd.DataFrame:
    """Give every split and dividend to the first bar on or after its day."""
    prices = ["open", "high", "low", "close"]
    rows = rows.copy()
    rows[prices] = rows[prices].where((rows[prices] > 0) & np.isfinite(rows[prices]))
    rows = rows.fillna({"split": 1.0, "dividend": 0.0})
    priced = rows["close"].notna()
    bars = rows[priced].drop_duplicates(["symbol", "date"], keep="last")
    bars = bars.sort_values(["symbol", "date"], ignore_index=True)
    loose = rows[~priced & ((rows["split"] != 1) | (rows["dividend"] != 0))]
    if loose.empty:
        return bars
    loose = loose.sort_values(["date", "dividend"])  # within a day, the split comes first
    places = bars[["date", "symbol"]].assign(bar=bars.index).sort_values("date")
    placed = pd.merge_asof(loose, places, on="date", by="symbol", direction="forward").dropna(subset="bar")
    # A dividend is per share after its bar's split, so one that came before a split is spread more thinly.
    splits = placed.groupby("bar")["split"]
    later = splits.transform("prod") / splits.cumprod()
    bar = placed["bar"].astype(int)
    paid, split = (placed["dividend"] / later).groupby(bar).sum(), placed["split"].groupby(bar).prod()
    bars.loc[paid.index, "dividend"] += paid / bars.loc[paid.index, "split"]
    bars.loc[split.index, "split"] *= split
    return bars
