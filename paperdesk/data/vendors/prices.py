"""What every vendor of prices has in common: batches, failures by symbol, and only finished bars."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from typing import Protocol

import numpy as np
import pandas as pd

from paperdesk.data.vendors.network import RejectedError, SourceError
from paperdesk.market.tables import joined
from paperdesk.progress import track

NO_BARS = "the vendor has no bars for it"
_REPLIES_TIDIED_AT_ONCE = 100  # tidying copies the rows several times


@dataclass(frozen=True)
class Reply:
    """Raw bars, the events that bars cannot carry, and why any symbol is missing."""

    bars: pd.DataFrame = field(default_factory=pd.DataFrame)
    events: pd.DataFrame = field(default_factory=pd.DataFrame)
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
    replies = (
        reply
        for symbols, start in track(batches, "Pulling prices", len(batches))
        for reply in _ask(vendor, symbols, start, through)
    )
    last = pd.Timestamp(through)
    bars, events = [], []
    reasons: dict[str, str] = {}
    while some := list(islice(replies, _REPLIES_TIDIED_AT_ONCE)):
        rows = joined("bars", [reply.bars for reply in some])
        bars.append(_events_on_bars(rows[rows["date"] <= last]))
        events += [reply.events for reply in some]
        reasons.update(failure for reply in some for failure in reply.failed.items())
    all_bars, all_events = joined("bars", bars), joined("events", events)
    failed = dict.fromkeys(sorted(starts.keys() - set(all_bars["symbol"].unique())), NO_BARS) | reasons
    return Reply(all_bars, all_events[all_events["date"] <= last], failed)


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
    rows = rows.copy(deep=False)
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
