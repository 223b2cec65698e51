"""What filings and splits add to a data set, given the prices that it holds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from paperdesk.data.dataset import Version
from paperdesk.data.files.company_facts import TickersByCik, as_fields, company_rows, documents, read_tickers
from paperdesk.data.files.fields import FieldRows
from paperdesk.data.files.prices import Prices
from paperdesk.data.merge.changes import Changes, merge_rows
from paperdesk.data.merge.splice import Run, Scale
from paperdesk.errors import InputError, counted, listed
from paperdesk.market.market_cap import DIVIDENDS_IN_CLOSES
from paperdesk.market.symbols import Tickers, day_numbers, days_by_label
from paperdesk.market.tables import KEYS

_CLOSES = ("close", "adj_close")
_LEAD = pd.Timedelta(days=40)  # within which a split has a bar before it


def priced_tickers(tickers: TickersByCik, spans: pd.DataFrame) -> TickersByCik:
    """Of the symbols that have bars; of all, if none has."""
    priced = set(spans.index)
    kept = {cik: [symbol for symbol in symbols if symbol in priced] for cik, symbols in tickers.items()}
    return {cik: symbols for cik, symbols in kept.items() if symbols} if priced else tickers


def under_tickers_of_the_time(rows: pd.DataFrame, spans: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """The SEC lists today's tickers. Earlier filings must not go to another company that had one before."""
    tickers = Tickers(events, spans.index)
    for symbol in sorted(tickers.changed.keys() & set(rows["symbol"].unique()) & set(spans.index)):
        first, last = day_numbers(spans.loc[symbol]).tolist()
        start, _, security = [spell for spell in tickers.spells(symbol) if spell[0] <= last][-1]
        early = (rows["symbol"] == symbol) & (day_numbers(rows["known"]) < start)
        names = [(day, name) for day, renamed, name in tickers.renames if renamed == security]
        if names:
            borne = np.array([Tickers.first_ticker(security), *(name for _, name in names)])
            eras = np.searchsorted([day for day, _ in names], day_numbers(rows.loc[early, "known"]), "right")
            rows = rows.copy()
            rows.loc[early, "symbol"] = borne[eras]
        elif first < start:
            rows = rows[~early]
    return rows


def read_filings(paths: Sequence[Path], ticker_file: Path, changes: Changes) -> FieldRows:
    spans = changes.spans()
    tickers = priced_tickers(read_tickers(ticker_file), spans)
    companies = [
        rows
        for path in paths
        for origin, content in documents(path, tickers)
        if (rows := company_rows(content, origin, tickers)) is not None and len(rows)
    ]
    if not companies:
        raise InputError(
            f"{listed(list(map(str, paths)))} holds no facts of a company that {ticker_file} lists under "
            "one of the data set's symbols. Check both files, and import the prices first."
        )
    rows = as_fields(companies, changes.about.calendar)
    covered = rows["symbol"].nunique()
    changes.notices.append(
        f"Filings were found for {counted(covered, 'symbol')}, of {max(len(spans), covered):,}."
    )
    return FieldRows(under_tickers_of_the_time(rows, spans, changes.events()))


def splits_in(files: Sequence[Prices]) -> list[pd.DataFrame]:
    """Those that price files list."""
    found = []
    for bars in (bars for prices in files for bars in prices.bars.parts(["date", "split"])):
        if len(rows := np.flatnonzero((bars["split"] > 0) & (bars["split"] != 1))):
            splits = {"date": bars["date"][rows], "symbol": bars["symbol"][rows].astype(str)}
            found.append(pd.DataFrame(splits | {"ratio": bars["split"][rows]}))
    return found


