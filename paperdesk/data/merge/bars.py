"""Which bars of some price files are new to a data set, on the data set's own basis."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Floats, Ints
from paperdesk.data.files.formats import MOST_ROWS
from paperdesk.data.files.prices import Prices
from paperdesk.data.files.tidy import bars_of, in_order
from paperdesk.data.frequency import calendar_of, frequency_of
from paperdesk.data.merge.changes import Changes
from paperdesk.data.merge.permnos import linked
from paperdesk.data.merge.splice import History, Run, Scale, runs_of, runs_on_basis
from paperdesk.data.stored_bars import StoredBars
from paperdesk.errors import InputError, listed
from paperdesk.market.symbols import ALWAYS, day_numbers
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS, About, Basis, Frequency, to_arrow

_LEAD_DAYS = 35  # of stored bars before a file's, which are nearly always all that joining it needs
_DAY_RANGE = 100_000  # to either side of 1970: wider than the dates that can be read


class _Joined(NamedTuple):
    """What became of one symbol's runs."""

    bars: Run  # the new and the revised
    revised: int
    scale: Scale
    notices: list[str]


def merge_bars(changes: Changes, files: Sequence[Prices], replacing: bool) -> list[pd.DataFrame]:
    """Returns the events that came with the prices."""
    version = changes.version
    replaced = (
        {symbol for prices in files for symbol in prices.bars["symbol"].unique()} if replacing else set()
    )
    notes = {key: version.notes.get(key, {}) for key in ("chained", "permnos")}
    scales = {symbol: Scale(*own) for symbol, own in notes["chained"].items() if symbol not in replaced}
    last_bars = {permno: bar for permno, bar in notes["permnos"].items() if bar[1] not in replaced}
    _rewrite_stored(changes, files, replaced)
    stored = StoredBars(changes.overwrite.get("bars", version))
    files, permnos = linked(files, last_bars)

    bars_by_day = _counted(stored.day_numbers())
    if bars_by_day.sum() + sum(len(prices.bars["date"]) for prices in files) > MOST_ROWS:
        raise InputError(f"A data set holds at most {MOST_ROWS:,} bars. Import fewer symbols or years.")
    about = version.about if bars_by_day.any() else None
    basis = _basis(about.basis if about else None, files, changes.notices)
    runs: dict[str, list[Run]] = defaultdict(list)
    for prices in _with_single_days_joined(files):
        for symbol, run in runs_on_basis(prices, basis):
            runs[symbol].append(run)
    frequency = _frequency(about.frequency if about else None, runs)
    if frequency == "monthly":
        runs = on_shared_dates(runs, np.flatnonzero(bars_by_day) - _DAY_RANGE)

    events: list[pd.DataFrame] = []
    changed, revised, noticed = {}, 0, defaultdict(list)
    for symbol, own in sorted(_join(stored, runs, basis == "raw", scales).items()):
        changed[symbol] = _priced(symbol, own.bars, events) if basis == "raw" else own.bars
        scales[symbol] = own.scale
        revised += own.revised
        for notice in dict.fromkeys(own.notices):
            noticed[notice].append(symbol)
    changes.notices += [f"{listed(symbols)}: {notice}." for notice, symbols in noticed.items()]
    changes.add("bars", _table(changed, basis), revised)

    bars_by_day += _counted(run.days for run in changed.values())
    days = np.flatnonzero(bars_by_day)
    calendar = calendar_of(days - _DAY_RANGE, bars_by_day[days]) if frequency == "daily" else "XNYS"
    changes.about = About(basis, frequency, calendar)
    if changes:
        chained = {symbol: list(astuple(scale)) for symbol, scale in scales.items() if scale != Scale()}
        latest = {"chained": chained, "permnos": permnos}
        changes.notes |= {key: value for key, value in latest.items() if value != notes[key]}
    return [*events, *(prices.events for prices in files if prices.events is not None)]


