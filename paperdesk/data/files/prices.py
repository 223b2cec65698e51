"""Price files, long or wide: their bars and their symbols."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from paperdesk.arrays import Days
from paperdesk.data.files import crsp, macro
from paperdesk.data.files.basis import basis_of, has_dividends_in_closes
from paperdesk.data.files.cells import NoRows, count_late, days_of
from paperdesk.data.files.column_names import our_name, simplified
from paperdesk.data.files.fields import (
    FieldRows,
    Span,
    extra_columns,
    extra_fields,
    no_fields,
    numeric_columns,
)
from paperdesk.data.files.formats import LEVELS, Source, open_parts, open_sheet
from paperdesk.data.files.sheet import DistinctCells, ReadOptions, Sheet
from paperdesk.data.files.tidy import Bars, bars_of, in_order, keep_rows, stacked
from paperdesk.data.spool import PART_ROWS, Scratch, Spool, blank, gathered, release_memory
from paperdesk.errors import InputError, listed
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import BAR_FIELDS

_INTO_ONE_DAY = {"open": "first", "high": "max", "low": "min", "close": "last", "adj_close": "last"}
_INTO_ONE_DAY |= {"volume": "sum", "dividend": "sum", "split": "prod"}
_FIELD_AND_SYMBOL = (
    re.compile(rf"(.+){re.escape(LEVELS)}(.+)"),
    re.compile(r"\('(.+)', '(.+)'\)"),
    re.compile(r"(?i)(.+?)[._ ]((?:adj[a-z]*[._ ]*)?[a-z]+)"),
    re.compile(r"(?i)((?:adj[a-z]*[._ ]*)?[a-z]+)[._ ](.+)"),
)
_TICKER = re.compile(
    r"\^?(?:[A-Z0-9&]{1,12}|(?i:[a-z0-9]{1,5}))(?:[-.=/ ](?i:[a-z]{1,4})){0,2}(?i: equity| index)?"
)
# Files' names that hold a ticker in a known place.
_FILE_NAMES = (
    r".*?(?:^|_)([a-z-]+)_us_[dm]",  # Stooq
    r"[A-Z_]+_([A-Z0-9.!]+), \d*[DWM]?(?:_\w+)?",  # TradingView
    r"([A-Z0-9&-]+\.[A-Z]{1,3})",  # Yahoo, outside America
)
_NOT_A_TICKER = re.compile(
    "data|prices?|stocks?|bars|daily|quotes?|close|table|file|input|test|export|chart|hist|csv|ohlcv?|eod"
    "|raw|adj|usd|eur|nyse|nasdaq|crsp|yahoo|stooq|new|old|more|part\\d*"
)
_VENDORS_COLUMNS = ("traded_close", "share_factor", "return_factor")
_NEVER_NEGATIVE = ("close", "adj_close", "dividend", "split")


@dataclass(frozen=True)
class Prices:
    """One file's bars, in order of symbol and date.

    `dividend` is 0 and `split` is 1 on a day without one, and NaN if the file has no such column. Where
    `adj_close` was compounded from returns, `total_return` holds them, and CRSP adds `permno`.
    """

    bars: Spool
    basis: str  # raw, split-adjusted (as Yahoo's closes are) or adjusted
    events: pd.DataFrame | None = None  # delistings and renames, as `read_events` gives them
    macro: pd.DataFrame | None = None  # the series that came with a Welch-Goyal index
    fields: FieldRows | None = None  # from a long file's other columns
    dividends_in_closes: bool = False  # the file shows that its closes are adjusted for dividends too

    @cached_property
    def extent(self) -> tuple[dt.date, dt.date]:
        """The first day and the last."""
        ends = [(bars["date"].min(), bars["date"].max()) for bars in self.bars.parts(["date"])]
        return min(first for first, _ in ends).item(), max(last for _, last in ends).item()


class _Rows(NamedTuple):
    """A file's rows as it gives them. `date` holds the time of day too."""

    bars: Spool
    has_times: bool
    fields: FieldRows


