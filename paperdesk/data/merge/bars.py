"""Which bars of some price files are new to a data set, on the data set's own basis."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paperdesk.arrays import Floats, Ints
from paperdesk.data.files.formats import MOST_ROWS
from paperdesk.data.files.prices import Prices
from paperdesk.data.files.tidy import Bars, bars_of, blanks_as, in_order
from paperdesk.data.merge.changes import Changes
from paperdesk.data.merge.splice import History, Run, Scale, runs_of, runs_on_basis
from paperdesk.data.spool import Scratch, Spool, gathered, shared_parts
from paperdesk.data.stored_bars import StoredBars
from paperdesk.errors import InputError, listed
from paperdesk.market.calendar import calendar_of, frequency_of
from paperdesk.market.symbols import ALWAYS, NEVER, days_by_label
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS, About, Basis, Frequency, among, to_arrow

_LEAD_DAYS = 35  # of stored bars before a file's, which are nearly always all that splicing it needs
_DAY_RANGE = 100_000  # to either side of 1970: wider than the dates that can be read
_LONG_WEEKEND = pd.Timedelta(days=4)
LastBars = Mapping[str, Sequence[Any]]  # each live PERMNO's last date, ticker and adjusted close, as JSON


class _Spliced(NamedTuple):
    """What became of one symbol's runs."""

    bars: Run  # the new and the revised
    revised: int
    scale: Scale
    notices: list[str]


def merge_bars(changes: Changes, files: Sequence[Prices], replacing: bool) -> list[pd.DataFrame]:
    """Returns the events that came with the prices. A symbol that has a problem is left out.

    The bars are merged and written for some symbols at a time, so that they need not fit in memory.
    """
    version = changes.version
    replaced = {symbol for file in files if replacing for symbol in file.bars.sizes}
    notes = {key: version.notes.get(key, {}) for key in ("chained", "permnos")}
    scales = {
        symbol: Scale(*factors) for symbol, factors in notes["chained"].items() if symbol not in replaced
    }
    last_bars = {permno: bar for permno, bar in notes["permnos"].items() if bar[1] not in replaced}
    _rewrite_stored(changes, files, replaced)
    stored = StoredBars(changes.bars())
    files, permnos = _linked_by_permno(files, last_bars)

    bars_by_day, stored_days = np.zeros(2 * _DAY_RANGE, np.intp), changes.bars().extent.days
    bars_by_day[stored_days["day"].to_numpy() + _DAY_RANGE] = stored_days["bars"].to_numpy()
    if bars_by_day.sum() + sum(len(prices.bars) for prices in files) > MOST_ROWS:
        raise InputError(f"A data set holds at most {MOST_ROWS:,} bars. Import fewer symbols or years.")
    about = version.about if bars_by_day.any() else None
    basis, files = _basis(about.basis if about else None, files, changes)
    joined = _with_single_days_joined(files)
    frequency, offered, usable = _frequency(
        about.frequency if about else None, joined, basis, changes.problems
    )
    # Monthly bars are few, and all of them decide each month's date.
    parts = shared_parts([prices.bars for prices in joined]) if frequency == "daily" else [sorted(usable)]
    events: list[pd.DataFrame] = []
    revised: dict[str, int] = {}  # of each symbol that is merged
    noticed = defaultdict(list)

    def merged(symbols: list[str]) -> pa.Table:
        runs: dict[str, list[Run]] = defaultdict(list)
        for prices, bars in _bars_of_symbols(joined, symbols):
            for symbol, run in runs_on_basis(bars, prices.basis, basis):
                if symbol in usable:
                    runs[symbol].append(run)
        if frequency == "monthly":
            runs = _on_shared_dates(runs, np.flatnonzero(bars_by_day) - _DAY_RANGE)
        changed = {}
        for symbol, spliced in sorted(
            _splice(stored, runs, basis == "raw", scales, changes.problems).items()
        ):
            changed[symbol] = _priced(symbol, spliced.bars, events) if basis == "raw" else spliced.bars
            scales[symbol], revised[symbol] = spliced.scale, spliced.revised
            bars_by_day[changed[symbol].days + _DAY_RANGE] += 1
            for notice in dict.fromkeys(spliced.notices):
                noticed[notice].append(symbol)
        return _table(changed, basis)

    segment = changes.dataset.write("bars", map(merged, filter(None, parts)))
    changes.add("bars", segment, sum(revised.values()))
    changes.notices += [f"{listed(symbols)}: {notice}." for notice, symbols in noticed.items()]

    days = np.flatnonzero(bars_by_day)
    if not len(days):
        return []
    calendar = calendar_of(days - _DAY_RANGE, bars_by_day[days]) if frequency == "daily" else "XNYS"
    changes.about = About(basis, frequency, calendar)
    if changes:
        chained = {symbol: list(astuple(scale)) for symbol, scale in scales.items() if scale != Scale()}
        latest = {"chained": chained, "permnos": permnos}
        changes.notes |= {key: value for key, value in latest.items() if value != notes[key]}
    given = (prices.events for prices in files if prices.events is not None)
    return [*events, *(rows[~rows["symbol"].isin(offered - revised.keys())] for rows in given)]


