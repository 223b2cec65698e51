"""Finds the splits and dividends of an import that its prices contradict."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import date

import numpy as np
import pandas as pd

from paperdesk.data.event_checks import Contradiction, contradictions
from paperdesk.data.files.prices import Prices
from paperdesk.data.merge.changes import Changes
from paperdesk.data.merge.splice import runs_of
from paperdesk.data.stored_bars import StoredBars
from paperdesk.market.symbols import day_numbers, days_by_label

_FIELDS = ("close", "dividend", "split")
_LEAD = pd.Timedelta(days=45)
_UNDONE = ". These closes have the splits undone, since the file counts as split-adjusted (see --basis)"


def described(faults: list[Contradiction]) -> str:
    """One symbol's."""
    more = f" It has {len(faults)} such days, up to {faults[-1].date}." * (len(faults) > 1)
    remedy = "Correct the row. If the move is real, give --events a row of kind jump and value 1."
    if faults[0].kind == "adj_close":
        remedy = (
            "To believe the events, leave adj_close out with --column NAME=skip. To believe adj_close, give "
            "--basis adjusted, but not for a fund from Yahoo, whose adj_close may count capital gains twice."
        )
    elif faults[0].kind == "split":
        remedy = f"A split is new shares for each old one. {remedy}"
    return f"{faults[0]}.{more} {remedy}"


def within_file(prices: Prices, settled: Collection[tuple[str, date]]) -> Iterator[list[Contradiction]]:
    """By symbol. On a `settled` day a row of the events table overrules the file."""
    if prices.basis == "adjusted":
        return
    names = None if prices.basis == "split-adjusted" else ["date", "adj_close", *_FIELDS]
    for symbol, run, _ in (found for bars in prices.bars.parts(names) for found in runs_of(bars)):
        if not (np.isnan(run["split"]).all() and np.isnan(run["dividend"]).all()):
            traded = run.as_traded() if prices.basis == "split-adjusted" else run
            found = contradictions(symbol, {"date": run.days, **traded.fields})
            if prices.basis == "split-adjusted" and (run["split"] != 1).any():
                found = [fault._replace(detail=fault.detail + _UNDONE) for fault in found]
            if found := [fault for fault in found if fault[:2] not in settled]:
                yield found


def across_files(changes: Changes, files: Sequence[Prices]) -> Iterator[list[Contradiction]]:
    """By symbol, where a file meets another, the stored bars or the events table."""
    events = changes.events()
    news = pd.concat(
        [pd.DataFrame(table.get("events", events[:0])) for table in (changes.append, changes.overwrite)]
    )
    firsts = [news[news["kind"].isin(["split", "dividend"])].set_index("symbol")["date"]]
    if "bars" in changes.append:
        spans, stored = (StoredBars(changes.bars(kept, not kept)).spans for kept in (False, True))
        parts_of = Counter(symbol for file in files for symbol in file.bars.categories)
        in_parts = (symbol for symbol, count in parts_of.items() if count > 1)
        firsts.append(spans["first"][spans.index.isin({*stored.index, *events["symbol"], *in_parts})])
    first = pd.concat([dates.astype("M8[s]") for dates in firsts]).groupby(level=0).min()
    booked = dict(iter(events[events["kind"].isin(_FIELDS)].groupby("symbol")))
    settled = events[events["kind"].isin(["jump", "spinoff"])]
    believed = set(zip(settled["symbol"], settled["date"].dt.date, strict=True))
    for symbol, run in changes.bars_since(days_by_label(first - _LEAD), _FIELDS):
        bars = {"date": run.days} | {name: run[name] for name in _FIELDS}
        if symbol in booked:
            entered = booked[symbol].pivot(index="date", columns="kind", values="value")
            entered.index = pd.Index(day_numbers(entered.index), name="date")
            bars = entered.combine_first(pd.DataFrame(bars).set_index("date")).sort_index().reset_index()
        if (bars["dividend"] > 0).any() or (abs(bars["split"] - 1) > 0).any():
            found, since = contradictions(symbol, bars), first[symbol].date()
            if found := [fault for fault in found if fault.date >= since and fault[:2] not in believed]:
                yield found