def read_prices(
    source: Source,
    options: ReadOptions | None = None,
    lag: Span | None = None,
    expires: Span | None = None,
    scratch: Scratch | None = None,
) -> Prices:
    """A long table is read a part at a time, and its bars are kept in `scratch`."""
    scratch = scratch or Scratch()
    later = open_parts(source, options)
    if (sheet := next(later)).continues and not _reads_in_parts(sheet, lag):
        sheet, later = open_sheet(source, options), iter(())
    if macro.is_welch_goyal(sheet):
        return _index_of_welch_goyal(sheet, scratch)
    if macro.is_macro(sheet) and not (sheet.options.symbol or sheet.options.wide):
        raise sheet.error("holds macro series, not prices. Import it with --macro.")
    if not len(sheet):
        raise NoRows(f"{sheet.origin} has no rows below its header. Save it again.")
    if crsp.is_crsp(sheet):
        date = sheet.date_column()
        symbols = _symbols(sheet, _symbol_column(sheet)) if sheet.find("permno") is None else None
        table, events = crsp.bars_and_events(sheet, sheet.dates(date), symbols)
        unused = numeric_columns(sheet, sheet.other_columns(date, *map(sheet.find, crsp.COLUMNS)))
        skipped = no_fields([sheet.names[at] for at in unused])
        return Prices(_finished([bars_of(table)], sheet, scratch), "adjusted", events, fields=skipped)
    drafts = Scratch(scratch.folder)
    blocks = [block for block in sheet.blocks if block.is_headed_as_dates(0) and block.find("close") is None]
    if blocks and sum(len(block.names) for block in blocks) >= len(sheet.names) - sheet.is_index(0):
        rows = _side_by_side(((block, 0, columns_by_symbol(block, 0)) for block in blocks), drafts)
    elif by_symbol := columns_by_symbol(sheet, date := sheet.date_column()):
        rows = _side_by_side([(sheet, date, by_symbol)], drafts)
    else:
        rows = _long(sheet, later, date, lag, expires, drafts)
    sheet = replace(sheet, columns=[])  # cells that are text take as much memory as the bars
    if len(sheet) > PART_ROWS:
        release_memory()
    priced = (_priced(bars, rows.bars, sheet) for bars in rows.bars.parts())
    daily = _one_bar_a_day(Spool(priced, drafts), sheet) if rows.has_times else map(_in_days, priced)
    bars = _finished(daily, sheet, scratch)
    if sheet.options.basis == "split-adjusted" and "split" not in bars.given:
        raise sheet.error(
            "has no split column, so its splits cannot be undone. Add one, or leave out --basis."
        )
    basis = sheet.options.basis or basis_of(bars, sheet)
    total_return = basis == "adjusted" and has_dividends_in_closes(rows.bars, sheet)
    return Prices(bars, basis, fields=rows.fields, dividends_in_closes=total_return)


def _reads_in_parts(sheet: Sheet, lag: Span | None) -> bool:
    """Whether the first part shows a long table with nothing but bars to take from it."""
    if macro.is_welch_goyal(sheet) or crsp.is_crsp(sheet) or sheet.blocks or not _is_long(sheet):
        return False
    return len(sheet) > 0 and not (lag is not None and extra_columns(sheet, sheet.date_column()))


def _is_long(sheet: Sheet) -> bool:
    return not sheet.options.wide and (sheet.find("close") is not None or sheet.find("adj_close") is not None)


def _has_times(stamps: Days) -> bool:
    return bool((stamps.view(np.int64) % 86_400).any())


def _long(
    first: Sheet, later: Iterable[Sheet], date: int, lag: Span | None, expires: Span | None, scratch: Scratch
) -> _Rows:
    vendors = [name for name in _VENDORS_COLUMNS if first.find(name) is not None]
    names, symbol = [*BAR_FIELDS, *(_VENDORS_COLUMNS if vendors else ())], _symbol_column(first)
    dates = DistinctCells(date)
    times = DistinctCells(time) if (time := first.find("time")) not in (None, date) else None
    extras = extra_columns(first, date)
    is_numeric: dict[int, bool] = {}  # each of those is judged by its first cells

    def parsed(sheet: Sheet) -> Bars:
        bars: Bars = {"date": dates.add(sheet)} | ({"time": times.add(sheet)} if times else {})
        try:
            bars |= sheet.named_numbers(names, ratios=["split"]) | {"symbol": _symbols(sheet, symbol)}
        except InputError:
            dates.sheet().stamps(0)  # a bad date is the likelier cause, as in a row that is no bar at all
            raise
        begun = [at for at in extras if at not in is_numeric and sheet.columns[at].null_count < len(sheet)]
        is_numeric.update((at, bool(numeric_columns(sheet, [at]))) for at in begun)
        return bars

    def as_ours(bars: Bars) -> Bars:
        bars["date"] = bars["date"] + bars.pop("time", 0)
        if not vendors:
            return bars
        table = pd.DataFrame(bars).sort_values("date", kind="stable")
        table = (_sharadar if "traded_close" in vendors else _compustat)(table, "adj_close" in rows.given)
        return bars_of(table.sort_index()) | {"date": bars["date"]}

    rows = Spool(map(parsed, chain([first], later)), scratch)
    rows.decode("date", stamps := dates.sheet().stamps(0))
    if times:  # As 093000 or 09:30. It only orders a day's bars, so ranks serve.
        ranks = times.sheet().labels(0, lambda text: text.zfill(8 if text.count(":") == 2 else 6))
        rows.decode("time", ranks.codes.astype("m8[s]"))
    numeric = [at for at in extras if is_numeric.get(at)]
    fields = extra_fields(
        first, numeric, lambda: {"date": first.stamps(date), "symbol": _symbols(first, symbol)}, lag, expires
    )
    has_times = _has_times(stamps) or (times is not None and len(ranks.categories) > 1)
    return _Rows(rows.rewritten(as_ours) if vendors or times else rows, has_times, fields)


