"""What every vendor of prices has in common: batches, failures by symbol, and only finished bars."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from paperdesk.data.vendors.network import RejectedError, SourceError
from paperdesk.market.tables import joined, to_arrow
from paperdesk.progress import track
from paperdesk.workspace import atomic_path

NO_BARS = "the vendor has no bars for it"
_REPLIES_TIDIED_AT_ONCE = 100  # tidying copies the rows several times


class Listing(NamedTuple):
    """What a vendor says of a ticker; empty where it does not."""

    currency: str
    kind: str  # such as EQUITY, ETF or INDEX

    @property
    def is_money(self) -> bool:
        """Whether its prices are amounts of a known currency, as an index's level is not."""
        return bool(self.currency) and self.kind not in ("INDEX", "CURRENCY")


class Doubt(NamedTuple):
    """A move that may be real, or the vendor's fault."""

    symbol: str
    day: pd.Timestamp
    since: pd.Timestamp  # the first bar that depends on the answer
    evidence: str


@dataclass(frozen=True)
class Reply:
    """Raw bars, the events that bars cannot carry, and why any symbol is missing."""

    bars: pd.DataFrame = field(default_factory=pd.DataFrame)
    events: pd.DataFrame = field(default_factory=pd.DataFrame)
    failed: Mapping[str, str] = field(default_factory=dict)
    listings: Mapping[str, Listing] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)  # what was mended
    unfinished: Sequence[str] = ()  # the last session has a row, but no prices yet
    doubts: Sequence[Doubt] = ()

    @classmethod
    def of(cls, parts: Sequence["Reply"]) -> "Reply":
        return cls(
            joined("bars", [part.bars for part in parts]),
            joined("events", [part.events for part in parts]),
            {symbol: why for part in parts for symbol, why in part.failed.items()},
            {symbol: listing for part in parts for symbol, listing in part.listings.items()},
            {symbol: note for part in parts for symbol, note in part.notes.items()},
            [symbol for part in parts for symbol in part.unfinished],
            [doubt for part in parts for doubt in part.doubts],
        )


class Vendor(Protocol):
    batch_size: int

    def ask(self, symbols: Sequence[str], start: date, through: date) -> Reply:
        """A row without a close carries a split or dividend of a day without a bar."""


class Resumable:
    """A vendor whose answers are kept in a folder, so that a pull that is killed need not ask again."""

    def __init__(self, vendor: Vendor, folder: Path) -> None:
        self._vendor, self._folder, self.batch_size = vendor, folder, vendor.batch_size

    def ask(self, symbols: Sequence[str], start: date, through: date) -> Reply:
        question = repr((type(self._vendor).__name__, list(symbols), start, through))
        path = self._folder / f"{hashlib.sha256(question.encode()).hexdigest()[:32]}.parquet"
        with suppress(OSError, pa.ArrowInvalid):
            table = pq.ParquetFile(path).read()
            events, listings, notes, unfinished = json.loads(table.schema.metadata[b"reply"])
            listings = {symbol: Listing(*listing) for symbol, listing in listings.items()}
            bars = table.to_pandas(date_as_object=False)
            return Reply(bars, pd.DataFrame(events), {}, listings, notes, unfinished)
        reply = self._vendor.ask(symbols, start, through)
        rest = [reply.events.to_dict("records"), reply.listings, reply.notes, reply.unfinished]
        table = to_arrow("bars", reply.bars).replace_schema_metadata({"reply": json.dumps(rest, default=str)})
        with atomic_path(path) as scratch:
            pq.write_table(table, scratch)
        return reply

    @staticmethod
    def forget(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)


def fetch(vendor: Vendor, starts: Mapping[str, date], through: date) -> Reply:
    """Each symbol's bars from its start, asked for in that order. No symbol's failure reaches another."""
    runs = [(list(symbols), start) for start, symbols in groupby(starts, starts.__getitem__)]
    batches = [
        (symbols[first : first + vendor.batch_size], start)
        for symbols, start in runs
        for first in range(0, len(symbols), vendor.batch_size)
    ]
    replies = (
        reply
        for symbols, start in track(batches, "Pulling prices", len(batches))
        for reply in _ask(vendor, symbols, start, through)
    )
    last, parts = pd.Timestamp(through), []
    while some := list(islice(replies, _REPLIES_TIDIED_AT_ONCE)):
        part = Reply.of(some)
        parts.append(replace(part, bars=_events_on_bars(part.bars[part.bars["date"] <= last])))
    whole = Reply.of(parts)
    missing = dict.fromkeys(sorted(starts.keys() - set(whole.bars["symbol"].unique())), NO_BARS)
    return replace(
        whole, events=whole.events[whole.events["date"] <= last], failed={**missing, **whole.failed}
    )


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