def _bars_of_symbols(
    files: Sequence[Prices], symbols: list[str], names: Sequence[str] | None = None
) -> Iterator[tuple[Prices, Bars]]:
    """Each file's, from the first of the sorted symbols to the last."""
    return ((file, bars) for file in files if (bars := file.bars.between(symbols[0], symbols[-1], names)))


def _rewrite_stored(changes: Changes, files: Sequence[Prices], replaced: set[str]) -> None:
    """The two changes that appending cannot make: dropping symbols, and moving a month's date."""
    if replaced and not replaced.isdisjoint((spans := StoredBars(changes.version).spans).index):
        _note_shortened(changes, spans, files)
        dropped = pa.array(sorted(replaced))
        batches = changes.version.batches("bars", SCHEMAS["bars"].names)
        kept = (bars.filter(pc.invert(pc.is_in(bars["symbol"], dropped))) for bars in batches)
        changes.overwrite["bars"] = changes.dataset.write(
            "bars", map(pa.Table.from_batches, gathered(kept, len))
        )
    if changes.version.about.frequency == "monthly":
        bars = changes.bars().read("bars")
        if (redated := _with_months_finished(bars, files)) is not None:
            changes.overwrite["bars"] = changes.dataset.write("bars", [redated])


def _note_shortened(changes: Changes, spans: pd.DataFrame, files: Sequence[Prices]) -> None:
    firsts: dict[str, int] = {}
    for bars in (bars for prices in files for bars in prices.bars.parts(["date"])):
        for symbol, run, _ in runs_of(bars):
            firsts[symbol] = min(int(run.days[0]), firsts.get(symbol, NEVER))
    stored = days_by_label(spans["first"]).items()
    if shortened := [symbol for symbol, first in stored if first < firsts.get(symbol, ALWAYS)]:
        changes.notices.append(
            f"{listed(shortened)}: --replace dropped the history before the file's first row. If a strategy "
            "needs it, import it again. Without --replace, a file corrects its own rows and keeps the rest."
        )