def _compustat(rows: pd.DataFrame, has_adjusted: bool) -> pd.DataFrame:
    reinvested = rows.groupby("symbol")["return_factor"].ffill().fillna(1)
    adjusted = rows["close"] / rows["share_factor"].where(rows["share_factor"] > 0) * reinvested
    return rows if has_adjusted else rows.assign(adj_close=adjusted)


def _sharadar(rows: pd.DataFrame, has_adjusted: bool) -> pd.DataFrame:
    """Every column but `traded_close` is adjusted for splits, which are not listed."""
    symbols, traded = rows["symbol"], rows["traded_close"].where(rows["traded_close"] > 0)
    if not has_adjusted:
        shares = (1 + rows["dividend"] / rows["close"]).fillna(1).groupby(symbols).cumprod()
        rows["adj_close"] = rows["close"] * shares / shares.groupby(symbols).transform("last")
    factor = (traded / rows["close"]).groupby(symbols).ffill().groupby(symbols).bfill().fillna(1)
    scaled = {name: rows[name] * factor for name in ("open", "high", "low", "dividend")}
    return rows.assign(**scaled, close=traded.fillna(rows["close"] * factor), volume=rows["volume"] / factor)


def _side_by_side(tables: Iterable[tuple[Sheet, int, dict[tuple[str, str], int]]], scratch: Scratch) -> _Rows:
    """Each table comes with its column of dates, and each (field, symbol)'s column."""
    skipped: list[str] = []
    has_times: list[bool] = []

    def parts(sheet: Sheet, date: int, positions: dict[tuple[str, str], int]) -> Iterator[Bars]:
        columns = dict(zip(positions, sheet.numbers(positions.values()), strict=True))
        skipped.extend(sheet.names[at] for at in sorted({*sheet.other_columns(date)} - {*positions.values()}))
        given, absent, stamps = {field for field, _ in positions}, blank(len(sheet)), sheet.stamps(date)
        has_times.append(_has_times(stamps))
        for symbols in gathered(sorted({symbol for _, symbol in positions}), lambda _: len(sheet)):
            fields = {field: [columns.get((field, symbol), absent) for symbol in symbols] for field in given}
            bars = stacked(stamps, symbols, fields)
            yield {name: bars.get(name, blank(len(bars["date"]))) for name in ("date", "symbol", *BAR_FIELDS)}

    rows = Spool((bars for table in tables for bars in parts(*table)), scratch)
    return _Rows(rows, any(has_times), no_fields(skipped))


def _priced(bars: Bars, file: Spool, sheet: Sheet) -> Bars:
    """The rows of a part that have a price or an event. Vendors write 0 for a price that they lack."""
    if any((bars[name] < 0).any() for name in _NEVER_NEGATIVE):
        _refuse_negative(file, sheet)
    for name in ("open", "high", "low", "close", "adj_close"):
        if (unpriced := bars[name] <= 0).any():
            bars[name] = np.where(unpriced, np.nan, bars[name])
    if np.isnan(bars["close"]).any():
        has_closes = np.isin(bars["symbol"].codes, bars["symbol"].codes[~np.isnan(bars["close"])])
        bars["close"] = np.where(has_closes, bars["close"], bars["adj_close"])
    for name, nothing in (("dividend", 0), ("split", 1)):
        if name in file.given:
            bars[name] = np.where(bars[name] > 0, bars[name], nothing)
    if (unpriced := np.isnan(bars["close"])).any():
        keep_rows(bars, ~unpriced | (bars["dividend"] > 0) | (np.nan_to_num(bars["split"], nan=1) != 1))
    return bars


