"""Price files: long, wide, or with a column for each field and symbol."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from paperdesk.data.files import crsp, macro
from paperdesk.data.files.bars import Bars, bars_of, in_order, keep_rows
from paperdesk.data.files.basis import basis_of
from paperdesk.data.files.cells import NoRows
from paperdesk.data.files.dates import days_of
from paperdesk.data.files.naming import columns_by_symbol, symbols_of_rows
from paperdesk.data.files.opening import Source, open_sheet
from paperdesk.data.files.options import ReadOptions
from paperdesk.data.files.sheet import Sheet
from paperdesk.data.files.tidy import blank, stacked
from paperdesk.market.symbols import canonical
from paperdesk.market.tables import BAR_FIELDS, BATCH_ROWS

_INTO_ONE_DAY = dict(
    zip(BAR_FIELDS, ["first", "max", "min", "last", "last", "sum", "sum", "prod"], strict=True)
)


@dataclass(frozen=True)
class Prices:
    bars: Bars
    """In order of symbol and date.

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
    if crsp.is_crsp(sheet):
        symbols = symbols_of_rows(sheet) if sheet.find("permno") is None else None
        bars, events = crsp.bars_and_events(sheet, sheet.dates(date), symbols)
        return Prices(_finished(bars_of(bars), sheet), "adjusted", events)
    by_symbol = columns_by_symbol(sheet, date)
    bars = _side_by_side(sheet, date, by_symbol) if by_symbol else _long(sheet, date)
    sheet = replace(sheet, columns=[])  # cells that are text take as much memory as the bars
    if len(sheet) > BATCH_ROWS:
        pa.default_memory_pool().release_unused()
    bars = _finished(_one_bar_a_day(_priced(bars), sheet), sheet)
    if sheet.options.basis == "split-adjusted" and np.isnan(bars["split"]).all():
        raise sheet.error(
            "has no split column, so its splits cannot be undone. Add one, or leave out --basis."
        )
    return Prices(bars, sheet.options.basis or basis_of(bars, sheet))


def _long(sheet: Sheet, date: int) -> Bars:
    stamps = sheet.stamps(date)
    fields = sheet.named_numbers(BAR_FIELDS, ratios=["split"])
    for name in ("close", "dividend", "split"):
        if (position := sheet.find(name)) is not None:
            sheet.refuse(fields[name] < 0, position, "is negative. Correct it, or leave it blank.")
    if (time := sheet.find("time")) is not None and time != date:
        # As 093000 or 09:30. It only orders a day's bars, so ranks serve.
        times = sheet.labels(time, lambda text: text.zfill(8 if text.count(":") == 2 else 6))
        stamps = stamps + times.codes.astype("m8[s]")
    symbols = symbols_of_rows(sheet)
    if sheet.find("share_factor") is not None and sheet.find("adj_close") is None:  # Compustat
        shares, returns = sheet.named_numbers(["share_factor", "return_factor"]).values()
        reinvested = pd.Series(returns).groupby(symbols).ffill().fillna(1).to_numpy()
        fields["adj_close"] = fields["close"] / np.where(shares > 0, shares, np.nan) * reinvested
    return {"date": stamps, "symbol": symbols, **fields}


def _side_by_side(sheet: Sheet, date: int, positions: dict[tuple[str, str], int]) -> Bars:
    columns = dict(zip(positions, sheet.numbers(positions.values()), strict=True))
    for key, values in columns.items():
        if key[0] == "close":
            sheet.refuse(
                values < 0, positions[key], "is negative, so not a price. Correct it, or leave it blank."
            )
    symbols = list(dict.fromkeys(symbol for _, symbol in positions))
    given, absent = {field for field, _ in positions}, blank(len(sheet))
    fields = {field: [columns.get((field, symbol), absent) for symbol in symbols] for field in given}
    bars = stacked(sheet.stamps(date), symbols, fields)
    return {name: bars.get(name, blank(len(bars["date"]))) for name in ("date", "symbol", *BAR_FIELDS)}


def _priced(bars: Bars) -> Bars:
    """The rows with a price or an event. Vendors write 0 for a price that they lack."""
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
    timed = (
        pd.DataFrame(bars)
        .drop_duplicates()
        .sort_values("date", kind="stable")
        .rename(columns={"date": "stamp"})
    )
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
    bars = pd.DataFrame(
        {
            "date": months.index,
            "symbol": pd.Categorical(["SP500"] * len(months)),
            "close": months["index"].to_numpy(),
            "total_return": months["crsp_spvw"].to_numpy(),
        }
    )
    bars["adj_close"] = crsp.compounded(bars, bars["symbol"])
    return Prices(_finished(bars_of(bars), sheet), "adjusted", macro=series)