def merge_splits(
    changes: Changes, given: Sequence[pd.DataFrame], replacing: bool, files: Sequence[Prices]
) -> None:
    """Splits that adjusted prices hide. Each is stored with whether the closes were divided by it."""
    _note_dividends_in_closes(changes, replacing, files)
    implied = splits_in(files) if changes.about.basis == "adjusted" else []
    if not (given or implied):
        return
    if changes.about.basis == "raw":
        raise InputError(
            "The prices are raw, so they have their splits. Leave out --splits, or give --events."
        )
    splits = pd.concat([*implied, *given]).drop_duplicates(KEYS["splits"], keep="last", ignore_index=True)
    spans = changes.spans()
    if not len(spans):
        raise InputError("Splits are compared with the prices, and there are none yet. Import prices first.")
    if (splits := splits[splits["symbol"].isin(spans.index)]).empty:
        raise InputError("None of the splits is of one of the data set's symbols. Check the file's symbols.")
    starts = days_by_label(splits.groupby("symbol")["date"].min() - _LEAD)
    splits = splits.assign(in_closes=_in_closes(splits, changes.bars_since(starts, _CLOSES)))
    scales = changes.notes.get("chained", changes.version.notes.get("chained", {}))
    splits["level"] = [Scale(*scales.get(symbol, ())).price for symbol in splits["symbol"]]
    counts = changes.new_rows, changes.revised_rows
    merge_rows(changes, "splits", [splits], replacing and bool(given))
    if not given:  # they are counted among the bars
        changes.new_rows, changes.revised_rows = counts
    late = splits[splits["in_closes"] & (splits["date"] > spans["last"][splits["symbol"]].to_numpy())]
    if len(late):
        names = [f"{split.symbol} {split.date:%Y-%m-%d}" for split in late.itertuples()]
        changes.notices.append(
            f"Splits after the last bar are taken to be in the prices already: {listed(names)}. If the "
            "prices were downloaded before one, remove it from the file and import that with --replace."
        )


def _note_dividends_in_closes(changes: Changes, replacing: bool, files: Sequence[Prices]) -> None:
    symbols = set(changes.version.about.dividends_in_closes)
    for file in sorted(files, key=lambda file: file.dividends_in_closes):
        if file.dividends_in_closes:
            symbols |= file.bars.sizes.keys()
        elif replacing and symbols:
            symbols -= file.bars.sizes.keys()
    changes.about = replace(changes.about, dividends_in_closes=sorted(symbols))


def _in_closes(splits: pd.DataFrame, closes: Iterable[tuple[str, Run]]) -> pd.Series:
    """A close that falls against the adjusted close is as traded. Other splits go by those that show."""
    shown, jumps = pd.Series(np.nan, splits.index), {}
    rows_of, days = splits.groupby("symbol").indices, day_numbers(splits["date"])
    for symbol, run in closes:
        for at in rows_of[symbol]:
            if 0 < (row := run.days.searchsorted(days[at])) < len(run.days):
                before, after = (run["close"][bar] / run["adj_close"][bar] for bar in (row - 1, row))
                fall, size = np.log(before / after), np.log(splits["ratio"].iat[at])
                if abs(size) > np.log(1.15):
                    shown.iat[at] = float(abs(fall) < abs(fall - size))
                move = np.log(run["adj_close"][row] / run["adj_close"][row - 1])
                if abs(size) > np.log(1.4) and abs(move + size) < abs(size) / 4:
                    jumps[at] = f"{symbol} {splits['date'].iat[at]:%Y-%m-%d}"
    unadjusted = [jumps[at] for at in sorted(jumps)]
    if 2 * len(unadjusted) > shown.count():
        raise InputError(
            f"The prices jump at their splits ({listed(unadjusted)}), so they are not adjusted. Import them "
            "with --basis raw, and give the splits with --events."
        )
    usual = shown.groupby(splits["symbol"]).transform("median").fillna(shown.median()).fillna(1)
    return shown.fillna(usual) >= 0.5


def market_cap_notice(version: Version) -> list[str]:
    """For an import that brought share counts."""
    if symbols := version.about.dividends_in_closes:
        return [f"market_cap is left out for {listed(list(symbols))}: {DIVIDENDS_IN_CLOSES}"]
    if version.about.basis == "raw" or version.segments.get("splits"):
        return []
    return [
        "market_cap is left out: the prices are adjusted for splits that the data set does not list, and "
        "share counts are not. Give them with --splits FILE (date, symbol, ratio)."
    ]
