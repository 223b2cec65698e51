"""Weights, scores and characteristics: numbers by date and symbol."""

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.data.files.column_names import simplified
from paperdesk.data.files.formats import Source, open_sheet
from paperdesk.data.files.sheet import ReadOptions, Sheet
from paperdesk.data.files.tidy import as_texts, in_key_order, stacked
from paperdesk.market.symbols import canonical


def read_values(
    source: Source, value_name: str = "weight", options: ReadOptions | None = None
) -> pd.DataFrame:
    """`date, symbol, value, keep` from a long or wide table, sorted by date and symbol.

    Blank cells are left out and zeros stay. A cell that says "keep" has `keep` true and no value.
    """
    sheet = open_sheet(source, options)
    date, symbol = sheet.date_column(), sheet.symbol_column()
    positions = (
        sheet.symbol_columns(date) if symbol is None else [_value_column(sheet, value_name, date, symbol)]
    )
    named_values = {value_name, f"{value_name}s", "value"} & {simplified(sheet.names[at]) for at in positions}
    if not positions or (symbol is None and named_values):
        raise sheet.lacks("symbol")
    keeps = []
    for position in positions:
        sheet, keep = sheet.blanked(position, "keep")
        keeps.append(keep)
    dates, values = sheet.dates(date), sheet.numbers(positions)
    if symbol is None:
        symbols = [canonical(sheet.names[position]) for position in positions]
        table = pd.DataFrame(stacked(dates, symbols, {"value": values, "keep": keeps}), copy=False)
    else:
        value = _as_weights(sheet, positions[0], values[0]) if value_name == "weight" else values[0]
        table = pd.DataFrame({"date": dates, "symbol": sheet.symbols(symbol), "value": value})
        table["keep"] = keeps[0]
    return _finished(table[table["value"].notna() | table["keep"]], sheet)


def read_characteristics(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """`date, symbol` and each numeric column, named in lower case, sorted by date and symbol."""
    sheet = open_sheet(source, options)
    date, symbol = sheet.date_column(), sheet.need_symbols()
    positions = list(filter(sheet.holds_numbers, sheet.other_columns(date, symbol, sheet.find("permno"))))
    names = [sheet.names[position].lower() for position in positions]
    if not names or len(set(names)) < len(names):
        raise sheet.error("needs columns of numbers beside date and symbol, each with a name of its own.")
    columns = dict(zip(names, sheet.numbers(positions), strict=True))
    keys = {"date": sheet.dates(date), "symbol": sheet.symbols(symbol)}
    return _finished(pd.DataFrame(keys | columns), sheet)


def _value_column(sheet: Sheet, value_name: str, date: int, symbol: int) -> int:
    others = sheet.other_columns(date, symbol)
    chosen = sheet.find("value")
    named = [position for position in others if simplified(sheet.names[position]) == value_name]
    if chosen is not None and (not named or sheet.is_mapped(chosen)):
        return chosen
    numeric = named or [position for position in others if sheet.holds_numbers(position)]
    if len(numeric) != 1:
        raise sheet.error(
            f"needs one column named {value_name!r} beside date and symbol. Rename the right one."
        )
    return numeric[0]


def _as_weights(sheet: Sheet, position: int, values: Floats) -> Floats:
    """Signed fractions, where the header says % or another column says which are short."""
    if "%" in sheet.names[position]:
        values = np.where(sheet.blanked(position, ".*%")[1], values, values / 100)
    if (side := sheet.find("side")) is not None:
        values = np.where(np.isin(sheet.labels(side, str.lower), ["short", "s", "-1"]), -abs(values), values)
    return values


def _finished(table: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    if table.empty:
        raise sheet.error("has no values. Give a file with rows below its header.")
    table = in_key_order(table, ["date", "symbol"], sheet.origin)
    return table.assign(symbol=as_texts(table["symbol"]))
