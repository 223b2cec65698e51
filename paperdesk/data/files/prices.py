"""Price files, long or wide: their bars, their symbols and their price basis."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.data.files import crsp, macro
from paperdesk.data.files.cells import NoRows, days_of
from paperdesk.data.files.column_names import our_name, simplified
from paperdesk.data.files.fields import FieldRows, Span, extra_columns, no_fields, numeric_columns
from paperdesk.data.files.formats import LEVELS, Source, open_sheet
from paperdesk.data.files.sheet import ReadOptions, Sheet
from paperdesk.data.files.tidy import Bars, bars_of, blank, in_order, keep_rows, stacked
from paperdesk.errors import listed
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import BAR_FIELDS, BATCH_ROWS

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
_TELLING_SPLIT = np.log(1.2)  # a smaller one cannot be told from a day's move
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Prices:
    """One file's bars, in order of symbol and date.

    `dividend` is 0 and `split` is 1 on a day without one, and NaN if the file has no such column. Where
    `adj_close` was compounded from returns, `total_return` holds them, and CRSP adds `permno`.
    """

    bars: Bars
    basis: str  # raw, split-adjusted (as Yahoo's closes are) or adjusted
    events: pd.DataFrame | None = None  # delistings and renames, as `read_events` gives them
    macro: pd.DataFrame | None = None  # the series that came with a Welch-Goyal index
    fields: FieldRows | None = None  # from a long file's other columns
    dividends_in_closes: bool = False  # the file shows that its closes are adjusted for dividends too


def read_prices(
    source: Source, options: ReadOptions | None = None, lag: Span | None = None, expires: Span | None = None
) -> Prices:
    sheet = open_sheet(source, options)
    if macro.is_welch_goyal(sheet):
        return _index_of_welch_goyal(sheet)
    if macro.is_macro(sheet) and not (sheet.options.symbol or sheet.options.wide):
        raise sheet.error("holds macro series, not prices. Import it with --macro.")
    if not len(sheet):
        raise NoRows(f"{sheet.origin} has no rows below its header. Save it again.")
    if crsp.is_crsp(sheet):
        date = sheet.date_column()
        symbols = symbols_of_rows(sheet) if sheet.find("permno") is None else None
        bars, events = crsp.bars_and_events(sheet, sheet.dates(date), symbols)
        unused = numeric_columns(sheet, sheet.other_columns(date, *map(sheet.find, crsp.COLUMNS)))
        skipped = no_fields([sheet.names[at] for at in unused])
        return Prices(_finished(bars_of(bars), sheet), "adjusted", events, fields=skipped)
    blocks = [block for block in sheet.blocks if block.is_headed_as_dates(0) and block.find("close") is None]
    if blocks and sum(len(block.names) for block in blocks) >= len(sheet.names) - sheet.is_index(0):
        parts = [_side_by_side(block, 0, columns_by_symbol(block, 0)) for block in blocks]
        bars = {name: np.concatenate([part[name] for part, _ in parts]) for name in parts[0][0]}
        bars["symbol"] = pd.Categorical(bars["symbol"])
        fields = no_fields([name for _, part in parts for name in part.skipped])
    elif by_symbol := columns_by_symbol(sheet, date := sheet.date_column()):
        bars, fields = _side_by_side(sheet, date, by_symbol)
    else:
        bars = _long(sheet, date)
        fields = extra_columns(sheet, date, bars, lag, expires)
    sheet = replace(sheet, columns=[])  # cells that are text take as much memory as the bars
    if len(sheet) > BATCH_ROWS:
        pa.default_memory_pool().release_unused()
    auto_adjusted = _is_yahoo(sheet) and np.isnan(bars["adj_close"]).all() and (bars["dividend"] > 0).any()
    total_return = auto_adjusted or np.isnan(bars["close"]).all()
    bars = _finished(_one_bar_a_day(_priced(bars, sheet), sheet), sheet)
    if sheet.options.basis == "split-adjusted" and np.isnan(bars["split"]).all():
        raise sheet.error(
            "has no split column, so its splits cannot be undone. Add one, or leave out --basis."
        )
    basis = sheet.options.basis or basis_of(bars, sheet)
    return Prices(bars, basis, fields=fields, dividends_in_closes=bool(total_return) and basis == "adjusted")


def _is_yahoo(sheet: Sheet) -> bool:
    return any("stocksplits" in simplified(name) for name in sheet.names)


def _long(sheet: Sheet, date: int) -> Bars:
    stamps = sheet.stamps(date)
    vendors = [name for name in _VENDORS_COLUMNS if sheet.find(name) is not None]
    fields = sheet.named_numbers([*BAR_FIELDS, *(_VENDORS_COLUMNS if vendors else ())], ratios=["split"])
    if (time := sheet.find("time")) is not None and time != date:
        # As 093000 or 09:30. It only orders a day's bars, so ranks serve.
        times = sheet.labels(time, lambda text: text.zfill(8 if text.count(":") == 2 else 6))
        stamps = stamps + times.codes.astype("m8[s]")
    bars = {"date": stamps, "symbol": symbols_of_rows(sheet), **fields}
    if not vendors:
        return bars
    rows = pd.DataFrame(bars).sort_values("date", kind="stable")
    rows = (_sharadar if "traded_close" in vendors else _compustat)(rows).sort_index()
    return bars_of(rows) | {"date": stamps}


def _compustat(rows: pd.DataFrame) -> pd.DataFrame:
    reinvested = rows.groupby("symbol")["return_factor"].ffill().fillna(1)
    adjusted = rows["close"] / rows["share_factor"].where(rows["share_factor"] > 0) * reinvested
    return rows.assign(adj_close=adjusted) if rows["adj_close"].isna().all() else rows


def _sharadar(rows: pd.DataFrame) -> pd.DataFrame:
    """Every column but `traded_close` is adjusted for splits, which are not listed."""
    symbols, traded = rows["symbol"], rows["traded_close"].where(rows["traded_close"] > 0)
    if rows["adj_close"].isna().all():
        shares = (1 + rows["dividend"] / rows["close"]).fillna(1).groupby(symbols).cumprod()
        rows["adj_close"] = rows["close"] * shares / shares.groupby(symbols).transform("last")
    factor = (traded / rows["close"]).groupby(symbols).ffill().groupby(symbols).bfill().fillna(1)
    scaled = {name: rows[name] * factor for name in ("open", "high", "low", "dividend")}
    return rows.assign(**scaled, close=traded.fillna(rows["close"] * factor), volume=rows["volume"] / factor)


def _side_by_side(sheet: Sheet, date: int, positions: dict[tuple[str, str], int]) -> tuple[Bars, FieldRows]:
    columns = dict(zip(positions, sheet.numbers(positions.values()), strict=True))
    unused = sorted(set(sheet.other_columns(date)) - set(positions.values()))
    symbols = list(dict.fromkeys(symbol for _, symbol in positions))
    given, absent = {field for field, _ in positions}, blank(len(sheet))
    fields = {field: [columns.get((field, symbol), absent) for symbol in symbols] for field in given}
    bars = stacked(sheet.stamps(date), symbols, fields)
    bars = {name: bars.get(name, blank(len(bars["date"]))) for name in ("date", "symbol", *BAR_FIELDS)}
    return bars, no_fields([sheet.names[at] for at in unused])


def _priced(bars: Bars, sheet: Sheet) -> Bars:
    """The rows with a price or an event. Vendors write 0 for a price that they lack."""
    for name in ("close", "adj_close", "dividend", "split"):
        if len(rows := np.flatnonzero(bars[name] < 0)):
            firsts = rows[np.unique(bars["symbol"].codes[rows], return_index=True)[1]]
            where = [f"{bars['symbol'][at]} on {bars['date'][at].astype('M8[D]')}" for at in firsts]
            remedy = "Correct it, or leave the column out with --column NAME=skip."
            raise sheet.error(f"contradicts itself: {name} is negative for {listed(where)}. {remedy}")
    for name in ("open", "high", "low", "close", "adj_close"):
        if (unpriced := bars[name] <= 0).any():
            bars[name] = np.where(unpriced, np.nan, bars[name])
    if np.isnan(bars["close"]).any():
        has_closes = np.isin(bars["symbol"].codes, bars["symbol"].codes[~np.isnan(bars["close"])])
        bars["close"] = np.where(has_closes, bars["close"], bars["adj_close"])
    for name, nothing in (("dividend", 0), ("split", 1)):
        if not (missing := np.isnan(bars[name])).all():
            bars[name] = np.where(missing | (bars[name] == 0), nothing, bars[name])
    if (unpriced := np.isnan(bars["close"])).any():
        keep_rows(bars, ~unpriced | (bars["dividend"] > 0) | (np.nan_to_num(bars["split"], nan=1) != 1))
    return bars


def _one_bar_a_day(bars: Bars, sheet: Sheet) -> Bars:
    """Until here, `date` holds the time of day too."""
    seconds = bars["date"].view(np.int64)
    days = seconds // 86_400
    if (days * 86_400 == seconds).all():
        bars["date"] = days.view("M8[D]")
        return bars
    timed = pd.DataFrame(bars).drop_duplicates().sort_values("date", kind="stable")
    timed = timed.rename(columns={"date": "stamp"})
    timed["date"] = days_of(timed["stamp"].to_numpy())
    by_day = timed.groupby(["symbol", "date"])
    if (by_day["stamp"].nunique() > 1).mean() < 0.2:
        return bars_of(timed)
    if not sheet.options.to_daily:
        raise sheet.error(
            "holds hourly or other intraday bars, and Paperdesk trades daily or monthly ones. "
            "Give --to-daily to combine each day's bars into one, or download daily bars."
        )
    return bars_of(by_day.agg(_INTO_ONE_DAY).where(by_day[list(BAR_FIELDS)].count() > 0).reset_index())


def _finished(bars: Bars, sheet: Sheet) -> Bars:
    if np.isnan(bars["close"]).all():
        raise NoRows(f"{sheet.origin} has no prices. Save it again.")
    if sheet.options.symbol:
        symbol, held = canonical(sheet.options.symbol), bars["symbol"].categories
        if symbol in held:
            keep_rows(bars, bars["symbol"] == symbol)
        elif len(held) > 1:
            raise sheet.error(f"prices several symbols, and {symbol} is not among them. Leave out --symbol.")
        bars["symbol"] = pd.Categorical([symbol]).repeat(len(bars["date"]))
    return in_order(bars, sheet.origin)


def _index_of_welch_goyal(sheet: Sheet) -> Prices:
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
    return Prices(_finished(bars_of(bars), sheet), "adjusted", macro=series)


def symbols_of_rows(sheet: Sheet) -> pd.Categorical:
    position, symbol = sheet.find("symbol"), sheet.options.symbol or _symbol_in(sheet.stem)
    if position is not None and not (symbol and _names_one_company(sheet, position)):
        return sheet.symbols(position)
    if not symbol:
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


def basis_of(bars: Bars, sheet: Sheet) -> str:
    """Prices count as raw or split-adjusted only where the file has the events that explain them."""
    has_dividends, has_splits, has_adjusted = (
        not np.isnan(bars[name]).all() for name in ("dividend", "split", "adj_close")
    )
    if not (has_dividends or has_splits):
        return "adjusted"
    from_yahoo = _is_yahoo(sheet)
    if from_yahoo and not has_adjusted and "adj_close" not in map(our_name, sheet.options.columns):
        return "adjusted"  # yfinance's default takes dividends out of Close, and lists them all the same
    if has_adjusted and not (has_dividends and has_splits):
        return "adjusted"
    close, adj_close, symbols, ratios = (bars[name] for name in ("close", "adj_close", "symbol", "split"))
    rows = np.flatnonzero((ratios != 1) & ~np.isnan(ratios))
    if has_adjusted and not len(rows) and not (bars["dividend"] > 0).any():
        adjustment = pd.Series(np.log(adj_close / close)).groupby(symbols)
        lowest = pd.Series(close).groupby(symbols).min()
        if (adjustment.max() - adjustment.min() > _ROUNDING + 0.02 / lowest).any():
            return "adjusted"
    if len(rows) > max(5, len(close) // 5):
        raise sheet.error(
            "has a split on most days. Give new shares for each old one, on the split's day only."
        )
    rows = rows[(rows > 0) & (symbols.codes[rows] == symbols.codes[rows - 1])]
    splits, paid = np.log(ratios[rows]), np.nan_to_num(bars["dividend"][rows])
    moves = np.log((close[rows] + paid) / close[rows - 1])
    if has_adjusted:  # without the day's own move, even a small split shows
        moves -= np.log(adj_close[rows] / adj_close[rows - 1])
    telling = (abs(splits) > (0.04 if has_adjusted else _TELLING_SPLIT)) & ~np.isnan(moves)
    if not telling.any():
        return "split-adjusted" if from_yahoo else "raw"
    # Most splits decide. The import then refuses any that disagrees with its price.
    shown = np.mean((abs(moves + splits) < abs(moves))[telling])
    if shown > 0.5:
        return "raw"
    # Undoing splits rewrites every earlier price, so a move a third of the way to the split is no proof.
    if not has_adjusted and (moves[telling] / splits[telling] < -1 / 3).all():
        at = rows[telling][0]
        raise sheet.error(
            f"does not show whether its prices are adjusted for splits: {symbols[at]} goes from "
            f"{close[at - 1]:.6g} to {close[at]:.6g} at its split of {ratios[at]:.6g} on {bars['date'][at]}. "
            "Give --basis raw or --basis split-adjusted."
        )
    return "split-adjusted"