def _splice(
    stored: StoredBars,
    runs: dict[str, list[Run]],
    raw: bool,
    scales: Mapping[str, Scale],
    problems: list[str],
) -> dict[str, _Spliced]:
    """To each symbol's recent bars; to its whole history only where the splice reaches back that far."""
    spans = stored.spans[stored.spans.index.isin(runs)]
    oldest, newest = days_by_label(spans["first"]), days_by_label(spans["last"])
    begins = {symbol: min(run.days[0] for run in runs[symbol]) for symbol in oldest}
    starts = {symbol: min(begins[symbol], newest[symbol]) - _LEAD_DAYS for symbol in oldest}
    found: dict[str, _Spliced] = {}
    while left := sorted(runs.keys() - found.keys()):
        held = {symbol: run for symbol, run, _ in runs_of(bars_of(stored.since(starts)))}
        for symbol in left:
            history = History(symbol, raw, held.get(symbol), scales.get(symbol, Scale()))
            try:
                for run in sorted(runs[symbol], key=lambda run: (run.days[0], run.days[-1])):
                    history.add(run)
            except InputError as error:
                problems.append(str(error))
                del runs[symbol]
                continue
            bars, revised = history.changes()
            edge = held[symbol].days[0] if symbol in held else None
            if edge is None or edge == oldest[symbol] or (edge < begins[symbol] and edge not in bars.days):
                found[symbol] = _Spliced(bars, revised, history.scale, history.notices)
        starts = dict.fromkeys(runs.keys() - found.keys(), ALWAYS)
    return found


def _basis(stored: Basis | None, files: list[Prices], changes: Changes) -> tuple[Basis, list[Prices]]:
    """The data set's, and the files that can join it."""
    adjusted = [prices for prices in files if prices.basis == "adjusted"]
    if stored == "raw" and adjusted:
        changes.problems.append(
            f"The data set holds raw prices with their splits and dividends, but the prices of "
            f"{listed([min(file.bars.sizes) for file in adjusted])} are adjusted, or lack those events. "
            "Import all the files into a new data set, or give --basis raw if they are as traded."
        )
        files = [prices for prices in files if prices.basis != "adjusted"]
    basis: Basis = stored or ("adjusted" if adjusted else "raw")
    if basis == "adjusted" and len(adjusted) < len(files):
        changes.notices.append(
            "Raw prices were turned into adjusted ones, as the rest of the data set's are."
        )
    return basis, files


def _with_single_days_joined(files: Sequence[Prices]) -> list[Prices]:
    """A folder with a file for each day is one long table."""
    joined, days = [], defaultdict(list)
    for prices in files:
        if len(prices.bars) > 1 and prices.extent[0] == prices.extent[1]:
            days[prices.basis].append(prices.bars)
        else:
            joined.append(prices)
    for basis, tables in days.items():
        frames = (pd.concat(pd.DataFrame(day.whole()) for day in some) for some in gathered(tables, len))
        parts = (bars_of(rows.astype({"symbol": "str"})) for rows in frames)
        rows = Spool(parts, Scratch(tables[0].scratch.folder))
        ordered = (in_order(bars, "The price files") for bars in rows.parts())
        joined.append(Prices(Spool(ordered, tables[0].scratch), basis))
    return joined


def _frequency(
    stored: Frequency | None, files: Sequence[Prices], basis: Basis, problems: list[str]
) -> tuple[Frequency, set[str], set[str]]:
    """The stored bars', or else most symbols'. Then the symbols that have bars, and those that fit it."""
    verdicts: dict[str, Frequency | InputError | None] = {}
    for symbols in shared_parts([prices.bars for prices in files]):
        days = defaultdict(list)
        for _, bars in _bars_of_symbols(files, symbols, ["date"] if basis == "raw" else ["date", "close"]):
            for symbol, run, _ in runs_of(bars):
                if len(dated := run.days if basis == "raw" else run.days[~np.isnan(run["close"])]):
                    days[symbol].append(dated)
        for symbol, runs in days.items():
            try:
                verdicts[symbol] = frequency_of(
                    symbol, np.unique(np.concatenate(runs)) if runs[1:] else runs[0]
                )
            except InputError as error:
                verdicts[symbol] = error.with_traceback(None)
    found: dict[Frequency, list[str]] = defaultdict(list)
    for symbol in dict.fromkeys(symbol for prices in files for symbol in prices.bars.sizes):
        if isinstance(verdict := verdicts.get(symbol), InputError):
            problems.append(str(verdict))
        elif verdict:
            found[verdict].append(symbol)
    usual = stored or max(found, key=lambda frequency: len(found[frequency]), default="daily")
    for other in found.keys() - {usual}:
        problems.append(
            f"Bars are {other} for {listed(found[other])}, but the others are {usual}. "
            "Import them into separate data sets."
        )
    return usual, set(verdicts), {symbol for symbol, verdict in verdicts.items() if verdict in (usual, None)}


