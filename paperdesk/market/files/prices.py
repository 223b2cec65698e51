"""Price files: long, wide, or with a column for each field and symbol."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.arrays import Array, Days
from paperdesk.market.files import crsp, macro
from paperdesk.market.files.aliases import our_name, simplified
from paperdesk.market.files.basis import basis_of
from paperdesk.market.files.cells import NoRows
from paperdesk.market.files.dates import days_of
from paperdesk.market.files.layout import LEVELS
from paperdesk.market.files.opening import Source, open_sheet
from paperdesk.market.files.options import ReadOptions
from paperdesk.market.files.sheet import Sheet
from paperdesk.market.files.tidy import blank, in_key_order, stacked
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import BAR_FIELDS, BATCH_ROWS

INDEX_SYMBOL = "SP500"
_FIELD_AND_SYMBOL = (
    re.compile(rf"(.+){re.escape(LEVELS)}(.+)"),
    re.compile(r"\('(.+)', '(.+)'\)"),
    re.compile(r"(?i)(.+?)[._ ]((?:adj[a-z]*[._ ]*)?[a-z]+)"),
    re.compile(r"(?i)((?:adj[a-z]*[._ ]*)?[a-z]+)[._ ](.+)"),
)
_TICKER = re.compile(r"\^?(?:[A-Z0-9&]{1,12}|(?i:[a-z0-9]{1,5}))(?:[-.=/ ](?i:[a-z]{1,4})){0,2}")
_NOT_A_TICKER = re.compile(
    "data|prices?|stocks?|bars|daily|quotes?|close|table|file|input|test|export|chart|hist|csv|ohlcv?|eod"
    "|raw|adj|usd|eur|nyse|nasdaq|crsp|yahoo|stooq|new|old|more|part\\d*"
)
_INTO_ONE_DAY = dict(
    zip(BAR_FIELDS, ["first", "max", "min", "last", "last", "sum", "sum", "prod"], strict=True)
)


@dataclass(frozen=True)
class Prices:
    bars: pd.DataFrame
    """`date, symbol` and BAR_FIELDS, sorted by symbol and date; `symbol` is categorical.

    `dividend` is 0 and `split` is 1 on a day without one, and NaN if the file has no such column. Where
    `adj_close` was compounded from returns, `total_return` holds them, and CRSP adds `permno`.
    """
    basis: str
    """raw, split-adjusted (as Yahoo's closes are) or adjusted."""
    events: pd.DataFrame | None = None
    """Delistings and renames, as `read_events` gives them."""
    macro: pd.DataFrame | None = None
    """The series that came with a Welch-Goyal index."""


def read_prices(source: Source, options: ReadOptions | None = None) -> Prices:
    sheet = open_sheet(source, options)
    if macro.is_welch_goyal(sheet):
        return _index_of_welch_goyal(sheet)
    if macro.is_macro(sheet) and not (sheet.options.symbol or sheet.options.wide):
        raise sheet.error("holds macro series, not prices. Import it with --macro.")
    if not len(sheet):
        raise NoRows(f"{sheet.origin} has no rows below its header. Save it again.")
    date = sheet.date_column()
    stamps = sheet.stamps(date)
    if crsp.is_crsp(sheet):
        bars, events = crsp.bars_and_events(sheet, days_of(stamps), _symbols_unless_numbered(sheet))
        return Prices(_finished(bars, sheet), "adjusted", events)
    if by_symbol := _columns_by_symbol(sheet, date):
        bars = _side_by_side(sheet, stamps, by_symbol)
    else:
        bars = _long(sheet, stamps + _time_of_day(sheet, date))
    sheet = replace(sheet, columns=[])  # the cells take as much memory as the bars
    if len(bars) > BATCH_ROWS:
        pa.default_memory_pool().release_unused()
    bars = _finished(_one_bar_a_day(_priced(bars), sheet), sheet)
    if sheet.options.basis == "split-adjusted" and bars["split"].isna().all():
        raise sheet.error(
            "has no split column, so its splits cannot be undone. Add one, or leave out --basis."
        )
    return Prices(bars, sheet.options.basis or basis_of(bars, sheet))


def _symbols_unless_numbered(sheet: Sheet) -> pd.Categorical | None:
    return _symbols(sheet) if sheet.find("permno") is None else None


def _long(sheet: Sheet, stamps: Days) -> pd.DataFrame:
    fields = sheet.named_numbers(BAR_FIELDS, ratios=["split"])
    for name in ("close", "dividend", "split"):
        if (position := sheet.find(name)) is not None:
            sheet.refuse(fields[name] < 0, position, "is negative. Correct it, or leave it blank.")
    bars = pd.DataFrame({"date": stamps, "symbol": _symbols(sheet), **fields}, copy=False)
    if sheet.find("share_factor") is not None and sheet.find("adj_close") is None:  # Compustat
        shares, returns = sheet.named_numbers(["share_factor", "return_factor"]).values()
        reinvested = pd.Series(returns).groupby(bars["symbol"]).ffill().fillna(1)
        bars["adj_close"] = bars["close"] / np.where(shares > 0, shares, np.nan) * reinvested
    return bars


def _time_of_day(sheet: Sheet, date: int) -> Array | np.timedelta64:
    """From a column of its own, as 093000 or 09:30. It only orders a day's bars, so ranks serve."""
    time = sheet.find("time")
    if time is None or time == date:
        return np.timedelta64(0, "s")
    times = sheet.labels(time, lambda text: text.zfill(8 if text.count(":") == 2 else 6))
    return np.asarray(times.codes, dtype="timedelta64[s]")


def _symbols(sheet: Sheet) -> pd.Categorical:
    position, symbol = sheet.find("symbol"), sheet.options.symbol or _symbol_in(sheet.stem)
    if position is not None and not (symbol and _names_one_company(sheet, position)):
        return sheet.symbols(position)
    if not symbol:
        raise sheet.error("does not say which symbol it prices. Add a symbol column, or give --symbol.")
    return pd.Categorical.from_codes(
        np.zeros(len(sheet), np.int8), pd.Index([canonical(symbol)], dtype="str")
    )


def _names_one_company(sheet: Sheet, position: int) -> bool:
    """Whether the column says "Coca-Cola Co" throughout, rather than a ticker."""
    if simplified(sheet.names[position]) not in ("name", "security") or sheet.is_mapped(position):
        return False
    names = sheet.labels(position).categories
    return len(names) == 1 and (" " in names[0] or not names[0].isupper())


def _symbol_in(stem: str) -> str | None:
    """The ticker in a file's name: AAPL, brk-b, BRK_B, aapl_us_d or "AAPL Historical Data"."""
    if stooq := re.search(r"(?:^|_)([a-z-]+)_us_[dm]$", stem):
        return stooq[1]
    stem = re.sub(r" ?\(\d+\)$|(?<=[A-Za-z])[-_ ](?:19|20)\d\d$", "", stem)
    stem = re.sub(r"^([A-Z]+)_([A-Z])$|^([A-Za-z]+)[_ ]([ABab])(?=$|_)", r"\1\3.\2\4", stem)
    if re.fullmatch(r"[a-z]+\d+|[a-z]+\.[a-z]{1,2}", stem) and not _NOT_A_TICKER.match(stem):
        return stem
    words = re.split(r"[_ ]|-(?=[a-z]{4})", stem)
    named = [
        word
        for word in words
        if not _NOT_A_TICKER.fullmatch(word.lower()) or (word.isupper() and word == stem)
    ]
    tickers = [word for word in named if _TICKER.fullmatch(word) and (word.isupper() or len(named) == 1)]
    return tickers[0] if len(tickers) == 1 and (tickers[0] == stem or not tickers[0].isdigit()) else None


def _columns_by_symbol(sheet: Sheet, date: int) -> dict[tuple[str, str], int]:
    """Each (field, symbol)'s column, where symbols stand side by side. Empty for a long table."""
    if not sheet.options.wide and (sheet.find("close") is not None or sheet.find("adj_close") is not None):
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
        tickers = [
            name
            for name in names
            if _TICKER.fullmatch(name) and (our_name(name) is None or (capitals_tell and name.isupper()))
        ]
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
            for field, symbol in sorted(
                [parts.groups(), parts.groups()[::-1]], key=lambda pair: pair[0].isupper()
            ):
                if (ours := our_name(field)) in BAR_FIELDS and ours:
                    return ours, canonical(symbol)
    return None


def _side_by_side(sheet: Sheet, stamps: Days, positions: dict[tuple[str, str], int]) -> pd.DataFrame:
    columns = dict(zip(positions, sheet.numbers(positions.values()), strict=True))
    for key, values in columns.items():
        if key[0] == "close":
            sheet.refuse(
                values < 0, positions[key], "is negative, so not a price. Correct it, or leave it blank."
            )
    symbols = list(dict.fromkeys(symbol for _, symbol in positions))
    given, absent = {field for field, _ in positions}, blank(len(sheet))
    fields = {field: [columns.get((field, symbol), absent) for symbol in symbols] for field in given}
    bars = stacked(stamps, symbols, fields)
    return pd.DataFrame(dict.fromkeys(BAR_FIELDS, blank(len(bars))) | dict(bars.items()), copy=False)


def _priced(bars: pd.DataFrame) -> pd.DataFrame:
    """The rows with a price or an event. Vendors write 0 for a price that they lack."""
    for name in ("open", "high", "low", "close", "adj_close"):
        if (unpriced := bars[name] <= 0).any():
            bars[name] = bars[name].mask(unpriced)
    if (bars["close"].isna() & bars["adj_close"].notna()).any():
        has_closes = bars["close"].notna().groupby(bars["symbol"]).transform("any")
        bars["close"] = bars["close"].where(has_closes, bars["adj_close"])
    if bars["dividend"].notna().any():
        bars["dividend"] = bars["dividend"].fillna(0)
    if bars["split"].notna().any():
        bars["split"] = bars["split"].fillna(1).replace(0, 1)
    kept = bars["close"].notna() | (bars["dividend"] > 0) | (bars["split"].fillna(1) != 1)
    return bars if kept.all() else bars[kept]


def _one_bar_a_day(bars: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    stamps = bars["date"].to_numpy()
    if not (stamps.view(np.int64) % 86_400).any():
        return bars
    timed = bars.drop_duplicates().sort_values("date", kind="stable").rename(columns={"date": "stamp"})
    timed["date"] = days_of(timed["stamp"].to_numpy())
    days = timed.groupby(["symbol", "date"])
    if (days["stamp"].nunique() > 1).mean() < 0.2:
        return timed.drop(columns="stamp")
    if not sheet.options.to_daily:
        raise sheet.error(
            "holds hourly or other intraday bars, and Paperdesk trades daily or monthly ones. "
            "Give --to-daily to combine each day's bars into one, or download daily bars."
        )
    combined = days.agg(_INTO_ONE_DAY).where(days[list(BAR_FIELDS)].count() > 0)
    return combined.reset_index()


def _finished(bars: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    if bars["close"].isna().all():
        raise NoRows(f"{sheet.origin} has no prices. Save it again.")
    if sheet.options.symbol:
        symbol, held = canonical(sheet.options.symbol), bars["symbol"].cat.categories
        if symbol in held:
            bars = bars[bars["symbol"] == symbol]
        elif len(held) > 1:
            raise sheet.error(f"prices several symbols, and {symbol} is not among them. Leave out --symbol.")
        bars = bars.assign(symbol=pd.Categorical([symbol] * len(bars)))
    columns = ["date", "symbol", *BAR_FIELDS, *bars.columns.intersection(["total_return", "permno"])]
    return in_key_order(bars.reindex(columns=columns), ["symbol", "date"], sheet.origin)


def _index_of_welch_goyal(sheet: Sheet) -> Prices:
    series = macro.macro_of(sheet)
    wide = series.pivot(index="date", columns="series", values="value")
    if not {"index", "crsp_spvw"} <= set(map(str, wide.columns)):
        raise sheet.error("needs its Index and CRSP_SPvw columns to serve as prices. Import it with --macro.")
    first = max(int(wide["crsp_spvw"].notna().argmax()) - 1, 0)  # the close that the first return starts from
    months = wide.iloc[first:].dropna(subset="index")
    months = months.loc[: months["crsp_spvw"].last_valid_index()]
    bars = pd.DataFrame(
        {
            "date": months.index,
            "symbol": pd.Categorical([INDEX_SYMBOL] * len(months)),
            "close": months["index"].to_numpy(),
            "total_return": months["crsp_spvw"].to_numpy(),
        }
    )
    bars["adj_close"] = crsp.compounded(bars, bars["symbol"])
    return Prices(_finished(bars, sheet), "adjusted", macro=series)