def _refuse_negative(file: Spool, sheet: Sheet) -> NoReturn:
    def places(name: str) -> Iterator[str]:
        for bars in file.parts(["date", name]):
            rows = np.flatnonzero(bars[name] < 0)
            for at in rows[np.unique(bars["symbol"].codes[rows], return_index=True)[1]]:
                yield f"{bars['symbol'][at]} on {bars['date'][at].astype('M8[D]')}"

    name, where = next((name, where) for name in _NEVER_NEGATIVE if (where := list(places(name))))
    remedy = "Correct it, or leave the column out with --column NAME=skip."
    raise sheet.error(f"contradicts itself: {name} is negative for {listed(where)}. {remedy}")


def _in_days(bars: Bars) -> Bars:
    return bars | {"date": (bars["date"].view(np.int64) // 86_400).view("M8[D]")}


def _one_bar_a_day(timed: Spool, sheet: Sheet) -> Iterator[Bars]:
    late_weekdays = np.sum([count_late(bars["date"]) for bars in timed.parts(["date"])], axis=0)

    def dated(bars: Bars) -> pd.DataFrame:
        rows = pd.DataFrame(bars).drop_duplicates().sort_values("date", kind="stable")
        return rows.assign(date=days_of(rows["date"].to_numpy(), late_weekdays))

    keys = ["symbol", "date"]
    several = [dated(bars).groupby(keys).size().to_numpy() > 1 for bars in timed.parts(["date"])]
    intraday = sum(map(np.sum, several)) >= 0.2 * max(sum(map(len, several)), 1)
    if intraday and not sheet.options.to_daily:
        raise sheet.error(
            "holds hourly or other intraday bars, and Paperdesk trades daily or monthly ones. "
            "Give --to-daily to combine each day's bars into one, or download daily bars."
        )
    for rows in map(dated, timed.parts()):
        if intraday:
            by_day = rows.groupby(keys)
            rows = by_day.agg(_INTO_ONE_DAY).where(by_day[list(BAR_FIELDS)].count() > 0).reset_index()
        yield bars_of(rows)


def _finished(parts: Iterable[Bars], sheet: Sheet, scratch: Scratch) -> Spool:
    """Each part has all the rows of its symbols, and all the file's symbols as categories."""

    def chosen(bars: Bars) -> Bars:
        if sheet.options.symbol:
            symbol, held = canonical(sheet.options.symbol), bars["symbol"].categories
            if symbol in held:
                keep_rows(bars, bars["symbol"] == symbol)
            elif len(held) > 1:
                raise sheet.error(
                    f"prices several symbols, and {symbol} is not among them. Leave out --symbol."
                )
            bars["symbol"] = pd.Categorical([symbol]).repeat(len(bars["date"]))
        return in_order(bars, sheet.origin)

    finished = Spool(map(chosen, parts), scratch)
    if "close" not in finished.given:
        raise NoRows(f"{sheet.origin} has no prices. Save it again.")
    return finished


def _index_of_welch_goyal(sheet: Sheet, scratch: Scratch) -> Prices:
    series = macro.macro_of(sheet)
    wide = series.pivot(index="date", columns="series", values="value")
    if not {"index", "crsp_spvw"} <= set(map(str, wide.columns)):
        raise sheet.error("needs its Index and CRSP_SPvw columns to serve as prices. Import it with --macro.")
    first = max(int(wide["crsp_spvw"].notna().argmax()) - 1, 0)  # the close that the first return starts from
    months = wide.iloc[first:].dropna(subset="index")
    months = months.loc[: months["crsp_spvw"].last_valid_index()]
    bars = months[["index", "crsp_spvw"]].set_axis(["close", "total_return"], axis=1).reset_index()
    bars["symbol"] = pd.Categorical(["SP500"] * len(bars))
    bars["adj_close"] = crsp.compounded(bars, bars["symbol"])
    return Prices(_finished([bars_of(bars)], sheet, scratch), "adjusted", macro=series)


def _symbol_column(sheet: Sheet) -> int | None:
    position, symbol = sheet.find("symbol"), sheet.options.symbol or _symbol_in(sheet.stem)
    return None if position is None or (symbol and _names_one_company(sheet, position)) else position


def _symbols(sheet: Sheet, position: int | None) -> pd.Categorical:
    if position is not None:
        return sheet.symbols(position)
    if not (symbol := sheet.options.symbol or _symbol_in(sheet.stem)):
        raise sheet.error("does not say which symbol it prices. Add a symbol column, or give --symbol.")
    names = pd.Index([canonical(symbol)], dtype="str")
    return pd.Categorical.from_codes(np.zeros(len(sheet), np.int8), names)


def _names_one_company(sheet: Sheet, position: int) -> bool:
    """Whether the column says "Coca-Cola Co" throughout, rather than a ticker."""
    if simplified(sheet.names[position]) not in ("name", "security") or sheet.is_mapped(position):
        return False
    names = sheet.labels(position).categories
    return len(names) == 1 and (" " in names[0] or not names[0].isupper())


def _symbol_in(stem: str) -> str | None:
    """The ticker in a file's name: AAPL, brk-b, BRK_B, aapl_us_d or "AAPL Historical Data"."""
    stem = re.sub(r" ?\(\d+\)$|(?<=[A-Za-z])[-_ ](?:19|20)\d\d$", "", stem)
    for pattern in _FILE_NAMES:
        if found := re.fullmatch(pattern, stem):
            return found[1]
    stem = re.sub(r"^([A-Z]+)_([A-Z])$|^([A-Za-z]+)[_ ]([ABab])(?=$|_)", r"\1\3.\2\4", stem)
    if re.fullmatch(r"[a-z]+\d+|[a-z]+\.[a-z]{1,2}", stem) and not _NOT_A_TICKER.match(stem):
        return stem
    words = re.split(r"[_ ]|-(?=[a-z]{4})", stem)
    named = [w for w in words if not _NOT_A_TICKER.fullmatch(w.lower()) or (w.isupper() and w == stem)]
    tickers = [word for word in named if _TICKER.fullmatch(word) and (word.isupper() or len(named) == 1)]
    return tickers[0] if len(tickers) == 1 and (tickers[0] == stem or not tickers[0].isdigit()) else None


def columns_by_symbol(sheet: Sheet, date: int) -> dict[tuple[str, str], int]:
    """Each (field, symbol)'s column, where symbols stand side by side. Empty for a long table."""
    if _is_long(sheet):
        return {}
    others = sheet.symbol_columns(date)
    if not sheet.options.wide:
        pairs = {pair: position for position in others if (pair := _field_and_symbol(sheet.names[position]))}
        if any(field in ("close", "adj_close") for field, _ in pairs):
            return pairs
        if len(others) == 1 and sheet.options.symbol:
            return {("close", canonical(sheet.options.symbol)): others[0]}
        names = [sheet.names[position] for position in others]
        capitals_tell = not sheet.names[date].isupper()  # beside "Date", LOW is a ticker
        tickers = list(filter(_TICKER.fullmatch, names))
        tickers = [name for name in tickers if our_name(name) is None or (capitals_tell and name.isupper())]
        if len(names) < 3:  # "Kurs" alone is a word, not a ticker
            tickers = [name for name in tickers if name.isupper() or not name.istitle()]
        fields = {our_name(name) for name in names} & {"high", "volume", "value", "sector", "start"}
        remarks = len(sheet.other_columns(date)) - len(others)
        if fields or sheet.symbol_column() is not None or 2 * len(tickers) <= len(names) + remarks:
            raise sheet.lacks("close", "If each column is a symbol's prices, give --wide.")
    columns = {("close", canonical(sheet.names[position])): position for position in others}
    if len(columns) < len(others):
        raise sheet.error("has two columns for one symbol. Remove or rename one.")
    return columns


def _field_and_symbol(name: str) -> tuple[str, str] | None:
    for pattern in _FIELD_AND_SYMBOL:
        if parts := pattern.fullmatch(name):
            # LOW and OPEN are tickers too, but a field's name is not in capitals beside them.
            readings = parts.groups(), parts.groups()[::-1]
            for field, symbol in sorted(readings, key=lambda pair: pair[0].isupper()):
                if (ours := our_name(field)) in BAR_FIELDS and ours:
                    return ours, canonical(symbol)
    return None