def _priced(symbol: str, run: Run, events: list[pd.DataFrame]) -> Run:
    """The bars with a price. The others' events go to the events table, where they need no bar."""
    # Only now, so that a file without these columns has left the stored events alone.
    filled = {"dividend": blanks_as(0.0, run["dividend"]), "split": blanks_as(1.0, run["split"])}
    run = replace(run, fields=run.fields | filled)
    unpriced = np.isnan(run["close"])
    if not unpriced.any():
        return run
    for kind, nothing in (("split", 1), ("dividend", 0)):
        paid = run.take(unpriced & (run[kind] != nothing))
        dates = paid.days.astype("M8[D]")
        events.append(pd.DataFrame({"date": dates, "symbol": symbol, "kind": kind, "value": paid[kind]}))
    return run.take(~unpriced)


def _table(runs: Mapping[str, Run], basis: Basis) -> pa.Table:
    counts = [len(run.days) for run in runs.values()]
    if not sum(counts):
        return SCHEMAS["bars"].empty_table()
    days = np.concatenate([run.days for run in runs.values()], dtype=np.int32, casting="same_kind")
    zeros = pa.array(np.zeros(max(counts), np.int8))
    symbols = [pa.DictionaryArray.from_arrays(zeros[: len(run.days)], [name]) for name, run in runs.items()]
    columns = {"date": pa.array(days).cast(pa.date32()), "symbol": pa.chunked_array(symbols)}
    nulls = pa.nulls(max(counts), pa.float64())  # every empty column is a slice of this

    def column(name: str, values: Floats) -> pa.Array:
        blanks = np.isnan(values)
        if (basis == "adjusted" and name in ("dividend", "split")) or blanks.all():
            return nulls[: len(values)]
        return pa.array(values, from_pandas=bool(blanks.any()))

    for name in BAR_FIELDS:
        columns[name] = pa.chunked_array([column(name, run[name]) for run in runs.values()])
    return pa.table(columns)


def _on_shared_dates(runs: Mapping[str, Sequence[Run]], stored_days: Ints) -> dict[str, list[Run]]:
    """Monthly bars take one date a month, whether a vendor writes the last trading day or the 31st."""
    given = np.unique(np.concatenate([run.days for parts in runs.values() for run in parts]))
    days = np.concatenate([given, stored_days])  # the last of a month stays: a stored one, if there is one
    day_of_month = dict(zip(_months(days), days.tolist(), strict=True))
    shared = {
        symbol: [replace(run, days=np.array([day_of_month[m] for m in _months(run.days)])) for run in parts]
        for symbol, parts in runs.items()
    }
    for symbol, parts in shared.items():
        if any((np.diff(run.days) == 0).any() for run in parts):
            raise InputError(f"{symbol} has two bars in one month, among monthly bars. Remove one.")
    return shared


def _months(days: Ints) -> list[date]:
    return list(days.astype("M8[D]").astype("M8[M]").tolist())