def _rewrite_stored(changes: Changes, files: Sequence[Prices], replaced: set[str]) -> None:
    """The two changes that appending cannot make: dropping symbols, and moving a month's date."""
    if replaced and not replaced.isdisjoint(StoredBars(changes.version).spans.index):
        dropped = pa.array(sorted(replaced))
        batches = changes.version.batches("bars", SCHEMAS["bars"].names)
        kept = (bars.filter(pc.invert(pc.is_in(bars["symbol"], dropped))) for bars in batches)
        changes.overwrite["bars"] = pa.Table.from_batches(kept)
    if changes.version.about.frequency == "monthly":
        bars = changes.overwrite.get("bars", changes.version.read("bars"))
        if (redated := with_months_finished(bars, files)) is not None:
            changes.overwrite["bars"] = redated


def _counted(batches: Iterable[Ints]) -> Ints:
    counts = np.zeros(2 * _DAY_RANGE, np.intp)
    for days in batches:
        np.add.at(counts, days + _DAY_RANGE, 1)
    return counts


def _join(
    stored: StoredBars, runs: Mapping[str, Sequence[Run]], raw: bool, scales: Mapping[str, Scale]
) -> dict[str, _Joined]:
    """To each symbol's recent bars; to its whole history only where the joining reaches back that far."""
    spans = stored.spans[stored.spans.index.isin(runs)]
    oldest, newest = (dict(zip(spans.index, day_numbers(spans[end]), strict=True)) for end in spans)
    begins = {symbol: min(run.days[0] for run in runs[symbol]) for symbol in oldest}
    starts = {symbol: min(begins[symbol], newest[symbol]) - _LEAD_DAYS for symbol in oldest}
    found: dict[str, _Joined] = {}
    while left := sorted(runs.keys() - found.keys()):
        held = {symbol: run for symbol, run, _ in runs_of(bars_of(stored.since(starts)))}
        for symbol in left:
            history = History(symbol, raw, held.get(symbol), scales.get(symbol, Scale()))
            for run in sorted(runs[symbol], key=lambda own: (own.days[0], own.days[-1])):
                history.add(run)
            bars, revised = history.changes()
            edge = held[symbol].days[0] if symbol in held else None
            if edge is None or edge == oldest[symbol] or (edge < begins[symbol] and edge not in bars.days):
                found[symbol] = _Joined(bars, revised, history.scale, history.notices)
        starts = dict.fromkeys(runs.keys() - found.keys(), ALWAYS)
    return found


def _basis(stored: Basis | None, files: Sequence[Prices], notices: list[str]) -> Basis:
    adjusted = [prices for prices in files if prices.basis == "adjusted"]
    if stored == "raw" and adjusted:
        raise InputError(
            f"The data set holds raw prices with their splits and dividends, but the prices of "
            f"{adjusted[0].bars['symbol'][0]} are adjusted, or lack those events. Import all the "
            "files into a new data set, which will be adjusted, or give --basis raw if they are as traded."
        )
    basis: Basis = stored or ("adjusted" if adjusted else "raw")
    if basis == "adjusted" and len(adjusted) < len(files):
        notices.append("Raw prices were turned into adjusted ones, as the rest of the data set's are.")
    return basis


def _with_single_days_joined(files: Sequence[Prices]) -> list[Prices]:
    """A folder with a file for each day is one long table."""
    joined, days = [], defaultdict(list)
    for prices in files:
        dates = prices.bars["date"]
        if len(dates) > 1 and (dates == dates[0]).all():
            days[prices.basis].append(prices.bars)
        else:
            joined.append(prices)
    for basis, tables in days.items():
        bars = bars_of(pd.concat(map(pd.DataFrame, tables)).astype({"symbol": "str"}))
        joined.append(Prices(in_order(bars, "The price files"), basis))
    return joined


def _frequency(stored: Frequency | None, runs: Mapping[str, Sequence[Run]]) -> Frequency:
    found: dict[Frequency, list[str]] = defaultdict(list)
    for symbol, own in runs.items():
        days = own[0].days if len(own) == 1 else np.unique(np.concatenate([run.days for run in own]))
        if frequency := frequency_of(symbol, days):
            found[frequency].append(symbol)
    if stored:
        found[stored].insert(0, "the data set")
    if len(found) > 1:
        raise InputError(
            f"Bars are daily for {found['daily'][0]} but monthly for {found['monthly'][0]}. "
            "Import them into separate data sets."
        )
    return next(iter(found), "daily")


