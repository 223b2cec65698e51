"""Which bars of some price files are new to a data set, on the data set's own basis."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import InputError
from paperdesk.market.files import Prices
from paperdesk.market.files.opening import MOST_ROWS
from paperdesk.market.files.tidy import blank, in_key_order
from paperdesk.market.joining import History, Run, Scale
from paperdesk.market.monthly import on_shared_dates
from paperdesk.market.spacing import calendar_of, frequency_of
from paperdesk.market.tables import BAR_FIELDS, SCHEMAS, About, Basis, Frequency

REVISION_COLUMNS = ["date", "symbol", "field", "old", "new"]


@dataclass
class BarChanges:
    about: About
    scales: dict[str, Scale]
    rows: pa.Table = field(default_factory=SCHEMAS["bars"].empty_table)
    """The new and revised bars."""
    revisions: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=REVISION_COLUMNS))
    events: list[pd.DataFrame] = field(default_factory=list)
    """Splits and dividends on days without a price."""
    notices: list[str] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)


def merge_bars(
    stored: pa.Table, about: About, scales: Mapping[str, Scale], files: Sequence[Prices]
) -> BarChanges:
    if len(stored) + sum(len(prices.bars) for prices in files) > MOST_ROWS:
        raise InputError(f"A data set holds at most {MOST_ROWS:,} bars. Import fewer symbols or years.")
    changes = BarChanges(about, dict(scales))
    basis = _basis(about.basis if len(stored) else None, files, changes.notices)
    runs: dict[str, list[Run]] = defaultdict(list)
    for prices in _with_single_days_joined(files):
        for symbol, run in _runs(prices, basis):
            runs[symbol].append(run)
    frequency = _frequency(about.frequency if len(stored) else None, runs)
    stored_days = stored["date"].cast(pa.int32()).to_numpy()
    if frequency == "monthly":
        runs = on_shared_dates(runs, stored_days)

    held = dict(_stored_runs(stored, stored_days, set(runs)))
    changed, revisions, noticed = {}, [], defaultdict(list)
    for symbol in sorted(runs):
        history = History(symbol, basis == "raw", held.pop(symbol, None), scales.get(symbol, Scale()))
        for run in sorted(runs[symbol], key=lambda own: (own.days[0], own.days[-1])):
            history.add(run)
        new, revised = history.changes()
        changed[symbol] = _priced(symbol, new, changes.events) if basis == "raw" else new
        revisions += revised
        changes.scales[symbol] = history.scale
        changes.broken |= {symbol: history.broken} if history.broken else {}
        for notice in dict.fromkeys(history.notices):
            noticed[notice].append(symbol)
    changes.notices += [f"{_listed(symbols)}: {notice}." for notice, symbols in noticed.items()]
    changes.rows = _table(changed, basis)
    if revisions:
        changes.revisions = pd.concat(revisions, ignore_index=True)
    all_days = np.concatenate([stored_days, *(run.days for run in changed.values())])
    changes.about = About(basis, frequency, calendar_of(all_days) if frequency == "daily" else "XNYS")
    return changes


def _listed(symbols: Sequence[str]) -> str:
    return ", ".join(symbols[:5]) + (f" and {len(symbols) - 5} more" if len(symbols) > 5 else "")


def _basis(stored: Basis | None, files: Sequence[Prices], notices: list[str]) -> Basis:
    adjusted = [prices for prices in files if prices.basis == "adjusted"]
    if stored == "raw" and adjusted:
        raise InputError(
            f"The data set holds raw prices with their splits and dividends, but the prices of "
            f"{adjusted[0].bars['symbol'].iloc[0]} are adjusted, or lack those events. Import all the "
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
        if len(prices.bars) > 1 and (np.diff(prices.bars["date"].to_numpy()).astype(np.int64) == 0).all():
            days[prices.basis].append(prices.bars)
        else:
            joined.append(prices)
    for basis, tables in days.items():
        bars = pd.concat(tables).astype({"symbol": "str"}).astype({"symbol": "category"})
        joined.append(Prices(in_key_order(bars, ["symbol", "date"], "The price files"), basis))
    return joined


def _runs(prices: Prices, basis: Basis) -> Iterator[tuple[str, Run]]:
    bars = prices.bars.astype({"symbol": "category"})
    bars = in_key_order(bars, ["symbol", "date"], "The prices")
    days = bars["date"].to_numpy().astype("M8[D]").astype(np.intp)
    absent = blank(len(bars))
    columns = {name: bars[name].to_numpy(float) if name in bars else absent for name in BAR_FIELDS}
    returns = bars["total_return"].to_numpy() if "total_return" in bars else None
    symbols = bars["symbol"].array
    for rows in _slices(symbols.codes):
        run = Run(
            days[rows], {name: own[rows] for name, own in columns.items()}, prices.basis == "split-adjusted"
        )
        if basis != "raw":
            run = _adjusted(run, prices.basis, None if returns is None else float(returns[rows.start]))
        if len(run.days):
            yield symbols[rows.start], run


def _slices(codes: Ints) -> Iterator[slice]:
    starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(codes)])


def _adjusted(run: Run, basis: str, first_return: float | None) -> Run:
    """The run with an `adj_close` on every bar."""
    run = replace(run, split_adjusted=False, first_return=first_return)
    if basis != "raw":  # the events are in these prices already
        held = ["split", "dividend"] if basis == "adjusted" else ["split"]
        run = replace(run, fields=run.fields | dict.fromkeys(held, blank(len(run.days))))
    close, adj_close = run["close"], run["adj_close"]
    if np.isnan(adj_close).all():
        shares = np.nan_to_num(run["split"], nan=1.0) * (1 + np.nan_to_num(run["dividend"] / _filled(close)))
        adj_close = close * np.cumprod(shares) / shares[0]
        run = replace(run, first_return=np.nan)
    elif np.isnan(adj_close).any():
        adj_close = np.where(np.isnan(adj_close), close * _filled(adj_close / close), adj_close)
    run = replace(run, fields=run.fields | {"adj_close": adj_close})
    return run.take(~np.isnan(close)) if np.isnan(close).any() else run


def _filled(values: np.ndarray) -> np.ndarray:
    filled: np.ndarray = pd.Series(values).ffill().bfill().to_numpy() if np.isnan(values).any() else values
    return filled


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


def _stored_runs(stored: pa.Table, days: Ints, wanted: set[str]) -> Iterator[tuple[str, Run]]:
    if not len(stored):
        return
    symbols = stored["symbol"].dictionary_encode().combine_chunks()
    names, codes = symbols.dictionary.to_pylist(), symbols.indices.to_numpy()
    rows = np.flatnonzero(np.array([name in wanted for name in names])[codes])
    ranks = (codes[rows].astype(np.int64) << 32) + days[rows]
    order = np.argsort(ranks, kind="stable")
    rows = rows[order][
        np.diff(ranks[order], append=np.iinfo(np.int64).max) != 0
    ]  # the last of a key is in force
    columns = {name: stored[name].to_numpy()[rows] for name in BAR_FIELDS}
    for own in _slices(codes[rows]):
        fields = {name: values[own] for name, values in columns.items()}
        yield names[codes[rows[own.start]]], Run(days[rows[own]].astype(np.intp), fields)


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
    columns = {
        "date": pa.array(days).cast(pa.date32()),
        "symbol": pa.chunked_array(
            [pa.repeat(symbol, count) for symbol, count in zip(runs, counts, strict=True)]
        ),
    }
    nulls = pa.nulls(max(counts), pa.float64())  # every empty column is a slice of this

    def column(name: str, values: Floats) -> pa.Array:
        empty = (basis == "adjusted" and name in ("dividend", "split")) or np.isnan(values).all()
        return nulls[: len(values)] if empty else pa.array(values, from_pandas=True)

    for name in BAR_FIELDS:
        columns[name] = pa.chunked_array([column(name, run[name]) for run in runs.values()])
    return pa.table(columns)