def _with_months_finished(stored: pa.Table, files: Sequence[Prices]) -> pa.Table | None:
    """The stored bars, where a month that was unfinished now has a later date; None if no month has.

    Under the stored date, the month's last close would be seen early.
    """
    bars = stored.to_pandas(date_as_object=False).astype({"symbol": "str"})
    given = pd.concat(pd.DataFrame(prices.bars.whole(["date"])) for prices in files)
    given = given.astype({"symbol": "str"})
    months, given_months = (rows["date"].dt.to_period("M") for rows in (bars, given))
    latest = given["date"].groupby(given_months.array).max().reindex(months).set_axis(bars.index)
    early = latest - bars["date"] > _LONG_WEEKEND
    if not early.any():
        return None
    superseded = among(bars.assign(month=months), given.assign(month=given_months), ["month", "symbol"])
    return to_arrow("bars", bars.assign(date=bars["date"].mask(early, latest))[~(early & superseded)])


def _linked_by_permno(files: Sequence[Prices], last_bars: LastBars) -> tuple[list[Prices], LastBars]:
    """The files, with each CRSP security's total-return price carried on and its ticker changes listed."""
    result = [prices for prices in files if "permno" not in prices.bars.names]
    exports = [prices for prices in files if "permno" in prices.bars.names]
    if not exports:
        return result, last_bars
    last = pd.DataFrame.from_dict(dict(last_bars), orient="index", columns=["date", "symbol", "adj_close"])
    last = last.astype({"date": "M8[s]", "symbol": "str", "adj_close": float})
    for export in sorted(exports, key=lambda prices: prices.extent[0]):
        export, last = _continued(export, last)
        result.append(export)
    return result, {permno: [f"{day:%Y-%m-%d}", *rest] for permno, day, *rest in last.itertuples()}


def _continued(export: Prices, last: pd.DataFrame) -> tuple[Prices, pd.DataFrame]:
    assert export.events is not None
    bars = pd.DataFrame(export.bars.whole()).astype({"symbol": "str", "permno": "str"})
    bars = bars.sort_values("date", kind="stable")
    events = export.events.astype({"symbol": "str"})
    for rows in (bars, events):  # an export that gives a security no ticker has named it by its PERMNO
        rows["symbol"] = rows["symbol"].map(last["symbol"]).astype("str").fillna(rows["symbol"])

    first = bars.drop_duplicates("permno").set_index("permno")
    known = first.join(last.add_suffix("_last"), how="inner")
    later = known[known["date"] > known["date_last"]]
    overlapping = bars[bars["date"] == last["date"].reindex(bars["permno"]).to_numpy()].set_index("permno")
    across_gap = later["adj_close_last"] * (1 + later["total_return"].fillna(0)) / later["adj_close"]
    factors = pd.concat([across_gap, last["adj_close"].reindex(overlapping.index) / overlapping["adj_close"]])
    bars["adj_close"] *= bars["permno"].map(factors).fillna(1).astype(float)
    if len(factors) == len(known):  # else it goes back in time, and is joined ticker by ticker
        bars = bars.drop(columns="total_return")

    renamed = later[later["symbol"] != later["symbol_last"]]
    renames = {"date": renamed["date"], "symbol": renamed["symbol_last"], "other": renamed["symbol"]}
    absent = last.drop(first.index, errors="ignore")
    heirs = first.drop(known.index).merge(absent, on="symbol", suffixes=("", "_last"))
    heirs = heirs[heirs["date"] > heirs["date_last"]]
    endings = {"date": heirs["date"] - pd.Timedelta(days=1), "symbol": heirs["symbol"]}
    seams = [pd.DataFrame(renames).assign(kind="rename"), pd.DataFrame(endings).assign(kind="delist")]
    events = pd.concat([events, *seams], ignore_index=True)

    newest = pd.concat([last, bars.set_index("permno")[list(last)]]).sort_values("date", kind="stable")
    newest = newest[~newest.index.duplicated(keep="last")].sort_index()
    delisted_on = events[events["kind"] == "delist"].groupby("symbol")["date"].max()
    ended = newest["date"] <= delisted_on.reindex(newest["symbol"]).to_numpy()
    linked = Spool([in_order(bars_of(bars), "The prices")], export.bars.scratch)
    return replace(export, bars=linked, events=events), newest[~ended]