def _priced(symbol: str, run: Run, events: list[pd.DataFrame]) -> Run:
    """The bars with a price. The others' events go to the events table, where they need no bar."""
    # Only now, so that a file without these columns has left the stored events alone.
    filled = {"dividend": np.nan_to_num(run["dividend"]), "split": np.nan_to_num(run["split"], nan=1.0)}
    run = replace(run, fields=run.fields | filled)
    unpriced = np.isnan(run["close"])
    if not unpriced.any():
        return run
    for kind, nothing in (("split", 1), ("dividend", 0)):
        own = run.take(unpriced & (run[kind] != nothing))
        dates = own.days.astype("M8[D]")
        events.append(pd.DataFrame({"date": dates, "symbol": symbol, "kind": kind, "value": own[kind]}))
    return run.take(~unpriced)


def _table(runs: Mapping[str, Run], basis: Basis) -> pa.Table:
    counts = [len(run.days) for run in runs.values()]
    if not sum(counts):
        return SCHEMAS["bars"].empty_table()
    days = np.concatenate([run.days for run in runs.values()], dtype=np.int32, casting="same_kind")
    zeros = pa.array(np.zeros(max(counts), np.int8))
    columns = {
        "date": pa.array(days).cast(pa.date32()),
        "symbol": pa.chunked_array(
            [
                pa.DictionaryArray.from_arrays(zeros[:count], [symbol])
                for symbol, count in zip(runs, counts, strict=True)
            ]
        ),
    }
    nulls = pa.nulls(max(counts), pa.float64())  # every empty column is a slice of this

    def column(name: str, values: Floats) -> pa.Array:
        empty = (basis == "adjusted" and name in ("dividend", "split")) or np.isnan(values).all()
        return nulls[: len(values)] if empty else pa.array(values, from_pandas=True)

    for name in BAR_FIELDS:
        columns[name] = pa.chunked_array([column(name, run[name]) for run in runs.values()])
    return pa.table(columns)


_LONG_WEEKEND = pd.Timedelta(days=4)


def on_shared_dates(runs: Mapping[str, Sequence[Run]], stored_days: Ints) -> dict[str, list[Run]]:
    """Monthly bars take one date a month, whether a vendor writes the last trading day or the 31st."""

    given = np.unique(np.concatenate([run.days for own in runs.values() for run in own]))
    days = np.concatenate([given, stored_days])  # the last of a month stays: a stored one, if there is one
    day_of_month = dict(zip(_months(days), days.tolist(), strict=True))
    shared = {
        symbol: [replace(run, days=np.array([day_of_month[m] for m in _months(run.days)])) for run in own]
        for symbol, own in runs.items()
    }
    for symbol, own in shared.items():
        if any((np.diff(run.days) == 0).any() for run in own):
            raise InputError(f"{symbol} has two bars in one month, among monthly bars. Remove one.")
    return shared


def _months(days: Ints) -> list[date]:
    return list(days.astype("M8[D]").astype("M8[M]").tolist())


def with_months_finished(stored: pa.Table, files: Sequence[Prices]) -> pa.Table | None:
    """The stored bars, where a month that was unfinished now has a later date; None if no month has.

    Under the stored date, the month's last close would be seen early.
    """
    bars = stored.to_pandas(date_as_object=False).astype({"symbol": "str"})
    given = pd.concat(pd.DataFrame(prices.bars, columns=["date", "symbol"]) for prices in files).astype(
        {"symbol": "str"}
    )
    months, given_months = (own["date"].dt.to_period("M") for own in (bars, given))
    latest = given["date"].groupby(given_months.array).max().reindex(months).set_axis(bars.index)
    early = latest - bars["date"] > _LONG_WEEKEND
    if not early.any():
        return None
    superseded = pd.MultiIndex.from_arrays([months, bars["symbol"]]).isin(
        pd.MultiIndex.from_arrays([given_months, given["symbol"]])
    )
    return to_arrow("bars", bars.assign(date=bars["date"].mask(early, latest))[~(early & superseded)])
